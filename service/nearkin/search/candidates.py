"""Rows that a quantised search has found, but has not yet measured exactly.

Most rows that are among a query's nearest when they are met are pushed out later, and measuring a
wide row costs as much as filtering a few hundred. So they wait, while the farthest that each can be
tightens the query's bound. At the end only those still within the bound are measured.
"""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import IntMatrix, Ints, Matrix
from nearkin.kernels.jit import inline
from nearkin.kernels.lanes import LANES
from nearkin.search import metrics
from nearkin.search.shortlist import replace_worst
from nearkin.search.sketch import DistanceBounds

BOUNDED = metrics.EUCLIDEAN, metrics.COSINE, metrics.CORRELATION  # from above too, by codes
_MOST_SOUGHT = 256  # neighbours; for more, the lists of a packet would outgrow the cache


class Candidates(NamedTuple):
    """Holds the waiting rows of each lane. It has no lanes if rows are to be measured at once."""

    keys: IntMatrix  # each is `the bits of the row's sum << 32 | row`, so they sort by sum
    counts: Ints
    ceilings: Matrix  # a shortlist of the least upper bounds on distances
    ceiling_rows: IntMatrix


def new_candidates(terms: DistanceBounds, sought: int) -> Candidates:
    """Allocates one thread's lists, if sketches are quantised and bound distances from above."""
    if not (terms.codes.whole and terms.code in BOUNDED and sought <= _MOST_SOUGHT):
        return _NONE
    keys, shape = np.empty((LANES, 3 * sought + 2 * LANES), np.int64), (LANES, sought)
    return Candidates(keys, np.empty(LANES, np.int64), np.empty(shape), np.empty(shape, np.int64))


_NONE = Candidates(
    np.empty((0, 0), np.int64), np.empty(0, np.int64), np.empty((0, 0)), np.empty((0, 0), np.int64)
)


@inline
def clear(waiting: Candidates, lane: int) -> None:
    """Empties a lane's lists, for a new query."""
    waiting.counts[lane] = 0
    for rank in range(waiting.ceilings.shape[1]):
        waiting.ceilings[lane, rank], waiting.ceiling_rows[lane, rank] = np.inf, 0


@inline
def add(waiting: Candidates, lane: int, row: int, total: np.float32, ceiling: float) -> None:
    """Lists a row, with the sum of its sketch and an upper bound on its distance."""
    waiting.keys[lane, waiting.counts[lane]] = (
        np.int64(np.float32(total).view(np.int32)) << 32 | row
    )
    waiting.counts[lane] += 1
    if ceiling < waiting.ceilings[lane, 0]:
        replace_worst(waiting.ceilings[lane], waiting.ceiling_rows[lane], ceiling, row)


@inline
def drop_beyond(waiting: Candidates, lane: int, bound: np.float32) -> None:
    """Drops the rows whose sums are over the bound, and sorts the rest by falling sum."""
    keys, kept, last = waiting.keys[lane], 0, last_key(bound)
    for slot in range(waiting.counts[lane]):
        key = keys[slot]
        if key <= last:
            place, kept = kept, kept + 1
            while place and keys[place - 1] < key:
                keys[place], place = keys[place - 1], place - 1
            keys[place] = key
    waiting.counts[lane] = kept


@inline
def last_key(bound: np.float32) -> int:
    """Gives the largest key of a row whose sum is within the bound."""
    return int(np.int64(np.float32(bound).view(np.int32)) << 32 | 0xFFFFFFFF)
