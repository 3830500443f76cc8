"""Chooses BIRCH's threshold: as fine as the rows' spacing, unless the tree then grows too large."""

import math

import numpy as np

from nearkin.algorithms.birch.features import Features, empty_tree, insert_rows, subclusters
from nearkin.arrays import Matrix
from nearkin.base.sampling import random_sample
from nearkin.runtime.tasks import stage
from nearkin.search.copies import distinct_rows
from nearkin.search.index import Index
from nearkin.search.metrics import Metric

SAMPLE = 1024
_TRIES = 60


def most_subclusters(rows: int, n_clusters: int) -> int:
    """Gives the most subclusters that an automatic threshold may leave."""
    return min(max(min(16 * math.isqrt(rows), 4096), 8 * n_clusters), rows)


def grow_to_size(rows: Matrix, branching: int, n_clusters: int) -> tuple[Features, float]:
    """Builds trees until one has a fitting number of subclusters. Returns it and its threshold."""
    most = most_subclusters(len(rows), n_clusters)
    threshold, too_fine, too_coarse = _spacing(rows) / 2, 0.0, math.inf
    for attempt in range(_TRIES):
        tried = threshold
        with stage(1 - 0.8**attempt, 1 - 0.8 ** (attempt + 1)):
            tree = insert_rows(empty_tree(rows.shape[1]), rows, tried, branching, most)
        count = len(subclusters(tree))
        # In many dimensions, a slightly larger threshold can swallow whole clusters.
        if count < (max(n_clusters, most // 8) if too_fine else n_clusters):
            too_coarse, threshold = tried, tried / 4 if attempt < 8 else 0.0
        elif count > most:
            too_fine, threshold = tried, tried * 1.25 * 1.1 ** max(attempt - 4, 0)
        else:
            break
        if too_fine and too_coarse < math.inf:
            threshold = math.sqrt(too_fine) * math.sqrt(too_coarse)
    return tree, tried


def _spacing(rows: Matrix) -> float:
    """Computes the median distance from a row of a sample to the nearest different one."""
    sample = rows[random_sample(len(rows), SAMPLE)]
    first = distinct_rows(sample).first
    if len(first) == 1:  # nearly all rows are alike, so take the rest
        sample, first = rows, distinct_rows(rows).first[:SAMPLE]
    if len(first) == 1:
        return 0.0
    with stage(0.0, 0.0):
        return float(np.median(Index(sample[first], Metric()).nearest_others(1).distances))
