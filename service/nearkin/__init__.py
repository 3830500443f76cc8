"""Exact, fast nearest-neighbour prediction and clustering over HTTP."""
