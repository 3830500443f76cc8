"""Learns the coordinates in which rows with like targets lie near each other."""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Cube, Flags, Floats, Ints, Matrix
from nearkin.base.contract import Target
from nearkin.preprocessing.splines import Knots, Splines, interpolate
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint
from nearkin.selection.learning.additive import Moments, fit_additive, moments_of
from nearkin.selection.learning.bases import Basis, bases_of, knots_of
from nearkin.selection.learning.nca import Examples, learn_weights

_MOST_ROWS, _MOST_COLUMNS, _MOST_HELD_OUT = 2**16, 128, 4096
_MOST_TRENDS, _MOST_EFFECTS = 6, 3  # coordinates for all columns together, and for one category
_LEAST_TREND = 0.1  # the trend's weight; the vote's adjustment reads these coordinates
_WORK = "Learning the distance", "Send `n_neighbors` for the plain model."


class TargetScores(NamedTuple):
    """Turns targets into the few numbers that the trend predicts, with a variance of at most 1."""

    centre: Floats  # the mean amount, or the share of each class
    directions: Matrix

    def of(self, target: Target, rows: Ints) -> Matrix:
        """Gives the scores of these rows, along a new last axis."""
        if target.classes is None:
            return (target.values[rows][..., None] - self.centre) * float(self.directions[0, 0])
        by_class: Matrix = self.directions - self.centre @ self.directions
        return by_class[target.values[rows].astype(np.int64)]


class Space(NamedTuple):
    """A learnt map of rows. Its last coordinates are the trend."""

    splines: Splines
    spreads: Floats  # the variance that each column gives the coordinates
    effects: Floats  # and that which it gives the trend, as a share of the targets'
    scores: TargetScores
    trend_units: Floats  # multiply the trend's coordinates by these to predict the scores
    held: Ints  # some training rows, in random order
    held_rows: Matrix  # their coordinates, had the trend and the effects been fitted without them


class _Candidates(NamedTuple):
    """Standardised coordinates that one column could have."""

    functions: Matrix
    scales: int  # so many come first, and will be merged into one
    of_effects: Matrix  # how the functions depend on the column's fitted effects


