"""Tries a range of values for one parameter, and returns the curve with the best of them."""
