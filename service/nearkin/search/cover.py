"""Covers the rows with balls, greedily and in row order."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Flags, Ints
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import LANES
from nearkin.kernels.masks import first_lane, without_first
from nearkin.runtime.tasks import checkpoint
from nearkin.search.index import Index
from nearkin.search.metrics import distance
from nearkin.search.sketch import Sketch, outer_bound
from nearkin.search.walk import Walk, new_walk, rows_within, two_rows, visit


class Balls(NamedTuple):
    """Holds a batch of balls: the row at the centre of each, its size and its members."""

    seeds: Ints
    sizes: Ints
    members: Ints  # ball after ball


class _Cover(NamedTuple):
    sketch: Sketch
    outer: float
    inner: float
    listed: Flags


def cover(index: Index, outer: float, inner: float) -> Iterator[Balls]:
    """Covers the indexed rows with balls, and yields them in batches.

    All rows start on a list. The first row still listed seeds a ball of the listed rows within
    `outer`. Those within `inner` then leave the list.
    """
    rows = len(index.rows)
    listed = np.ones(rows, bool)
    walk = new_walk(index.among(listed))
    walk.packet[:] = 0  # only the first lane is used, and leftover bits in the rest may be slow
    state = _Cover(index.sketcher.sketch(index.rows), float(outer), float(inner), listed)
    start, batch = 0, min(1 + 2**28 // index.rows.size, rows)
    out = Balls(*(np.empty(size, np.int64) for size in (batch, batch, rows + 2**14)))
    while start < rows:
        checkpoint(start / rows)
        start, balls, filled = _cover(walk, state, start, out)
        yield Balls(out.seeds[:balls].copy(), out.sizes[:balls].copy(), out.members[:filled].copy())


@kernel
def _cover(walk: Walk, state: _Cover, seed: int, out: Balls) -> tuple[int, int, int]:
    """Fills `out` while a ball is sure to fit. Returns the next seed and the lengths filled."""
    rows, balls, filled = len(state.listed), 0, 0
    while seed < rows and balls < len(out.seeds) and filled + rows <= len(out.members):
        size = _take_ball(walk, state, seed, out.members[filled:])
        out.seeds[balls], out.sizes[balls] = seed, size
        balls, filled = balls + 1, filled + size
        while seed < rows and not state.listed[seed]:
            seed += 1
    return seed, balls, filled


@inline
def _take_ball(walk: Walk, state: _Cover, seed: int, ball: Ints) -> int:
    """Writes the seed's ball to `ball`, unlists its inner rows, and returns its size."""
    space, tree, (sketch, outer, inner, listed) = walk.space, walk.space.tree, state
    for column in range(len(walk.packet)):
        if space.distance_bounds.precise:
            walk.packet[column & ~1, column & 1] = sketch.points[seed, column]
        else:
            walk.packet[column, 0] = sketch.points[seed, column]
    walk.bounds[0] = outer_bound(space.distance_bounds, outer, sketch.error_bounds[seed])
    walk.stack[0], top, size = 1, 1, 0
    while top:
        leaf, active, top = visit(walk, walk.packet, 1, top)
        close = tree.live[leaf] & rows_within(walk, 0, walk.bounds[0]) if active else 0
        while close:
            lane, close = first_lane(close), without_first(close)
            row = tree.order[leaf * LANES + lane]
            a, b = two_rows(walk, seed, row)
            dist = distance(space.formula, a, b)
            tree.live[leaf] &= ~((dist <= inner) << lane)
            while row >= 0 and dist <= outer:
                ball[size], listed[row], size = row, dist > inner, size + 1
                row = space.next_copy[row] if len(space.next_copy) else -1
    return size
