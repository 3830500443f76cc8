"""The rows that a metric can tell apart. No clustering may separate two that it cannot."""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base.clusters import too_few_distinct
from nearkin.base.contract import Training
from nearkin.kernels.union_find import flatten
from nearkin.runtime.tasks import stage
from nearkin.search.copies import distinct_rows
from nearkin.search.index import Index
from nearkin.search.metrics import SMALLEST

_ZERO_ONLY_FOR_COPIES = ("euclidean", "manhattan", "chebyshev", "minkowski", "hamming")


class UniqueRows(NamedTuple):
    """Holds one row for each set of rows at distance 0 from each other, and the sets' sizes."""

    rows: Matrix  # the first row of each set
    counts: Floats
    inverse: Ints  # each training row's position in `rows`


def unique_rows(training: Training, n_clusters: int | str | None = None) -> UniqueRows:
    """Merges the training rows at distance 0: copies, and under cosine also multiples.

    If `n_clusters` is a number, it refuses a table with fewer unique rows than that.
    """
    first, inverse = distinct_rows(training.rows)
    rows = training.rows if len(first) == len(inverse) else training.rows[first]
    if training.metric.name not in _ZERO_ONLY_FOR_COPIES or _has_tiny_values(rows):
        with stage(0.0, 0.0):
            earliest = Index(rows, training.metric).nearest(rows, 1, 0.0).indices.ravel()
        flatten(earliest)
        kept, positions = np.unique(earliest, return_inverse=True)
        rows, inverse = rows[kept], positions[inverse]
    if isinstance(n_clusters, int) and n_clusters > len(rows):
        raise too_few_distinct(n_clusters, len(rows))
    return UniqueRows(rows, np.bincount(inverse).astype(float), inverse)


def _has_tiny_values(rows: Matrix) -> bool:
    """Tells whether two values might differ by so little that the square rounds to 0."""
    return bool(((rows > -SMALLEST) & (rows < SMALLEST) & (rows != 0)).any())
