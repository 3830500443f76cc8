"""A fitted model as it is stored, and the results that it gives for each row."""
