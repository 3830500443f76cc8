"""k-means for many counts in one go, from too many centres down.

Spare centres leave no cluster without one. Merging those that are missed least, and letting the
rest settle, then reaches each count near a good minimum.
"""

import numpy as np

from nearkin.algorithms.centroids.lloyd import lloyd
from nearkin.algorithms.centroids.partition import PointPartition
from nearkin.algorithms.centroids.partitioned import PartitionedPoints
from nearkin.algorithms.centroids.starts import plus_plus
from nearkin.arrays import Floats, Ints, Matrix
from nearkin.search.copies import distinct_rows
from nearkin.search.metrics import Metric


def descend(
    partition: PointPartition, spherical: bool, counts: list[int], rng: np.random.Generator
) -> list[Ints]:
    """Clusters the rows for each of `counts`, which rise and do not exceed the distinct rows."""
    data = PartitionedPoints.of(partition, spherical=spherical)
    spare = min(counts[-1] + max(14, counts[-1] // 4), len(distinct_rows(partition.rows).first))
    centres = lloyd(data, plus_plus(partition, spare, rng), 2, 0.0).centres
    found = []
    for count in reversed(counts):
        centres = _merged(centres, partition.totals(centres).weights, count)
        # A merge disturbs little among many centres, and much among few.
        centres = lloyd(data, centres, 1 + 40 // count, 0.0).centres
        found.append(partition.labels(centres).astype(np.int64))
    return found[::-1]


def _merged(centres: Matrix, weights: Floats, count: int) -> Matrix:
    """Merges centres down to `count` by Ward's rule: first the pair that adds least inertia."""
    if len(centres) <= count:
        return centres
    centres, weights = centres.copy(), weights.copy()

    def costs_of(some: slice) -> Matrix:
        squares: Matrix = Metric().between(centres[some], centres) ** 2
        return squares / (1 / weights + 1 / weights[some, None])

    costs = costs_of(slice(None))
    while len(centres) > count:
        np.fill_diagonal(costs, np.inf)
        a, b = sorted(divmod(int(costs.argmin()), len(centres)))
        weights[a] += weights[b]
        centres[a] += (centres[b] - centres[a]) * (weights[b] / weights[a])
        costs[a] = costs[:, a] = costs_of(slice(a, a + 1))[0]
        centres[b], weights[b], costs[b] = centres[-1], weights[-1], costs[-1]
        costs[:, b] = costs[:, -1]
        centres, weights, costs = centres[:-1], weights[:-1], costs[:-1, :-1]
    return centres
