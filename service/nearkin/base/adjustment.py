"""Adjusts a vote for how the neighbours differ from the query, as an appraiser adjusts sales.

The difference is that in the trend: the last coordinates of a row whose distance was learnt.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import AnyMatrix, Floats, IntMatrix, Matrix, widened
from nearkin.kernels.jit import kernel


@dataclass(frozen=True, eq=False)
class Adjustment:
    """A linear function of the vote and the trends: of amounts, or of classes' log-odds."""

    decay: float  # of an `exponential` weight with the distance
    of_vote: float
    of_trends: Matrix  # by the columns of `trends_of`, for the amount or for each class
    offsets: Floats
    smoothing: Floats  # added to each class's share, so that it has a logarithm

    @property
    def width(self) -> int:
        """Gives how many coordinates the trend has."""
        return len(self.of_trends) // 2

    def cancelled(self, classes: int) -> "Adjustment":
        """Gives the adjustment that leaves a vote among so many classes as it is."""
        none = np.zeros((len(self.of_trends), classes))
        return Adjustment(self.decay, 1.0, none, np.zeros(classes), np.full(classes, 1e-300))

    def among(self, classes: list[int]) -> "Adjustment":
        """Gives the adjustment of a vote that only these of its classes can win."""
        of_trends, offsets = self.of_trends.take(classes, axis=1), self.offsets[classes]
        return Adjustment(self.decay, self.of_vote, of_trends, offsets, self.smoothing[classes])

    def amounts(self, votes: Floats, trends: Matrix) -> Floats:
        """Adjusts the neighbours' mean amounts."""
        return self._linear(votes[:, None], trends).ravel()

    def probabilities(self, shares: Matrix, trends: Matrix) -> Matrix:
        """Turns each class's share of the vote into its probability."""
        return softmax(self._linear(np.log(shares + self.smoothing), trends))

    def _linear(self, votes: Matrix, trends: Matrix) -> Matrix:
        # Unlike a matrix product, this rounds a row alike whatever rows come with it.
        sums: Matrix = np.einsum("rt,tc->rc", trends, self.of_trends)
        return self.of_vote * votes + sums + self.offsets


def trends_of(
    queries: Matrix, rows: AnyMatrix, indices: IntMatrix, weights: Matrix, width: int
) -> Matrix:
    """Gives each query's trend, followed by the weighted mean of its neighbours' trends."""
    trends = np.zeros((len(queries), 2 * width))
    _fill_trends(queries, widened(rows), indices, weights, trends)  # learnt rows are float64
    return trends


def softmax(scores: Matrix) -> Matrix:
    """Turns each row of log-odds into probabilities."""
    odds: Matrix = np.exp(scores - scores.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


@kernel
def _fill_trends(
    queries: Matrix, rows: Matrix, indices: IntMatrix, weights: Matrix, trends: Matrix
) -> None:
    width = trends.shape[1] // 2
    for query in range(len(queries)):
        for index in range(width):
            mean = 0.0
            for rank in range(weights.shape[1]):
                mean += weights[query, rank] * rows[indices[query, rank], index - width]
            trends[query, index], trends[query, width + index] = queries[query, index - width], mean
