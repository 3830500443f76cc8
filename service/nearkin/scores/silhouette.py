"""The silhouette (Rousseeuw 1987) under any metric, in linear memory.

Rows are sorted by cluster, so that the distances to one cluster are a run that can be summed.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix, Matrix32, aligned
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import LANES64, lesser, load, minimum, splat, store, summed
from nearkin.runtime.tasks import checkpoint
from nearkin.runtime.threads import map_chunks, map_items, thread_count
from nearkin.scores.dispersion import Dispersion
from nearkin.scores.products import NO_FACTORS, Factors, factors_of, fill_from_products
from nearkin.search.embedding import embed
from nearkin.search.metrics import MINKOWSKI, Metric
from nearkin.search.pairs import Pairs, fill_many, pairs_of

_BAND = 512  # rows that meet a block together, while it is in the cache
_SPAN_WORK = 2**31  # differences in one call of the kernel, which cannot be cancelled


class _Clusters(NamedTuple):
    pairs: Pairs  # of the rows, sorted by cluster
    factors: Factors  # of the same, if their distances come from products
    labels: Ints  # in that order
    bounds: Ints  # cluster c is the rows from bounds[c] to bounds[c + 1]


class _Tally(NamedTuple):
    own: Floats  # the sum of a row's distances to its own cluster
    nearest: Floats  # its least mean distance to another


def silhouettes(rows: Matrix, labels: Ints, metric: Metric, chosen: Ints | None = None) -> Floats:
    """Computes the silhouette of each row, or of each `chosen` one, measured against all rows.

    `labels` count from 0, with at least two clusters and none empty.
    """
    sizes = np.bincount(labels)
    if metric.name in ("cosine", "correlation") and 20 * len(sizes) < len(rows):
        chosen = np.arange(len(rows)) if chosen is None else chosen
        tally = _tally_by_means(embed(metric, rows), labels, chosen)
        return silhouettes_of_sums(*tally, sizes[labels[chosen]])
    order = np.argsort(labels, kind="stable")
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    rows = rows.take(order, axis=0)
    factors = factors_of(rows, metric, sizes.repeat(sizes))
    if factors is NO_FACTORS:
        pairs = pairs_of(metric, rows)
    else:  # products need no tiles
        pairs = pairs_of(metric, rows[:0])._replace(points=rows)
    clusters = _Clusters(pairs, factors, labels[order], np.append(0, sizes.cumsum()))
    if chosen is None:
        own, nearest = _tally_all(clusters)
        return silhouettes_of_sums(own[positions], nearest[positions], sizes[labels])
    return silhouettes_of_sums(*_tally_some(clusters, positions[chosen]), sizes[labels[chosen]])


def silhouette_memory(rows: int, columns: int) -> int:
    """Estimates the peak bytes of `silhouettes`."""
    return rows * (24 * max(columns, 3) + 96 + 80 * thread_count()) + 2**23 * thread_count()


def silhouettes_of_sums(own: Floats, nearest: Floats, sizes: Ints) -> Floats:
    """Computes silhouettes from each row's summed distance to its own cluster, which has `sizes`.

    `nearest` is its least mean distance to another. A row that is alone in its cluster, or at no
    distance from either, gets 0.
    """
    within = own / np.maximum(sizes - 1, 1)
    larger = np.maximum(within, nearest)
    defined = (sizes > 1) & (larger > 0)
    return np.divide(nearest - within, larger, out=np.zeros(len(own)), where=defined)


def _tally_by_means(points: Matrix, labels: Ints, chosen: Ints) -> _Tally:
    """Tallies from the clusters' means alone, where a distance is half a squared chord.

    The mean square from a point to a cluster is that to its mean, plus the cluster's own scatter.
    """
    dispersion, tally = Dispersion.of(points, labels), _Tally(*np.empty((2, len(chosen))))

    def measure(start: int, stop: int) -> None:
        some = chosen[start:stop]
        distances = Metric().between(points[some] - points[0], dispersion.means)
        means, mine = (distances**2 + dispersion.scatters / dispersion.sizes) / 2, labels[some]
        tally.own[start:stop] = means[np.arange(len(some)), mine] * dispersion.sizes[mine]
        means[np.arange(len(some)), mine] = np.inf
        tally.nearest[start:stop] = means.min(axis=1)

    map_chunks(measure, len(chosen), 1 + 2**20 // dispersion.means.size, report=True)
    return tally


def _tally_all(clusters: _Clusters) -> _Tally:
    """Measures each pair once: a band meets itself and the rows after it, and serves both sides."""
    count = len(clusters.labels)
    # A band's own pairs count twice, but BLAS is slow on a narrow one.
    size = min(_BAND, 32 + count // (10 if len(clusters.factors.points) else 32))
    bands = list(pairwise(_band_bounds(clusters.bounds, size)))
    tally = _Tally(np.zeros(count), np.full(count, np.inf))
    to_cluster = np.zeros(count)  # from each later row to the bands of this cluster so far

    def measure(band: tuple[int, int]) -> tuple[_Tally, _Tally]:
        return _measure(clusters, np.arange(*band), band[0])

    batch = 4 * thread_count()
    for first in range(0, len(bands), batch):
        checkpoint(1 - (1 - bands[first][0] / count) ** 2)
        some = bands[first : first + batch]
        for (start, stop), (ahead, back) in zip(some, map_items(measure, some), strict=True):
            tally.own[start:stop] += ahead.own + to_cluster[start:stop]
            np.minimum(tally.nearest[start:stop], ahead.nearest, out=tally.nearest[start:stop])
            to_cluster[stop:] += back.own[stop:count]
            nearest, label = back.nearest[stop:count], clusters.labels[start]
            if clusters.bounds[label] < start and stop == clusters.bounds[label + 1]:
                nearest = to_cluster[stop:] / (stop - clusters.bounds[label])
                to_cluster[stop:] = 0
            np.minimum(tally.nearest[stop:], nearest, out=tally.nearest[stop:])
    return tally


def _band_bounds(bounds: Ints, size: int) -> list[int]:
    """Cuts the rows into bands, each of which is some whole clusters or a piece of a large one."""
    cuts = [0]
    while (start := cuts[-1]) < bounds[-1]:
        stop = int(bounds[bounds.searchsorted(start + size, "right") - 1])
        if stop > start:
            cuts.append(stop)
        else:
            length = int(bounds[bounds.searchsorted(start, "right")]) - start
            pieces = -(-length // size)
            cuts += [start + length * piece // pieces for piece in range(1, pieces + 1)]
    return cuts


def _tally_some(clusters: _Clusters, positions: Ints) -> _Tally:
    tally = _Tally(np.empty(len(positions)), np.empty(len(positions)))

    def measure(start: int, stop: int) -> None:
        ahead, _ = _measure(clusters, positions[start:stop])
        tally.own[start:stop], tally.nearest[start:stop] = ahead

    map_chunks(measure, len(positions), _BAND // 4, report=True)
    return tally


def _measure(clusters: _Clusters, band: Ints, start: int = 0) -> tuple[_Tally, _Tally]:
    """Tallies a band against the rows from `start` on, and those rows against the band.

    In the second tally, `nearest` is of the band's whole clusters, and `own` sums the rest of it.
    """
    count, points = len(clusters.labels), clusters.pairs.points[band]
    ahead = _Tally(np.zeros(len(band)), np.full(len(band), np.inf))
    back = _Tally(np.zeros(count + LANES64), np.full(count + LANES64, np.inf))
    # A group of rows, and its distances to a run of tiles. Wide tiles are dear to fetch.
    width = points.shape[1]
    group, tiles = (8, min(64 // width, 8)) if width < 32 else (32, 1)
    slow = 16 if clusters.pairs.formula.code == MINKOWSKI else 1
    span = LANES64 * (1 + _SPAN_WORK // (slow * LANES64 * len(band) * (width + 16)))
    products = factors = clusters.factors.points
    if len(factors):
        group, tiles, span, left = 8, 8, 63 * LANES64, factors[band]
    block, running = aligned(group, tiles * LANES64, dtype=np.float64), np.zeros(len(band))
    for first in range(start - start % LANES64, count, span):
        checkpoint()
        if len(factors):
            products = left @ factors[first : first + span].T
        others = max(first, start), min(first + span, count)
        _sum_blocks(clusters, band, points, products, *others, block, running, ahead, back)
    return ahead, back


@kernel
def _sum_blocks(
    clusters: _Clusters,
    band: Ints,
    points: Matrix,
    products: Matrix32,
    start: int,
    stop: int,
    block: Matrix,
    running: Floats,
    ahead: _Tally,
    back: _Tally,
) -> None:
    """Does a span of `_measure` block by block. `running` carries a row's sum into the next."""
    pairs, stride, base = clusters.pairs, block.shape[1], start - start % LANES64
    for first in range(base, stop, stride):
        last = min(first + stride, stop)
        for low in range(0, len(band), len(block)):
            high = low + len(block)
            group = band[low:high]
            if len(products):
                for slot, row in enumerate(group):
                    dots = products[low + slot, first - base : last - base]
                    fill_from_products(
                        clusters.factors, pairs.points, row, dots, first, block[slot]
                    )
            else:
                fill_many(pairs, points[low:high], first, last, block.reshape(block.size), stride)
            _sum_down(clusters, group, band[0], block, first, last, back)
            tally = _Tally(ahead.own[low:high], ahead.nearest[low:high])
            _sum_across(
                clusters, group, block, first, max(first, start), last, running[low:], tally
            )


