"""Moves centres out of poor local minima, on a table or summary small enough to go over often."""

import numpy as np

from nearkin.algorithms.centroids.lloyd import Run, lloyd, onto_sphere
from nearkin.algorithms.centroids.part import Part
from nearkin.algorithms.centroids.parts import Parts
from nearkin.arrays import Floats, Ints32, Matrix
from nearkin.kernels.jit import kernel
from nearkin.kernels.pool import checkpoint
from nearkin.search.metrics import quick_squared_distance

_STEPS = 12  # of Lloyd's iteration after each change: enough to judge it
_GAIN = 1e-4  # a smaller share of the inertia does not count as progress


def breathe(part: Part, parts: Parts, run: Run, spare: int, rng: np.random.Generator) -> Run:
    """Breathing k-means (Fritzke 2020), where `parts` is `part` alone.

    A breath adds centres where the error is largest, then removes as many of the least useful. It
    gets shallower whenever it fails to help. There are `spare` more distinct rows than centres.
    """
    count = len(run.centres)
    best, depth = run, min(max(5, count // 10), count, spare)
    while depth and run.inertia:
        tolerance = best.inertia / parts.totals(run.centres).weights.sum() * 1e-3
        errors = parts.errors(run.centres)
        worst = np.argsort(-errors, kind="stable")[:depth]
        radii = np.sqrt(errors[worst] / parts.totals(run.centres).weights[worst] / parts.width)
        added = run.centres[worst] + rng.normal(size=(depth, parts.width)) * radii[:, None] * 0.3
        if parts.spherical:
            added = onto_sphere(added, run.centres[worst])
        grown = lloyd(parts, np.concatenate([run.centres, added]), _STEPS // 2, tolerance).centres
        kept = np.delete(grown, _least_useful(part, grown, depth), axis=0)
        run = lloyd(parts, kept, _STEPS, tolerance)
        if run.inertia > best.inertia * (1 - _GAIN):
            depth -= 1 + depth // 6
        if run.inertia < best.inertia:
            best = run
    return best


def _least_useful(part: Part, centres: Matrix, count: int) -> list[int]:
    """The centres that would be missed least. The nearest to one that goes must stay."""
    part.forget()
    part.labels(centres)
    upper, lower = part.state.upper.astype(np.float64), part.state.lower.astype(np.float64)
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


def polish(part: Part, centres: Matrix) -> Matrix:
    """Hartigan's method: moves single rows while that lowers the inertia.

    It allows for a row's own pull on its centre, and so escapes the shallow minima that hold
    Lloyd's iteration when clusters have few rows.
    """
    totals = part.totals(centres)
    means, masses, labels = totals.means(), totals.weights, part.labels(centres).copy()
    for _ in range(30):
        checkpoint()
        if not _move_rows(part.rows, part.weights, labels, means, masses):
            break
    return means


@kernel
def _move_rows(rows: Matrix, weights: Floats, labels: Ints32, means: Matrix, masses: Floats) -> int:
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
