"""Lloyd's iteration, with scikit-learn's stopping rule and its remedy for an empty cluster."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.algorithms.centroids.partitioned import PartitionedPoints
from nearkin.algorithms.centroids.totals import Totals, totals_of
from nearkin.arrays import Matrix
from nearkin.base.clusters import too_few_distinct
from nearkin.runtime.tasks import checkpoint

_CHEAP_HISTORY = 2**16  # numbers


class Run(NamedTuple):
    centres: Matrix
    inertia: float
    steps: int
    converged: bool
    history: list[Matrix] | None


class History:
    """The centres step by step: kept if they are asked for, or few."""

    def __init__(self, start: Matrix, wanted: bool) -> None:
        self._steps, self._room = [start], math.inf if wanted else _CHEAP_HISTORY

    def add(self, centres: Matrix) -> None:
        self._room -= centres.size
        if self._room > 0:
            self._steps.append(centres)

    def end(self, centres: Matrix) -> list[Matrix] | None:
        return [*self._steps[:-1], centres] if self._room > 0 else None


def lloyd(
    parts: PartitionedPoints,
    centres: Matrix,
    max_steps: int,
    tolerance: float,
    *,
    history: bool = False,
) -> Run:
    """Stops once the squared moves of a step add up to at most `tolerance`."""
    visited = History(centres, history)
    steps, converged = 0, False
    while steps < max_steps and not converged:
        before, centres = centres, _step(parts, centres)
        moves = (centres - before).ravel()
        steps, converged = steps + 1, bool(np.einsum("i,i", moves, moves) <= tolerance)
        checkpoint(steps / (steps + 20))
        visited.add(centres)
    centres = without_empty_clusters(parts, centres)
    return Run(centres, float(parts.errors(centres).sum()), steps, converged, visited.end(centres))


def coast(parts: PartitionedPoints, centres: Matrix, max_steps: int, tolerance: float) -> Run:
    """Lloyd's iteration with momentum, which crosses a plateau in a fraction of the steps.

    Its path is not Lloyd's, so it serves only to find a start.
    """
    means = centres
    for step in range(max_steps):
        before, means = means, _step(parts, centres)
        if np.square(means - centres).sum() <= tolerance:
            break
        checkpoint()
        centres = means + (means - before) * (step / (step + 3))
        centres = onto_sphere(centres, means) if parts.spherical else centres
    return lloyd(parts, means, 0, 0.0)


def without_empty_clusters(parts: PartitionedPoints, centres: Matrix) -> Matrix:
    """Puts centres that have no row on the rows that are served worst, until each has a row."""
    while not (sizes := parts.totals(centres).sizes).all():
        empty = np.flatnonzero(sizes == 0)
        strays = parts.strays(centres, len(empty))
        if not len(strays.rows):
            raise too_few_distinct(len(centres), len(centres) - len(empty))
        centres = centres.copy()
        centres[empty[: len(strays.rows)]] = strays.rows
    return centres


def onto_sphere(means: Matrix, before: Matrix) -> Matrix:
    """Unit-length centres. A mean of 0 has no direction, so that centre stays where it was."""
    lengths = np.linalg.norm(means, axis=1, keepdims=True)
    centres = before.copy()
    np.divide(means, lengths, out=centres, where=lengths > 0)
    return centres


def _step(parts: PartitionedPoints, centres: Matrix) -> Matrix:
    totals = parts.totals(centres)
    if not totals.sizes.all():
        totals = _hand_over_strays(parts, centres, totals)
        means = np.where(totals.sizes[:, None] > 0, totals.means(), centres)
    else:
        means = totals.means()
    return onto_sphere(means, centres) if parts.spherical else means


def _hand_over_strays(parts: PartitionedPoints, centres: Matrix, totals: Totals) -> Totals:
    empty = np.flatnonzero(totals.sizes == 0).astype(np.int32)
    rows, weights, labels, _ = parts.strays(centres, len(empty))
    gained, lost = (totals_of(len(centres), rows, weights, to) for to in (empty, labels))
    return totals.plus(gained).plus(Totals(-lost.high, -lost.low, -lost.sizes))
