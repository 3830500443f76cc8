"""Merges the closest pair again and again: the generic algorithm of Müllner (2011).

Each cluster remembers its nearest later cluster. Under these linkages a merge brings nothing
closer, so a stale distance is still a lower bound, and is measured again only once it is the least.
A merged cluster keeps the earlier slot, and ties go to the earlier pair.
"""

from typing import NamedTuple

import numpy as np

from nearkin.algorithms.hierarchy import Merges
from nearkin.arrays import Cube, Floats, Ints, Matrix
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import (
    LANES64,
    Lanes,
    at_most,
    load,
    maximum,
    minimum,
    multiply_add,
    smallest,
    splat,
    store,
)
from nearkin.kernels.masks import first_lane, lanes_below, without_first
from nearkin.kernels.transfer import prefetch
from nearkin.runtime.tasks import checkpoint
from nearkin.search.norms import tiles_of
from nearkin.search.pairs import padded

WARD, AVERAGE, COMPLETE = range(3)
_BLOCK = LANES64 * LANES64  # the clusters under one tile of boxes
_NO_TILES = np.empty((0, 0, 0))
_WORK = 2**25  # values read between two chances to cancel


class Clusters(NamedTuple):
    """Holds the clusters. Ward measures by `centroids`, and the other rules by `table`."""

    rule: int
    sizes: Floats  # padded to whole vectors
    centroids: Cube = _NO_TILES  # as tiles
    low: Cube = _NO_TILES  # the corners of a box around each of those tiles, as tiles themselves
    high: Cube = _NO_TILES
    table: Floats = np.empty(0)  # the distance of a and a later b is at `offsets[a] + b`
    offsets: Ints = np.empty(0, np.int64)


class Queue(NamedTuple):
    """Holds each cluster's nearest later cluster, and a lower bound on the cost of that merge."""

    alive: Ints  # the slots still in use, in order
    penalties: Floats  # 0 for those, and infinite for the rest
    nearest: Ints
    bounds: Floats
    minima: Floats  # the least of each vector of `bounds`
    measured: Ints  # how many merges there had been when `nearest` was found
    changed: Ints  # and when the cluster last merged
    costs: Floats  # scratch for one vector


def merge_by_centroids(centroids: Matrix, sizes: Floats) -> Merges:
    """Builds the tree of Ward's linkage from centroids and their sizes, in linear memory."""
    firsts = np.arange(0, len(sizes), LANES64)
    corners = np.minimum.reduceat(centroids, firsts), np.maximum.reduceat(centroids, firsts)
    tiles, low, high = map(tiles_of, (centroids, *corners))
    queue = new_queue(np.arange(len(sizes)), len(sizes))
    ends, squares = merge_all(Clusters(WARD, padded(sizes, 1), tiles, low, high), queue)
    return Merges(ends, np.sqrt(squares))


def new_queue(alive: Ints, slots: int) -> Queue:
    """Makes the queue of the clusters in these slots, none of which is measured yet."""
    bounds = padded(np.full(slots, np.inf), np.inf)
    bounds[alive] = 0
    return Queue(
        alive=alive.copy(),
        penalties=bounds.copy(),
        nearest=np.zeros(slots, np.int64),
        bounds=bounds,
        minima=padded(bounds.reshape(-1, LANES64).min(axis=1), np.inf),
        measured=np.full(slots, -1),
        changed=np.zeros(slots, np.int64),
        costs=np.empty(LANES64),
    )


def merge_all(clusters: Clusters, queue: Queue) -> Merges:
    """Merges the queue's clusters until one is left."""
    count = len(queue.alive)
    merges, done = Merges(np.empty((count - 1, 2), np.int64), np.empty(count - 1)), 0
    turns = 1 + _WORK // (len(queue.nearest) * max(clusters.centroids.shape[1], 4))
    while done < count - 1:
        checkpoint(done / count)
        done = _advance(clusters, queue, merges, done, turns)
    return Merges(merges.ends, np.maximum.accumulate(merges.heights))  # rounding may dip


