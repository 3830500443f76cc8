"""Choosing parameters from the data, and the cross-validation that judges them."""
