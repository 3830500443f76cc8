"""What a query's neighbours say its class or amount is."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, IntMatrix, Ints, Matrix
from nearkin.base.contract import Target, Weighting
from nearkin.errors import InvalidRow
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.transfer import prefetch
from nearkin.runtime.threads import map_chunks
from nearkin.search.index import Neighbours


class Vote(NamedTuple):
    """The outcome of each query's vote."""

    values: Floats  # as in `Target`: indices into its classes, or amounts
    probabilities: Matrix | None
    weights: Matrix | None = None  # each neighbour's share of the vote


def vote(
    found: Neighbours,
    target: Target,
    weighting: Weighting,
    row_weights: Floats | None = None,
    *,
    count: int | None = None,
    decay: float = 1.0,
    probabilities: bool = False,
    weights: bool = False,
) -> Vote:
    """Predicts each query's target from the first `count` of its neighbours; by default all.

    An `exponential` weight is exp(-decay * distance).
    """
    queries, n_classes = len(found.indices), len(target.classes or ())
    rules = _Rules(
        count or found.indices.shape[1],
        weighting == "distance",
        decay if weighting == "exponential" else 0.0,
        np.empty(0) if row_weights is None else row_weights,
        target.values,
    )
    values = np.empty(queries)
    shares = np.zeros((queries, n_classes if probabilities else 0))
    parts = np.empty((queries, rules.voters if weights else 0))

    def vote_chunk(start: int, stop: int) -> None:
        part = slice(start, stop)
        ballots = found.indices[part], found.distances[part]
        scratch = np.empty(rules.voters), np.zeros(n_classes)
        silent = _vote(rules, *ballots, *scratch, values[part], shares[part], parts[part])
        if silent >= 0:
            raise InvalidRow(
                start + silent,
                "has only neighbours whose `sample_weight` is 0. Raise `n_neighbors`.",
            )

    map_chunks(vote_chunk, queries, 1 + 2**17 // rules.voters)
    return Vote(values, shares if probabilities and n_classes else None, parts if weights else None)


class _Rules(NamedTuple):
    voters: int
    by_distance: bool
    decay: float
    row_weights: Floats  # empty when all are 1
    targets: Floats


@kernel
def _vote(
    rules: _Rules,
    indices: IntMatrix,
    distances: Matrix,
    weights: Floats,
    tally: Floats,
    values: Floats,
    shares: Matrix,
    parts: Matrix,
) -> int:
    """Elects a class, or averages if `tally` is empty. Returns a query with no votes, or -1."""
    for query in range(len(indices)):
        for row in indices[min(query + 3, len(indices) - 1), : rules.voters]:
            prefetch(rules.targets, row)
        voters = indices[query]
        total = _weigh(rules, voters, distances[query], weights)
        if total == 0:
            return query
        for rank in range(parts.shape[1]):
            parts[query, rank] = weights[rank] / total
        if len(tally) == 0:
            values[query] = _average(rules, voters, weights, total)
            continue
        for rank in range(rules.voters):
            tally[int(rules.targets[voters[rank]])] += weights[rank]
        most = 0.0
        for rank in range(rules.voters):  # nearest first, so it wins a tie
            choice = int(rules.targets[voters[rank]])
            if weights[rank] == 0 or tally[choice] == 0:
                continue
            if tally[choice] > most:
                most, values[query] = tally[choice], choice
            if shares.shape[1]:
                shares[query, choice] = tally[choice] / total
            tally[choice] = 0
    return -1


@inline
def _average(rules: _Rules, voters: Ints, weights: Floats, total: float) -> float:
    """Gives the weighted mean, clipped to the voters' range so that equal targets give just it."""
    shrink = math.ldexp(1.0, -math.frexp(total)[1])  # exact, and no product can overflow
    amount, low, high = 0.0, math.inf, -math.inf
    for rank in range(rules.voters):
        if weights[rank]:
            target = rules.targets[voters[rank]]
            amount += weights[rank] * shrink * target
            low, high = min(low, target), max(high, target)
    return min(max(amount / (total * shrink), low), high)


@inline
def _weigh(rules: _Rules, voters: Ints, distances: Floats, weights: Floats) -> float:
    """Fills in each neighbour's weight, and returns their sum."""
    total, exact, nearest = 0.0, False, 0.0
    for rank in range(rules.voters):
        weight = rules.row_weights[voters[rank]] if len(rules.row_weights) else 1.0
        if rules.by_distance:
            if distances[rank] == 0:
                exact |= weight > 0
            else:
                weight = 0.0 if exact else weight / distances[rank]
        elif rules.decay and total == 0:  # measured from the first voter, not all can underflow
            nearest = distances[rank]
        elif rules.decay and distances[rank] > nearest:
            weight *= math.exp(rules.decay * (nearest - distances[rank]))
        weights[rank] = weight
        total += weight
    return total
