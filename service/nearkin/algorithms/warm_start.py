"""Turns an earlier model's centres into a start for k-means, which may want more or fewer."""

from typing import Any

import numpy as np

from nearkin.algorithms.agnes.ward import ward_linkage
from nearkin.algorithms.hierarchy import cut
from nearkin.arrays import Floats, Matrix
from nearkin.base.clusters import centres_of, to_degrees
from nearkin.base.contract import Training
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint
from nearkin.search.embedding import embed
from nearkin.search.index import Index
from nearkin.search.metrics import Metric

_TRIALS = 16  # rows that are tried for each further centre


def warm_start(training: Training, params: Any, centres: Matrix, sizes: Floats) -> Any:
    """Gives the parameters with `init` made of old centres, which win `sizes` of the rows.

    A centre that wins none is replaced. With no centre left, the start is the usual one.
    """
    points, sizes = embed(training.metric, centres[sizes > 0]), sizes[sizes > 0]
    if training.metric.name == "cosine":  # a mean of 0 has no direction
        points, sizes = points[points.any(axis=1)], sizes[points.any(axis=1)]
    if not len(points):
        return params.model_copy(update={"init": "k-means++"})
    reserve(8 * len(training.rows) * (2 * points.shape[1] + 3 * _TRIALS), "The starting centres")
    rng = np.random.default_rng(params.random_state)
    points = _extended(training, _merged(points, sizes, params.n_clusters), params.n_clusters, rng)
    start = to_degrees(points) if training.metric.name == "haversine" else points
    return params.model_copy(update={"init": start.tolist()})


def _merged(points: Matrix, sizes: Floats, count: int) -> Matrix:
    """Merges centres by Ward's linkage until at most `count` are left."""
    if len(points) <= count:
        return points
    return centres_of(points, cut(ward_linkage(points, sizes), count), Metric(), sizes)


def _extended(training: Training, points: Matrix, count: int, rng: np.random.Generator) -> Matrix:
    """Adds rows as centres by greedy k-means++, until there are `count`."""
    if len(points) >= count:
        return points
    rows, euclidean = embed(training.metric, training.rows), Metric()
    weights = np.ones(len(rows)) if training.weights is None else training.weights
    errors = weights * Index(points, euclidean).nearest(rows, 1).distances[:, 0] ** 2
    added = np.zeros(count - len(points), np.int64)
    for step in range(len(added)):
        checkpoint()
        if not errors.any():  # Lloyd's step moves the repeats, or finds too few distinct rows
            break
        trials = rng.choice(len(rows), _TRIALS, p=errors / errors.sum())
        after = np.minimum(errors, weights * euclidean.between(rows[trials], rows) ** 2)
        best = after.sum(axis=1).argmin()
        added[step], errors = trials[best], after[best]
    return np.concatenate([points, rows[added]])
