"""k-means whose clusters have a least and a greatest size (Bradley, Bennett and Demiriz 2000).

`limits` does the arithmetic. `transport` assigns rows to fixed centres, at the least cost that the
limits allow, and `rounding` gives each weighted row that it split to one cluster. `search` moves
the centres, and `fitting` joins these steps.
"""