def learn_space(
    values: Matrix,
    categorical: Flags,
    target: Target,
    usable: Ints,
    groups: Ints | None,
    rng: np.random.Generator,
) -> Space:
    """Learns from a sample of the `usable` rows, whose targets must not all be equal.

    Rows of one of the `groups` do not vote on each other.
    """
    width = min(values.shape[1], _MOST_COLUMNS)
    size = min(len(usable), _MOST_ROWS, 2**27 // (width * max(width, values.shape[1] // 4)) + 512)
    held = min(size, _MOST_HELD_OUT)
    reserve(8 * size * (values.shape[1] + 2 * width + 2 * len(target.classes or ())), *_WORK)
    sample = rng.choice(usable, size, replace=False)
    values = values.take(sample, axis=0)
    scores, targets = _standardised(target, sample)
    columns = _promising(values, categorical, targets)
    values = values.take(columns, axis=1)
    bases = bases_of(values, categorical[columns])
    knots = knots_of(bases, categorical[columns])
    slots, offered = len(knots.points), sum(basis.flags.shape[1] + 3 for basis in bases)
    reserve(8 * (slots * (7 * slots + held) + size * (2 * offered + 24)) + 2**21, *_WORK)
    positions = knots.locate(values)
    moments = moments_of(positions, targets, len(knots.points))
    additive = fit_additive(bases, knots, moments)
    covariance = additive.effects.T @ moments.gram @ additive.effects / size
    turn = _main_directions(covariance, min(max(targets.shape[1] - 1, 1), _MOST_TRENDS))
    effects, targets = additive.effects @ turn, targets @ turn
    trend_unit = np.sqrt(np.trace(turn.T @ covariance @ turn)) + 1e-6

    trend, leverages = interpolate(positions, effects), additive.leverages(positions[:held])
    kept = (1 - leverages.sum(axis=1, keepdims=True)).clip(0.01)
    errors = (targets[:held] - trend[:held]) / kept  # those of a fit without the row

    def held_out(table: Matrix, of_effects: Cube) -> Matrix:
        """Gives the held rows' coordinates, less what their own targets have added."""
        added = (leverages[:, :, None] * errors[:, None]).reshape(held, -1)
        shifts: Matrix = added @ np.vstack([*of_effects])
        return interpolate(positions[:held], table) - shifts

    candidates = [
        _candidates(basis, knots.slots(column), effects, moments)
        for column, basis in enumerate(bases)
    ]
    table, of_effects = _joined(knots, candidates, effects, np.full(turn.shape[1], 1 / trend_unit))
    own = table.shape[1] - turn.shape[1]
    numbers = np.arange(size) if groups is None else np.unique_inverse(groups[sample])[1]
    weights = learn_weights(
        Examples.of(interpolate(positions, table), targets - trend, numbers),
        Examples.of(held_out(table, of_effects), errors, numbers[:held]),
        np.append(np.full(own, 4.5 / np.sqrt(max(own, 1))), np.full(turn.shape[1], 0.5)),
        rng,
    )
    trend_weights = weights[own:].clip(_LEAST_TREND) / trend_unit
    least = _least_share(len(usable)) * float(weights @ weights)
    ends = np.cumsum([each.functions.shape[1] for each in candidates])
    final = [
        _weighted(each, part, least)
        for each, part in zip(candidates, np.split(weights, ends), strict=False)
    ]
    table, of_effects = _joined(knots, final, effects, trend_weights)

    def variances(functions: Matrix) -> Floats:
        """Gives the variance of each column's part of these functions."""
        found = np.zeros(len(categorical))
        for position, column in enumerate(columns):
            span = knots.slots(position)
            centred = moments.centred(span, functions[span])
            found[column] = max(np.trace(moments.covariance(span, centred)), 0.0)
        return found

    return Space(
        _over_all_columns(Splines(knots, table), columns, categorical),
        variances(table),
        variances(effects),
        scores._replace(directions=scores.directions @ turn),
        1 / trend_weights,
        sample[:held],
        held_out(table, of_effects),
    )


def _least_share(rows: int) -> float:
    """Gives the share of the distance that earns a coordinate. Each slows a large search more."""
    return float(np.interp(np.log10(rows), [4, 6], [0.003, 0.02]))


def _standardised(target: Target, sample: Ints) -> tuple[TargetScores, Matrix]:
    """Gives the scores that only centre and scale the targets, and those of the sample."""
    values = target.values[sample]
    if target.classes is None:
        unit = np.abs(values).max() or 1.0
        deviation = (values / unit).std() * unit or 1.0
        scores = TargetScores(
            np.array([(values / unit).mean() * unit]), np.array([[1 / deviation]])
        )
    else:
        shares = np.bincount(values.astype(np.int64), minlength=len(target.classes)) / len(values)
        scores = TargetScores(shares, np.eye(len(shares)) / (np.sqrt(shares @ (1 - shares)) or 1.0))
    return scores, scores.of(target, sample)


def _promising(values: Matrix, categorical: Flags, targets: Matrix) -> Ints:
    """Gives all columns or, of too many, those that explain most of the targets alone."""
    if values.shape[1] <= _MOST_COLUMNS:
        return np.arange(values.shape[1])
    explained = np.empty(values.shape[1])
    for column, cells in enumerate(values.T):
        checkpoint()
        edges = np.unique(cells) if categorical[column] else np.sort(cells)[:: len(cells) // 5]
        bins = edges.searchsorted(cells, "right")
        counts = np.bincount(bins)
        squares = sum(np.bincount(bins, each) ** 2 for each in targets.T)
        explained[column] = np.sum(squares / counts.clip(1)) - np.count_nonzero(counts)
    return np.sort(np.argsort(-explained, kind="stable")[:_MOST_COLUMNS])


def _main_directions(covariance: Matrix, count: int) -> Matrix:
    directions: Matrix = np.linalg.eigh(covariance)[1][:, ::-1][:, :count]
    return directions


def _candidates(basis: Basis, slots: slice, effects: Matrix, moments: Moments) -> _Candidates:
    """Gives a number its scales, and a category its effects on the target. Flags follow."""
    if basis.steps.size and not basis.scales.size:
        covariance = moments.covariance(slots, effects[slots])
        mixing = _main_directions(covariance, _MOST_EFFECTS) / np.sqrt(np.trace(covariance) + 1e-12)
        own = effects[slots] @ mixing
    else:
        own, mixing = moments.centred(slots, basis.scales), np.zeros_like(effects[:0].T)
        own /= np.sqrt(moments.covariance(slots, own).diagonal() + 1e-12)
    functions = np.hstack([own, basis.flags])
    of_effects = np.zeros((len(mixing), functions.shape[1]))
    of_effects[:, : mixing.shape[1]] = mixing
    return _Candidates(functions, basis.scales.shape[1], of_effects)


def _weighted(candidates: _Candidates, weights: Floats, least: float) -> _Candidates:
    """Weighs a column's coordinates, merges its scales, and drops those that count too little."""
    functions, scales, of_effects = candidates
    functions, of_effects, sizes = functions * weights, of_effects * weights, weights**2
    if scales == 2:  # one coordinate that is as long, from knot to knot, as both together
        lengths = np.append(0, np.hypot(*np.diff(functions[:-1, :2], axis=0).T).cumsum())
        functions[:, 0] = np.interp(functions[:, 1], functions[:-1, 1], lengths)
        sizes[:2] = sizes[:2].sum(), 0
    return _Candidates(functions[:, sizes > least], 0, of_effects[:, sizes > least])


def _joined(
    knots: Knots, candidates: list[_Candidates], effects: Matrix, trend_weights: Floats
) -> tuple[Matrix, Cube]:
    """Gives the table of all coordinates, and how they depend on each column's effects."""
    own = sum(each.functions.shape[1] for each in candidates)
    table = np.hstack([np.zeros((len(effects), own)), effects * trend_weights])
    of_effects = np.zeros((len(candidates), len(trend_weights), table.shape[1]))
    of_effects[:, :, own:] = np.diag(trend_weights)
    start = 0
    for column, (functions, _, mixing) in enumerate(candidates):
        span = slice(start, start + functions.shape[1])
        table[knots.slots(column), span] = functions
        of_effects[column, :, span] = mixing
        start = span.stop
    return table, of_effects


def _over_all_columns(splines: Splines, columns: Ints, categorical: Flags) -> Splines:
    """Gives each column that was not looked at one knot, which adds nothing."""
    sizes = np.full(len(categorical), 2)
    sizes[columns] = np.diff(splines.knots.starts)
    used = np.repeat(np.isin(np.arange(len(sizes)), columns), sizes)
    points, table = np.zeros(len(used)), np.zeros((len(used), splines.table.shape[1]))
    points[used], table[used] = splines.knots.points, splines.table
    return Splines(Knots(points, np.append(0, sizes.cumsum()), categorical), table)
