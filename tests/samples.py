"""Small requests that the tests of several routes send."""

SHOPS = [
    {"shop": "007", "sales": 1, "town": "Ely"},
    {"shop": "008", "sales": None, "town": "Rye"},
    {"shop": "009", "sales": 2, "town": "Ely"},
    {"shop": "010", "sales": 9, "town": "Wem"},
]
SEGMENTS = {"data": SHOPS, "ids": "shop", "missing": "drop", "n_clusters": 2}
LINE = {"data": [[0], [1], [9]], "target": ["a", "a", "b"], "n_neighbors": 1}
AS_CSV = {"Accept": "text/csv"}
