"""Scores from the spread of clusters about their means. All are Euclidean.

Means are kept as offsets from a row of their cluster, so a large common offset costs no precision.
"""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base.clusters import anchored_means
from nearkin.kernels.jit import kernel
from nearkin.kernels.lanes import LANES64, largest, load, maximum, minimum, smallest, splat
from nearkin.runtime.threads import map_chunks
from nearkin.search.metrics import Metric
from nearkin.search.pairs import Pairs, fill_distances, padded, pairs_of


class Dispersion(NamedTuple):
    """Holds each cluster's size, mean and spread, from which the scores follow."""

    sizes: Ints
    means: Matrix  # less the first row of the table
    radii: Floats  # each cluster's mean distance to its mean
    scatters: Floats  # and its sum of squared distances
    errors: Floats  # each row's squared distance to its cluster's mean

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
        return cls(sizes, anchors - rows[0] + offsets, radii, scatters, squares)

    @property
    def inertia(self) -> float:
        """Gives the sum of squared distances from the rows to their clusters' means."""
        return float(self.scatters.sum())

    @property
    def between(self) -> float:
        """Gives the sum of squared distances from the rows' clusters' means to the overall mean."""
        diffs = self.means - self.sizes @ self.means / self.sizes.sum()
        return float(self.sizes @ np.einsum("ij,ij->i", diffs, diffs))

    def explained(self) -> float | None:
        """Gives the share of the variance that is between clusters; None if there is none."""
        return self.between / total if (total := self.between + self.inertia) else None

    def calinski_harabasz(self) -> float | None:
        """Divides the variance between clusters by that within them; None if that is undefined."""
        rows, count = int(self.sizes.sum()), len(self.sizes)
        if count < 2 or self.inertia == 0:
            return None
        return self.between / self.inertia * (rows - count) / (count - 1)

    def davies_bouldin(self) -> float | None:
        """Averages each cluster's similarity to its most similar; None if that is undefined."""
        count = len(self.sizes)
        if count < 2:
            return None

        pairs, worst = pairs_of(Metric(), self.means), np.empty(count)
        radii = padded(self.radii, 0)

        def compare(start: int, stop: int) -> None:
            _most_alike(pairs, radii, start, np.empty(len(radii)), worst[start:stop])

        map_chunks(compare, count, 1 + 2**22 // self.means.size)
        score = float(worst.mean())
        return score if np.isfinite(score) else None


@kernel
def _most_alike(pairs: Pairs, radii: Floats, start: int, distances: Floats, worst: Floats) -> None:
    """Finds each cluster's greatest ratio of two radii to the distance between the two means."""
    count = len(pairs.points)
    for own in range(start, start + len(worst)):
        fill_distances(pairs, own, 0, count, distances)
        distances[own] = np.inf
        for spare in range(count, len(distances)):
            distances[spare] = np.inf
        most, least = splat(0.0), splat(np.inf)
        for first in range(0, count, LANES64):
            apart = load(distances, first)
            most = maximum(most, (splat(radii[own]) + load(radii, first)) / apart)
            least = minimum(least, apart)
        worst[own - start] = largest(most) if smallest(least) > 0 else np.inf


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
