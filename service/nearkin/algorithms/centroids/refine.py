"""Moves centres out of poor local minima.

The search goes over the rows many times, so on a large table it works on a summary. A summary
cannot tell close solutions apart, so the best few then race on more rows.
"""

import math
from collections.abc import Iterator

import numpy as np

from nearkin.algorithms.centroids import starts
from nearkin.algorithms.centroids.lloyd import Run, coast, onto_sphere
from nearkin.algorithms.centroids.partition import PointPartition
from nearkin.algorithms.centroids.partitioned import PartitionedPoints
from nearkin.arrays import Floats, Ints32, Matrix
from nearkin.kernels.jit import inline, kernel
from nearkin.lazy import lazy
from nearkin.runtime.tasks import checkpoint
from nearkin.search.copies import distinct_rows
from nearkin.search.metrics import Metric, quick_squared_distance

_GAIN = 1e-4  # a smaller share of the inertia does not count as progress
_CLOSE = 0.015  # a solution within this share of the best on a summary may be the best on all rows
_FINALISTS = 6
# Rows x columns x clusters up to which Hartigan's method settles every solution, or some.
_TINY, _SMALL = 3e4, 4e6


def refine(
    parts: PartitionedPoints, summary: PointPartition, first: Matrix, rng: np.random.Generator
) -> Matrix:
    count = len(first)
    spare = len(distinct_rows(summary.rows).first) - count
    if spare <= 0 or count == 1:
        return first
    search = _Search(summary, parts.spherical, first)
    # Breathing alone often stops just short when clusters are few, and then restarts are cheap.
    restarts_suffice = search.is_tiny and count <= 4
    restarts = 9 if restarts_suffice else min(48 // count, 4)
    runs = [search.settle(first, 20), *search.restart(count, restarts, rng)]
    if not restarts_suffice:
        runs += search.breathe(min(runs, key=_inertia), spare, rng)
    runs.sort(key=_inertia)
    if len(summary.rows) == parts.count:
        return search.hartigan(runs[0].centres).centres if search.is_small else runs[0].centres
    close = runs[0].inertia * (1 + _CLOSE)
    finalists = search.unlike([run for run in runs if run.inertia <= close])
    if len(finalists) >= _FINALISTS - 1:
        # So flat a landscape leaves the summary no say, and only independent tries help.
        tries = search.restart(count, min(parts.count // 20_000, _FINALISTS), rng)
        finalists += [run.centres for run in tries if run.inertia <= close]
    if len(finalists) > 1 and parts.count > 24 * len(summary.rows):
        larger = starts.weighted_sample(parts, finalists[0], 8 * len(summary.rows), rng)
        parts = PartitionedPoints.of(larger, spherical=parts.spherical)
    return _race(parts, finalists, search.tolerance / 10)


def _race(parts: PartitionedPoints, finalists: list[Matrix], tolerance: float) -> Matrix:
    """The best third of the first round go on to a longer one."""
    for steps in (8, 16):
        if len(finalists) > 1:
            runs = sorted(
                (coast(parts, start, steps, tolerance) for start in finalists), key=_inertia
            )
            close = runs[0].inertia * (1 + _CLOSE / 3)
            finalists = [run.centres for run in runs[: -(-len(runs) // 3)] if run.inertia <= close]
    return finalists[0]


class _Search:
    def __init__(self, part: PointPartition, spherical: bool, first: Matrix) -> None:
        self.part, self.parts = part, PartitionedPoints.of(part, spherical=spherical)
        work = math.inf if spherical else part.rows.size * len(first)
        self.is_tiny, self.is_small = work <= _TINY, work <= _SMALL
        self.weight = part.weights.sum() if len(part.weights) else len(part.rows)
        self._first = first

    @lazy
    def tolerance(self) -> float:
        return float(5e-4 * self.part.errors(self._first).sum() / self.weight)

    def settle(self, centres: Matrix, steps: int) -> Run:
        if self.is_tiny:
            return self.hartigan(centres)
        run = coast(self.parts, centres, steps, self.tolerance)
        has_few_rows = self.part.totals(run.centres).sizes.min() < 10
        return self.hartigan(run.centres) if has_few_rows and self.is_small else run

    def restart(self, count: int, times: int, rng: np.random.Generator) -> list[Run]:
        seeds = starts.plus_plus_many(self.part, count, times, rng)
        return [self.settle(centres, 20) for centres in seeds]

    def breathe(self, run: Run, spare: int, rng: np.random.Generator) -> Iterator[Run]:
        """Breathing k-means (Fritzke 2020). There are `spare` more distinct rows than centres.

        A breath adds centres where the error is largest, then removes as many of the least useful.
        It gets shallower whenever it fails to help.
        """
        count = len(run.centres)
        least, depth = run.inertia, min(max(5, count // 10), count, spare)
        while depth and least:
            added = self._newcomers(run.centres, depth, rng)
            grown = self.settle(np.concatenate([run.centres, added]), 6).centres
            run = self.settle(np.delete(grown, _least_useful(self.part, grown, depth), axis=0), 12)
            if run.inertia >= least * (1 - _GAIN):
                depth -= 1 + depth // 6
            least = min(least, run.inertia)
            yield run

    def _newcomers(self, centres: Matrix, count: int, rng: np.random.Generator) -> Matrix:
        """One beside each of the worst centres; or on a row, if that row is much of the error."""
        errors, weights = self.part.errors(centres), self.part.totals(centres).weights
        worst, width = np.argsort(-errors, kind="stable")[:count], centres.shape[1]
        spreads = np.sqrt(errors[worst] / np.maximum(weights[worst], 1e-300) / width)
        added = centres[worst] + rng.normal(size=(count, width)) * spreads[:, None] * 0.3
        strays = self.part.strays(centres, count)
        outliers = strays.rows[strays.squared * strays.weights > 0.05 * errors[worst[0]]]
        outliers = outliers[rng.random(len(outliers)) < 0.7]  # so that tries differ
        added[count - len(outliers) :] = outliers
        return onto_sphere(added, centres[worst]) if self.parts.spherical else added

    def hartigan(self, centres: Matrix) -> Run:
        """Hartigan's method: moves single rows for as long as that lowers the inertia.

        It allows for a row's own pull on its centre, and so escapes the shallow minima that hold
        Lloyd's iteration when clusters have few rows.
        """
        rows, means, masses = self.part.rows, centres.copy(), np.zeros(len(centres))
        labels = np.empty(len(rows), np.int32)
        checkpoint()
        inertia = _settle_rows(rows, self.part.weights, centres, labels, means, masses)
        return Run(means, inertia, 0, True, None)

    def unlike(self, runs: list[Run]) -> list[Matrix]:
        """The centres of the first few runs that differ from all before them."""
        kept = [runs[0].centres]
        alike = 0.02 * runs[0].inertia / self.weight
        for run in runs[1:]:
            gaps = (Metric().between(run.centres, other).min(axis=1) for other in kept)
            if len(kept) < _FINALISTS and all(np.mean(gap**2) > alike for gap in gaps):
                kept.append(run.centres)
        return kept


def _inertia(run: Run) -> float:
    return run.inertia


def _least_useful(part: PointPartition, centres: Matrix, count: int) -> list[int]:
    """The centres that would be missed least. The nearest to one that goes must stay."""
    leaving: list[int] = []
    staying: set[int] = set()
    for centre in np.argsort(part.usefulness(centres), kind="stable").tolist():
        if centre in staying:
            continue
        leaving.append(centre)
        if len(leaving) == count:
            break
        gaps = np.square(centres - centres[centre]).sum(axis=1)
        gaps[leaving] = np.inf
        staying.add(int(gaps.argmin()))
    return leaving


@kernel
def _settle_rows(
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
        if not _sweep(rows, weights, labels, means, masses):
            break
    inertia = 0.0
    for row in range(len(rows)):
        weight = weights[row] if len(weights) else 1.0
        inertia += weight * quick_squared_distance(rows[row], means[labels[row]])
    return inertia


@inline
def _add(values: Floats, weight: float, cluster: int, means: Matrix, masses: Floats) -> None:
    """A negative weight takes the row away."""
    masses[cluster] += weight
    pull = weight / masses[cluster]
    for column in range(len(values)):
        means[cluster, column] += (values[column] - means[cluster, column]) * pull


@inline
def _sweep(rows: Matrix, weights: Floats, labels: Ints32, means: Matrix, masses: Floats) -> int:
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
