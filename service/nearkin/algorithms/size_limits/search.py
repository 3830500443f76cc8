"""Moves the centres under size limits: a search on a sample, then Lloyd's on ever more rows."""

import math
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from nearkin.algorithms.centroids.lloyd import History, onto_sphere
from nearkin.algorithms.size_limits.limits import Limits
from nearkin.algorithms.size_limits.transport import Transport
from nearkin.arrays import Floats, Matrix
from nearkin.runtime.tasks import checkpoint, stage

_FEWEST_ROWS, _ROWS_EACH = 3000, 100  # of the first sample
_GROWTH = 6  # of the rows, from one sample to the next
_SEARCH_WORK, _MOST_TRIALS = 2**22, 40  # distances in one step of every trial
_PATIENCE = 12  # trials that gain nothing, after which the search ends
_FINALISTS = 4  # that a larger sample chooses among
_SEARCH_STEPS, _SEARCH_GAIN = 40, 1e-3


class Points(NamedTuple):
    """Holds weighted rows less their mean, which keeps the products of rows and centres precise."""

    rows: Matrix
    weights: Floats
    origin: Floats
    spherical: bool  # rows and centres are of unit length, before the origin is taken off

    def centred(self, means: Matrix, before: Matrix) -> Matrix:
        """Turns the clusters' means into their centres."""
        if not self.spherical:
            return means
        return onto_sphere(means + self.origin, before + self.origin) - self.origin


class Solution(NamedTuple):
    """Holds centres, and the prices at which the rows meet the limits."""

    centres: Matrix
    prices: Floats
    inertia: float = math.inf


class Descent(NamedTuple):
    """Holds the end of Lloyd's iteration on all rows. `transport` has their assignment."""

    solution: Solution
    transport: Transport
    steps: int
    converged: bool


def find_start(
    points: Points, limits: Limits, centres: Matrix, effort: int, rng: np.random.Generator
) -> Solution:
    """Improves centres on samples, with `effort` times the usual trials. At 0 it prices them."""
    best = [Solution(centres, np.zeros(len(centres)))]
    size = max(_FEWEST_ROWS, _ROWS_EACH * len(centres))
    if effort:
        with stage(0.0, 0.5):
            transport = _sampled(points, limits, len(centres), size, rng)
            best = _search(points, transport, best[0], effort, rng)
        size *= _GROWTH
    while 2 * size < len(points.rows) or len(best) > 1:
        transport = _sampled(points, limits, len(centres), size, rng)
        steps = _SEARCH_STEPS if effort else 1
        found = (_improved(points, transport, each, steps, _SEARCH_GAIN / 8) for each in best)
        best, size = [min(found, key=attrgetter("inertia"))], size * _GROWTH
    return best[0]


def descend(
    points: Points, limits: Limits, start: Solution, max_steps: int, tol: float, history: History
) -> Descent:
    """Runs Lloyd's iteration on all rows, with the stopping rule of k-means."""
    centres, prices, _ = start
    transport = Transport(points.rows, points.weights, len(centres), limits.low, limits.high)
    variance = np.einsum("i,ij,ij->", points.weights, points.rows, points.rows) / transport.total
    steps, converged = 0, False
    while True:
        checkpoint(steps / (steps + 10))
        prices = transport.solve(centres, prices)
        means, inertia = transport.totals(centres)
        if converged or steps == max_steps:
            return Descent(Solution(centres, prices, inertia), transport, steps, converged)
        before, centres, steps = centres, points.centred(means, centres), steps + 1
        converged = bool(np.square(centres - before).sum() <= tol * variance / centres.shape[1])
        history.add(centres + points.origin)


def _sampled(
    points: Points, limits: Limits, count: int, size: int, rng: np.random.Generator
) -> Transport:
    """Poses the problem for about `size` rows. Each is drawn by weight, and then counts as 1."""
    rows, weights = points.rows, points.weights
    if 2 * size >= len(rows):
        return Transport(rows, weights, count, limits.low, limits.high)
    order = rng.permutation(len(rows))
    marks = (np.arange(size) + rng.random()) * (limits.total / size)
    chosen = np.sort(order[np.searchsorted(np.cumsum(weights[order])[:-1], marks)])
    low, high = (limit * size / limits.total for limit in (limits.low, limits.high))
    return Transport(rows[chosen], np.ones(size), count, max(math.floor(low), 1), math.ceil(high))


def _search(
    points: Points, transport: Transport, start: Solution, effort: int, rng: np.random.Generator
) -> list[Solution]:
    """Tries other starts, and gives the best few. One in four is rows at random."""
    (count, width), rows = start.centres.shape, transport.rows
    affordable = _SEARCH_WORK / (len(rows) * count * (1 + width / 16))
    trials = effort * min(int(affordable), _MOST_TRIALS)
    found = [_improved(points, transport, start, _SEARCH_STEPS, _SEARCH_GAIN)]
    for trial in range(trials):
        checkpoint(trial / trials)
        centres, prices, inertia = min(found, key=attrgetter("inertia"))
        earlier = found[: -effort * _PATIENCE]
        if any(each.inertia * (1 - _SEARCH_GAIN) <= inertia for each in earlier):
            break
        if trial % 4 == 1:
            chances = transport.weights / transport.total
            drawn = rng.choice(len(rows), count, replace=False, p=chances)
            centres, prices = rows[drawn], np.zeros(count)
        else:
            centres, prices = _relocated(rows, centres.copy(), prices.copy(), rng)
        trial_start = Solution(points.centred(centres, centres), prices)
        found.append(_improved(points, transport, trial_start, _SEARCH_STEPS, _SEARCH_GAIN))
    return sorted(found, key=attrgetter("inertia"))[:_FINALISTS]


def _relocated(
    rows: Matrix, centres: Matrix, prices: Floats, rng: np.random.Generator
) -> tuple[Matrix, Floats]:
    """Takes the centre of a cheap cluster, and puts it beside that of a dear one.

    Limits want centres where the rows are many, however near each other, and prices show where.
    """
    order, ranks = np.argsort(prices), (rng.random(2) ** 2 * len(centres)).astype(int)
    cheap, dear = order[ranks[0]], order[-1 - ranks[1]]
    drawn = rows[rng.choice(len(rows), min(len(rows), 4 * len(centres)))]
    near = drawn[np.square(drawn - centres[dear]).sum(axis=1).argmin()]
    centres[cheap], prices[cheap] = (centres[dear] + near) / 2, prices[dear]
    return centres, prices


def _improved(
    points: Points, transport: Transport, start: Solution, max_steps: int, gain: float
) -> Solution:
    """Runs Lloyd's iteration with momentum, until a step takes less than `gain` off the inertia."""
    best, (centres, prices, _) = start._replace(inertia=math.inf), start
    means = centres
    for step in range(max_steps):
        prices = transport.solve(centres, prices)
        before, (means, inertia) = means, transport.totals(centres)
        is_slow = inertia >= best.inertia * (1 - gain)
        best = min(best, Solution(centres, prices, inertia), key=attrgetter("inertia"))
        if is_slow:
            break
        centres = points.centred(means + (means - before) * (step / (step + 3)), centres)
    return best
