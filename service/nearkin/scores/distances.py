"""The silhouettes of many labellings of one sample, from a table of all its distances."""

import numpy as np

from nearkin.arrays import Ints, Matrix, aligned
from nearkin.kernels.jit import kernel
from nearkin.kernels.lanes import LANES64, load, store
from nearkin.runtime.threads import map_chunks
from nearkin.scores.silhouette import silhouettes_of_sums
from nearkin.search.metrics import Metric
from nearkin.search.pairs import Pairs, fill_distances, pairs_of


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
        return float(silhouettes_of_sums(own, nearest[: len(labels)], sizes[labels]).mean())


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
