"""Generated tables. Each takes a shape and a seed, and gives a float64 matrix."""

import numpy as np


def blobs(rows, columns, seed=0, clusters=40):
    """Overlapping Gaussian clusters of unequal size. Wide ones lie near 12 dimensions."""
    rng = np.random.default_rng(seed)
    inner = columns if columns <= 16 else 12
    centres = rng.normal(size=(clusters, inner)) * (12 if inner <= 3 else 2)
    members = rng.choice(clusters, rows, p=rng.dirichlet(np.full(clusters, 2.0)))
    spreads = rng.uniform(0.6, 1.6, clusters)
    points = centres[members] + rng.normal(size=(rows, inner)) * spreads[members, None]
    if inner == columns:
        return points
    wide = points @ (rng.normal(size=(inner, columns)) / np.sqrt(columns))
    return wide + rng.standard_normal((rows, columns), np.float32) * (0.5 / np.sqrt(columns))


def uniform(rows, columns, seed=0):
    return np.random.default_rng(seed).random((rows, columns))


def heavy_tailed(rows, columns, seed=0):
    return np.random.default_rng(seed).standard_t(1.5, (rows, columns))


def integers(rows, columns, seed=0):
    """Ratings from 0 to 9, so that many distances tie."""
    return np.random.default_rng(seed).integers(0, 10, (rows, columns)).astype(float)


def duplicates(rows, columns, seed=0):
    """Nine rows in ten are copies of one of 200."""
    rng, points = np.random.default_rng(seed), blobs(rows, columns, seed)
    copies = rng.random(rows) < 0.9
    points[copies] = points[rng.integers(0, 200, copies.sum())]
    return points


def in_order(rows, columns, seed=0):
    points = blobs(rows, columns, seed)
    return points[np.argsort(points[:, 0])]


def one_outlier(rows, columns, seed=0):
    points = blobs(rows, columns, seed)
    points[rows // 3] = 1e9
    return points


def mixed_scales(rows, columns, seed=0):
    return blobs(rows, columns, seed) * np.logspace(-3, 3, columns)


def gps_tracks(rows, columns=2, seed=0):
    """Latitude and longitude along 100 wandering tracks near five cities, some metres a step."""
    rng = np.random.default_rng(seed)
    cities = rng.uniform((-50, -170), (60, 170), (5, 2))
    starts = cities[rng.integers(0, 5, 100)] + rng.normal(size=(100, 2)) * 0.05
    headings = rng.normal(size=(100, -(-rows // 100))).cumsum(axis=1) * 0.2
    steps = np.stack([np.sin(headings), np.cos(headings)], axis=2) * 1e-4
    return (starts[:, None] + steps.cumsum(axis=1)).reshape(-1, 2)[:rows]


def embeddings(rows, columns, seed=0):
    """Unit-length float32 rows around 200 topics, with variance spread over every direction."""
    rng = np.random.default_rng(seed)
    spectrum = np.arange(1, columns + 1, dtype=np.float32) ** -0.4
    topics = rng.standard_normal((200, columns), np.float32)[rng.integers(0, 200, rows)]
    points = (topics + rng.standard_normal((rows, columns), np.float32)) * spectrum
    points = points @ np.linalg.qr(rng.normal(size=(columns, columns)))[0].astype(np.float32)
    return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(float)


def bits(rows, columns, seed=0):
    """Noisy copies of 50 patterns of zeros and ones."""
    rng = np.random.default_rng(seed)
    patterns = rng.random((50, columns)) < 0.3
    return (patterns[rng.integers(0, 50, rows)] ^ (rng.random((rows, columns)) < 0.08)) * 1.0


def split(table, queries, seed=0):
    """Training rows in their order, and queries held out from among them."""
    held = np.zeros(len(table), bool)
    held[np.random.default_rng(seed).choice(len(table), queries, replace=False)] = True
    return table[~held], table[held]
