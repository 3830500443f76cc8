"""Chooses MDCA's density threshold and merge distance from the spacing of the rows."""

import math

import numpy as np

from nearkin.algorithms.agnes.single import single_linkage
from nearkin.arrays import Flags, Floats, Matrix
from nearkin.base.contract import Training
from nearkin.base.unique_rows import unique_rows
from nearkin.search.index import Index

_SPARSE_SHARE = 0.05
# Up to this many narrow rows, chance gaps within a cluster rival those between clusters.
_SMALL = 5000


def neighbour_distances(index: Index, count: int) -> Matrix:
    """Finds each row's distances to its `count` nearest others; for a one-row table, one 0."""
    return index.nearest(index.rows, count + 1).distances[:, min(count, 1) :]


def choose_threshold(densities: Floats) -> float:
    """Chooses a density that leaves out the sparsest rows, which are those that bridge clusters."""
    finite = densities[np.isfinite(densities)]  # a row with enough copies is infinitely dense
    sparse = int(_SPARSE_SHARE * len(densities))
    if sparse >= len(finite):
        return 2 * float(finite.max(initial=0.0))
    return float(np.partition(finite, sparse)[sparse]) * (1 - 1e-9)  # rounding must not split ties


def choose_merge_distance(training: Training, distances: Matrix, dense: Flags) -> float:
    """Chooses a distance just large enough to connect dense rows that are spread at random."""
    if not dense.any():
        return 0.0
    spacing, sample = distances.mean(axis=1)[dense].max(), distances[:: 1 + len(dense) // 4096]
    count, copied = int(dense.sum()), np.mean(sample[:, 0] == 0) > 0.25
    small = _SMALL // (1 + training.rows.shape[1] // 16)
    if count > small and not copied:
        return math.prod(np.sqrt(_connecting_range(spacing, sample, count)))

    rows = unique_rows(Training(training.rows[dense], training.metric)).rows
    index, count = Index(rows, training.metric), len(rows)
    if count == 1:
        return float(spacing)
    if copied:  # copies hide how far apart different rows are
        sample = neighbour_distances(index, min(distances.shape[1], count - 1))
        spacing = np.quantile(sample.mean(axis=1), 1 - _SPARSE_SHARE)
    low, high = _connecting_range(spacing, sample, count)
    links = single_linkage(index, np.arange(count)).heights if count <= small else np.empty(0)
    # The middle of the longest range of distances that all give the same clusters.
    steps = np.concatenate([[low], links[(low < links) & (links < high)], [high]])
    longest = np.argmax(steps[1:] / steps[:-1])
    return math.prod(np.sqrt(steps[longest : longest + 2]))


def _connecting_range(spacing: float, distances: Matrix, count: int) -> tuple[float, float]:
    """Estimates the range of distances at which `count` random rows of this spacing connect.

    A ball must then hold some multiple of log(count) rows (Penrose 1997). The dimension is
    estimated from how the distances to successive neighbours grow (Levina and Bickel 2004).
    """
    distances = distances[distances[:, 0] > 0]
    growth = np.log(distances[:, -1:] / distances[:, :-1])
    root = min(growth.mean(), 1.0) if growth.size else 1.0
    volume = math.log(count) / ((distances.shape[1] + 1) / 2)  # a ball of `spacing` is the unit
    return spacing * max(volume, 1) ** root, 1.2 * spacing * max(4 * volume, 1) ** root