@kernel
def _advance(clusters: Clusters, queue: Queue, merges: Merges, done: int, turns: int) -> int:
    """Takes the cluster with the least bound, `turns` times. Returns the count of merges made."""
    while turns and done < len(merges.heights):
        turns -= 1
        a = _least(queue)
        b = queue.nearest[a]
        if queue.measured[a] < max(queue.changed[a], queue.changed[b]):
            queue.nearest[a], cost = nearest_later(clusters, queue, a)
            queue.measured[a] = done
        else:
            merges.ends[done, 0], merges.ends[done, 1] = a, b
            merges.heights[done] = queue.bounds[a]
            _merge(clusters, queue.alive[: len(queue.alive) - done], a, b)
            done += 1
            queue.changed[a] = queue.changed[b] = done
            queue.penalties[b] = cost = np.inf
            a = b
        queue.bounds[a] = cost
        queue.minima[a // LANES64] = smallest(load(queue.bounds, a - a % LANES64))
    return done


@inline
def _least(queue: Queue) -> int:
    slot, least = 0, np.inf
    for first in range(0, len(queue.minima), LANES64):
        if _any_below(load(queue.minima, first), least):
            slot, least = _first_least(load(queue.minima, first), first)
    return _first_least(load(queue.bounds, slot * LANES64), slot * LANES64)[0]


@inline
def _any_below(costs: Lanes, limit: float) -> bool:
    return bool(at_most(splat(limit), costs) != lanes_below(LANES64))


@inline
def _first_least(costs: Lanes, first: int) -> tuple[int, float]:
    least = smallest(costs)
    return first + first_lane(at_most(costs, splat(least))), least


@inline
def nearest_later(clusters: Clusters, queue: Queue, a: int) -> tuple[int, float]:
    """Finds the later cluster that is cheapest to merge with `a`, and that cost."""
    slot, least, end = a, np.inf, len(queue.penalties)
    for block in range(a - a % _BLOCK, end, _BLOCK):
        lower_bounds = _lower_bounds(clusters, a, block // _BLOCK)
        tiles = lanes_below((end - block) // LANES64) & ~lanes_below(max(a - block, 0) // LANES64)
        tiles &= at_most(lower_bounds, splat(least))
        while tiles:
            first = block + first_lane(tiles) * LANES64
            costs = _costs(clusters, a, first) + load(queue.penalties, first)
            if first <= a:
                store(queue.costs, 0, costs)
                queue.costs[: a - first + 1].fill(np.inf)
                costs = load(queue.costs, 0)
            tiles = without_first(tiles)
            if _any_below(costs, least):
                slot, least = _first_least(costs, first)
                tiles &= at_most(lower_bounds, splat(least))
    return slot, least


@inline
def _lower_bounds(clusters: Clusters, a: int, block: int) -> Lanes:
    """Bounds from below the cost of merging `a` with any cluster, for each tile of a block."""
    sums = splat(0.0)
    for column in range(clusters.centroids.shape[1]):
        value = splat(clusters.centroids[a // LANES64, column, a % LANES64])
        low, high = clusters.low[block, column], clusters.high[block, column]
        diffs = value - minimum(maximum(value, load(low, 0)), load(high, 0))
        sums = multiply_add(diffs, diffs, sums)
    return sums  # Ward's weight is at least 1


@inline
def _costs(clusters: Clusters, a: int, first: int) -> Lanes:
    """Computes the costs of merging `a` with a vector of clusters. Ward's are squared."""
    if clusters.rule != WARD:
        return load(clusters.table, clusters.offsets[a] + first)
    own, tile = clusters.centroids[a // LANES64], clusters.centroids[first // LANES64]
    sums = splat(0.0)
    for column in range(len(tile)):
        diffs = load(tile, column * LANES64) - splat(own[column, a % LANES64])
        sums = multiply_add(diffs, diffs, sums)
    size, sizes = clusters.sizes[a], load(clusters.sizes, first)
    return sums * (splat(2 * size) * sizes / (splat(size) + sizes))


@inline
def _merge(clusters: Clusters, alive: Ints, a: int, b: int) -> None:
    """Merges `b` into the earlier `a`."""
    rule, sizes, centroids, low, high, table, offsets = clusters
    sizes[a] += sizes[b]
    share = sizes[b] / sizes[a]
    if rule == WARD:
        own, other = centroids[a // LANES64], centroids[b // LANES64]
        for column in range(len(own)):
            diff = other[column, b % LANES64] - own[column, a % LANES64]
            own[column, a % LANES64] += share * diff
            value, box = own[column, a % LANES64], (a // _BLOCK, column, a // LANES64 % LANES64)
            low[box], high[box] = min(low[box], value), max(high[box], value)
        return

    slot = 0
    while alive[slot] != b:
        c, soon = alive[slot], alive[min(slot + 24, len(alive) - 1)]
        prefetch(table, offsets[min(a, soon)] + max(a, soon))  # a column is all cache misses
        prefetch(table, offsets[soon] + b)
        to_a = np.uint64(offsets[min(a, c)] + max(a, c))
        table[to_a] = merged_distance(rule, table[to_a], table[np.uint64(offsets[c] + b)], share)
        slot += 1
    from_a, from_b = table[offsets[a] + b :], table[offsets[b] + b :]
    for c in range(len(offsets) - b):
        from_a[c] = merged_distance(rule, from_a[c], from_b[c], share)
    later = alive[slot:]
    for slot in range(len(later) - 1):
        later[slot] = later[slot + 1]


@inline
def merged_distance(rule: int, to_a: float, to_b: float, share: float) -> float:
    """Computes the distance to a merged cluster from those to its halves (Lance and Williams)."""
    if rule == AVERAGE:
        return to_a + share * (to_b - to_a)
    return to_a if to_a > to_b else to_b
