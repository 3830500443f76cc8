"""Finds the rows that are identical."""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import AnyMatrix, Floats, Ints, Ints32, Matrix, Matrix32
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.rows import read_row, words_of
from nearkin.search.projection import spaced_sample


class Distinct(NamedTuple):
    """Lists the distinct rows of a table, as `np.unique` does, but in order of appearance."""

    first: Ints  # the first occurrence of each distinct row
    inverse: Ints  # each row's position in `first`


def distinct_rows(rows: AnyMatrix) -> Distinct:
    """Groups identical rows by hashing, in linear time. 0 and -0 count as the same value."""
    first, inverse = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    slots = np.zeros(2 << len(rows).bit_length(), np.int32)
    count = _group(words_of(rows), np.empty((2, rows.shape[1])), slots, first, inverse)
    return Distinct(first[:count].copy(), inverse)


def has_many_copies(rows: AnyMatrix) -> bool:
    """Tells from a sample whether the average row has some dozens of copies."""
    if len(rows) < 1024:
        return False
    sample = spaced_sample(rows, int(2 * len(rows) ** 0.5))
    repeats = np.bincount(distinct_rows(sample).inverse)
    return bool(repeats @ (repeats - 1) * len(rows) > 24 * len(sample) ** 2)


@kernel
def _group(rows: Matrix32, spare: Matrix, slots: Ints32, first: Ints, inverse: Ints) -> int:
    """Fills `first` and `inverse`, and returns the number of distinct rows.

    `slots` is a hash table with linear probing. A slot holds a position in `first` plus 1, or 0.
    """
    count = 0
    for row in range(len(rows)):
        values = read_row(rows, spare[0], row)
        code = np.uint64(0)
        for column in range(len(values)):
            code ^= np.float64(values[column] + 0.0).view(np.uint64)  # adding 0 makes -0 into 0
            code = (code ^ code >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64(code >> np.uint64(32)) & len(slots) - 1
        while slots[slot] and not _same(values, read_row(rows, spare[1], first[slots[slot] - 1])):
            slot = slot + 1 & len(slots) - 1
        if not slots[slot]:
            first[count] = row
            count += 1
            slots[slot] = count
        inverse[row] = slots[slot] - 1
    return count


@inline
def _same(a: Floats, b: Floats) -> bool:
    differing = 0
    for column in range(len(a)):
        differing += a[column] != b[column]
    return differing == 0


def next_copies(distinct: Distinct) -> Ints:
    """Finds, for each row, the next row that is identical to it, or -1."""
    following = np.empty(len(distinct.inverse), np.int64)
    _chain(distinct.inverse, np.full(len(distinct.first), -1), following)
    return following


@kernel
def _chain(inverse: Ints, latest: Ints, following: Ints) -> None:
    for row in range(len(inverse) - 1, -1, -1):
        following[row], latest[inverse[row]] = latest[inverse[row]], row
