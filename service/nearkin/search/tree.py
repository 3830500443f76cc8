"""A k-d tree over sketches, whose leaves are full tiles of 64 rows.

Nodes are numbered as in a heap: the root is 1, and node n has the children 2n and 2n + 1. Rows fill
the leaves from the left, so row `order[i]` is in lane `i % 64` of leaf `i // 64`. A packet of 64
queries walks the tree together, one a lane. Where boxes prune nothing, that walk is a plain scan at
full vector speed, so there is no switch between a tree and a scan.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Cube32, Floats, Floats32, Ints, Ints32, Matrix32, aligned
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import LANES, largest, load, smallest
from nearkin.kernels.masks import first_lane
from nearkin.kernels.transfer import as_float64, gather, prefetch, prefetch_row
from nearkin.runtime.threads import map_chunks

_ROW_BITS = 2**32 - 1
_BLOCK = 2**15  # rows that one task takes all the way down to the leaves


class Tree(NamedTuple):
    """Holds a k-d tree as flat arrays: the rows by leaf, and each node's box and split."""

    order: Ints
    tiles: Cube32
    live: Ints  # for each leaf, the mask of the lanes that a search may find
    low: Matrix32  # each node's box; infinite for a node with no rows
    high: Matrix32
    split_columns: Ints32  # one for each inner node, so its length is the first leaf's number
    split_values: Floats


