"""A table as the caller sent it: named columns of numbers or text."""
