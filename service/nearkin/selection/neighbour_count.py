"""Chooses k-NN's `n_neighbors`: the count that best predicts rows from the other rows."""

import numpy as np

from nearkin.arrays import Floats
from nearkin.base.contract import Target, Training
from nearkin.base.neighbours import NeighbourParams
from nearkin.base.vote import vote
from nearkin.errors import InvalidInput, InvalidRow
from nearkin.runtime.memory import reserve, scratch
from nearkin.scores.prediction import regression
from nearkin.search.index import Index, index_memory, search_memory

CANDIDATES = tuple(range(1, 21))
_HELD_OUT = 5000


def choose_neighbours(training: Training, params: NeighbourParams) -> int:
    """Chooses the count of neighbours by leave-one-out, on a sample of the rows."""
    rows, target = training.rows, training.target
    if target is None:
        raise InvalidInput("`n_neighbors` auto needs a `target` to predict. Send one, or a number.")
    counts = [count for count in CANDIDATES if count < len(rows)]
    if not counts:
        return 1
    size = min(len(rows), int(np.clip(2**18 // rows.shape[1], 1000, _HELD_OUT)))
    held = np.random.default_rng(params.random_state).choice(len(rows), size, replace=False)
    with scratch():
        memory = index_memory(*rows.shape) + 3 * search_memory(size, rows.shape[1], counts[-1] + 1)
        reserve(memory, "Choosing `n_neighbors`", "Send it as a number.")
        found = Index(rows, training.metric).nearest_others(counts[-1], held)
    scores = {}
    for count in counts:
        try:
            predicted = vote(found, target, params.weights, training.weights, count=count).values
        except InvalidRow:  # so few neighbours may all have a weight of 0
            continue
        scores[count] = score_of(predicted, Target(target.values[held], target.classes))
    return best_count(scores) if scores else counts[-1]


def score_of(predicted: Floats, target: Target) -> float | None:
    """Scores predictions: accuracy for classes, and R² for amounts."""
    if target.classes is None:
        return regression(predicted, target.values)["r2"]
    return float(np.mean(predicted == target.values))


def best_count(scores: dict[int, float | None]) -> int:
    """Gives the count with the highest score; in a tie, the smallest."""
    return max(sorted(scores), key=lambda count: scores[count] or 0.0)
