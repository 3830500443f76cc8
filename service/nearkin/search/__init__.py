"""Metrics, and exact neighbour search under them."""
