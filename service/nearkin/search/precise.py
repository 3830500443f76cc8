"""The tree over *precise* sketches, which stay in float64 where float32 cannot tell rows apart.

That is so when groups of rows lie far apart, or values span many orders of magnitude: no one origin
and scale then suit all rows. Precise sketches need neither, as a float64 difference is as good as
the metric's own. They cost about twice the time and memory, so an index tries float32 first.

Points, tiles and boxes are still arrays of float32 words, two to a value, so a search handles them
like any others.

The invariant: a sum is added up in column order, as the metric's own is. So under the Euclidean,
Manhattan and Chebyshev metrics it is the same to the bit, and a box can rule out even a tie.
"""

import numpy as np

from nearkin.arrays import Floats, Floats32, IntMatrix, Ints, Ints32, Matrix, Matrix32, aligned
from nearkin.kernels.jit import inline, subroutine
from nearkin.kernels.lanes import (
    LANES,
    LANES64,
    Lanes,
    absolute,
    at_most,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
)
from nearkin.kernels.masks import first_lane, without_first
from nearkin.kernels.transfer import as_float64
from nearkin.runtime.tasks import checkpoint
from nearkin.runtime.threads import map_chunks
from nearkin.search.metrics import HAMMING, JACCARD
from nearkin.search.norms import BLOCK, L1, L2
from nearkin.search.sketch import DistanceBounds
from nearkin.search.tree import Tree, fold_upward


def is_blurred(terms: DistanceBounds, tree: Tree, error_bounds: Floats32) -> bool:
    """Tells whether a float32 tree has many leaves little larger than their rounding error.

    The rows of such leaves are all measured against each other, at a cost of their count squared.
    """
    if len(tree.tiles) < 2 or terms.codes.whole or terms.code in (HAMMING, JACCARD):
        return False
    nodes = slice(len(tree.split_columns), len(tree.split_columns) + len(tree.tiles))
    blurred = _count_blurred(tree, nodes, error_bounds[tree.order[::LANES]])
    return bool(blurred * LANES > 8 * len(tree.order) ** 0.5)


def are_far(terms: DistanceBounds, tree: Tree, keys: Ints, error_bounds: Floats32) -> bool:
    """Tells whether enough queries to repay precise sketches are too far away for float32.

    `keys` are from `find_leaves`. The error of such a query is as large as the leaf it falls in.
    """
    if min(len(keys), len(tree.tiles)) < LANES or terms.precise or not terms.two_sided:
        return False
    step = 1 + len(keys) // 1024
    return step * _count_blurred(tree, keys[::step] >> 32, error_bounds[::step]) >= LANES


def _count_blurred(tree: Tree, nodes: Ints | slice, error_bounds: Floats32) -> int:
    longest_sides = (tree.high[nodes] - tree.low[nodes]).max(axis=1)
    return int(np.count_nonzero(4 * error_bounds > longest_sides))


