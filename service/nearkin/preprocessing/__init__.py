"""From a table to the matrix that an algorithm sees."""
