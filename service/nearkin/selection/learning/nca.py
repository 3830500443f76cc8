"""Weighs coordinates by neighbourhood components analysis (Goldberger et al. 2004), diagonal only.

Every row votes on a query's target with the weight exp(-distance). Adam lowers the logarithm of the
squared error, on a few queries and a sample of voters at each step.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Floats32, Ints, Matrix, Matrix32
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import (
    LANES,
    Lanes,
    absolute,
    filled,
    load,
    maximum,
    minimum,
    multiply_add,
    splat,
    square_root,
    store,
    summed,
    where_less,
)
from nearkin.runtime.threads import map_items

_RATE, _MOMENTUM, _MEMORY = 0.25, 0.8, 0.95
_PENALTY = 0.4  # on the squared weights, against the log-likelihood of all rows
_LEAST = 1e-3  # at 0 a weight would have no gradient, and could not come back


class Examples(NamedTuple):
    """Rows with their targets. A query never gets the vote of a row with its own number."""

    rows: Matrix32
    targets: Matrix32
    numbers: Floats32

    @classmethod
    def of(cls, rows: Matrix, targets: Matrix, numbers: Ints) -> "Examples":
        """Rounds to float32, in which numbers below 2**24 stay apart."""
        return cls(*(values.astype(np.float32) for values in (rows, targets, numbers)))

    def take(self, chosen: Ints, weights: Floats32) -> "Examples":
        """Gives some of the rows, with their coordinates weighted."""
        rows, targets, numbers = (values.take(chosen, axis=0) for values in self)
        return Examples(rows * weights, targets, numbers)


def learn_weights(
    voters: Examples, queries: Examples, start: Floats, rng: np.random.Generator
) -> Floats:
    """Gives a weight for each coordinate. The work is bounded, however many rows there are."""
    total = len(voters.rows)
    steps = int(np.clip(np.sqrt(total), 24, 64))
    tiles = 2 if total < 1500 else 4
    size = min(total, int(np.clip(total // 8, 512, 2048))) // 2 * 2
    order = rng.permutation(total)
    weights, mean, square, typical = start, np.zeros(len(start)), np.zeros(len(start)), 0.0
    for step in range(steps):
        scale = weights.astype(np.float32)
        sample = voters.take(order.take(step * size + np.arange(size), mode="wrap"), scale)
        drawn = rng.integers(len(queries.rows), size=(tiles // 2, 2 * LANES))
        found = map_items(partial(_measure, sample), (queries.take(d, scale) for d in drawn))
        error = sum(error for error, _ in found) + 1e-9
        typical = 0.8 * typical + 0.2 * error if step else error
        gradient = 2 * sum(slope for _, slope in found) / (weights * typical)
        gradient += 2 * _PENALTY * weights / total
        mean += (1 - _MOMENTUM) * (gradient - mean)
        square += (1 - _MEMORY) * (gradient**2 - square)
        spread = np.sqrt(square / (1 - _MEMORY ** (step + 1)))
        # The shared term keeps a weight whose gradient is only noise from moving at full speed.
        spread += 0.5 * np.sqrt(np.mean(spread**2))
        rate = _RATE * min(1, 2 * (1 - step / steps)) / (1 - _MOMENTUM ** (step + 1))
        weights = np.maximum(weights - rate * mean / spread, _LEAST)
    return weights


class _Scratch(NamedTuple):
    """Holds a vector, with a lane for each query, in each row."""

    distances: Matrix32  # a row for each voter
    votes: Matrix32
    errors: Matrix32  # a row for each target
    slopes: Matrix32  # a row for each coordinate


def _measure(voters: Examples, queries: Examples) -> tuple[float, Floats]:
    """Gives the queries' squared error, and half its gradient in the logarithms of the weights."""
    heights = len(voters.rows), len(voters.rows), voters.targets.shape[1], voters.rows.shape[1]
    scratch = _Scratch(*(np.empty((height, LANES), np.float32) for height in heights))
    scratch.slopes.fill(0)
    error = 0.0
    for start in range(0, len(queries.rows), LANES):
        tile = Examples(*(values[start : start + LANES].T.copy() for values in queries))
        error += _add_slopes(voters, tile, scratch)
    return error, scratch.slopes.sum(axis=1, dtype=np.float64)


@kernel
def _add_slopes(voters: Examples, tile: Examples, scratch: _Scratch) -> float:
    """Does the work of `_measure` for one tile: transposed queries, one in each lane."""
    distances, votes, errors, slopes = scratch
    count, width = voters.rows.shape
    nearest = _find_distances(voters, tile, distances)
    total = loss = level = filled(nearest, 0)
    for row in range(count):
        vote = _decay(load(distances, row * LANES) - nearest)
        store(votes, row * LANES, vote)
        total = total + vote
    for index in range(len(errors)):
        mean = filled(total, 0)
        for row in range(count):
            mean = multiply_add(load(votes, row * LANES), splat(voters.targets[row, index]), mean)
        mean = mean / total
        error = mean - load(tile.targets, index * LANES)
        store(errors, index * LANES, error / total)
        loss, level = multiply_add(error, error, loss), multiply_add(mean, error / total, level)
    for row in range(count):  # each vote becomes the loss's slope in that squared distance
        pull = level
        for index in range(len(errors)):
            pull = pull - load(errors, index * LANES) * splat(voters.targets[row, index])
        store(votes, row * LANES, pull * load(votes, row * LANES) / load(distances, row * LANES))
    for start in range(0, count, 64):  # so many votes stay in the cache
        for column in range(width):
            own, slope = load(tile.rows, column * LANES), load(slopes, column * LANES)
            for row in range(start, min(start + 64, count)):
                gap = own - splat(voters.rows[row, column])
                slope = multiply_add(gap * gap, load(votes, row * LANES), slope)
            store(slopes, column * LANES, slope)
    return float(summed(loss))


@inline
def _find_distances(voters: Examples, tile: Examples, distances: Matrix32) -> Lanes:
    """Measures an even number of voters, and returns the least distance of each query."""
    for row in range(0, len(voters.rows), 2):
        first = second = splat(np.float32(1e-4))  # the root has no slope at 0
        for column in range(voters.rows.shape[1]):
            own = load(tile.rows, column * LANES)
            a, b = own - splat(voters.rows[row, column]), own - splat(voters.rows[row + 1, column])
            first, second = multiply_add(a, a, first), multiply_add(b, b, second)
        store(distances, row * LANES, first)
        store(distances, (row + 1) * LANES, second)
    nearest = far = splat(np.float32(1e9))
    for row in range(len(voters.rows)):
        apart = absolute(load(tile.numbers, 0) - splat(voters.numbers[row]))
        distance = where_less(apart, filled(far, 1), far, square_root(load(distances, row * LANES)))
        store(distances, row * LANES, distance)
        nearest = minimum(nearest, distance)
    return nearest


@inline
def _decay(x: Lanes) -> Lanes:
    """Approximates exp(-x) by (1 - x / 32) ** 32. The floor keeps slow subnormal numbers out."""
    power = maximum(filled(x, 1) - x * splat(np.float32(1 / 32)), splat(np.float32(0.35)))
    for _ in range(5):
        power = power * power
    return power
