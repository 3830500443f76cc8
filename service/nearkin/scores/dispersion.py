"""Scores from the spread of clusters about their means. All are Euclidean.

Means are kept as offsets from a row of their cluster, so a large common offset costs no precision.
"""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base.clusters import anchored_means
from nearkin.kernels.jit import kernel
from nearkin.runtime.threads import map_chunks
from nearkin.search.metrics import Metric


class Dispersion(NamedTuple):
    """Holds each cluster's size, mean and spread, from which the scores follow."""

    sizes: Ints
    means: Matrix  # less the first row of the table
    radii: Floats  # each cluster's mean distance to its mean
    scatters: Floats  # and its sum of squared distances

    @classmethod
    def of(cls, rows: Matrix, labels: Ints) -> "Dispersion":
        """Measures the clusters of these rows. `labels` count from 0, with no cluster empty."""
        sizes = np.bincount(labels)
        anchors, offsets = anchored_means(rows, labels)
        squares = np.empty(len(rows))
        map_chunks(
            lambda a, b: _squared_errors(rows[a:b], labels[a:b], anchors, offsets, squares[a:b]),
            len(rows),
            1 + 2**19 // rows.shape[1],
        )
        scatters = np.bincount(labels, squares).astype(np.float64)
        radii = np.bincount(labels, np.sqrt(squares)) / sizes
        return cls(sizes, anchors - rows[0] + offsets, radii, scatters)

    @property
    def inertia(self) -> float:
        """Gives the sum of squared distances from the rows to their clusters' means."""
        return float(self.scatters.sum())

    def calinski_harabasz(self) -> float | None:
        """Divides the variance between clusters by that within them; None if that is undefined."""
        rows, count = int(self.sizes.sum()), len(self.sizes)
        if count < 2 or self.inertia == 0:
            return None
        diffs = self.means - self.sizes @ self.means / rows
        between = float(self.sizes @ np.einsum("ij,ij->i", diffs, diffs))
        return between / self.inertia * (rows - count) / (count - 1)

    def davies_bouldin(self) -> float | None:
        """Averages each cluster's similarity to its most similar; None if that is undefined."""
        count = len(self.sizes)
        if count < 2:
            return None

        def most_alike(start: int, stop: int) -> Floats:
            distances = Metric().between(self.means[start:stop], self.means)
            distances[np.arange(stop - start), np.arange(start, stop)] = np.inf
            with np.errstate(all="ignore"):
                worst: Floats = ((self.radii[start:stop, None] + self.radii) / distances).max(
                    axis=1
                )
            return worst

        score = float(np.concatenate(map_chunks(most_alike, count, 1 + 2**16 // count)).mean())
        return score if np.isfinite(score) else None


@kernel
def _squared_errors(
    rows: Matrix, labels: Ints, anchors: Matrix, offsets: Matrix, squares: Floats
) -> None:
    for row in range(len(rows)):
        values, anchor, offset = rows[row], anchors[labels[row]], offsets[labels[row]]
        total = 0.0
        for column in range(len(values)):
            diff = values[column] - anchor[column] - offset[column]
            total += diff * diff
        squares[row] = total