def build_precise_tree(words: Matrix32) -> Tree:
    """Does `build_tree` for precise sketches."""
    points, order = words.view(np.float64), np.arange(len(words))
    first_leaf = 1 << ((len(order) - 1) // LANES).bit_length()
    columns = np.zeros(first_leaf, np.int32)
    for level in range(first_leaf.bit_length() - 1):
        checkpoint()
        size, own = first_leaf * LANES >> level, columns[1 << level :]
        full, rest = divmod(len(order), size)
        own[:full] = _split(points, order[: full * size].reshape(full, size), size // 2)
        if rest > size // 2:
            own[full : full + 1] = _split(points, order[None, full * size :], size // 2)
    return lay_out_tree(words, order, columns)


def _split(points: Matrix, nodes: IntMatrix, middle: int) -> Ints:
    """Partitions each node's rows on its column of largest mean deviation, and returns those."""
    sample = points[nodes[:, :: max(nodes.shape[1] // 48, 8)]]
    sample -= sample.mean(axis=1, keepdims=True)
    columns: Ints = np.abs(sample, out=sample).sum(axis=1).argmax(axis=1)
    values = points.ravel().take(nodes * points.shape[1] + columns[:, None])
    nodes[:] = np.take_along_axis(nodes, values.argpartition(middle, axis=1), axis=1)
    return columns


def lay_out_tree(words: Matrix32, order: Ints, split_columns: Ints32) -> Tree:
    """Makes the tiles and boxes of precise sketches, in an order that has been settled."""
    points, first_leaf = words.view(np.float64), len(split_columns)
    members = np.pad(order, (0, -len(order) % LANES), "edge").reshape(-1, LANES)
    tiles = aligned(len(members), points.shape[1], LANES, dtype=np.float64)
    low, high = (np.full((2 * first_leaf, points.shape[1]), end) for end in (np.inf, -np.inf))

    def fill(start: int, stop: int) -> None:
        own, nodes = tiles[start:stop], slice(first_leaf + start, first_leaf + stop)
        own[:] = points.take(members[start:stop], axis=0).swapaxes(1, 2)
        low[nodes], high[nodes] = own.min(axis=2), own.max(axis=2)

    map_chunks(fill, len(tiles), 1 + 2**11 // points.shape[1])
    fold_upward(low, np.minimum)
    fold_upward(high, np.maximum)
    split_values = low[np.arange(1, len(low), 2), split_columns]
    # A first word that is infinite marks an empty node, and no other may look like one.
    is_empty, first_words = low[:, 0] == np.inf, low.view(np.float32)[:, 0]
    np.nextafter(low[:, 0], -np.inf, out=low[:, 0], where=first_words == np.inf)
    first_words[is_empty] = np.inf
    live = np.full(len(tiles), -1)
    live[-1] = ~(-1 << len(order) % LANES) or -1
    tiles = tiles.view(np.float32).reshape(len(tiles), -1, LANES)
    return Tree(
        order, tiles, live, low.view(np.float32), high.view(np.float32), split_columns, split_values
    )


@subroutine
def gather_precisely(words: Matrix32, rows: Ints, packet: Matrix32) -> None:
    """Does `transfer.gather` for precise sketches."""
    points, tile, width = as_float64(words), as_float64(packet), len(packet) // 2
    for lane in range(LANES):
        first = rows[min(lane, len(rows) - 1)] * width
        for column in range(width):
            tile[column * LANES + lane] = points[first + column]


@subroutine
def measure_precisely(
    norm: int, tile: Matrix32, packet: Matrix32, active: int, bounds: Floats, sums: Matrix32
) -> int:
    """Does `norms.measure` for precise sketches. A lane's sums take two rows of `sums`."""
    theirs, mine, totals, width = (
        as_float64(tile),
        as_float64(packet),
        as_float64(sums),
        len(tile) // 2,
    )
    for start in range(0, width, BLOCK):
        lanes = active
        while lanes:
            lane, lanes, least = first_lane(lanes), without_first(lanes), np.inf
            for half in range(0, LANES, LANES64):
                partial = load(totals, lane * LANES + half) if start else splat(0.0)
                for at in range(start * LANES, min(start + BLOCK, width) * LANES, LANES):
                    diffs = splat(mine[np.uint64(at + lane)]) - load(theirs, at + half)
                    partial = _accumulate(norm, partial, diffs)
                store(totals, lane * LANES + half, partial)
                least = min(least, smallest(partial))
            active &= ~((least > bounds[np.uint64(lane)]) << lane)
    return active


@subroutine
def lanes_near_precise_box(
    norm: int, packet: Matrix32, bounds: Floats, low: Floats32, high: Floats32
) -> int:
    """Does `norms.lanes_near_box` for precise sketches."""
    mine, lows, highs, lanes = as_float64(packet), as_float64(low), as_float64(high), 0
    for half in range(0, LANES, LANES64):
        sums = splat(0.0)
        for column in range(len(lows)):
            values = load(mine, column * LANES + half)
            closest = minimum(maximum(values, splat(lows[column])), splat(highs[column]))
            sums = _accumulate(norm, sums, values - closest)
        lanes |= at_most(sums, load(bounds, half)) << half
    return lanes


@inline
def precise_sums_within(sums: Matrix32, lane: int, bound: float) -> int:
    """Returns the mask of a lane's sums from `measure_precisely` that are at most `bound`."""
    totals, most = as_float64(sums), splat(np.float64(bound))
    low = at_most(load(totals, lane * LANES), most)
    return int(low | at_most(load(totals, lane * LANES + LANES64), most) << LANES64)


@inline
def _accumulate(norm: int, sums: Lanes, diffs: Lanes) -> Lanes:
    """Does `norms.accumulate` without fusing, which would round unlike the metric."""
    if norm == L2:
        return sums + diffs * diffs
    return sums + absolute(diffs) if norm == L1 else maximum(sums, absolute(diffs))
