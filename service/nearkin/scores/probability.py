"""How good predicted probabilities are: at ranking the rows, and as odds."""

import numpy as np

from nearkin.arrays import Flags, Floats, Ints, Matrix
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.threads import map_chunks, thread_count

RANKINGS = ("roc_auc", "average_precision")
_EPSILON = float(np.finfo(np.float64).eps)


def rankings(probabilities: Matrix, target: Ints) -> dict[str, Floats]:
    """Computes each class's ROC AUC and average precision, against all the other classes.

    Both are NaN for a class that has none of the rows, or all of them.
    """
    rows, count = probabilities.shape
    found = np.empty((count, len(RANKINGS)))

    def rank(start: int, stop: int) -> None:
        for code in range(start, stop):
            found[code] = _ranking(probabilities[:, code], target == code)

    with scratch():
        reserve(rows * (16 * min(count, thread_count()) + 72), "Ranking the probabilities")
        map_chunks(rank, count, 1 + 2**16 // rows)
    return dict(zip(RANKINGS, found.T, strict=True))


def log_loss(probabilities: Matrix, target: Ints) -> float:
    """Computes the mean of -log(the true class's probability), which is kept off 0 and 1."""
    given = np.take_along_axis(probabilities, target[:, None], axis=1)
    return float(-np.log(given.clip(_EPSILON, 1 - _EPSILON)).mean())


def _ranking(scores: Floats, is_positive: Flags) -> tuple[float, float]:
    """Scores one class. Sorting each side's values is several times as fast as ranking the rows."""
    scores = np.ascontiguousarray(scores)
    positives, negatives = scores.compress(is_positive), scores.compress(~is_positive)
    if not len(positives) or not len(negatives):
        return np.nan, np.nan
    positives.sort()
    negatives.sort()
    starts = np.flatnonzero(np.diff(positives, prepend=-np.inf))
    thresholds, ties = positives[starts], np.diff(starts, append=len(positives))
    below = negatives.searchsorted(thresholds)
    not_above = negatives.searchsorted(thresholds, "right")
    auc = (ties * (below + not_above)).sum() / (2 * len(positives) * len(negatives))
    hits, false_alarms = len(positives) - starts, len(negatives) - below
    return auc, (ties * (hits / (hits + false_alarms))).sum() / len(positives)
