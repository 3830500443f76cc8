"""Finds records that a table holds more than once, which would predict each other in a test."""

import numpy as np

from nearkin.arrays import Ints, Matrix
from nearkin.base.contract import Training
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.tasks import checkpoint
from nearkin.search.copies import distinct_rows

_FEWEST = 0.01  # of the rows; fewer repeats hardly move a score
_AGREEING = 0.9  # of the repeats, which must have the target of the row that they repeat


def find_copies(training: Training) -> Ints | None:
    """Numbers the rows so that copies share a number, or gives None if copies do not matter.

    In a table of a few coarse columns, equal rows are separate observations, and new rows will
    equal them too. Such rows are told from copies in that their targets differ, or in that chance
    would make as many.
    """
    rows, target = training.rows, training.target
    assert target
    with scratch() as keep:
        reserve(len(rows) * 96, "Looking for copies")
        first, numbers = distinct_rows(rows)
        repeats = len(rows) - len(first)
        if repeats < _FEWEST * len(rows):
            return None
        differing = np.count_nonzero(target.values != target.values[first][numbers])
        if repeats - differing < _AGREEING * repeats or _repeats_by_chance(rows, repeats / 2):
            return None
        keep(numbers.nbytes)
        return numbers


def count_split_copies(copies: Ints, folds: Ints, tested: Ints) -> int:
    """Counts those of the `tested` rows that have a copy in another fold."""
    some_fold = np.empty(len(copies), np.int64)
    some_fold[copies] = folds
    is_split = np.bincount(copies, folds != some_fold[copies]) > 0
    return int(np.count_nonzero(is_split[copies[tested]]))


def _repeats_by_chance(rows: Matrix, count: float) -> bool:
    """Tells whether `count` rows still repeat another once each column is shuffled on its own."""
    random, pairs = np.random.default_rng(0), np.zeros((len(rows), 2))
    for column in random.permutation(rows.shape[1]):
        checkpoint()
        pairs[:, 1] = random.permutation(rows[:, column])
        first, pairs[:, 0] = distinct_rows(pairs)
        if len(rows) - len(first) < count:
            return False
    return True
