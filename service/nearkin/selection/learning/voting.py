"""Chooses how the neighbours in a learnt space vote, from one search for its held-out rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Cube, Floats, Ints, Matrix
from nearkin.base.adjustment import Adjustment, softmax, trends_of
from nearkin.base.contract import Weighting
from nearkin.base.neighbours import NeighbourModel
from nearkin.base.ranges import Ranges
from nearkin.base.regression import solve_nonnegative
from nearkin.base.vote import vote
from nearkin.runtime.tasks import checkpoint
from nearkin.search.index import Neighbours
from nearkin.selection.learning.space import Space

_DECAYS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)  # each twice the one before
_TOLERANCE = 0.002  # fewer neighbours are quicker, and win if they err by only so much more
_PRIOR = 2.0  # pulls the adjustment of classes towards the plain vote, as so many rows would


class HeldOut(NamedTuple):
    """Training rows with the neighbours that they have among the others."""

    numbers: Ints
    rows: Matrix
    found: Neighbours

    def first(self, count: int) -> "HeldOut":
        """Gives only so many of the rows."""
        found = Neighbours(self.found.indices[:count], self.found.distances[:count])
        return HeldOut(self.numbers[:count], self.rows[:count], found)


def choose_vote(
    model: NeighbourModel,
    space: Space,
    held: HeldOut,
    counts: Sequence[int],
    weighting: Weighting,
    last: bool,
) -> tuple[int, float]:
    """Gives the count and the decay with the least squared error, once adjusted by the trend.

    With `last`, the count is the last of `counts`.
    """
    assert model.target
    (indices, distances), width = held.found, len(space.trend_units)
    scores, trends = space.scores.of(model.target, indices), model.rows[:, -width:][indices]
    # For each neighbour: its error as a prediction, and how much of that the trend accounts for.
    gaps = np.ones((*indices.shape, 2 * width + 1), np.float32)
    gaps[:, :, :width] = space.scores.of(model.target, held.numbers)[:, None] - scores
    gaps[:, :, width:-1] = (held.rows[:, None, -width:] - trends) * space.trend_units
    if model.vote_weights is not None:
        gaps *= (model.vote_weights[indices] / model.vote_weights.max())[:, :, None]
    weights, importance = np.ones(indices.shape), _importance(model, held)
    if weighting != "uniform":
        falling = np.exp(_DECAYS[0] * (distances[:, :1] - distances))
        weights = falling if weighting == "exponential" else 1 / (distances + 1e-9)
    losses = np.full((len(counts), len(_DECAYS)), np.inf)
    for column in range(len(_DECAYS) if weighting == "exponential" else 1):
        checkpoint()
        sums, rounded = np.zeros(gaps[:, 0].shape), weights.astype(np.float32)[:, None]
        for row, (start, stop) in enumerate(zip([0, *counts], counts, strict=False)):
            sums += (rounded[:, :, start:stop] @ gaps[:, start:stop])[:, 0]
            if sums[:, -1].all():  # so few neighbours may all have a weight of 0
                means = sums[:, :-1] * (np.sqrt(importance) / sums[:, -1])[:, None]
                errors, trend = means[:, :width].ravel(), means[:, width:].ravel()
                errors = errors - np.clip(errors @ trend / (trend @ trend + 1e-12), 0, 1) * trend
                losses[row, column] = errors @ errors
        weights = np.square(weights).clip(1e-20)
    row = int(np.argmax(losses.min(axis=1) <= losses.min() * (1 + _TOLERANCE)))
    row = -1 if last else row
    return counts[row], _DECAYS[losses[row].argmin()]


def explained_by_column(model: NeighbourModel, space: Space, held: HeldOut, count: int) -> Floats:
    """Gives the variance of the targets that each column explains.

    That is its effect in the trend, and its share of what the neighbours add to the trend.
    """
    assert model.target
    width, indices = len(space.trend_units), held.found.indices[:, :count]
    own = space.scores.of(model.target, held.numbers) - held.rows[:, -width:] * space.trend_units
    trends = model.rows[:, -width:][indices] * space.trend_units
    theirs = (space.scores.of(model.target, indices) - trends).mean(axis=1)
    added = max(np.sum(own * theirs), 0.0) ** 2 / (np.sum(theirs**2) + 1e-12) / len(own)
    explained: Floats = space.effects + added * space.spreads / (space.spreads.sum() or 1)
    return explained


def fit_vote(
    model: NeighbourModel,
    space: Space,
    held: HeldOut,
    count: int,
    weighting: Weighting,
    decay: float,
) -> NeighbourModel:
    """Gives the model with the adjustment that predicts the held rows best, and its ranges."""
    assert model.target
    values, shares, weights = vote(
        held.found,
        model.target,
        weighting,
        model.vote_weights,
        count=count,
        decay=decay,
        probabilities=True,
        weights=True,
    )
    assert weights is not None
    trends = trends_of(held.rows, model.rows, held.found.indices, weights, len(space.trend_units))
    truth, importance = model.target.values[held.numbers], _importance(model, held)
    if shares is not None:
        priors = np.bincount(
            model.target.values.astype(np.int64), model.vote_weights, len(shares.T)
        )
        chosen = np.eye(len(priors))[truth.astype(np.int64)]
        adjustment = _for_classes(chosen, shares, trends, priors / priors.sum(), importance)
        return replace(model, adjustment=replace(adjustment, decay=decay))
    adjustment = replace(_for_amounts(truth, values, trends, space, importance), decay=decay)
    model = replace(model, adjustment=adjustment)
    spreads = model.spreads(held.found, count)
    return replace(model, ranges=Ranges.fit(truth, adjustment.amounts(values, trends), spreads))


def squared_errors(
    model: NeighbourModel, held: HeldOut, count: int, weighting: Weighting
) -> Floats:
    """Gives each held row's weighted squared error: of its amount, or of its probabilities."""
    assert model.target
    values, shares, _ = model.vote(held.rows, held.found, count, weighting, probabilities=True)
    truth = model.target.values[held.numbers]
    if shares is None:
        errors = np.square((values - truth) / (np.abs(truth).max() or 1.0))
    else:
        shares[np.arange(len(truth)), truth.astype(np.int64)] -= 1
        errors = np.square(shares).sum(axis=1)
    return errors * _importance(model, held)


