"""The exact minimum spanning tree of mutual reachability, by Borůvka's rounds.

A row's core distance is the radius that holds `min_samples` rows, itself included. The mutual
reachability of two rows is the largest of their distance and their core distances (Campello,
Moulavi and Sander 2013). With `min_samples` 1 it is the distance, and the tree is single linkage.

In each round every group of rows takes its shortest edge to another group. The search for the core
distances has already met most of those edges; only rows that might have a shorter one search again.
Rows are numbered by their position in the k-d tree throughout, so neighbours are close in memory.
"""

import math
import threading
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Floats32, IntMatrix, Ints, Matrix
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import LANES
from nearkin.kernels.masks import first_lane, lane_count, without_first
from nearkin.kernels.union_find import find
from nearkin.runtime.tasks import checkpoint, stage
from nearkin.runtime.threads import looked_up, map_chunks, thread_count
from nearkin.search.index import NO_ROW, Index, Neighbours, index_memory, search_memory
from nearkin.search.metrics import distance_up_to
from nearkin.search.shortlist import precedes
from nearkin.search.sketch import outer_bound
from nearkin.search.tree import Tree
from nearkin.search.walk import (
    Walk,
    is_due_a_pause,
    rows_within,
    stack_outward,
    two_rows,
    visit,
    walk_all,
)

_MOST_KEPT = 16  # neighbours of a row, so that memory does not grow with `min_samples`
_BATCH = 2**17  # neighbours that one thread seeks at a time
_PATIENCE = 512 * LANES  # rows measured exactly, for the rows of one leaf
_MIXED, _EMPTY = -1, -2


class SpanningTree(NamedTuple):
    """Holds the edges of a spanning tree from the shortest up, and each row's core distance."""

    ends: IntMatrix
    heights: Floats
    cores: Floats


class _Forest(NamedTuple):
    """Holds the groups so far, and what is known of each row's shortest edge out of its group."""

    cores: Floats
    error_bounds: Floats32
    groups: Ints  # numbered from 0, and padded to whole leaves
    partners: Ints  # the other end of that edge, or NO_ROW if it is not known
    lengths: Floats  # of that edge; if it is not known, a lower bound
    to_beat: Floats  # by group: an upper bound on its shortest edge
    holders: Ints  # by group: the earliest row that a search has found such an edge for, or NO_ROW
    found: Floats  # by row: the shortest edge that this round's search has found for it
    sole_groups: Ints  # by node of the k-d tree: the group of all its rows, _MIXED or _EMPTY


def spanning_tree(
    index: Index, min_samples: int = 1, counts: Floats | None = None, groups: Ints | None = None
) -> SpanningTree:
    """Builds the minimum spanning tree of the index's rows, which must be distinct.

    Each row stands for `counts` copies. Rows that share a number in `groups`, which run from 0
    without gaps, count as joined already. The result is the same at any thread count.
    """
    order, index = index.space.tree.order, index.in_tree_order()
    size, tree = len(order), index.space.tree
    with stage(0.0, 0.5):
        copies = np.ones(size) if counts is None else looked_up(counts, order)
        nearest, cores = _neighbours(index, min_samples, copies)
    starts = np.arange(size) if groups is None else groups[order]
    first_count = count = int(starts.max()) + 1
    forest = _Forest(
        cores,
        index.error_bounds,
        np.pad(starts, (0, -size % LANES)),
        np.full(size, NO_ROW),
        cores.copy(),
        np.empty(count),
        np.empty(count, np.int64),
        np.empty(size),
        np.full(len(tree.low), _EMPTY),
    )
    ends, heights = np.empty((count - 1, 2), np.int64), np.empty(count - 1)

    while count > 1:
        checkpoint(1 - 0.5 * math.log(count, first_count))
        forest.to_beat[:count] = np.inf
        map_chunks(partial(_use_neighbours, forest, nearest), size, 2**16)
        work, done = np.zeros((2, count), np.int64), first_count - count
        waiting = _survey(tree, forest, work[0])
        forest.holders[:count], forest.found[:] = NO_ROW, np.inf
        if not _search_all(index, forest):
            index = index.made_precise(index.space)
            forest = forest._replace(error_bounds=index.error_bounds)
            _search_all(index, forest)
        count = _join(forest, waiting, work[0], work[1], ends[done:], heights[done:])

    del nearest
    rising, row_cores = _stable_order(heights), np.empty(size)
    row_cores[order] = cores
    ends = looked_up(order, ends.ravel()).reshape(-1, 2)
    return SpanningTree(ends.take(rising, axis=0), heights[rising], row_cores)


def _search_all(index: Index, forest: _Forest) -> bool:
    """Runs a round's search. It gives up, and returns False, if precise sketches would be quicker.

    Seen from a group that is far away, float32 may put all of another's rows at one distance.
    """
    terms, given_up = index.space.distance_bounds, threading.Event()
    patience = _PATIENCE if terms.two_sided and not terms.precise else NO_ROW

    def search_leaves(walk: Walk, start: int, stop: int) -> int:
        if given_up.is_set() or (reached := _search(walk, forest, start, stop, patience)) < 0:
            given_up.set()
            return stop
        return reached

    with stage(0.0, 0.0):
        walk_all(index.space, search_leaves, len(index.space.tree.tiles))
    return not given_up.is_set()


