"""Moves centres out of poor local minima.

The search goes over the rows many times, so on a large table it works on a coreset. A coreset
cannot tell close solutions apart, so the best few candidates are then compared on more rows.
"""

import math
from collections.abc import Iterator
from operator import attrgetter

import numpy as np

from nearkin.algorithms.centroids import starts
from nearkin.algorithms.centroids.lloyd import Run, lloyd_with_momentum, onto_sphere
from nearkin.algorithms.centroids.partition import PointPartition
from nearkin.algorithms.centroids.partitioned import PartitionedPoints
from nearkin.arrays import Floats, Ints32, Matrix, widened
from nearkin.kernels.jit import inline, kernel
from nearkin.runtime.tasks import checkpoint
from nearkin.search.copies import distinct_rows
from nearkin.search.metrics import Metric, quick_squared_distance

_GAIN = 1e-4  # a smaller share of the inertia does not count as progress
_CLOSE = 0.015  # a solution within this share of the best on a coreset may be the best on all rows
_CANDIDATES = 6
_FEW, _MORE_STARTS = 12, 24
_inertia = attrgetter("inertia")
# Rows x columns x clusters up to which Hartigan's method settles every solution, or some.
_TINY, _SMALL = 3e4, 4e6


def refine(
    data: PartitionedPoints, coreset: PointPartition, first: Matrix, rng: np.random.Generator
) -> Matrix:
    """Improves on the centres `first` by restarts, breathing and Hartigan's method."""
    count = len(first)
    spare = len(distinct_rows(coreset.rows).first) - count
    if spare <= 0 or count == 1:
        return first
    search = _Search(coreset, data.spherical, first)
    # Breathing alone often stops just short when clusters are few, and then restarts are cheap.
    restarts_suffice = search.is_tiny and count <= 4
    restarts = 9 if restarts_suffice else min(48 // count, 4)
    runs = [search.settle(first, 20), *search.restart(count, restarts, rng)]
    if not restarts_suffice:
        runs += search.breathe(min(runs, key=_inertia), spare, rng)
    runs.sort(key=_inertia)
    is_whole = len(coreset.rows) == data.count
    if is_whole and (search.is_tiny or not search.is_small):
        return search.hartigan(runs[0].centres).centres if search.is_tiny else runs[0].centres
    close = runs[0].inertia * (1 + _CLOSE)
    candidates = search.distinct_solutions([run for run in runs if run.inertia <= close])
    if is_whole:
        if len(candidates) > 1 and count <= _FEW:
            # Close minima would give each seed other segments, and more starts are cheap here.
            runs = sorted(runs + search.restart(count, _MORE_STARTS, rng), key=_inertia)
        return search.hartigan(runs[0].centres).centres
    if len(candidates) >= _CANDIDATES - 1:
        # The coreset cannot rank so many close minima, and only independent tries help.
        tries = search.restart(count, min(data.count // 20_000, _CANDIDATES), rng)
        candidates += [run.centres for run in tries if run.inertia <= close]
    if len(candidates) > 1 and data.count > 24 * len(coreset.rows):
        larger = starts.weighted_sample(data, candidates[0], 8 * len(coreset.rows), rng)
        data = PartitionedPoints.of(larger, spherical=data.spherical)
    return _best_candidate(data, candidates, search.tolerance / 10)


def _best_candidate(data: PartitionedPoints, candidates: list[Matrix], tolerance: float) -> Matrix:
    """Picks the best candidate by successive halving: a third go on to a longer second round."""
    for steps in (8, 16):
        if len(candidates) > 1:
            runs = [lloyd_with_momentum(data, start, steps, tolerance) for start in candidates]
            runs.sort(key=_inertia)
            close = runs[0].inertia * (1 + _CLOSE / 3)
            candidates = [run.centres for run in runs[: -(-len(runs) // 3)] if run.inertia <= close]
    return candidates[0]


class _Search:
    """Searches for good centres on a coreset."""

    def __init__(self, partition: PointPartition, spherical: bool, first: Matrix) -> None:
        self.partition, self.data = partition, PartitionedPoints.of(partition, spherical=spherical)
        work = math.inf if spherical else partition.rows.size * len(first)
        self.is_tiny, self.is_small = work <= _TINY, work <= _SMALL
        self.weight = partition.weights.sum() if len(partition.weights) else len(partition.rows)
        self.tolerance = float(5e-4 * partition.errors(first).sum() / self.weight)

    def settle(self, centres: Matrix, steps: int) -> Run:
        """Runs to a nearby local minimum, by the method that suits the coreset's size."""
        if self.is_tiny:
            return self.hartigan(centres)
        run = lloyd_with_momentum(self.data, centres, steps, self.tolerance)
        has_few_rows = self.partition.totals(run.centres).sizes.min() < 10
        return self.hartigan(run.centres) if has_few_rows and self.is_small else run

    def restart(self, count: int, times: int, rng: np.random.Generator) -> list[Run]:
        """Settles `times` fresh k-means++ starts."""
        seeds = starts.plus_plus_many(self.partition, count, times, rng)
        return [self.settle(centres, 20) for centres in seeds]

    def breathe(self, run: Run, spare: int, rng: np.random.Generator) -> Iterator[Run]:
        """Yields the runs of breathing k-means (Fritzke 2020), which may add `spare` centres.

        A breath adds centres where the error is largest, then removes as many of the least useful.
        It gets shallower whenever it fails to help.
        """
        count = len(run.centres)
        least, depth = run.inertia, min(max(5, count // 10), count, spare)
        while depth and least:
            added = self._new_centres(run.centres, depth, rng)
            grown = self.settle(np.concatenate([run.centres, added]), 6).centres
            leaving = _least_useful(self.partition, grown, depth)
            run = self.settle(np.delete(grown, leaving, axis=0), 12)
            if run.inertia >= least * (1 - _GAIN):
                depth -= 1 + depth // 6
            least = min(least, run.inertia)
            yield run

    def _new_centres(self, centres: Matrix, count: int, rng: np.random.Generator) -> Matrix:
        """Makes a new centre beside each of the worst, or on a row that is much of the error."""
        errors, weights = self.partition.errors(centres), self.partition.totals(centres).weights
        worst, width = np.argsort(-errors, kind="stable")[:count], centres.shape[1]
        deviations = np.sqrt(errors[worst] / np.maximum(weights[worst], 1e-300) / width)
        added = centres[worst] + rng.normal(size=(count, width)) * deviations[:, None] * 0.3
        farthest = self.partition.farthest_points(centres, count)
        outliers = farthest.rows[farthest.squared * farthest.weights > 0.05 * errors[worst[0]]]
        outliers = outliers[rng.random(len(outliers)) < 0.7]  # so that tries differ
        added[count - len(outliers) :] = outliers
        return onto_sphere(added, centres[worst]) if self.data.spherical else added

    def hartigan(self, centres: Matrix) -> Run:
        """Runs Hartigan's method: moves single rows for as long as that lowers the inertia.

        It allows for a row's own pull on its centre, and so escapes the shallow minima that hold
        Lloyd's iteration when clusters have few rows.
        """
        rows, means, masses = widened(self.partition.rows), centres.copy(), np.zeros(len(centres))
        labels = np.empty(len(rows), np.int32)
        checkpoint()
        inertia = _hartigan(rows, self.partition.weights, centres, labels, means, masses)
        return Run(means, inertia, 0, True, None)

    def distinct_solutions(self, runs: list[Run]) -> list[Matrix]:
        """Returns the centres of the first few runs that differ from all before them."""
        kept = [runs[0].centres]
        alike = 0.02 * runs[0].inertia / self.weight
        for run in runs[1:]:
            distances = (Metric().between(run.centres, other).min(axis=1) for other in kept)
            if len(kept) < _CANDIDATES and all(np.mean(dist**2) > alike for dist in distances):
                kept.append(run.centres)
        return kept


def _least_useful(partition: PointPartition, centres: Matrix, count: int) -> list[int]:
    """Picks the centres that would be missed least. The nearest to one that goes must stay."""
    leaving: list[int] = []
    staying: set[int] = set()
    for centre in np.argsort(partition.utility(centres), kind="stable").tolist():
        if centre in staying:
            continue
        leaving.append(centre)
        if len(leaving) == count:
            break
        distances = np.square(centres - centres[centre]).sum(axis=1)
        distances[leaving] = np.inf
        staying.add(int(distances.argmin()))
    return leaving


@kernel
def _hartigan(
    rows: Matrix, weights: Floats, centres: Matrix, labels: Ints32, means: Matrix, masses: Floats
) -> float:
    """Starts from the rows' nearest centres, and returns the inertia that it ends with."""
    for row in range(len(rows)):
        least = np.inf
        for centre in range(len(centres)):
            squared = quick_squared_distance(rows[row], centres[centre])
            if squared < least:
                labels[row], least = centre, squared
        _add(rows[row], weights[row] if len(weights) else 1.0, labels[row], means, masses)
    for _ in range(30):
        if not _hartigan_pass(rows, weights, labels, means, masses):
            break
    inertia = 0.0
    for row in range(len(rows)):
        weight = weights[row] if len(weights) else 1.0
        inertia += weight * quick_squared_distance(rows[row], means[labels[row]])
    return inertia


@inline
def _add(values: Floats, weight: float, cluster: int, means: Matrix, masses: Floats) -> None:
    """Adds a row to a cluster's running mean. A negative weight takes the row away."""
    masses[cluster] += weight
    pull = weight / masses[cluster]
    for column in range(len(values)):
        means[cluster, column] += (values[column] - means[cluster, column]) * pull


@inline
def _hartigan_pass(
    rows: Matrix, weights: Floats, labels: Ints32, means: Matrix, masses: Floats
) -> int:
    """Moves each row to the cluster where it adds least inertia, and returns how many moved."""
    moved = 0
    for row in range(len(rows)):
        values, own = rows[row], labels[row]
        weight = weights[row] if len(weights) else 1.0
        if masses[own] < weight * 1.001:
            continue
        saving = quick_squared_distance(values, means[own]) * masses[own] / (masses[own] - weight)
        target, least = own, saving * (1 - 1e-9)
        for other in range(len(means)):
            cost = quick_squared_distance(values, means[other]) * masses[other]
            if other != own and cost < least * (masses[other] + weight):
                target, least = other, cost / (masses[other] + weight)
        if target != own:
            _add(values, -weight, own, means, masses)
            _add(values, weight, target, means, masses)
            labels[row], moved = target, moved + 1
    return moved
