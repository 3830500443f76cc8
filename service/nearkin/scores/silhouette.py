"""The silhouette (Rousseeuw 1987) under any metric, from float64 differences, in linear memory.

Rows are sorted by cluster, so that the distances to one cluster are a run that can be summed.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import LANES64, load, splat, store, summed
from nearkin.runtime.tasks import checkpoint
from nearkin.runtime.threads import map_chunks, map_items, thread_count
from nearkin.scores.dispersion import Dispersion
from nearkin.search.embedding import embed
from nearkin.search.metrics import MINKOWSKI, Metric
from nearkin.search.norms import aligned
from nearkin.search.pairs import Pairs, fill_distances, fill_many, pairs_of

_BAND = 256  # rows that meet a block together, while it is in the cache
_BAND_WORK = 2**31  # differences in one call of the kernel, which cannot be cancelled


class _Clusters(NamedTuple):
    pairs: Pairs  # of the rows, sorted by cluster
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
        return _ratio(*_tally_by_means(embed(metric, rows), labels, chosen), sizes[labels[chosen]])
    order = np.argsort(labels, kind="stable")
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    clusters = _Clusters(pairs_of(metric, rows[order]), labels[order], np.append(0, sizes.cumsum()))
    if chosen is None:
        own, nearest = _tally_all(clusters)
        return _ratio(own[positions], nearest[positions], sizes[labels])
    return _ratio(*_tally_some(clusters, positions[chosen]), sizes[labels[chosen]])


def silhouette_memory(rows: int, columns: int) -> int:
    """Estimates the peak bytes of `silhouettes`."""
    return rows * (24 * max(columns, 3) + 96 + 64 * thread_count()) + 2**20


class Distances:
    """Keeps every distance within a few thousand rows, in order to score many labellings."""

    def __init__(self, rows: Matrix, metric: Metric) -> None:
        pairs = pairs_of(metric, rows)
        self._strips = aligned(len(pairs.tiles), len(rows) * LANES64, dtype=np.float64)
        map_chunks(
            lambda start, stop: _tabulate(pairs, start, stop, self._strips),
            len(pairs.tiles),
            1 + 2**17 // rows.size,
        )

    def silhouette(self, labels: Ints) -> float:
        """Computes the mean silhouette, or -1 if fewer than two clusters have any rows."""
        sizes = np.bincount(labels)
        if np.count_nonzero(sizes) < 2:
            return -1.0
        sums = np.zeros((len(sizes), len(self._strips) * LANES64))
        _sum_by_label(self._strips, labels, sums)
        mine = labels, np.arange(len(labels))
        own = sums[mine]
        sums[mine] = sums[sizes == 0] = np.inf
        nearest = (sums / np.maximum(sizes, 1)[:, None]).min(axis=0)
        return float(_ratio(own, nearest[: len(labels)], sizes[labels]).mean())


def _ratio(own: Floats, nearest: Floats, sizes: Ints) -> Floats:
    """Computes silhouettes. A row alone in its cluster, or at no distance from either, gets 0."""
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
    count, size = len(clusters.labels), _band_size(clusters)
    bands = [
        (start, min(start + size, end))
        for first, end in pairwise(clusters.bounds.tolist())
        for start in range(first, end, size)
    ]
    tally = _Tally(np.zeros(count), np.full(count, np.inf))
    to_cluster = np.zeros(count)  # from each later row to the bands of this cluster so far

    def measure(band: Sequence[int]) -> tuple[_Tally, Floats]:
        return _measure(clusters, np.arange(*band), band[0])

    batch = 8 * thread_count()
    for first in range(0, len(bands), batch):
        checkpoint(1 - (1 - bands[first][0] / count) ** 2)
        some = bands[first : first + batch]
        for (start, stop), (ahead, to_band) in zip(some, map_items(measure, some), strict=True):
            tally.own[start:stop] += ahead.own + to_cluster[start:stop]
            np.minimum(tally.nearest[start:stop], ahead.nearest, out=tally.nearest[start:stop])
            to_cluster[stop:] += to_band[stop:count]
            label = clusters.labels[start]
            if stop == clusters.bounds[label + 1]:
                to_cluster[stop:] /= stop - clusters.bounds[label]
                np.minimum(tally.nearest[stop:], to_cluster[stop:], out=tally.nearest[stop:])
                to_cluster[stop:] = 0
    return tally


def _tally_some(clusters: _Clusters, positions: Ints) -> _Tally:
    tally = _Tally(np.empty(len(positions)), np.empty(len(positions)))
    size = max(_band_size(clusters) // 4, 1)

    def measure(start: int, stop: int) -> None:
        tally.own[start:stop], tally.nearest[start:stop] = _measure(
            clusters, positions[start:stop]
        )[0]

    map_chunks(measure, len(positions), size, report=True)
    return tally


def _band_size(clusters: _Clusters) -> int:
    slow = 16 if clusters.pairs.formula.code == MINKOWSKI else 1
    return min(
        _BAND,
        1 + _BAND_WORK // (slow * len(clusters.labels) * (clusters.pairs.points.shape[1] + 16)),
    )


def _measure(clusters: _Clusters, band: Ints, start: int = 0) -> tuple[_Tally, Floats]:
    """Tallies a band against the rows from `start` on, and sums each one's distances to it."""
    tally = _Tally(np.zeros(len(band)), np.full(len(band), np.inf))
    to_band = np.zeros(len(clusters.labels) + LANES64)
    points = clusters.pairs.points[band]
    # A group of rows, and its distances to a run of tiles. Wide tiles are dear to fetch.
    width = points.shape[1]
    group, tiles = (8, min(64 // width, 8)) if width < 32 else (32, 1)
    block = aligned(group, tiles * LANES64, dtype=np.float64)
    _sum_blocks(clusters, band, points, start, block, np.zeros(len(band)), tally, to_band)
    return tally, to_band


@kernel
def _sum_blocks(
    clusters: _Clusters,
    band: Ints,
    points: Matrix,
    start: int,
    block: Matrix,
    running: Floats,
    tally: _Tally,
    to_band: Floats,
) -> None:
    """Does `_measure` block by block. `running` carries a row's sum into the next block."""
    pairs, labels, bounds = clusters
    flat, stride = block.reshape(block.size), block.shape[1]
    for first in range(start - start % LANES64, len(labels), stride):
        last = min(first + stride, len(labels))
        for offset in range(0, len(band), len(block)):
            group = band[offset : offset + len(block)]
            fill_many(pairs, points[offset : offset + len(block)], first, last, flat, stride)
            for position in range(first, last, LANES64):
                sums = load(to_band, position)
                for slot in range(len(group)):
                    sums = sums + load(block[slot], position - first)
                store(to_band, position, sums)

            position = max(first, start)
            while position < last:
                label = labels[position]
                end = bounds[label + 1]
                for slot in range(len(group)):
                    member = offset + slot
                    running[member] += _sum(block[slot], position - first, min(end, last) - first)
                    if end > last:
                        continue
                    if label == labels[group[slot]]:
                        tally.own[member] = running[member]
                    else:
                        mean = running[member] / (end - bounds[label])
                        tally.nearest[member] = min(tally.nearest[member], mean)
                    running[member] = 0.0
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
        total += values[position]
    return total


@kernel
def _tabulate(pairs: Pairs, start: int, stop: int, strips: Matrix) -> None:
    """Fills strips, each of which holds the distances from every row to the 32 of one tile."""
    for tile in range(start, stop):
        first = tile * LANES64
        last = min(first + LANES64, len(pairs.points))
        for row in range(len(pairs.points)):
            fill_distances(pairs, row, first, last, strips[tile, row * LANES64 :])


@kernel
def _sum_by_label(strips: Matrix, labels: Ints, sums: Matrix) -> None:
    for tile in range(len(strips)):
        for row in range(len(labels)):
            position = labels[row] * sums.shape[1] + tile * LANES64
            store(sums, position, load(sums, position) + load(strips[tile], row * LANES64))
