"""The kernel of the k-nearest search: sketches propose rows, and the metric itself decides."""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import IntMatrix, Ints, Matrix
from nearkin.kernels.jit import inline, kernel, subroutine
from nearkin.kernels.lanes import LANES, Lanes, at_most, largest, load, smallest, splat
from nearkin.kernels.masks import first_lane, lane_count, lanes_below, without_first
from nearkin.kernels.rows import read_row
from nearkin.kernels.transfer import prefetch, prefetch_row
from nearkin.search.candidates import Candidates, add, clear, drop_beyond, last_key, new_candidates
from nearkin.search.metrics import distance_up_to
from nearkin.search.quantisation import farthest_apart
from nearkin.search.shortlist import precedes, put_nearest_first, replace_worst
from nearkin.search.sketch import Sketch, distance_ceiling, outer_bound
from nearkin.search.walk import Space, Walk, fill_packet, is_due_a_pause, rows_within, visit

NO_ROW = 2**62  # sorts after every row
_ROW_BITS = 2**32 - 1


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


def merged(lists: list[Neighbours]) -> Neighbours:
    """Merges the same queries' neighbours among disjoint rows into lists of the same length."""
    indices, distances = (np.concatenate(parts, axis=1) for parts in zip(*lists, strict=True))
    ranks = np.lexsort((indices, distances))[:, : lists[0].indices.shape[1]]
    queries = np.arange(len(ranks))[:, None]
    return Neighbours(indices[queries, ranks], distances[queries, ranks])


def search_packets(walk: Walk, search: Search, order: Ints, leaves: Ints) -> int:
    """Finds the neighbours of the queries in `order`, which is sorted by their `leaves`.

    It returns how many of them are done, as it may pause before the last.
    """
    waiting = new_candidates(walk.space.distance_bounds, search.found.indices.shape[1])
    return _search_packets(walk, waiting, search, order, leaves)


@kernel
def _search_packets(
    walk: Walk, waiting: Candidates, search: Search, order: Ints, leaves: Ints
) -> int:
    """Finds the neighbours of the queries in `order`, 64 at a time.

    A query starts in its own leaf and widens to the sibling of each ancestor in turn, so its bound
    is tight before it meets the bulk of the tree. Queries that share an ancestor go together.
    """
    queries, (points, error_bounds), _, found = search
    for start in range(0, len(order), LANES):
        members = order[start : start + LANES]
        begin_packet(walk, waiting, search, members)
        for query in order[start + LANES : start + 2 * LANES]:
            prefetch_row(points, query)
            prefetch_row(queries, query)
            prefetch_row(found.indices, query)
            prefetch_row(found.distances, query)
            prefetch(error_bounds, query)

        for level in range(first_lane(len(walk.space.tree.split_columns)) + 1):
            climb, first = max(level - 1, 0), 0
            for stop in range(1, len(members) + 1):
                ancestor = leaves[start + first] >> climb
                if stop == len(members) or leaves[start + stop] >> climb != ancestor:
                    if not level:
                        _prefetch_next_leaf(walk, leaves[start + stop :], found.indices.shape[1])
                    group, first = lanes_below(stop) & ~lanes_below(first), stop
                    if level and walk.space.tree.low[ancestor >> 1, 0] == np.inf:
                        continue  # above the root of its own tree in a forest
                    root = ancestor ^ 1 if level else ancestor
                    _search_subtree(walk, waiting, search, root, group, members)

        end_packet(walk, waiting, search, members)
        if is_due_a_pause(walk):
            return start + len(members)
    return len(order)


@inline
def begin_packet(walk: Walk, waiting: Candidates, search: Search, members: Ints) -> None:
    """Lays these queries out as the walk's packet, and empties their lists."""
    _, (points, error_bounds), radius, found = search
    fill_packet(walk, points, members)
    for lane, query in enumerate(members):
        walk.bounds[lane] = outer_bound(walk.space.distance_bounds, radius, error_bounds[query])
        for rank in range(found.indices.shape[1]):
            found.indices[query, rank], found.distances[query, rank] = NO_ROW, radius
        if len(waiting.counts):
            clear(waiting, lane)


@inline
def end_packet(walk: Walk, waiting: Candidates, search: Search, members: Ints) -> None:
    """Measures the candidates that still wait for these queries, and sorts their lists."""
    for lane, query in enumerate(members):
        if len(waiting.counts):
            _settle(walk, waiting, search, lane, query, 0)
        put_nearest_first(search.found.distances[query], search.found.indices[query])


@inline
def _prefetch_next_leaf(walk: Walk, leaves: Ints, count: int) -> None:
    """Prefetches the rows of the next query's leaf, if a good share of them will be needed.

    With few columns, the wait for a row far outweighs measuring it.
    """
    sharing, tree = 16 // count, walk.space.tree
    if len(leaves) > sharing and leaves[0] == leaves[sharing] and walk.spare.shape[1] <= 8:
        leaf = leaves[0] - len(tree.split_columns)
        _fetch(walk.space, leaf, tree.live[leaf], walk.rows)
        for line in range(0, tree.tiles.shape[1] * LANES, 16):
            prefetch(tree.tiles[leaf], line)


