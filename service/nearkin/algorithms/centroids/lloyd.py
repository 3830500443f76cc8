"""Lloyd's iteration, with scikit-learn's stopping rule and its remedy for an empty cluster."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.algorithms.centroids.partitioned import PartitionedPoints
from nearkin.algorithms.centroids.totals import Totals, totals_of
from nearkin.arrays import Matrix
from nearkin.base.clusters import too_few_distinct
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint

ESTIMATED_STEPS = 1000  # of a history, which a fit reserves before it starts
_CHEAP_HISTORY = 2**16  # coordinates that a history keeps even if it was not asked for


class Run(NamedTuple):
    """Holds the outcome of one run of k-means."""

    centres: Matrix
    inertia: float
    steps: int
    converged: bool
    history: list[Matrix] | None


class History:
    """Records the centres after each step, if that is asked for or they are few."""

    def __init__(self, start: Matrix, wanted: bool) -> None:
        self._steps, self._room = [start], math.inf if wanted else _CHEAP_HISTORY

    def add(self, centres: Matrix) -> None:
        """Records the centres of one more step, while there is room."""
        self._room -= centres.size
        if self._room > 0:
            if len(self._steps) > ESTIMATED_STEPS:
                advice = "Leave `return_history` out, or lower `max_iter`."
                reserve(3 * centres.nbytes + 400, "The history", advice)
            self._steps.append(centres)

    def end(self, centres: Matrix) -> list[Matrix] | None:
        """Returns the steps with `centres` as the last, or None if they did not all fit."""
        return [*self._steps[:-1], centres] if self._room > 0 else None


def lloyd(
    data: PartitionedPoints,
    start: Matrix,
    max_steps: int,
    tolerance: float,
    history: bool = False,
    least_gain: float = 0.0,
) -> Run:
    """Runs Lloyd's iteration until the squared moves of a step add up to at most `tolerance`.

    With `least_gain`, the centres also stay put once a move to the means would lower the inertia by
    less than that share, which spares the pass that would follow.
    """
    enough = least_gain and least_gain * data.errors(start).sum()
    centres, visited = start, History(start, history)
    steps, converged = 0, False
    while steps < max_steps and not converged:
        before, centres = centres, _step(data, centres)
        if enough and _gain(data.totals(before), centres - before) < enough:
            centres = before
        moves = (centres - before).ravel()
        steps, converged = steps + 1, bool(np.einsum("i,i", moves, moves) <= tolerance)
        checkpoint(steps / (steps + 20))
        visited.add(centres)
    centres = without_empty_clusters(data, centres)
    return Run(centres, float(data.errors(centres).sum()), steps, converged, visited.end(centres))


def lloyd_with_momentum(
    data: PartitionedPoints, centres: Matrix, max_steps: int, tolerance: float
) -> Run:
    """Runs Lloyd's iteration with momentum, which crosses a plateau in a fraction of the steps.

    Its path is not Lloyd's, so it serves only to find a start.
    """
    means = centres
    for step in range(max_steps):
        before, means = means, _step(data, centres)
        if np.square(means - centres).sum() <= tolerance:
            break
        checkpoint()
        centres = means + (means - before) * (step / (step + 3))
        centres = onto_sphere(centres, means) if data.spherical else centres
    return lloyd(data, means, 0, 0.0)


def without_empty_clusters(data: PartitionedPoints, centres: Matrix) -> Matrix:
    """Puts centres that have no row on the rows that are served worst, until each has a row."""
    while not (sizes := data.totals(centres).sizes).all():
        empty = np.flatnonzero(sizes == 0)
        farthest = data.farthest_points(centres, len(empty))
        if not len(farthest.rows):
            raise too_few_distinct(len(centres), len(centres) - len(empty))
        centres = centres.copy()
        centres[empty[: len(farthest.rows)]] = farthest.rows
    return centres


def onto_sphere(means: Matrix, before: Matrix) -> Matrix:
    """Scales means to unit length. A mean of 0 has no direction, so it stays as in `before`."""
    lengths = np.linalg.norm(means, axis=1, keepdims=True)
    centres: Matrix = np.divide(means, lengths, out=before.copy(), where=lengths > 0)
    return centres


def _gain(totals: Totals, moves: Matrix) -> float:
    """Computes by how much these moves of the centres to their means lower the inertia."""
    return float(totals.weights @ np.vecdot(moves, moves)) if totals.sizes.all() else math.inf


def _step(data: PartitionedPoints, centres: Matrix) -> Matrix:
    """Moves each centre to the mean of its rows. An empty cluster takes one of the farthest."""
    totals = data.totals(centres)
    if totals.sizes.all():
        means = totals.means()
    else:
        empty = np.flatnonzero(totals.sizes == 0).astype(np.int32)
        rows, weights, labels, _ = data.farthest_points(centres, len(empty))
        gained, lost = (totals_of(len(centres), rows, weights, to) for to in (empty, labels))
        totals = totals.plus(gained).plus(Totals(-lost.high, -lost.low, -lost.sizes))
        means = np.where(totals.sizes[:, None] > 0, totals.means(), centres)
    return onto_sphere(means, centres) if data.spherical else means
