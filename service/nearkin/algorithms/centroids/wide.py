"""Finds good centres for a table of wide rows, where each pass over the rows is dear.

Several solutions start on small samples. They are compared on four times as many rows, where the
best go on, and so on up to all rows. At each size, rounds of splits and merges move centres far,
and Hartigan's method settles them.
"""

import math
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from nearkin.algorithms.centroids import starts
from nearkin.algorithms.centroids.hartigan import Points, Solution
from nearkin.algorithms.centroids.lloyd import lloyd, onto_sphere
from nearkin.algorithms.centroids.partition import PointPartition
from nearkin.algorithms.centroids.partitioned import PartitionedPoints
from nearkin.algorithms.centroids.products import codes_of
from nearkin.algorithms.centroids.refine import refine
from nearkin.algorithms.centroids.scanner import Scanner
from nearkin.algorithms.centroids.split_merge import has_spare_centre, merge, split
from nearkin.arrays import Ints, Ints32, Matrix, Matrix32, aligned, widened
from nearkin.runtime.tasks import stage
from nearkin.runtime.threads import map_items
from nearkin.search.quantisation import SQUARED, WIDE

_TINY = 4e6  # rows x columns x clusters, up to which `refine` can afford to be more thorough
_SMALL = 2**21  # rows x columns, up to which rounds go on for as long as they help
_ROWS_EACH, _LEAST_SAMPLE = 64, 2048
_MOST_TRIES, _MOST_ROUNDS, _MOST_SWEEPS = 6, 30, 40
_SETTLED = 5e-5  # a sweep that gains a smaller share of the inertia is the last
_FAR = 100  # times the distance from the origin that nearly all rows are within
_inertia = attrgetter("inertia")


class _Outcome(NamedTuple):
    inertia: float
    means: Matrix32
    labels: Ints32

    @classmethod
    def of(cls, solution: Solution) -> "_Outcome":
        return cls(solution.inertia, solution.clusters.means.copy(), solution.members.labels.copy())


def suits(rows: int, width: int, clusters: int) -> bool:
    """Tells whether this search is the better way to refine a start."""
    is_wide = width in WIDE or (32 <= width < WIDE.start and clusters >= 64)
    return is_wide and rows * width * clusters > _TINY and clusters > 1


def find_start(
    data: PartitionedPoints, first: Matrix | None, count: int, rng: np.random.Generator
) -> Matrix:
    """Finds `count` centres that are the means of a good clustering of all rows.

    It starts from `first`, or else from random rows.
    """
    partition = data.local or _fetch(data, count, rng)
    points, far = _pulled_in(_points_of(partition, data.spherical))
    sketched = None if first is None else partition.sketcher.sketch(first).points
    best = _search(points, sketched, count, rng)
    centres = _means(partition, best, count)
    if data.spherical:
        centres = onto_sphere(centres, np.resize(widened(partition.rows[:count]), centres.shape))
    noise = np.square(points.codes.errors, dtype=float)
    variance = best.inertia / max(len(noise) - count, 1)
    noise[far] = 0
    is_trusted = max(noise.mean() * 16, noise.max() / 4) <= variance
    if is_trusted and len(far):  # pulling rows in may have joined some that lie far apart
        unit = partition.sketcher.scale**2 / (
            partition.weights.mean() if len(partition.weights) else 1
        )
        is_trusted = partition.errors(centres).sum() * unit <= 1.005 * best.inertia
    if not is_trusted:
        # The clusters are too small beside the table's extent for codes and float32 to be trusted.
        coreset = starts.build_coreset(data, count, rng)
        seeds = centres, starts.plus_plus(coreset, count, rng)
        centres = refine(data, coreset, min(seeds, key=lambda s: coreset.errors(s).sum()), rng)
    elif len(partition.rows) == data.count:
        return centres
    return lloyd(data, centres, 1, 0.0).centres


def settle(partition: PointPartition, seeds: list[Matrix]) -> Matrix:
    """Runs Hartigan's method from each of some starts, and gives the means of the best outcome."""
    points = _points_of(partition, spherical=False)
    solutions = [Solution(points, partition.sketcher.sketch(seed).points) for seed in seeds]
    for solution in solutions:
        solution.settle(_MOST_SWEEPS, _SETTLED)
    return _means(partition, _Outcome.of(min(solutions, key=_inertia)), len(seeds[0]))


def _points_of(partition: PointPartition, spherical: bool) -> Points:
    rows, tracker = partition.sketch.points, partition.tracker
    codes = tracker.codes if isinstance(tracker, Scanner) else codes_of(rows)
    weights = partition.weights if len(partition.weights) else np.ones(len(rows))
    curvature = partition.sketcher.scale**-2 if spherical else 0.0
    return Points(rows, codes, weights / weights.mean(), curvature)