def _importance(model: NeighbourModel, held: HeldOut) -> Floats:
    """Gives the weight of each held row's error, with a mean of 1."""
    if model.vote_weights is None:
        return np.ones(len(held.numbers))
    weights = model.vote_weights[held.numbers] / model.vote_weights.max()
    return weights / weights.mean()  # type: ignore[no-any-return]


def _for_amounts(
    truth: Floats, votes: Floats, trends: Matrix, space: Space, importance: Floats
) -> Adjustment:
    """Moves the vote by part of the difference in trend, and part of the way to the trend itself.

    No part is negative: that would only read a held row's target back out of its neighbours' trend.
    """
    centre, unit = space.scores.centre[0], 1 / space.scores.directions[0, 0]
    own, theirs = (trends * space.trend_units).T
    moves = np.array([own - theirs, own - (votes - centre) / unit])
    weighted = moves * importance
    parts = solve_nonnegative(weighted @ moves.T, weighted @ (truth - votes) / unit)
    across, towards = parts / max(parts.sum(), 1)
    of_trends = np.array([[across + towards], [-across]]) * space.trend_units * unit
    return Adjustment(1.0, float(1 - towards), of_trends, np.array([towards * centre]), np.empty(0))


def _for_classes(
    chosen: Matrix, shares: Matrix, trends: Matrix, priors: Floats, importance: Floats
) -> Adjustment:
    """Mixes the log-odds of the vote with those that a linear discriminant finds in the trend."""
    own, theirs = np.hsplit(trends, 2)
    weighted = chosen.T * importance
    means = weighted @ own / (weighted.sum(axis=1, keepdims=True) + 1e-9)
    within = own - chosen @ means
    ridge = (1e-3 * own.var() + 1e-9) * np.eye(own.shape[1])
    scatter = (within.T * importance) @ within / len(own) + ridge
    slopes = np.linalg.solve(scatter, means.T)
    levels, usual = -(means * slopes.T).sum(axis=1) / 2, np.log(priors + 1e-12)
    smoothing = 0.04 * priors + 1e-12
    votes = np.log(shares + smoothing) - usual
    terms = np.array([votes, own @ slopes + levels, (own - theirs) @ slopes, usual + 0 * votes])
    of_vote, towards, across, of_prior = _logistic(terms, chosen, importance)
    of_trends = np.vstack([(towards + across) * slopes, -across * slopes])
    offsets = towards * levels + (of_prior - of_vote) * usual
    return Adjustment(1.0, float(of_vote), of_trends, offsets, smoothing)


def _logistic(terms: Cube, chosen: Matrix, importance: Floats) -> Floats:
    """Weighs four tables of log-odds, by rows and classes, with Newton's method."""
    plain = np.array([1.0, 0.0, 0.0, 1.0])

    def judged(weights: Floats) -> tuple[float, Matrix]:
        shares = softmax(np.tensordot(weights, terms, 1))
        loss = -importance @ np.log((shares * chosen).sum(axis=1) + 1e-300)
        return loss + _PRIOR / 2 * np.square(weights - plain).sum(), shares

    weights, (loss, shares) = plain, judged(plain)
    for _ in range(12):
        checkpoint()
        centred = (terms - np.einsum("trc,rc->tr", terms, shares)[:, :, None]).reshape(4, -1)
        curvature = (centred * (shares * importance[:, None]).ravel()) @ centred.T
        curvature += _PRIOR * np.eye(4)
        slope = centred @ (chosen * importance[:, None]).ravel() - _PRIOR * (weights - plain)
        step, before = solve_nonnegative(curvature, curvature @ weights + slope) - weights, loss
        for part in (1, 1 / 2, 1 / 4, 1 / 16, 1 / 64):
            if (trial := judged(weights + part * step))[0] < loss:
                weights, (loss, shares) = weights + part * step, trial
                break
        if before - loss < 0.05:
            break
    return weights
