"""Holds each algorithm's `memory` estimate against the peak that its fit really reaches.

tracemalloc sees NumPy's arrays and Python's objects on every thread, and kernels allocate nothing.
"""

import functools
import tracemalloc

import numpy as np
import pytest

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.base.contract import Shape, Training
from nearkin.runtime import threads
from nearkin.search.metrics import Metric

# An estimate is made before the rows are seen, so it covers the worst table of their shape.
MOST_EXCESS, OVERHEAD = 10, 2**25
SHAPES = {"long": Shape(80_000, 2), "wide": Shape(4200, 160), "copies": Shape(30_000, 6)}
LONG_HISTORY = {
    "n_clusters": 100,
    "batch_size": 4,
    "max_iter": 1,
    "tol": 0,
    "refine": False,
    "max_no_improvement": 1000,
    "return_history": True,
}

# Each case is some parameters, and by how much to shorten the tables for a slow fit.
CASES = {
    "knn": [({}, 1), ({"metric": "cosine"}, 1), ({"metric": "mahalanobis"}, 1)],
    "kmeans": [
        ({}, 1),
        ({"metric": "cosine", "weighted": True}, 1),
        ({"n_clusters": 200, "init": "k-means||", "refine": False, "max_iter": 5}, 1),
        ({"init": "canopy", "return_history": True}, 1),
        ({"metric": "cosine", "weighted": True, "min_size": 8000, "refine": False}, 1),
        ({"n_clusters": 200, "max_size": 4, "refine": False, "max_iter": 3}, 100),
    ],
    "minibatch-kmeans": [
        ({}, 1),
        ({"batch_size": 2**16, "max_iter": 3}, 1),
        (LONG_HISTORY, 100),
    ],
    "bisecting-kmeans": [({}, 1)],
    "dbscan": [({"eps": 0.3}, 1), ({"eps": 0.01, "metric": "cosine"}, 1), ({"eps": 1e-9}, 1)],
    "hdbscan": [
        ({"n_clusters": None}, 1),
        ({"min_samples": 200, "assign_noise": True, "metric": "cosine"}, 3),
    ],
    "canopy": [
        ({"t1": 1e-9, "t2": 1e-9}, 2),
        ({"t1": 3, "t2": 2, "return_members": True}, 1),
        ({"t1": 1e3, "t2": 1e-9}, 200),
    ],
    "agnes": [
        ({}, 2),
        ({"linkage": "single", "metric": "cosine"}, 2),
        ({"linkage": "average"}, 40),
    ],
    "diana": [({}, 15), ({"return_linkage": True, "metric": "cosine"}, 60)],
    "birch": [({}, 1), ({"threshold": 1e-9}, 3)],
    "mdca": [({}, 1), ({"n_neighbors": 40, "keep_noise": True}, 3)],
    "spectral": [({}, 5), ({"n_neighbors": 40}, 10), ({"affinity": "rbf"}, 100)],
    "leiden": [({}, 3), ({"n_neighbors": 60, "metric": "cosine"}, 10)],
    "outliers": [
        ({"decorrelate": True}, 1),
        ({"n_neighbors": 5, "metric": "cosine"}, 3),
        ({"metric": "minkowski"}, 10),
        ({"method": "lof"}, 2),
    ],
}


@functools.cache
def table(name, rows):
    """Eight overlapping blobs; for `copies`, of 300 distinct rows."""
    rng, columns = np.random.default_rng(0), SHAPES[name].columns
    values = (
        rng.normal(size=(rows, columns)) + 3 * rng.normal(size=(8, columns))[np.arange(rows) % 8]
    )
    return values[rng.integers(300, size=rows)] if name == "copies" else values


def peak_of_fit(algorithm, training, params):
    """The most bytes that the fit holds at once, beyond its rows."""
    tracemalloc.start()
    try:
        model = algorithm.fit(training, params).model
        if algorithm.name == "knn":  # its estimate is for the index, which is built on first use
            assert model.index
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("name", "fields", "divisor"),
    [(name, *case) for name in ALGORITHMS for case in CASES.get(name, [({}, 10)])],
    ids=str,
)
def test_the_estimate_covers_the_peak_and_is_near_it(name, fields, divisor, shape, monkeypatch):
    monkeypatch.setattr(threads, "_threads", 2)
    algorithm, fields = ALGORITHMS[name], dict(fields)
    rows = table(shape, max(SHAPES[shape].rows // divisor, 800))
    weights = np.arange(len(rows)) % 50.0 if fields.pop("weighted", False) else None
    if "n_clusters" in algorithm.params.model_fields:
        fields.setdefault("n_clusters", 12)
    params = algorithm.params(**fields)
    training = Training(rows, Metric.learn(fields.get("metric", "euclidean"), rows), weights)
    estimate = algorithm.memory(Shape(*rows.shape), params)
    peak = peak_of_fit(algorithm, training, params)
    if peak > estimate:  # a first use also imports modules and loads kernels
        peak = peak_of_fit(algorithm, training, params)
    assert peak <= estimate
    if shape != "copies":  # which most algorithms merge first
        assert estimate <= MOST_EXCESS * peak + OVERHEAD
