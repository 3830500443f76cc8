"""The walk of a packet of up to 64 points through the tree, which every kind of search shares.

A search stacks the nodes to start from, and calls `visit` until the stack is empty. Each lane has a
bound, which the search may tighten on the way. A lane skips all that lies beyond its bound.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Floats32, Ints, Matrix, Matrix32, aligned
from nearkin.kernels.jit import inline
from nearkin.kernels.lanes import LANES, at_most, load, splat
from nearkin.kernels.masks import first_lane, lane_count
from nearkin.kernels.rows import read_row
from nearkin.kernels.transfer import as_float64, gather, prefetch, prefetch_row
from nearkin.runtime.tasks import checkpoint
from nearkin.runtime.threads import run_paced
from nearkin.search.metrics import Formula
from nearkin.search.norms import lanes_near_box, measure
from nearkin.search.precise import (
    gather_precisely,
    lanes_near_precise_box,
    measure_precisely,
    precise_sums_within,
)
from nearkin.search.quantisation import measure_quantised
from nearkin.search.sketch import DistanceBounds
from nearkin.search.tree import Tree, child_towards

_SHARE_BYTES = 2**23  # of tiles, below which waking a thread costs more than it saves
_MOST_EFFORT = 2**16
_WIDE = 32  # words; a query reads few leaves of a narrower index


class Space(NamedTuple):
    """Holds an index as the plain arrays that a kernel can take."""

    formula: Formula
    words: Matrix32  # of the rows, for `read_row`
    distance_bounds: DistanceBounds
    tree: Tree
    next_copy: Ints  # empty, unless the tree holds only the first of identical rows


class Walk(NamedTuple):
    """Holds an index, and the working arrays that one thread needs to walk its tree."""

    space: Space
    packet: Matrix32  # for points that are not in a tile already
    sums: Matrix32  # from each lane to the rows of the last leaf
    bounds: Floats  # on each lane's sums
    limits: Floats  # a second bound for each lane, whose meaning is up to the search
    stack: Ints
    rows: Ints  # of one leaf, to be measured exactly
    distances: Floats
    effort: Ints  # one number: how many leaves it has measured, counted once for each lane
    spare: Matrix  # room to read two rows


def new_walk(space: Space) -> Walk:
    """Allocates one thread's working arrays for searches of this index."""
    # Precise sums take two rows a lane, and `measure_quantised` needs a few spare ones.
    block = aligned(2 * LANES + 4 + space.tree.tiles.shape[1], LANES)
    sums, packet = block[4 : 4 + 2 * LANES], block[4 + 2 * LANES :]
    block[:4] = 0  # leftover bits in unused lanes may be slow
    bounds, limits = block[:4].view(np.float64).reshape(2, LANES)
    stack, rows = np.empty((2, LANES), np.int64)  # no tree is that deep
    effort, spare = np.zeros(1, np.int64), np.empty((2, space.distance_bounds.width))
    return Walk(space, packet, sums, bounds, limits, stack, rows, np.empty(LANES), effort, spare)


def walk_all(space: Space, step: Callable[[Walk, int, int], int], total: int) -> None:
    """Calls `step(walk, start, stop)` on all threads until `range(total)` is done.

    A step returns how far it got. It stops early once it `is_due_a_pause`, since dear packets may
    follow cheap ones, and the work can be cancelled only between steps.
    """

    def walk_chunk(start: int, stop: int) -> None:
        while (start := step(new_walk(space), start, stop)) < stop:
            checkpoint()

    run_paced(walk_chunk, total, report=True)


