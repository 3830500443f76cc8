"""The kernel of the k-nearest search: sketches propose rows, and the metric itself decides."""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Floats32, IntMatrix, Ints, Matrix, Matrix32
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import LANES, Lanes, at_most, largest, load, smallest, splat
from nearkin.kernels.masks import first_lane, lane_count, lanes_below, without_first
from nearkin.kernels.transfer import gather, prefetch, prefetch_row
from nearkin.search.metrics import Formula, distance_up_to
from nearkin.search.norms import aligned
from nearkin.search.shortlist import precedes, put_nearest_first, replace_worst
from nearkin.search.sketch import DistanceBounds, Sketch, measure_tile, outer_bound
from nearkin.search.tree import DEPTH, Tree, lanes_near_node, push_children

NO_ROW = 2**62  # sorts after every row


class Space(NamedTuple):
    """Holds an index as the plain arrays that a kernel can take."""

    formula: Formula
    rows: Matrix
    distance_bounds: DistanceBounds
    tree: Tree
    next_copy: Ints  # empty, unless the tree holds only the first of identical rows


class Neighbours(NamedTuple):
    """Holds each query's neighbours in a row, nearest first. A tie goes to the earlier row."""

    indices: IntMatrix
    distances: Matrix


class Scratch(NamedTuple):
    """Holds the working arrays that one thread needs to take a packet through the tree."""

    packet: Matrix32
    sums: Matrix32
    bounds: Floats32
    stack: Ints
    rows: Ints  # of one leaf, to be measured exactly
    distances: Floats


def new_scratch(tree: Tree) -> Scratch:
    """Allocates one thread's working arrays for searches of this tree."""
    block = aligned(tree.tiles.shape[1] + LANES + 1, LANES)
    stack, rows = np.empty((2, max(DEPTH, LANES)), np.int64)
    return Scratch(block[LANES + 1 :], block[:LANES], block[LANES], stack, rows, np.empty(LANES))


@kernel
def search_packets(
    space: Space,
    queries: Matrix,
    sketch: Sketch,
    order: Ints,
    leaves: Ints,
    radius: float,
    scratch: Scratch,
    found: Neighbours,
) -> None:
    """Finds the neighbours of the queries in `order`, which is sorted by the leaves they fall in.

    A query starts in its own leaf and widens to the sibling of each ancestor in turn, so its bound
    is tight before it meets the bulk of the tree. Queries that share an ancestor go together.
    """
    for start in range(0, len(order), LANES):
        members = order[start : start + LANES]
        gather(sketch.points, members, scratch.packet)
        for query in order[start + LANES : start + 2 * LANES]:
            prefetch_row(sketch.points, query)
            prefetch_row(queries, query)
            prefetch_row(found.indices, query)
            prefetch_row(found.distances, query)
            prefetch(sketch.error_bounds, query)
        for lane in range(len(members)):
            query = members[lane]
            scratch.bounds[lane] = outer_bound(
                space.distance_bounds, radius, sketch.error_bounds[query]
            )
            for rank in range(found.indices.shape[1]):
                found.indices[query, rank], found.distances[query, rank] = NO_ROW, radius

        for level in range(first_lane(len(space.tree.split_columns)) + 1):
            climb, first = max(level - 1, 0), 0
            for stop in range(1, len(members) + 1):
                ancestor = leaves[start + first] >> climb
                if stop == len(members) or leaves[start + stop] >> climb != ancestor:
                    group = lanes_below(stop) & ~lanes_below(first)
                    root = ancestor ^ 1 if level else ancestor
                    if not level:
                        _prefetch_next_leaf(
                            space, leaves[start + stop :], found.indices.shape[1], scratch
                        )
                    _walk(space, root, group, members, queries, sketch.error_bounds, scratch, found)
                    first = stop

        for query in members:
            put_nearest_first(found.distances[query], found.indices[query])


