"""The rows that a metric can tell apart. No clustering may part two that it cannot."""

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

_BY_GAPS = ("euclidean", "manhattan", "chebyshev", "minkowski", "hamming")


class Kinds(NamedTuple):
    rows: Matrix  # the first row of each kind
    counts: Floats
    of_row: Ints


def kinds_of(training: Training, n_clusters: int | str | None = None) -> Kinds:
    """Rows at distance 0 are of one kind: copies, and under cosine also multiples.

    If `n_clusters` is a number, there must be that many kinds.
    """
    first, of_row = distinct_rows(training.rows)
    rows = training.rows if len(first) == len(of_row) else training.rows[first]
    if training.metric.name not in _BY_GAPS or _has_specks(rows):
        with stage(0.0, 0.0):
            earliest = Index(rows, training.metric).nearest(rows, 1, 0.0).indices.ravel()
        flatten(earliest)
        kept, places = np.unique(earliest, return_inverse=True)
        rows, of_row = rows[kept], places[of_row]
    if isinstance(n_clusters, int) and n_clusters > len(rows):
        raise too_few_distinct(n_clusters, len(rows))
    return Kinds(rows, np.bincount(of_row).astype(float), of_row)


def _has_specks(rows: Matrix) -> bool:
    """Whether two values might differ by a gap whose square rounds to 0."""
    return bool(((rows > -SMALLEST) & (rows < SMALLEST) & (rows != 0)).any())