def shares_of(space: Space, most: int) -> list[Space]:
    """Deals out the leaves of a large, wide index, so that threads can share a single query.

    Reading the tiles takes its time, and one core cannot read as fast as memory delivers.
    """
    tree = space.tree
    count = min(most, tree.tiles.nbytes // _SHARE_BYTES)
    if count < 2 or tree.tiles.shape[1] < _WIDE:
        return [space]
    # Each gets runs from all over the tree, so that it soon finds near rows of its own.
    owners = (np.arange(len(tree.live)) >> 3) % count
    masks = np.where(owners == np.arange(count)[:, None], tree.live, 0)
    return [space._replace(tree=tree._replace(live=live)) for live in masks]


@inline
def is_due_a_pause(walk: Walk) -> bool:
    """Tells whether a walk has done so much that its step should end after this packet."""
    return bool(walk.effort[0] > _MOST_EFFORT)


@inline
def two_rows(walk: Walk, a: int, b: int) -> tuple[Floats, Floats]:
    """Reads two of the index's rows, which last until the next are read."""
    words, spare = walk.space.words, walk.spare
    return read_row(words, spare[0], a), read_row(words, spare[1], b)


@inline
def fill_packet(walk: Walk, points: Matrix32, members: Ints) -> None:
    """Lays out the chosen points as `walk.packet`, one a lane."""
    if walk.space.distance_bounds.precise:
        gather_precisely(points, members, walk.packet)
    else:
        gather(points, members, walk.packet)


@inline
def stack_outward(walk: Walk, leaf: int, rightward: bool) -> int:
    """Stacks the whole tree, to be visited from a leaf outward. Returns the stack's height.

    If `rightward`, it stacks only what lies to the right of that leaf.
    """
    first_leaf, top = len(walk.space.tree.split_columns), 0
    for climb in range(first_lane(first_leaf) - 1, -1, -1):
        ancestor = (first_leaf + leaf) >> climb
        if not (rightward and ancestor & 1):
            walk.stack[top], top = ancestor ^ 1, top + 1
    walk.stack[top] = first_leaf + leaf
    return top if rightward else top + 1


@inline
def visit(walk: Walk, packet: Matrix32, lanes: int, top: int) -> tuple[int, int, int]:
    """Takes these lanes to the node on top of the stack: measures a leaf, or stacks the children.

    Returns the leaf, the lanes that may have a row in it (none at an inner node), and the stack's
    new height. The child that is nearer to the first lane comes next.
    """
    tree, terms, node = walk.space.tree, walk.space.distance_bounds, walk.stack[top - 1]
    leaf, norm = node - len(tree.split_columns), terms.norm
    if not lanes or tree.low[node, 0] == np.inf or (leaf >= 0 and not tree.live[leaf]):
        return leaf, 0, top - 1
    if terms.precise:
        lanes &= lanes_near_precise_box(norm, packet, walk.bounds, tree.low[node], tree.high[node])
    else:
        lanes &= lanes_near_box(norm, packet, walk.bounds, tree.low[node], tree.high[node])
    if not lanes:
        return leaf, 0, top - 1
    if leaf < 0:
        at = tree.split_columns[node], first_lane(lanes)
        value = as_float64(packet)[at[0] * LANES + at[1]] if terms.precise else packet[at]
        near = child_towards(tree, node, value)
        walk.stack[top - 1], walk.stack[top] = near ^ 1, near
        prefetch_row(tree.low, near ^ 1)
        prefetch_row(tree.high, near ^ 1)
        return leaf, 0, top + 1
    for line in range(0, LANES, 8):
        prefetch(tree.order, leaf * LANES + line)
    walk.effort[0] += lane_count(lanes)
    following = node
    if terms.codes.whole and top > 1:
        following = _nearest_leaf(tree, walk.stack[top - 2], packet[:, first_lane(lanes)])
    return leaf, measure_leaf(walk, leaf, packet, lanes, following - node), top - 1


@inline
def _nearest_leaf(tree: Tree, node: int, point: Floats32) -> int:
    """Descends from a node to the leaf that a point falls in, and returns that node."""
    while node < len(tree.split_columns):
        node = child_towards(tree, node, point[tree.split_columns[node]])
    return node


@inline
def measure_leaf(walk: Walk, leaf: int, packet: Matrix32, lanes: int, ahead: int) -> int:
    """Does `norms.measure` for the sketches in a leaf, whatever their format.

    The leaf that is likely to come next is `ahead` leaves on.
    """
    terms, tile = walk.space.distance_bounds, walk.space.tree.tiles[leaf]
    if terms.precise:
        return measure_precisely(terms.norm, tile, packet, lanes, walk.bounds, walk.sums)
    if terms.codes.whole:
        ahead *= tile.size
        return measure_quantised(terms.codes, tile, packet, lanes, walk.bounds, walk.sums, ahead)
    return int(measure(terms.norm, tile, packet, lanes, walk.bounds, walk.sums))


@inline
def rows_within(walk: Walk, lane: int, bound: float) -> int:
    """Returns the mask of the last leaf's rows whose sums from this lane are at most `bound`."""
    if walk.space.distance_bounds.precise:
        return precise_sums_within(walk.sums, lane, bound)
    return int(at_most(load(walk.sums, lane * LANES), splat(np.float32(bound))))
