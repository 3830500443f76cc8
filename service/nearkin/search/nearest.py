"""The kernel of the k-nearest search: sketches propose rows, and the metric itself decides."""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import IntMatrix, Ints, Matrix
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import LANES, Lanes, at_most, largest, load, smallest, splat
from nearkin.kernels.masks import first_lane, lane_count, lanes_below, without_first
from nearkin.kernels.transfer import gather, prefetch, prefetch_row
from nearkin.search.metrics import distance_up_to
from nearkin.search.shortlist import precedes, put_nearest_first, replace_worst
from nearkin.search.sketch import Sketch, outer_bound
from nearkin.search.walk import Space, Walk, rows_within, visit

NO_ROW = 2**62  # sorts after every row


class Neighbours(NamedTuple):
    """Holds each query's neighbours in a row, nearest first. A tie goes to the earlier row."""

    indices: IntMatrix
    distances: Matrix


class Search(NamedTuple):
    """Holds the queries of one search, and the arrays for its result."""

    queries: Matrix
    sketch: Sketch
    radius: float
    found: Neighbours


@kernel
def search_packets(walk: Walk, search: Search, order: Ints, leaves: Ints) -> None:
    """Finds the neighbours of the queries in `order`, which is sorted by the leaves they fall in.

    A query starts in its own leaf and widens to the sibling of each ancestor in turn, so its bound
    is tight before it meets the bulk of the tree. Queries that share an ancestor go together.
    """
    queries, (points, error_bounds), radius, found = search
    for start in range(0, len(order), LANES):
        members = order[start : start + LANES]
        gather(points, members, walk.packet)
        for query in order[start + LANES : start + 2 * LANES]:
            prefetch_row(points, query)
            prefetch_row(queries, query)
            prefetch_row(found.indices, query)
            prefetch_row(found.distances, query)
            prefetch(error_bounds, query)
        for lane, query in enumerate(members):
            walk.bounds[lane] = outer_bound(walk.space.distance_bounds, radius, error_bounds[query])
            for rank in range(found.indices.shape[1]):
                found.indices[query, rank], found.distances[query, rank] = NO_ROW, radius

        for level in range(first_lane(len(walk.space.tree.split_columns)) + 1):
            climb, first = max(level - 1, 0), 0
            for stop in range(1, len(members) + 1):
                ancestor = leaves[start + first] >> climb
                if stop == len(members) or leaves[start + stop] >> climb != ancestor:
                    if not level:
                        _prefetch_next_leaf(walk, leaves[start + stop :], found.indices.shape[1])
                    group, first = lanes_below(stop) & ~lanes_below(first), stop
                    _search_subtree(
                        walk, search, ancestor ^ 1 if level else ancestor, group, members
                    )

        for query in members:
            put_nearest_first(found.distances[query], found.indices[query])


@inline
def _prefetch_next_leaf(walk: Walk, leaves: Ints, count: int) -> None:
    """Prefetches the rows of the next query's leaf, if a good share of them will be needed.

    With few columns, the wait for a row far outweighs measuring it.
    """
    sharing, tree = 16 // count, walk.space.tree
    if len(leaves) > sharing and leaves[0] == leaves[sharing] and walk.space.rows.shape[1] <= 8:
        leaf = leaves[0] - len(tree.split_columns)
        _fetch(walk.space, leaf, tree.live[leaf], walk.rows)
        for line in range(0, tree.tiles.shape[1] * LANES, 16):
            prefetch(tree.tiles[leaf], line)


@inline
def _search_subtree(walk: Walk, search: Search, root: int, group: int, members: Ints) -> None:
    """Searches the subtree under `root` for the queries in the lanes of `group`."""
    walk.stack[0], top = root, 1
    while top:
        leaf, active, top = visit(walk, walk.packet, group, top)
        while active:
            lane, active = first_lane(active), without_first(active)
            _scan_leaf(walk, search, leaf, lane, members[lane])


@inline
def _scan_leaf(walk: Walk, search: Search, leaf: int, lane: int, query: int) -> None:
    """Measures the leaf's rows that pass the lane's bound, the likeliest first, and tightens it."""
    space, point, error_bound = walk.space, search.queries[query], search.sketch.error_bounds[query]
    indices, distances = search.found.indices[query], search.found.distances[query]
    left = space.tree.live[leaf] & rows_within(walk, lane, walk.bounds[lane])
    while left:
        batch = _closest_lanes(load(walk.sums, lane * LANES), left, len(indices), walk.bounds[lane])
        left &= ~batch
        rows = walk.rows[: _fetch(space, leaf, batch, walk.rows)]
        # Apart from the next loop, whose branches would keep these from overlapping.
        for slot, row in enumerate(rows):
            other = space.rows[np.uint64(row)]
            walk.distances[slot] = distance_up_to(space.formula, point, other, distances[0])
        for slot, row in enumerate(rows):
            while row >= 0 and precedes(walk.distances[slot], row, distances[0], indices[0]):
                replace_worst(distances, indices, walk.distances[slot], row)
                row = space.next_copy[row] if len(space.next_copy) else -1
        walk.bounds[lane] = bound = outer_bound(space.distance_bounds, distances[0], error_bound)
        if left:
            left &= rows_within(walk, lane, bound)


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
