"""Average and complete linkage, on a table of every distance.

A merge rewrites a column of the table, which is all cache misses. So at first each pass over its
rows merges all mutually nearest pairs at once, as `ward` does. The last merges go one at a time.
"""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from nearkin.algorithms.agnes.greedy import (
    Clusters,
    Queue,
    merge_all,
    merged_distance,
    nearest_later,
    new_queue,
)
from nearkin.algorithms.hierarchy import Merges, in_order
from nearkin.arrays import Floats, Ints, Matrix, aligned
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import LANES64, lesser
from nearkin.kernels.transfer import prefetch
from nearkin.runtime.tasks import checkpoint, stage
from nearkin.runtime.threads import map_chunks
from nearkin.search.metrics import Metric
from nearkin.search.pairs import Pairs, fill_distances, padded, pairs_of

_FEW = 1000  # clusters, whose table stays in the cache
_FEW_MERGES = 1 / 100  # as a share of the rows; fewer do not repay a pass
_MOST_CHUNKS = 32


class _Round(NamedTuple):
    """Holds the merges of one pass, in which each of `firsts` takes in a later cluster."""

    firsts: Ints  # rising
    seconds: Ints
    shares: Floats  # the second's share of the merged cluster's size
    slots: Ints  # where each cluster is once they have merged


def merge_by_table(rule: int, rows: Matrix, sizes: Floats, metric: Metric) -> Merges:
    """Builds the tree of average or complete linkage, over rows with these counts of copies."""
    count, sizes = len(rows), padded(sizes, 1)
    stops = np.cumsum(len(sizes) - np.arange(count) // LANES64 * LANES64)
    table, offsets = aligned(int(stops[-1]), dtype=np.float64), stops - len(sizes)
    with stage(0.0, 0.3):
        fill = partial(_fill_table, pairs_of(metric, rows), table, offsets)
        map_chunks(fill, count, min(max(2**24 // rows.size, 1), 128), report=True)

    clusters, alive = Clusters(rule, sizes, table=table, offsets=offsets), np.arange(count)
    rounds: list[Merges] = []
    a = b = alive[:0]
    while len(alive) > _FEW:
        checkpoint(1 - 0.7 * len(alive) / count)
        alive, found = _merge_round(clusters, alive, a, b)
        if len(alive) <= _FEW or len(found.heights) <= _FEW_MERGES * count:
            break
        rounds.append(found)
        a, b = found.ends.T.copy()
    with stage(1 - 0.7 * len(alive) / count, 1.0):
        return in_order([*rounds, merge_all(clusters, new_queue(alive, count))])


def _merge_round(clusters: Clusters, alive: Ints, a: Ints, b: Ints) -> tuple[Ints, Merges]:
    """Merges each of `b` into its `a`. Returns the clusters left, and the pairs to merge next."""
    sizes, slots = clusters.sizes, np.arange(len(clusters.offsets))
    sizes[a] += sizes[b]
    slots[b] = a
    merges, left = _Round(a, b, sizes[b] / sizes[a], slots), alive[slots[alive] == alive]
    queue = new_queue(left, len(slots))

    def merge_chunk(start: int, stop: int) -> Floats:
        to_earlier, own = np.full(len(slots), np.inf), queue._replace(costs=np.empty(LANES64))
        _merge_rows(clusters, own, merges, alive, start, stop, to_earlier)
        return to_earlier

    chunks = map_chunks(merge_chunk, len(alive), 1 + len(alive) // _MOST_CHUNKS)
    to_earlier, to_later = reduce(np.minimum, chunks), queue.bounds
    b, heights = queue.nearest[left], to_later[left]
    mutual = (heights < to_earlier[left]) & (heights <= np.minimum(to_earlier[b], to_later[b]))
    chosen = np.flatnonzero(mutual)
    chosen = np.sort(chosen[np.unique(b[chosen], return_index=True)[1]])  # the first of a tie
    return left, Merges(np.column_stack([left[chosen], b[chosen]]), heights[chosen])


@kernel
def _fill_table(pairs: Pairs, table: Floats, offsets: Ints, start: int, stop: int) -> None:
    count, span = len(offsets), LANES64 * (1 + 512 // pairs.points.shape[1])
    for low in range(start - start % LANES64, count, span):  # a span of tiles stays in the cache
        high = min(low + span, count)
        for row in range(start, min(stop, high)):
            first = max(low, row - row % LANES64)
            table[offsets[row] + count : offsets[row] + high + -high % LANES64].fill(0)
            fill_distances(pairs, row, first, high, table[offsets[row] + first :])


@kernel
def _merge_rows(
    clusters: Clusters,
    queue: Queue,
    merges: _Round,
    alive: Ints,
    start: int,
    stop: int,
    to_earlier: Floats,
) -> None:
    """Updates the rows of `alive[start:stop]`, and finds the least distance in each row and column.

    A row changes only in cells that no other row reads, so threads may update rows at once.
    """
    firsts, seconds, shares, slots = merges
    pair = 0
    for position in range(start, stop):
        own = alive[position]
        if slots[own] != own:
            continue
        while pair < len(firsts) and firsts[pair] < own:
            pair += 1
        if pair < len(firsts) and firsts[pair] == own:
            _take_in(clusters, slots, alive[position:], seconds[pair], shares[pair])
            pair += 1
        row = clusters.table[clusters.offsets[own] :]
        for later in range(np.uint64(pair), np.uint64(len(firsts))):
            a, b = np.uint64(firsts[later]), np.uint64(seconds[later])
            row[a] = merged_distance(clusters.rule, row[a], row[b], shares[later])
        queue.nearest[own], queue.bounds[own] = nearest_later(clusters, queue, own)
        for other in range(np.uint64(own + 1), np.uint64(len(slots))):
            to_earlier[other] = lesser(to_earlier[other], row[other])


@inline
def _take_in(clusters: Clusters, slots: Ints, alive: Ints, b: int, share: float) -> None:
    """Merges `b` into the row of the first of `alive`, for the clusters that stay later than it."""
    rule, table, offsets, a = clusters.rule, clusters.table, clusters.offsets, alive[0]
    from_a, from_b = table[offsets[a] :], table[offsets[b] :]
    for position, c in enumerate(alive):
        if c == b:
            break
        prefetch(table, offsets[alive[min(position + 24, len(alive) - 1)]] + b)
        if slots[c] > a:
            from_a[c] = merged_distance(rule, from_a[c], table[offsets[c] + b], share)
    for later in range(np.uint64(b + 1), np.uint64(len(slots))):
        merged = merged_distance(rule, from_a[later], from_b[later], share)
        from_a[later] = merged if slots[later] > a else from_a[later]