@inline
def _search_subtree(
    walk: Walk, waiting: Candidates, search: Search, root: int, group: int, members: Ints
) -> None:
    """Searches the subtree under `root` for the queries in the lanes of `group`."""
    walk.stack[0], top = root, 1
    while top:
        leaf, active, top = visit(walk, walk.packet, group, top)
        while active:
            lane, active = first_lane(active), without_first(active)
            _scan_leaf(walk, waiting, search, leaf, lane, members[lane])


@inline
def _scan_leaf(
    walk: Walk, waiting: Candidates, search: Search, leaf: int, lane: int, query: int
) -> None:
    """Takes the leaf's rows that pass the lane's bound, the likeliest first, and tightens it."""
    space, sought = walk.space, search.found.indices.shape[1]
    left = space.tree.live[leaf] & rows_within(walk, lane, walk.bounds[lane])
    while left:
        batch = left
        if not space.distance_bounds.precise:
            batch = _closest_lanes(load(walk.sums, lane * LANES), left, sought, walk.bounds[lane])
        left &= ~batch
        if len(waiting.counts):
            _postpone(walk, waiting, search, leaf, batch, lane, query)
        else:
            _measure(walk, search, _fetch(space, leaf, batch, walk.rows), lane, query)
        if left:
            left &= rows_within(walk, lane, walk.bounds[lane])


@inline
def _measure(walk: Walk, search: Search, count: int, lane: int, query: int) -> None:
    """Measures the first `count` of `walk.rows` exactly, and keeps those that are near enough."""
    space, point, rows = walk.space, search.queries[query], walk.rows[:count]
    indices, distances = search.found.indices[query], search.found.distances[query]
    # Apart from the next loop, whose branches would keep these from overlapping.
    for slot, row in enumerate(rows):
        other = read_row(space.words, walk.spare[0], row)
        walk.distances[slot] = distance_up_to(space.formula, point, other, distances[0])
    for slot, row in enumerate(rows):
        while row >= 0 and precedes(walk.distances[slot], row, distances[0], indices[0]):
            replace_worst(distances, indices, walk.distances[slot], row)
            row = space.next_copy[row] if len(space.next_copy) else -1
    _tighten(walk, search, lane, query, distances[0])


@inline
def _tighten(walk: Walk, search: Search, lane: int, query: int, distance: float) -> None:
    bound = outer_bound(walk.space.distance_bounds, distance, search.sketch.error_bounds[query])
    walk.bounds[lane] = min(bound, walk.bounds[lane])


@inline
def _postpone(
    walk: Walk, waiting: Candidates, search: Search, leaf: int, batch: int, lane: int, query: int
) -> None:
    """Lists these rows of a leaf as candidates."""
    terms, tree = walk.space.distance_bounds, walk.space.tree
    while batch:
        other, batch = first_lane(batch), without_first(batch)
        total, row = walk.sums[lane, other], tree.order[leaf * LANES + other]
        apart = farthest_apart(terms.codes, tree.tiles[leaf][:, other], walk.packet[:, lane], total)
        add(waiting, lane, row, total, distance_ceiling(terms, apart))
    make_room(walk, waiting, search, lane, query)


@inline
def make_room(walk: Walk, waiting: Candidates, search: Search, lane: int, query: int) -> int:
    """Tightens a lane's bound, and keeps room for 64 more candidates. Counts the rows measured."""
    _tighten(walk, search, lane, query, waiting.ceilings[lane, 0])
    most = waiting.keys.shape[1] - LANES
    if waiting.counts[lane] <= most:
        return 0
    return _settle(walk, waiting, search, lane, query, most - LANES // 2)


@subroutine
def _settle(
    walk: Walk, waiting: Candidates, search: Search, lane: int, query: int, may_wait: int
) -> int:
    """Measures a lane's candidates, the likeliest first, until the rest are beyond its bound.

    It returns how many it measured: none, if no more than `may_wait` are within the bound.
    """
    drop_beyond(waiting, lane, walk.bounds[lane])
    keys, left = waiting.keys[lane], waiting.counts[lane]
    if left <= may_wait:
        return 0
    while left and keys[left - 1] <= last_key(walk.bounds[lane]):
        left -= 1
        walk.rows[0], following = keys[left] & _ROW_BITS, keys[max(left - 1, 0)] & _ROW_BITS
        for column in range(0, walk.space.words.shape[1], 16):
            prefetch(walk.space.words[following], column)
        _measure(walk, search, 1, lane, query)
    measured, waiting.counts[lane] = waiting.counts[lane] - left, 0
    return int(measured)


@inline
def _fetch(space: Space, leaf: int, lanes: int, rows: Ints) -> int:
    """Lists and prefetches the rows in these lanes of a leaf, and returns their count."""
    count = 0
    while lanes:
        rows[np.uint64(count)] = row = space.tree.order[np.uint64(leaf * LANES + first_lane(lanes))]
        prefetch_row(space.words, row)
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