def _pulled_in(points: Points) -> tuple[Points, Ints]:
    """Moves any far rows towards the origin, and lists them. They still stand apart from the rest.

    Float32 sums that such a row passed through would keep nothing of the other rows.
    """
    squares = points.codes.tiles[:, SQUARED].ravel()[: len(points.rows)]
    limit = _FAR**2 * np.quantile(squares[:: 1 + len(squares) // 1000], 0.98)
    if not (limit and len(far := np.flatnonzero(squares > limit))):
        return points, np.empty(0, np.int64)
    rows = points.rows.copy()
    rows[far] *= np.sqrt(limit / squares[far])[:, None]
    return points._replace(rows=rows, codes=codes_of(rows)), far


def _means(partition: PointPartition, outcome: _Outcome, count: int) -> Matrix:
    """Computes the clusters' means in float64. If they are too few, Lloyd's step moves repeats."""
    means = partition.means_of(outcome.labels, len(outcome.means))
    return means if len(means) == count else np.resize(means, (count, means.shape[1]))


def _fetch(data: PartitionedPoints, count: int, rng: np.random.Generator) -> PointPartition:
    """Brings all rows into this process, or a coreset of them if they are many."""
    if (size := 20_000 + 1000 * count) >= data.count:
        return PointPartition(*data.at_random(size, rng))
    return starts.weighted_sample(data, data.at_random(count, rng).rows, size, rng)


def _search(
    points: Points, first: Matrix32 | None, count: int, rng: np.random.Generator
) -> _Outcome:
    total, width = points.rows.shape
    sizes = [total]
    while sizes[0] // 4 >= max(_ROWS_EACH * count, _LEAST_SAMPLE):
        sizes.insert(0, sizes[0] // 4)
    # Restarts pay among few clusters. A size may spend this many multiplications on a pass of each.
    effort = max(16 * points.rows.size, 1.5e8)
    tries = [int(np.clip(effort / size / width / (count + 22), 1, _MOST_TRIES)) for size in sizes]

    def begin(job: tuple[Matrix32 | None, np.random.Generator]) -> _Outcome:
        centres, own_rng = job
        sample = _sample(points, sizes[0], own_rng)  # its own, or chance would mislead all alike
        if centres is None:
            centres = sample.rows[own_rng.choice(sizes[0], count, replace=count > sizes[0])]
        return _improve(sizes[0] / total, count, (_placed(sample, centres), own_rng))

    with stage(0.0, 1 / len(sizes)):
        jobs = zip([first, *[None] * (tries[0] - 1)], rng.spawn(tries[0]), strict=True)
        outcomes = map_items(begin, jobs)
    for level, size in enumerate(sizes[1:], 1):
        with stage(level / len(sizes), (level + 1) / len(sizes)):
            place = partial(_placed, _sample(points, size, rng))
            solutions = sorted(map_items(place, [o.means for o in outcomes]), key=_inertia)
            del solutions[tries[level] :]
            chosen = zip(solutions, rng.spawn(len(solutions)), strict=True)
            outcomes = map_items(partial(_go_on, size / total, count), chosen)
    return min(outcomes, key=_inertia)


def _sample(points: Points, size: int, rng: np.random.Generator) -> Points:
    if size == len(points.rows):
        return points
    chosen = np.sort(rng.choice(len(points.rows), size, replace=False, shuffle=False))
    rows = points.rows.take(chosen, 0, aligned(size, points.rows.shape[1]), "clip")
    return Points(rows, codes_of(rows), points.weights[chosen], points.curvature)


def _placed(points: Points, centres: Matrix32) -> Solution:
    """Gives the points to these centres, and lets them settle enough to be compared."""
    solution = Solution(points, centres)
    solution.settle(3, 1e-3)
    return solution


def _go_on(share: float, count: int, job: tuple[Solution, np.random.Generator]) -> _Outcome:
    """Improves a solution from a smaller sample. It is settled first, as no round may beat it."""
    job[0].settle(_MOST_SWEEPS, _SETTLED / share)
    return _improve(share, count, job)


def _improve(share: float, count: int, job: tuple[Solution, np.random.Generator]) -> _Outcome:
    """Runs rounds of splits and merges, on a sample that is this `share` of the table."""
    solution, rng = job
    size, width = solution.points.rows.shape
    is_cheap = size * width <= _SMALL * share or share < 1 / 8  # a small table, or part of one
    patience = 2 if is_cheap and share == 1 else 1
    inertia, best = solution.inertia, _Outcome.of(solution)
    for _ in range(_MOST_ROUNDS):
        split(solution, rng)
        solution.settle(1)
        merge(solution, count)
        solution.find_rivals()
        solution.settle(_MOST_SWEEPS, _SETTLED / share)
        before, inertia = inertia, solution.inertia
        if inertia < best.inertia:
            best = _Outcome.of(solution)
        # One more true cluster gains a share of a cluster's inertia, however many there are.
        least_gain = 0.03 / count
        if not (is_cheap or (size >= 4 * count and has_spare_centre(solution))):
            # A round is dear here, and with few rows to a cluster the first gains nearly all.
            least_gain = 0.02 if size >= 16 * count else math.inf
        if not (patience := patience - (before - inertia <= least_gain * before)):
            break
    return best
