"""Exact, fast nearest-neighbour prediction and clustering over HTTP."""

__version__ = "0.2.0"
