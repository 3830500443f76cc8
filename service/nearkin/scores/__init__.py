"""How good a clustering or a prediction is."""