def build_tree(points: Matrix32, columns: int) -> Tree:
    """Builds the tree by median splits, a level at a time, with NumPy's vectorised `partition`.

    Only the first `columns` are split on, and have boxes. If there are more, the next is a margin:
    a box also holds all that is within a point's margin of it.
    """
    count, width = points.shape
    leaves = -(-count // LANES)
    first_leaf = 1 << (leaves - 1).bit_length()
    tree = Tree(
        order=np.arange(count),
        tiles=aligned(leaves, width, LANES),
        live=np.full(leaves, -1),
        low=np.full((2 * first_leaf, columns), np.inf, np.float32),
        high=np.full((2 * first_leaf, columns), -np.inf, np.float32),
        split_columns=np.zeros(first_leaf, np.int32),
        split_values=np.full(first_leaf, np.inf),
    )
    if count % LANES:
        tree.live[-1] = (1 << count % LANES) - 1

    def split(points: Matrix32, size: int, keyed: bool, start: int, stop: int) -> None:
        _make_keys(tree, points, start, stop, size, keyed, np.empty(2 * columns))
        ragged = stop - (stop - start) % size
        tree.order[start:ragged].reshape(-1, size).partition(size // 2, axis=1)
        if stop - ragged > size // 2:
            tree.order[ragged:stop].partition(size // 2)
        _note_splits(tree, points, start, stop, size)

    def finish(start: int, stop: int) -> None:
        order = tree.order[start:stop]
        rows = order & _ROW_BITS
        nearby, order[:] = leading.take(rows, axis=0), np.arange(len(rows))  # these fit the cache
        for level in range(size.bit_length() - LANES.bit_length()):
            split(nearby, size >> level, level > 0, start, stop)
        order &= _ROW_BITS
        if columns == width:
            _fill_leaves(tree, nearby, start, stop)
        order[:] = rows.take(order)
        if columns < width:
            _fill_leaves(tree, points, start, stop)

    leading, size = np.ascontiguousarray(points[:, :columns]), first_leaf * LANES
    while size > min(_BLOCK, max(2**20 // width, LANES)):
        map_chunks(partial(split, leading, size, size < first_leaf * LANES), count, size)
        size //= 2
    map_chunks(finish, count, size)
    fold_upward(tree.low, np.minimum)
    fold_upward(tree.high, np.maximum)
    return tree


@kernel
def find_leaves(
    tree: Tree, points: Matrix32, precise: bool, keys: Ints, start: int, stop: int
) -> None:
    """Descends from each point's node in `keys`, and writes `leaf's node << 32 | point` there."""
    for first in range(start, stop, 16):  # several descents at once hide each other's waits
        batch = range(first, min(first + 16, stop))
        for _ in range(first_lane(len(tree.split_columns))):
            for point in batch:
                node = keys[point]
                if node < len(tree.split_columns):
                    value = _coordinate(points[point], tree.split_columns[node], precise)
                    keys[point] = child_towards(tree, node, value)
        for point in batch:
            keys[point] = keys[point] << 32 | point


@inline
def _coordinate(point: Floats32, column: int, precise: bool) -> float:
    return float(as_float64(point)[column]) if precise else float(point[column])


@inline
def child_towards(tree: Tree, node: int, value: float) -> int:
    """Gives the child of a node on whose side of the split this value lies."""
    return 2 * node + int(value >= tree.split_values[node])


@inline
def _node_at(tree: Tree, start: int, size: int) -> int:
    return (len(tree.split_columns) * LANES + start) // size


@kernel
def _make_keys(
    tree: Tree, points: Matrix32, start: int, stop: int, size: int, keyed: bool, scratch: Floats
) -> None:
    """Picks each node's split column, and rewrites `order` as `sortable value << 32 | row`.

    If `order` is `keyed` by the parent's column, that saves the work. So it is favoured, the more
    so in a large node, whose shape later splits can mend.
    """
    width = points.shape[1]
    for first in range(start, stop, size):
        keys = tree.order[first : min(first + size, stop)]
        node, deviations = _node_at(tree, first, size), scratch[len(scratch) // 2 :]
        column, last = _widest_column(points, keys, scratch), tree.split_columns[node // 2]
        favour = 2.5 if width < 8 and size >= 4 * LANES << 2 * width else 1.0
        if keyed and deviations[last] * favour >= deviations[column]:
            tree.split_columns[node] = last
            continue
        tree.split_columns[node] = column
        for position in range(len(keys)):
            if size > _BLOCK:
                ahead = keys[min(position + 24, len(keys) - 1)] & _ROW_BITS
                prefetch(points, ahead * width + column)
            row = keys[position] & _ROW_BITS
            bits = np.int64(np.float32(points[np.uint64(row), np.uint64(column)]).view(np.int32))
            keys[position] = (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | row


@inline
def _widest_column(points: Matrix32, keys: Ints, scratch: Floats) -> int:
    """Finds the column with the largest mean deviation in a sample of the node's rows."""
    width = len(scratch) // 2
    means, deviations = scratch[:width], scratch[width:]
    scratch.fill(0)
    step = max(len(keys) // 48, min(len(keys), 8))
    share = 1 / len(range(0, len(keys), step))
    for position in range(0, len(keys), step):
        point = points[keys[position] & _ROW_BITS]
        for column in range(width):
            means[column] += point[column] * share
    for position in range(0, len(keys), step):
        point = points[keys[position] & _ROW_BITS]
        for column in range(width):
            deviations[column] += abs(point[column] - means[column])
    return int(deviations.argmax())


@kernel
def _note_splits(tree: Tree, points: Matrix32, start: int, stop: int, size: int) -> None:
    for middle in range(start + size // 2, stop, size):
        node = _node_at(tree, middle, size)
        tree.split_values[node] = points[tree.order[middle] & _ROW_BITS, tree.split_columns[node]]


@kernel
def _fill_leaves(tree: Tree, points: Matrix32, start: int, stop: int) -> None:
    for first in range(start, stop, LANES):
        tile, node = tree.tiles[first // LANES], _node_at(tree, first, LANES)
        columns, margin = tree.low.shape[1], np.float32(0)
        if len(tile) > columns:  # these are not in the cache
            for row in tree.order[first + LANES : min(first + 2 * LANES, stop)]:
                prefetch_row(points, row)
        gather(points, tree.order[first : min(first + LANES, stop)], tile)
        if len(tile) > columns:
            margin = largest(load(tile, columns * LANES))
        for column in range(columns):
            values = load(tile, column * LANES)
            tree.low[node, column] = smallest(values) - margin
            tree.high[node, column] = largest(values) + margin


def fold_upward(nodes: np.ndarray, fold: np.ufunc) -> None:
    """Sets each inner node's entry to `fold` of its children's, from the leaves up."""
    first = len(nodes) // 2
    while first > 1:
        level = nodes[first : 2 * first]
        first //= 2
        fold(level[::2], level[1::2], out=nodes[first : 2 * first])
