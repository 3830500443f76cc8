"""The canopies of a table, which are a clustering of their own and a start for k-means."""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Ints, Matrix, widened
from nearkin.base.clusters import centres_of, numbering
from nearkin.base.prototypes import Prototypes
from nearkin.errors import InvalidRow
from nearkin.runtime.tasks import stage
from nearkin.search.cover import cover
from nearkin.search.index import Index
from nearkin.search.metrics import Metric
from nearkin.search.projection import spaced_sample

OVERLAP = 1.2  # t1 over t2, where only one is sent


class Canopies(NamedTuple):
    """Overlapping groups of rows, in the order in which they were formed."""

    centres: Matrix
    members: list[Ints] | None  # None if there was no room to list them
    labels: Ints  # each row's cluster: that of the nearest centre
    by_size: Ints  # the canopy of each cluster. One whose centre is nearest to no row is left out


def find_canopies(rows: Matrix, metric: Metric, t1: float, t2: float, limit: int = 0) -> Canopies:
    """Covers the rows with canopies, and lists their members if there are at most `limit`."""
    with stage(0.1, 0.7):
        centres, members = _canopies(Index(rows, metric), metric, t1, t2, limit)
    with stage(0.7, 1.0):
        groups = Prototypes(centres, np.arange(len(centres)), metric).predict(rows).labels
    numbers = numbering(groups, len(centres))[:-1]
    used = np.flatnonzero(numbers >= 0)
    return Canopies(centres, members, numbers[groups], used[np.argsort(numbers[used])])


def _canopies(
    index: Index, metric: Metric, t1: float, t2: float, limit: int = 0
) -> tuple[Matrix, list[Ints] | None]:
    """Finds each canopy's centre, and its members unless there are more than `limit` in all."""
    centres: list[Matrix] = []
    members: list[Ints] = []
    for seeds, sizes, joined in cover(index, t1, t2):
        canopies = np.repeat(np.arange(len(sizes)), sizes)
        means = centres_of(widened(index.rows.take(joined, axis=0)), canopies, metric)
        centres.append(means if _are_points(means, metric) else widened(index.rows[seeds]))
        if (limit := limit - len(joined)) >= 0:
            members += np.split(joined, np.cumsum(sizes[:-1]))
    return np.concatenate(centres), members if limit >= 0 else None


def _are_points(means: Matrix, metric: Metric) -> bool:
    """Tells whether the means can serve as centres under this metric.

    A mean of categories is none of them, and a mean of directions may have no direction.
    """
    try:
        metric.check(means)
    except InvalidRow:
        return False
    return metric.name not in ("hamming", "jaccard")


def choose_thresholds(table: Matrix, metric: Metric) -> tuple[float, float]:
    """Chooses t1 and t2, under which sampled rows are most clearly nearest to one centre.

    That is weighted by the spread that the centres explain, or cutting off far rows would win.
    """
    sample = spaced_sample(table, 1500)
    distances = metric.between(spaced_sample(sample, 40), sample)
    if not distances.any():
        return 0.0, 0.0
    index, rows = Index(sample, metric), len(sample)
    best, best_score, spread = float(distances.max()), 0.0, np.mean(distances**2) / 2
    for t2 in np.geomspace(best, np.quantile(distances[distances > 0], 0.005), 32).tolist():
        centres, _ = _canopies(index, metric, t2 * OVERLAP, t2)
        if len(centres) > min(50, max(2, rows // 5)):
            break
        if len(centres) == 1:
            continue
        nearest, second = np.partition(metric.between(sample, centres), 1)[:, :2].T
        clearness = 1 - np.divide(nearest, second, np.ones(rows), where=second > 0).mean()
        score = clearness * max(1 - np.mean(nearest**2) / spread, 0) ** 0.25
        score -= len(centres) / rows  # a row of a small canopy pulls the centre towards itself
        # A wider threshold wins a close call: the full table has longer tails than the sample.
        if score > best_score + 0.005:
            best, best_score = t2, score
    return best * OVERLAP, best
