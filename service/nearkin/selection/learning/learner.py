"""Learns a k-NN's distance and vote, and keeps the plain model if that predicts better."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints
from nearkin.base.contract import Params, Target, Training, Tuning, Weighting
from nearkin.base.neighbours import NeighbourModel, NeighbourParams
from nearkin.errors import InvalidRow
from nearkin.messages import Note
from nearkin.preprocessing.preparation import Preparation
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.tasks import stage
from nearkin.search.metrics import Metric
from nearkin.selection.copies import find_copies
from nearkin.selection.learning.space import learn_space
from nearkin.selection.learning.voting import (
    HeldOut,
    choose_vote,
    explained_by_column,
    fit_vote,
    squared_errors,
)
from nearkin.selection.leave_out import fewest_outside, nearest_outside

_COUNTS = (3, 5, 8, 12, 16, 24, 32, 48, 64)
_PLAIN_COUNTS = (3, 5, 12, 32)  # among the above, so that a stated count is judged as before
_FEWEST_ROWS, _MOST_CLASSES = 50, 128
_HELD_OUT, _COMPARED, _PLAIN_ROWS = 2048, 256, 8192
_PLAIN_IS_BETTER = "A learnt distance did not predict better than the plain one, which was kept."


class Tuned(NamedTuple):
    """The input of a fit, and the preparation that leads to it."""

    training: Training
    preparation: Preparation
    notes: tuple[Note, ...] = ()


class _Plain(NamedTuple):
    tuning: Tuning
    errors: Floats


def tune(training: Training, preparation: Preparation, params: Params) -> Tuned:
    """Learns what the parameters leave open, if the rows come with their `values`.

    The result depends on a stated count or weighting just as on a chosen one, so that a model's
    `params` give that model again.
    """
    values, target = training.values, training.target
    if values is None or target is None or not isinstance(params, NeighbourParams):
        return Tuned(training, preparation)
    asked = preparation.choices.get("feature_weights") == "auto"
    plain = Tuned(replace(training, values=None), preparation.without_learning())
    copies = find_copies(training)
    groups = copies if training.groups is None else training.groups
    usable = _usable(training, copies)
    counts = _counts(params, len(values), fewest_outside(len(values), groups))
    if obstacle := _obstacle(target, usable, counts):
        note = f"The distance was not learnt, as {obstacle}."
        return plain._replace(notes=(note,) if asked else ())
    weighting: Weighting = "exponential" if copies is None else "distance"  # a copy then decides
    if "weights" in params.model_fields_set:
        weighting = params.weights

    rng = np.random.default_rng(params.random_state)
    with stage(0.0, 0.5), scratch():
        categorical = preparation.features.coded
        space = learn_space(values, categorical, target, usable, groups, rng)
    reserve(8 * len(values) * space.splines.table.shape[1], "The learnt coordinates")
    rows = space.splines.apply(values)
    learnt = replace(training, rows=rows, metric=Metric.learn(params.metric, rows, params.p))
    model = NeighbourModel.of(learnt, params)
    index = model.index
    with stage(0.5, 1.0), scratch():
        numbers, queries = space.held[:_HELD_OUT], space.held_rows[:_HELD_OUT]
        reserve(len(numbers) * (160 * counts[-1] + 160 * len(target.classes or ())), "The vote")
        found = nearest_outside(index, numbers, counts[-1], groups, queries)
        held = HeldOut(numbers, queries, found)
        try:
            count, decay = choose_vote(model, space, held, counts, weighting, _is_stated(params))
            model = fit_vote(model, space, held, count, weighting, decay)
        except InvalidRow:  # some row has only neighbours whose weight is 0
            return plain._replace(notes=(_PLAIN_IS_BETTER,))
        few = held.first(_COMPARED)
        rival = _best_plain(training, params, few.numbers, groups, counts, rng)
        if rival and _is_better(rival.errors, squared_errors(model, few, count, weighting), usable):
            tuned = replace(plain.training, tuning=rival.tuning)
            return Tuned(tuned, plain.preparation, (_PLAIN_IS_BETTER,))
        explained = explained_by_column(model, space, held, count)
    tuning = Tuning(count, weighting, model.adjustment, model.ranges, index)
    preparation = preparation.learnt(space.splines, explained, space.spreads)
    return Tuned(replace(learnt, tuning=tuning), preparation)


def _is_stated(params: NeighbourParams) -> bool:
    return "n_neighbors" in params.model_fields_set and params.n_neighbors != "auto"


def _counts(params: NeighbourParams, rows: int, others: int) -> list[int]:
    """Gives the counts to try, up to any stated one. Many rows get fewer, for a quick search."""
    if _is_stated(params):
        stated = int(params.n_neighbors)
        return [*(count for count in _COUNTS if count < stated), stated] if stated <= others else []
    most = 64 if rows < 20_000 else 32 if rows < 200_000 else 16
    return [count for count in _COUNTS if count <= min(most, others)]


def _usable(training: Training, copies: Ints | None) -> Ints:
    """Gives the rows to learn from: those that have a vote, and one of each set of copies."""
    weights = training.weights
    rows = np.arange(len(training.rows)) if weights is None else np.flatnonzero(weights)
    return rows if copies is None else rows[np.unique(copies[rows], return_index=True)[1]]


def _obstacle(target: Target, usable: Ints, counts: list[int]) -> str:
    """Says why no distance can be learnt, or gives "" if one can."""
    if len(usable) < _FEWEST_ROWS:
        return f"there are fewer than {_FEWEST_ROWS} rows to learn from"
    if len(target.classes or ()) > _MOST_CLASSES:
        return f"there are over {_MOST_CLASSES} classes"
    if (target.values[usable] == target.values[usable[0]]).all():
        return "the target is constant"
    return "" if counts else "a row that is left out has too few neighbours"


def _best_plain(
    training: Training,
    params: NeighbourParams,
    held: Ints,
    groups: Ints | None,
    counts: list[int],
    rng: np.random.Generator,
) -> _Plain | None:
    """Gives the plain vote that predicts the held rows best, from a bounded sample of the rest."""
    total, width = training.rows.shape
    size = int(np.clip(2**22 // width, 1024, _PLAIN_ROWS))
    kept = np.union1d(held, rng.choice(total, min(size, total), replace=False))
    groups = None if groups is None else groups[kept]
    tried = counts[-1:] if _is_stated(params) else [k for k in counts if k in _PLAIN_COUNTS]
    if tried[-1] > fewest_outside(len(kept), groups):
        return None
    reserve(8 * len(kept) * width, "The plain model")
    sample = training.take(kept)
    model = NeighbourModel.of(sample, params)
    numbers = kept.searchsorted(held)
    found = nearest_outside(model.index, numbers, tried[-1], groups)
    others, results = HeldOut(numbers, sample.rows[numbers], found), []
    stated = "weights" in params.model_fields_set and params.weights != "exponential"
    for weighting in (params.weights,) if stated else ("uniform", "distance"):
        for count in tried:
            try:
                errors = squared_errors(model, others, count, weighting)
            except InvalidRow:  # so few neighbours may all have a weight of 0
                continue
            results.append(_Plain(Tuning(count, weighting), errors))
    return min(results, key=lambda result: result.errors.sum(), default=None)


def _is_better(plain: Floats, learnt: Floats, usable: Ints) -> bool:
    """Compares the two models' errors on the same rows.

    The weights were learnt on these rows, which flatters them on a small table. So a doubt goes to
    the plain model there, and to the learnt one on a large table.
    """
    margin = np.interp(np.log(len(usable)), np.log([_FEWEST_ROWS, 1000]), [-1.0, 2.0])
    gains = learnt - plain
    return bool(gains.mean() >= margin * gains.std() / np.sqrt(len(gains)))
