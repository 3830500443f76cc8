"""Moves centres out of poor local minima.

The search goes over the rows many times, so on a large table it works on a summary. A summary
cannot tell close solutions apart, so the best few are then judged on more rows.
"""

from collections.abc import Iterator

import numpy as np

from nearkin.algorithms.centroids import starts
from nearkin.algorithms.centroids.lloyd import Run, lloyd, onto_sphere, without_empty_clusters
from nearkin.algorithms.centroids.part import Part
from nearkin.algorithms.centroids.parts import Parts
from nearkin.arrays import Floats, Ints32, Matrix
from nearkin.kernels.jit import inline, kernel
from nearkin.search.copies import distinct_rows
from nearkin.search.metrics import Metric, quick_squared_distance

_GAIN = 1e-4  # a smaller share of the inertia does not count as progress
_CLOSE = 0.015  # a solution within this share of the best on a summary may be the best on all rows
_FINALISTS = 4
# Rows x columns x clusters up to which Hartigan's method settles every solution, or the last.
_TINY, _SMALL = 3e4, 4e6


def refine(parts: Parts, summary: Part, first: Matrix, rng: np.random.Generator) -> Matrix:
    count = len(first)
    spare = len(distinct_rows(summary.rows).first) - count
    if spare <= 0 or count == 1:
        return first
    search = _Search(summary, parts.spherical, first)
    # Breathing alone often stops just short when clusters are few, and then restarts are cheap.
    restarts = [starts.plus_plus(summary, count, rng) for _ in range(min(48 // count, 4))]
    runs = [search.settle(centres, 20) for centres in (first, *restarts)]
    runs += search.breathe(min(runs, key=_inertia), spare, rng)
    runs.sort(key=_inertia)
    if len(summary.rows) == parts.count:
        polished = not parts.spherical and search.work <= _SMALL
        return search.hartigan(runs[0].centres).centres if polished else runs[0].centres
    finalists = search.unlike(
        [run for run in runs if run.inertia <= runs[0].inertia * (1 + _CLOSE)]
    )
    if len(finalists) == 1:
        return finalists[0]
    if parts.count > 16 * len(summary.rows):
        larger = starts.weighted_sample(parts, finalists[0], 8 * len(summary.rows), rng)
        parts = Parts.of(larger, spherical=parts.spherical)
    return min((lloyd(parts, centres, 3, 0.0) for centres in finalists), key=_inertia).centres


class _Search:
    def __init__(self, part: Part, spherical: bool, first: Matrix) -> None:
        self.part, self.parts = part, Parts.of(part, spherical=spherical)
        self.work = part.rows.size * len(first)
        self.weight = part.totals(first).weights.sum()
        self.tolerance = 5e-4 * part.errors(first).sum() / self.weight

    def settle(self, centres: Matrix, steps: int) -> Run:
        if self.work <= _TINY and not self.parts.spherical:
            return self.hartigan(centres)
        return lloyd(self.parts, centres, steps, self.tolerance)

    def breathe(self, run: Run, spare: int, rng: np.random.Generator) -> Iterator[Run]:
        """Breathing k-means (Fritzke 2020). There are `spare` more distinct rows than centres.

        A breath adds centres where the error is largest, then removes as many of the least useful.
        It gets shallower whenever it fails to help.
        """
        count, width = run.centres.shape
        least, depth = run.inertia, min(max(5, count // 10), count, spare)
        while depth and least:
            errors, weights = self.part.errors(run.centres), self.part.totals(run.centres).weights
            worst = np.argsort(-errors, kind="stable")[:depth]
            spreads = np.sqrt(errors[worst] / weights[worst] / width)
            added = run.centres[worst] + rng.normal(size=(depth, width)) * spreads[:, None] * 0.3
            if self.parts.spherical:
                added = onto_sphere(added, run.centres[worst])
            grown = self.settle(np.concatenate([run.centres, added]), 6).centres
            run = self.settle(np.delete(grown, _least_useful(self.part, grown, depth), axis=0), 12)
            if run.inertia >= least * (1 - _GAIN):
                depth -= 1 + depth // 6
            least = min(least, run.inertia)
            yield run

    def hartigan(self, centres: Matrix) -> Run:
        """Hartigan's method: moves single rows for as long as that lowers the inertia.

        It allows for a row's own pull on its centre, and so escapes the shallow minima that hold
        Lloyd's iteration when clusters have few rows.
        """
        part, centres = self.part, without_empty_clusters(self.parts, centres)
        totals = part.totals(centres)
        means = totals.means()
        _move_rows(part.rows, part.weights, part.labels(centres).copy(), means, totals.weights)
        return lloyd(self.parts, means, 0, 0.0)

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


def _least_useful(part: Part, centres: Matrix, count: int) -> list[int]:
    """The centres that would be missed least. The nearest to one that goes must stay."""
    part.forget()
    part.labels(centres)
    upper, lower = part.bounds()
    usefulness = part.by_cluster(centres, lower * lower - upper * upper)
    leaving: list[int] = []
    staying: set[int] = set()
    for centre in np.argsort(usefulness, kind="stable").tolist():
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
def _move_rows(
    rows: Matrix, weights: Floats, labels: Ints32, means: Matrix, masses: Floats
) -> None:
    for _ in range(30):
        if not _sweep(rows, weights, labels, means, masses):
            return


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
        if target == own:
            continue
        masses[own], masses[target] = masses[own] - weight, masses[target] + weight
        loss, gain = weight / masses[own], weight / masses[target]
        for column in range(len(values)):
            means[own, column] -= (values[column] - means[own, column]) * loss
            means[target, column] += (values[column] - means[target, column]) * gain
        labels[row] = target
        moved += 1
    return moved