@inline
def _prefetch_next_leaf(space: Space, leaves: Ints, count: int, scratch: Scratch) -> None:
    """Prefetches the rows of the next query's leaf, if a good share of them will be needed.

    With few columns, the wait for a row far outweighs measuring it.
    """
    sharing = 16 // count
    if len(leaves) > sharing and leaves[0] == leaves[sharing] and space.rows.shape[1] <= 8:
        tree = space.tree
        leaf = leaves[0] - len(tree.split_columns)
        _fetch(space, leaf, tree.live[leaf], scratch.rows)
        for line in range(0, tree.tiles.shape[1] * LANES, 16):
            prefetch(tree.tiles[leaf], line)


@inline
def _walk(
    space: Space,
    root: int,
    group: int,
    members: Ints,
    queries: Matrix,
    error_bounds: Floats32,
    scratch: Scratch,
    found: Neighbours,
) -> None:
    """Searches the subtree under `root` for the queries in the lanes of `group`."""
    tree, distance_bounds = space.tree, space.distance_bounds
    packet, sums, bounds, stack, _, _ = scratch
    stack[0], top = root, 1
    while top:
        top -= 1
        node = stack[top]
        active = group & lanes_near_node(distance_bounds.norm, tree, node, packet, bounds)
        leaf = node - len(tree.split_columns)
        if active and leaf < 0:
            top = push_children(tree, node, packet, active, stack, top)
        elif active:
            for lane in range(0, LANES, 8):
                prefetch(tree.order, leaf * LANES + lane)
            active = measure_tile(
                space.distance_bounds, tree.tiles[leaf], packet, active, bounds, sums
            )
            while active:
                lane, active = first_lane(active), without_first(active)
                query = members[lane]
                shortlist = found.distances[query], found.indices[query]
                _scan_leaf(
                    space, leaf, scratch, lane, queries[query], error_bounds[query], *shortlist
                )


@inline
def _scan_leaf(
    space: Space,
    leaf: int,
    scratch: Scratch,
    lane: int,
    query: Floats,
    error_bound: float,
    distances: Floats,
    indices: Ints,
) -> None:
    """Measures the leaf's rows that pass the lane's bound, the likeliest first, and tightens it."""
    sums, bound = scratch.sums[lane], float(scratch.bounds[lane])
    left = space.tree.live[leaf] & at_most(load(sums, 0), splat(np.float32(bound)))
    while left:
        batch = _closest_lanes(load(sums, 0), left, len(indices), bound)
        left &= ~batch
        rows = scratch.rows[: _fetch(space, leaf, batch, scratch.rows)]
        # Apart from the next loop, whose branches would keep these from overlapping.
        for slot, row in enumerate(rows):
            other = space.rows[np.uint64(row)]
            scratch.distances[slot] = distance_up_to(space.formula, query, other, distances[0])
        for slot, row in enumerate(rows):
            while row >= 0 and precedes(scratch.distances[slot], row, distances[0], indices[0]):
                replace_worst(distances, indices, scratch.distances[slot], row)
                row = space.next_copy[row] if len(space.next_copy) else -1
        scratch.bounds[lane] = bound = outer_bound(space.distance_bounds, distances[0], error_bound)
        if left:
            left &= at_most(load(sums, 0), splat(np.float32(bound)))


@inline
def _fetch(space: Space, leaf: int, lanes: int, rows: Ints) -> int:
    """Lists and prefetches the rows in these lanes of a leaf, and returns their count."""
    count = 0
    while lanes:
        rows[np.uint64(count)] = row = space.tree.order[np.uint64(leaf * LANES + first_lane(lanes))]
        prefetch_row(space.rows, row)
        count, lanes = count + 1, without_first(lanes)
    return count


@inline
def _closest_lanes(sums: Lanes, lanes: int, wanted: int, bound: float) -> int:
    """Selects at least `wanted` of the lanes, and not many more, with the smallest sums."""
    if lane_count(lanes) <= wanted + 1:
        return lanes
    low, high = smallest(sums), min(largest(sums), np.float32(bound))
    for _ in range(6):
        middle = low + (high - low) * np.float32(0.4)
        fewer = lanes & at_most(sums, splat(middle))
        enough = lane_count(fewer) >= wanted
        lanes, low, high = (fewer, low, middle) if enough else (lanes, middle, high)
    return lanes
