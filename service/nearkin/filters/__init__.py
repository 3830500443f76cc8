"""Filters: which training rows may be a query's neighbours, and the search among those."""