@inline
def _sum_down(
    clusters: _Clusters, group: Ints, top: int, block: Matrix, first: int, last: int, back: _Tally
) -> None:
    """Sums a block's columns. A cluster that starts at `top` or later is averaged where it ends."""
    for position in range(first, last, LANES64):
        sums = load(back.own, position)
        for slot, row in enumerate(group):
            sums = sums + load(block[slot], position - first)
            label = clusters.labels[row]
            if row + 1 == clusters.bounds[label + 1] and clusters.bounds[label] >= top:
                means = sums * splat(1 / (row + 1 - clusters.bounds[label]))
                store(back.nearest, position, minimum(load(back.nearest, position), means))
                sums = splat(0.0)
        store(back.own, position, sums)


@inline
def _sum_across(
    clusters: _Clusters,
    group: Ints,
    block: Matrix,
    first: int,
    position: int,
    last: int,
    running: Floats,
    tally: _Tally,
) -> None:
    """Sums a block's rows from `position` on, and tallies each cluster that ends before `last`."""
    while position < last:
        label = clusters.labels[position]
        begin, end = clusters.bounds[label], clusters.bounds[label + 1]
        share = 1 / (end - begin)
        for slot, row in enumerate(group):
            total = running[slot] + _sum(block[slot], position - first, min(end, last) - first)
            running[slot] = total if end > last else 0.0
            if end <= last:
                if begin <= row < end:
                    tally.own[slot] = total
                else:
                    tally.nearest[slot] = lesser(tally.nearest[slot], total * share)
        position = end


@inline
def _sum(values: Floats, start: int, stop: int) -> float:
    vectorised = stop - (stop - start) % LANES64
    total = 0.0
    if vectorised > start:
        sums = splat(0.0)
        for position in range(start, vectorised, LANES64):
            sums = sums + load(values, position)
        total = summed(sums)
    for position in range(vectorised, stop):
        total += values[np.uint64(position)]
    return total