def spanning_tree_memory(rows: int, columns: int, min_samples: int = 1) -> int:
    """Estimates the peak bytes of building an index and its spanning tree."""
    sought = min(max(min_samples, _kept(columns, min_samples)), rows)
    batches = thread_count() * search_memory(min(_batch(sought), rows), columns, sought)
    per_row = 8 * columns + 16 * _kept(columns, min_samples) + 128
    return index_memory(rows, columns) + rows * per_row + batches


def _kept(columns: int, min_samples: int) -> int:
    """Chooses how many neighbours to keep: more for wide rows, whose searches are dear."""
    return min(max(min_samples, 4, columns), _MOST_KEPT)


def _batch(sought: int) -> int:
    return LANES * (1 + _BATCH // LANES // sought)


def _neighbours(index: Index, min_samples: int, counts: Floats) -> tuple[Neighbours, Floats]:
    """Finds each row's nearest few, itself among them, and its core distance."""
    size, columns = index.rows.shape
    kept = min(_kept(columns, min_samples), size)
    sought = min(max(min_samples, kept), size)
    nearest = Neighbours(np.empty((size, kept), np.int64), np.empty((size, kept)))
    cores = np.empty(size)

    def search_batch(start: int, stop: int) -> None:
        with stage(0.0, 0.0):
            indices, distances = index.nearest(index.rows[start:stop], sought)
        nearest.indices[start:stop] = indices[:, :kept]
        nearest.distances[start:stop] = distances[:, :kept]
        _fill_cores(indices, distances, counts, min_samples, cores[start:stop])

    map_chunks(search_batch, size, min(_batch(sought), LANES * (8 + size // 2048)), report=True)
    return nearest, cores


def _stable_order(heights: Floats) -> Ints:
    """Does a stable `argsort` of values from 0 up, most of it in NumPy's vectorised `sort`."""
    low_bits = (1 << len(heights).bit_length()) - 1
    rough = np.sort(heights.view(np.int64) & ~low_bits | np.arange(len(heights))) & low_bits
    order: Ints = rough[np.argsort(looked_up(heights, rough), kind="stable")]
    return order


@kernel
def _fill_cores(
    indices: IntMatrix, distances: Matrix, counts: Floats, min_samples: int, cores: Floats
) -> None:
    for row in range(len(cores)):
        rank, held = 0, counts[indices[row, 0]]
        while held < min_samples and rank + 1 < indices.shape[1]:
            rank += 1
            held += counts[indices[row, rank]]
        cores[row] = distances[row, rank]


@kernel
def _use_neighbours(forest: _Forest, nearest: Neighbours, start: int, stop: int) -> None:
    """Settles the rows whose shortest edge leads to a kept neighbour, and bounds each group's."""
    cores, _, groups, partners, lengths, to_beat = forest[:6]
    for row in range(start, stop):
        group, length = groups[row], lengths[row]
        if partners[row] == NO_ROW or groups[np.uint64(partners[row])] == group:
            beyond = max(cores[row], nearest.distances[row, -1])  # no other row's edge is shorter
            partner, length = NO_ROW, np.inf
            for rank in range(nearest.indices.shape[1] if lengths[row] <= beyond else 0):
                other = nearest.indices[row, rank]
                offer = max(nearest.distances[row, rank], cores[row], cores[np.uint64(other)])
                better = (groups[np.uint64(other)] != group) & (offer < length)
                partner, length = other if better else partner, offer if better else length
            partners[row] = partner if length <= beyond else NO_ROW
            lengths[row] = max(lengths[row], min(length, beyond))
        if length < to_beat[group]:
            to_beat[group] = length  # safe in a race: any edge's length will do


@kernel
def _survey(tree: Tree, forest: _Forest, sizes: Ints) -> int:
    """Fills `sole_groups`, and returns the largest group, whose search is dearest and can wait."""
    first_leaf, sole = len(tree.split_columns), forest.sole_groups
    for leaf in range(len(tree.tiles)):
        groups = forest.groups[leaf * LANES : leaf * LANES + lane_count(tree.live[leaf])]
        if sole[first_leaf + leaf] >= 0 or not tree.live[leaf] & ~_lanes_of(
            forest, leaf, groups[0]
        ):
            sole[first_leaf + leaf] = groups[0]
            sizes[groups[0]] += len(groups)
        else:
            sole[first_leaf + leaf] = _MIXED
            sizes[groups[0]] += 1  # a rough count is enough
    for node in range(first_leaf - 1, 0, -1):
        left, right = sole[2 * node], sole[2 * node + 1]
        sole[node] = left if right in (left, _EMPTY) else _MIXED
    largest = 0
    for group in range(len(sizes)):
        largest = group if sizes[group] > sizes[largest] else largest
    forest.to_beat[largest] = -1.0
    return largest


@kernel
def _search(walk: Walk, forest: _Forest, start: int, stop: int, patience: int) -> int:
    """Walks outward from each leaf with those of its rows that might beat their group's edge.

    It returns how far it got, or -1 after a leaf for which it has measured over `patience` rows.
    """
    tree = walk.space.tree
    for own_leaf in range(start, stop):
        lanes, top = _begin(walk, forest, own_leaf), stack_outward(walk, own_leaf, False)
        measured = 0
        while lanes and top:
            sole = forest.sole_groups[walk.stack[top - 1]]
            active = lanes if sole < 0 else lanes & ~_lanes_of(forest, own_leaf, sole)
            leaf, active, top = visit(walk, tree.tiles[own_leaf], active, top)
            group, others = _MIXED, 0
            while active:
                row, active = own_leaf * LANES + first_lane(active), without_first(active)
                if forest.groups[row] != group:
                    group = forest.groups[row]
                    others = tree.live[leaf] & ~_lanes_of(forest, leaf, group)
                measured += _scan_leaf(walk, forest, row, leaf, others)
        if measured > patience:
            return -1
        if is_due_a_pause(walk):
            return own_leaf + 1
    return stop


@inline
def _begin(walk: Walk, forest: _Forest, leaf: int) -> int:
    """Selects the lanes that might beat their group's upper bound, and makes it their length."""
    space, bounds, lanes = walk.space, walk.bounds, 0
    for lane in range(lane_count(space.tree.live[leaf])):
        row = leaf * LANES + lane
        group = np.uint64(forest.groups[row])
        length, holder = forest.to_beat[group], forest.holders[group]
        if holder < row and forest.found[holder] <= length:  # and that row would win a tie
            length = np.nextafter(forest.found[holder], -np.inf)
        if (forest.partners[row] == NO_ROW) & (forest.lengths[row] <= length):
            forest.lengths[row] = length
            bounds[lane] = outer_bound(space.distance_bounds, length, forest.error_bounds[row])
            lanes |= 1 << lane
    return lanes


@inline
def _scan_leaf(walk: Walk, forest: _Forest, row: int, leaf: int, left: int) -> int:
    """Measures a row against the lanes `left` of a leaf, and returns how many it had to.

    A tie goes to the earlier row.
    """
    cores, error_bounds, groups, partners, lengths, to_beat, holders, found, _ = forest
    space, bounds, lane, measured = walk.space, walk.bounds, row % LANES, 0
    left &= rows_within(walk, lane, bounds[lane])
    while left:
        other, left = leaf * LANES + first_lane(left), without_first(left)
        length = max(cores[row], cores[other])
        if precedes(length, other, lengths[row], partners[row]):
            (a, b), measured = two_rows(walk, row, other), measured + 1
            length = max(length, distance_up_to(space.formula, a, b, lengths[row]))
            if precedes(length, other, lengths[row], partners[row]):
                partners[row], lengths[row] = other, length
                bounds[lane] = outer_bound(space.distance_bounds, length, error_bounds[row])
                left &= rows_within(walk, lane, bounds[lane])
                group, found[row] = groups[row], length
                if precedes(length, row, to_beat[group], holders[group]):
                    to_beat[group], holders[group] = length, row  # any row will do in a race
    return measured


@inline
def _lanes_of(forest: _Forest, leaf: int, group: int) -> int:
    groups, lanes = forest.groups[leaf * LANES :], 0
    for lane in range(LANES):
        lanes |= int(groups[lane] == group) << lane
    return lanes


@kernel
def _join(
    forest: _Forest, waiting: int, best: Ints, parents: Ints, ends: IntMatrix, heights: Floats
) -> int:
    """Adds each group's shortest edge to the tree, renumbers the groups, and returns their count.

    A group adds one edge only, or ties could bypass a shorter one.
    """
    _, _, groups, partners, lengths, shortest = forest[:6]
    for group in range(len(best)):
        parents[group], shortest[group] = group, np.inf
    for row in range(len(partners)):
        group = groups[row]
        if (partners[row] != NO_ROW) & (lengths[row] < shortest[group]):
            best[group], shortest[group] = row, lengths[row]
    edges = 0
    for group in range(len(best)):
        if group != waiting:
            row = best[group]
            a, b = find(parents, group), find(parents, groups[partners[row]])
            if a != b:
                parents[max(a, b)] = min(a, b)
                ends[edges, 0], ends[edges, 1], heights[edges] = row, partners[row], lengths[row]
                edges += 1
    count = 0
    for group in range(len(best)):  # a parent comes first, and so has its new number already
        is_root = parents[group] == group
        parents[group] = count if is_root else parents[parents[group]]
        count += is_root
    for row in range(len(partners)):
        groups[row] = parents[np.uint64(groups[row])]
    return count
