"""Covers the rows with balls, greedily and in row order."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Flags, Ints
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import LANES, at_most, load, splat
from nearkin.kernels.masks import first_lane, without_first
from nearkin.runtime.tasks import checkpoint
from nearkin.search.index import Index
from nearkin.search.metrics import distance
from nearkin.search.nearest import Scratch, Space, new_scratch
from nearkin.search.sketch import Sketch, measure_tile, outer_bound
from nearkin.search.tree import lanes_near_node, push_children


class Balls(NamedTuple):
    """Holds a batch of balls: the row at the centre of each, its size and its members."""

    seeds: Ints
    sizes: Ints
    members: Ints  # ball after ball


def cover(index: Index, outer: float, inner: float) -> Iterator[Balls]:
    """Covers the indexed rows with balls, and yields them in batches.

    All rows start on a list. The first row still listed seeds a ball of the listed rows within
    `outer`. Those within `inner` then leave the list.
    """
    rows = len(index.rows)
    listed = np.ones(rows, bool)
    space, sketch = index.among(listed), index.sketcher.sketch(index.rows)
    scratch, start = new_scratch(space.tree), 0
    scratch.packet[:] = 0  # only the first lane is used, and leftover bits in the rest may be slow
    batch = min(1 + 2**28 // index.rows.size, rows)
    out = Balls(*(np.empty(size, np.int64) for size in (batch, batch, rows + 2**14)))
    while start < rows:
        checkpoint(start / rows)
        start, balls, filled = _cover(space, sketch, outer, inner, listed, start, scratch, out)
        yield Balls(out.seeds[:balls].copy(), out.sizes[:balls].copy(), out.members[:filled].copy())


@kernel
def _cover(
    space: Space,
    sketch: Sketch,
    outer: float,
    inner: float,
    listed: Flags,
    seed: int,
    scratch: Scratch,
    out: Balls,
) -> tuple[int, int, int]:
    """Fills `out` while a ball is sure to fit. Returns the next seed and the lengths filled."""
    balls = filled = 0
    while (
        seed < len(listed) and balls < len(out.seeds) and filled + len(listed) <= len(out.members)
    ):
        for column in range(len(scratch.packet)):
            scratch.packet[column, 0] = sketch.points[seed, column]
        scratch.bounds[0] = outer_bound(space.distance_bounds, outer, sketch.error_bounds[seed])
        size = _take_ball(space, seed, outer, inner, listed, scratch, out.members[filled:])
        out.seeds[balls], out.sizes[balls] = seed, size
        balls, filled = balls + 1, filled + size
        while seed < len(listed) and not listed[seed]:
            seed += 1
    return seed, balls, filled


@inline
def _take_ball(
    space: Space, seed: int, outer: float, inner: float, listed: Flags, scratch: Scratch, ball: Ints
) -> int:
    """Writes the seed's ball to `ball`, unlists its inner rows, and returns its size."""
    tree, norm = space.tree, space.distance_bounds.norm
    packet, sums, bounds, stack, _, _ = scratch
    stack[0], top, size = 1, 1, 0
    while top:
        top -= 1
        node = stack[top]
        leaf = node - len(tree.split_columns)
        if not 1 & lanes_near_node(norm, tree, node, packet, bounds):
            continue
        if leaf < 0:
            top = push_children(tree, node, packet, 1, stack, top)
        elif tree.live[leaf] and measure_tile(
            space.distance_bounds, tree.tiles[leaf], packet, 1, bounds, sums
        ):
            close = tree.live[leaf] & at_most(load(sums, 0), splat(bounds[0]))
            while close:
                lane, close = first_lane(close), without_first(close)
                row = tree.order[leaf * LANES + lane]
                dist = distance(space.formula, space.rows[seed], space.rows[row])
                tree.live[leaf] &= ~((dist <= inner) << lane)
                while row >= 0 and dist <= outer:
                    ball[size], listed[row], size = row, dist > inner, size + 1
                    row = space.next_copy[row] if len(space.next_copy) else -1
    return size
