"""Chooses k-NN's `n_neighbors`: the count that best predicts rows from the other rows."""

from collections.abc import Mapping

import numpy as np

from nearkin.base.contract import Target, Training
from nearkin.base.neighbours import NeighbourModel, NeighbourParams
from nearkin.base.sampling import random_sample
from nearkin.base.vote import vote
from nearkin.errors import InvalidInput, InvalidRow
from nearkin.runtime.memory import reserve, scratch
from nearkin.scores.scorer import LOSSES, ScoreName, Scorer
from nearkin.search.index import Index, index_memory
from nearkin.selection.copies import find_copies
from nearkin.selection.leave_out import fewest_outside, nearest_outside

CANDIDATES = tuple(range(1, 21))
_HELD_OUT = 5000


def choose_neighbours(training: Training, params: NeighbourParams) -> int:
    """Chooses the count of neighbours by leave-one-out, on a sample of the rows.

    A row is left out together with its group or, if there are no groups, with its copies.
    """
    rows, target = training.rows, training.target
    if target is None:
        raise InvalidInput("`n_neighbors` auto needs a `target` to predict. Send one, or a number.")
    copies = find_copies(training)
    groups = copies if training.groups is None else training.groups
    if not (counts := CANDIDATES[: fewest_outside(len(rows), groups)]):
        return 1
    size = int(np.clip(2**18 // rows.shape[1], 1000, _HELD_OUT))
    held = random_sample(len(rows), size, params.random_state)
    weights = NeighbourModel.of(training, params).vote_weights
    with scratch():
        reserve(index_memory(*rows.shape), "Choosing `n_neighbors`", "Send it as a number.")
        found = nearest_outside(Index(rows, training.metric), held, counts[-1], groups)
    truth, scoring = target.take(held), usual_scoring(target, params)
    scores = {}
    for count in counts:
        try:
            predicted = vote(found, target, params.weights, weights, count=count).values
        except InvalidRow:  # so few neighbours may all have a weight of 0
            continue
        scores[count] = Scorer(predicted, truth).score(scoring)
    return best_count(scores, scoring, copies is not None) if scores else counts[-1]


def usual_scoring(target: Target, params: NeighbourParams) -> ScoreName:
    """Names the score to choose by. Plain accuracy would choose a count that undoes a balancing."""
    if target.classes is None:
        return "r2"
    return "balanced_accuracy" if params.class_weight else "accuracy"


def best_count(scores: Mapping[int, float | None], scoring: ScoreName, has_copies: bool) -> int:
    """Gives the count with the best score. A tie goes to the smallest, unless there are copies.

    One row's copies fill the smallest counts, which then tie by all being that row's vote.
    """
    best = min if scoring in LOSSES else max
    return best(sorted(scores, reverse=has_copies), key=lambda count: scores[count] or 0.0)
