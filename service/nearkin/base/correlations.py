"""How the columns of a table move together, learnt so that neither outliers nor row order count."""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Matrix
from nearkin.base.contract import Shape
from nearkin.base.sampling import rough_middle, stratified_sample
from nearkin.runtime.linalg import gram

SAMPLE = 8192  # the most rows that are learnt from
_TRIMMED = 0.01  # of the rows: the farthest, one of which could undo every correlation
_RIDGE = 0.02  # on the diagonal, so that no direction has less variance
_MOST_COLUMNS = 512  # each row costs their square
_ROWS_A_COLUMN = 5  # with fewer, some directions look thin by chance


class Correlations(NamedTuple):
    """Holds the columns' correlations. A constant has the spread 1, and correlates with nothing."""

    means: Floats
    spreads: Floats
    matrix: Matrix  # positive definite

    @classmethod
    def of(cls, rows: Matrix, seed: int = 0) -> "Correlations":
        """Learns them from a sample of the rows, without the farthest."""
        sample = rows[stratified_sample(rows, SAMPLE, seed)]
        sample -= (middle := rough_middle(sample))
        kept = max(int(len(sample) * (1 - _TRIMMED)), 1)
        sample = sample[np.einsum("ij,ij->i", sample, sample).argsort(kind="stable")[:kept]]
        sample -= (offsets := sample.mean(axis=0))
        covariances = gram(sample) / kept
        spreads = np.sqrt(covariances.diagonal())
        varies = spreads > 1e-6 * spreads.max()
        inverses = varies / (spreads := np.where(varies, spreads, 1.0))
        matrix = covariances * np.outer(inverses, inverses)
        np.fill_diagonal(matrix, 1 + _RIDGE)
        return cls(middle + offsets, spreads, matrix)


def can_correlate(shape: Shape) -> bool:
    """Tells whether the correlations of such a table can be learnt well, and at little cost."""
    return 1 < shape.columns <= min(_MOST_COLUMNS, shape.rows // _ROWS_A_COLUMN)


def correlations_memory(shape: Shape) -> int:
    """Estimates the peak bytes of learning the correlations, and of inverting them."""
    return 16 * shape.rows + 8 * shape.columns * (2 * min(shape.rows, SAMPLE) + 12 * shape.columns)
