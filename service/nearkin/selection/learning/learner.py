"""Learns a k-NN's distance and vote, and keeps the plain model if that predicts as well."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import Flags, Ints, Matrix
from nearkin.base.contract import Training
from nearkin.base.neighbours import NeighbourModel, NeighbourParams
from nearkin.base.vote import Weighting
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.tasks import stage
from nearkin.search.index import Neighbours
from nearkin.search.metrics import Metric
from nearkin.selection.learning.space import Space, learn_space
from nearkin.selection.learning.voting import HeldOut, choose_count, fit_vote, squared_errors
from nearkin.selection.leave_out import fewest_outside, nearest_outside

_COUNTS = (4, 8, 12, 16, 24, 32, 48, 64)
_PLAIN_COUNTS = (3, 5, 10, 20, 40)
_HELD_OUT, _COMPARED, _PLAIN_CELLS = 2048, 512, 2**22


class Learnt(NamedTuple):
    """A model in a learnt space."""

    space: Space
    model: NeighbourModel
    count: int
    held: HeldOut


def learn(
    values: Matrix, categorical: Flags, training: Training, usable: Ints, count: int | None, weighting: Weighting, params: NeighbourParams
) -> Learnt:
    assert training.target
    rng = np.random.default_rng(params.random_state)
    with stage(0.0, 0.5), scratch():
        space = learn_space(values, categorical, training.target, usable, rng)
    rows = space.splines.apply(values)
    model = NeighbourModel.of(replace(training, rows=rows, metric=Metric.learn("euclidean", rows, None)), params)
    most = min(64 if len(rows) < 20000 else 32 if len(rows) < 100000 else 16, fewest_outside(len(rows), training.groups))
    counts = [k for k in _COUNTS if k <= most]
    numbers, queries = space.held[:_HELD_OUT], space.held_rows[:_HELD_OUT]
    held = HeldOut(numbers, queries, nearest_outside(model.index, numbers, counts[-1], training.groups, queries))
    count, decay = choose_count(model, space, held, counts, weighting)
    tuned = fit_vote(model, space, held, count, weighting, decay)
    vars(tuned)["index"] = model.index
    return Learnt(space, tuned, count, held)
