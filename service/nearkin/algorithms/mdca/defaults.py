"""Chooses MDCA's density threshold and merge distance, from the `eps` that would suit DBSCAN."""

import numpy as np

from nearkin.arrays import Floats, Matrix
from nearkin.base.contract import Training
from nearkin.search.index import Index
from nearkin.selection.eps import choose_eps


def neighbour_distances(index: Index, count: int) -> Matrix:
    """Finds each row's distances to its `count` nearest others; for a one-row table, one 0."""
    return index.nearest(index.rows, count + 1).distances[:, min(count, 1) :]


def choose_radius(training: Training, count: int, seed: int) -> float:
    """Chooses the distance that best parts the rows into distinct clusters; 0 for no rows."""
    if not len(training.rows):
        return 0.0
    return float(choose_eps(training, max(count, 2), seed).values["eps"])


def choose_threshold(densities: Floats, distances: Matrix, radius: float) -> float:
    """Chooses the density that as many rows reach as would be DBSCAN's core rows at `radius`."""
    cores = distances[:, max(distances.shape[1] - 2, 0)]  # there, a row counts itself
    sparse = min(int(np.count_nonzero(cores > radius)), len(densities) - 1)
    finite = densities[np.isfinite(densities)]  # a row with enough copies is infinitely dense
    if sparse >= len(finite):
        return 2 * float(finite.max(initial=0.0))
    return float(np.partition(finite, sparse)[sparse]) * (1 - 1e-9)  # rounding must not split ties
