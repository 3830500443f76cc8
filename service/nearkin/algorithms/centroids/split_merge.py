"""Splits every cluster in two, and merges as many pairs again, which moves centres a long way.

A cluster that held two groups stays split, and two centres that shared one group are merged.
"""

import numpy as np

from nearkin.algorithms.centroids.hartigan import (
    LEAST_MASS,
    Clusters,
    Solution,
    inertia_of,
    squared_between,
)
from nearkin.arrays import Flags, Floats, Ints
from nearkin.kernels.jit import kernel
from nearkin.runtime.tasks import checkpoint


def split(solution: Solution, rng: np.random.Generator) -> None:
    """Splits each cluster that has more than one row. The halves inherit the rows' rivals."""
    (labels, radii, rivals, _), weights = solution.members, solution.points.weights
    count = len(solution.clusters.masses)
    # A half grows from one row. Chances go by the fourth power of the distance, so that a few far
    # rows are drawn just when they would gain about as much as a cut through the rest.
    keys = weights * radii.astype(float) ** 4 / rng.exponential(size=len(labels))
    keys[solution.clusters.masses[labels] <= LEAST_MASS * weights] = 0
    top, seeds = np.zeros(count), np.zeros(count, np.int64)
    np.maximum.at(top, labels, keys)
    drawn = np.flatnonzero(keys == top[labels])
    seeds[labels[drawn]] = drawn
    parents = np.flatnonzero(top > 0)
    halves = np.arange(count, count + len(parents), dtype=np.int32)
    siblings = np.concatenate([np.arange(count), parents], dtype=np.int32)
    solution.clusters = solution.clusters.take(siblings)
    solution.clusters.masses[count:] = solution.clusters.errors[count:] = 0
    siblings[parents] = halves
    others = rivals[:, 1:3]  # the first is its own centre, or has been
    solution.transfer(seeds[parents], halves)
    solution.set_rivals(siblings[labels, None])
    solution.move_due_rows()
    solution.set_rivals(np.column_stack([siblings[labels], others, siblings[others]]))


def has_spare_centre(solution: Solution) -> bool:
    """Tells whether some merge is far cheaper than most, as when two centres share one group."""
    a, b, costs = _pairs(solution)
    cheapest = np.full(len(solution.clusters.masses), np.inf)
    np.minimum.at(cheapest, a, costs)
    np.minimum.at(cheapest, b, costs)
    return bool(cheapest.min() < 0.25 * np.median(cheapest))


def _pairs(solution: Solution) -> tuple[Ints, Ints, Floats]:
    """Lists the pairs of clusters that contend for a row, and what each merge would cost."""
    (labels, _, rivals, _), size = solution.members, len(solution.clusters.masses)
    own, others = labels[:, None].astype(np.int64), rivals[:, :3]
    pairs = np.minimum(own, others) * size + np.maximum(own, others)
    pairs = np.sort(pairs[own != others])
    a, b = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], size)
    costs, every = np.empty(len(a)), np.ones(size, np.bool_)
    _merge_costs(solution.points.curvature, solution.clusters, a, b, every, costs)
    return a, b, costs


def merge(solution: Solution, count: int) -> None:
    """Merges clusters down to `count` by Ward's rule. That leaves the rivals out of date."""
    clusters, (a, b, costs) = solution.clusters, _pairs(solution)
    size = len(clusters.masses)
    merged, spare, changed = np.arange(size), size - count, np.zeros(size, np.bool_)
    while spare > 0 and (apart := a != b).any():
        checkpoint()
        a, b, costs, into = a[apart], b[apart], costs[apart], np.arange(size)
        _merge_costs(solution.points.curvature, clusters, a, b, changed, costs)
        # A merge changes the costs around it, so a round takes only the surest.
        changed[:], cheapest = False, np.argsort(costs)[: (2 * spare + 2) // 3]
        spare -= _join(clusters, a[cheapest], b[cheapest], into, changed)
        merged, a, b = into[merged], into[a], into[b]
    kept, numbers = np.unique(merged, return_inverse=True)
    solution.clusters = clusters.take(kept)
    solution.members.labels[:] = numbers[solution.members.labels]


@kernel
def _merge_costs(
    curvature: float, clusters: Clusters, a: Ints, b: Ints, changed: Flags, costs: Floats
) -> None:
    """Computes what a merge would add to the inertia, for the pairs with a changed cluster."""
    means, masses, errors = clusters
    for pair in range(len(costs)):
        i, j = a[pair], b[pair]
        if not (changed[i] or changed[j]):
            continue
        cost = squared_between(means[i], means[j]) / (1 / masses[i] + 1 / masses[j])
        if curvature:
            cost = inertia_of(curvature, masses[i] + masses[j], errors[i] + errors[j] + cost)
            cost -= inertia_of(curvature, masses[i], errors[i])
            cost -= inertia_of(curvature, masses[j], errors[j])
        costs[pair] = cost


@kernel
def _join(clusters: Clusters, a: Ints, b: Ints, into: Ints, changed: Flags) -> int:
    """Merges each pair, unless an earlier one took either cluster, and counts the merges."""
    means, masses, errors = clusters
    joined = 0
    for pair in range(len(a)):
        i, j = a[pair], b[pair]
        if not (changed[i] or changed[j]):
            pull = masses[j] / (masses[i] + masses[j])
            errors[i] += errors[j] + squared_between(means[i], means[j]) * masses[i] * pull
            masses[i] += masses[j]
            for column in range(means.shape[1]):
                means[i, column] += (means[j, column] - means[i, column]) * np.float32(pull)
            into[j], changed[i], changed[j] = i, True, True
            joined += 1
    return joined
