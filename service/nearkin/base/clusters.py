"""What every clustering does with its groups once it has found them: number them, centre them."""

from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np

from nearkin.arrays import AnyMatrix, Floats, Ints, Ints32, Matrix
from nearkin.base.clustering import NOISE
from nearkin.errors import InvalidInput
from nearkin.kernels.jit import kernel
from nearkin.runtime.threads import looked_up
from nearkin.search.copies import distinct_rows
from nearkin.search.embedding import embed
from nearkin.search.metrics import Metric

_NEVER = 2**62  # the first row of an empty group

Groups = TypeVar("Groups", Ints, Ints32)


class ClusterCounts(NamedTuple):
    """Holds each group's size and first row, which decide its cluster number."""

    sizes: Ints
    first_rows: Ints

    @classmethod
    def of(cls, groups: Ints, count: int, first_row: int = 0) -> "ClusterCounts":
        """Counts the rows of `count` groups, where the rows are numbered from `first_row`."""
        counts = cls(np.zeros(count, np.int64), np.full(count, _NEVER))
        _count(groups, first_row, *counts)
        return counts

    @classmethod
    def merged(cls, *several: "ClusterCounts") -> "ClusterCounts":
        """Combines the counts of several partitions of the rows."""
        sizes, first_rows = zip(*several, strict=True)
        return cls(reduce(np.add, sizes), reduce(np.minimum, first_rows))

    def numbering(self) -> Ints:
        """Gives each group its cluster number: by falling size, and ties by their first row.

        An empty group gets NOISE, and so does one extra entry at the end: `numbering()[groups]`
        keeps noise as noise.
        """
        used = np.flatnonzero(self.sizes)
        numbers = np.full(len(self.sizes) + 1, NOISE)
        numbers[used[np.lexsort((self.first_rows[used], -self.sizes[used]))]] = np.arange(len(used))
        return numbers


def numbering(groups: Ints, count: int) -> Ints:
    """Gives each of `count` groups its cluster number, as `ClusterCounts.numbering` does."""
    return ClusterCounts.of(groups, count).numbering()


def numbered(groups: Ints) -> Ints:
    """Gives each row its group's cluster number. Noise stays noise."""
    return looked_up(numbering(groups, int(groups.max()) + 1), groups)


def renumbered(groups: Groups) -> Groups:
    """Numbers the groups from 0 without gaps, in the same order. Noise becomes the first group."""
    shifted = groups - NOISE
    numbers: Groups = np.cumsum(np.bincount(shifted) > 0, dtype=groups.dtype) - 1
    return numbers[shifted]


def require_distinct(rows: AnyMatrix, clusters: int) -> None:
    """Refuses a table with fewer distinct rows than `clusters`."""
    # The first rows nearly always settle it.
    if len(distinct_rows(rows[: 8 * clusters]).first) < clusters:
        distinct = len(distinct_rows(rows).first)
        if distinct < clusters:
            raise too_few_distinct(clusters, distinct)


def too_few_distinct(clusters: int, distinct: int) -> InvalidInput:
    """Builds the error for asking for more clusters than there are distinct rows."""
    return InvalidInput(
        f"{clusters} clusters were asked for, but the data has only {distinct} distinct "
        f"{'row' if distinct == 1 else 'rows'}. Ask for {distinct} or fewer.",
        code="too_few_rows",
    )


def centres_of(rows: Matrix, labels: Ints, metric: Metric, weights: Floats | None = None) -> Matrix:
    """Computes each cluster's mean; under haversine, the point of the sphere above it."""
    points = embed(metric, rows) if metric.name == "haversine" else rows
    anchors, offsets = anchored_means(points, labels, weights)
    return to_degrees(anchors + offsets) if metric.name == "haversine" else anchors + offsets


def anchored_means(
    rows: Matrix, labels: Ints, weights: Floats | None = None
) -> tuple[Matrix, Matrix]:
    """Returns each cluster's first row, and its mean less that row, which keeps its precision."""
    count = int(labels.max()) + 1
    anchors, sums = np.zeros((2, count, rows.shape[1]))
    totals = np.zeros(count)
    _sum_offsets(rows, labels, np.empty(0) if weights is None else weights, anchors, sums, totals)
    return anchors, sums / np.where(totals > 0, totals, 1)[:, None]


def to_degrees(points: Matrix) -> Matrix:
    """Converts points in space to the latitude and longitude above each."""
    x, y, z = points.T
    angles = np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)
    return np.column_stack([np.degrees(angle) for angle in angles])


@kernel
def _count(groups: Ints, first_row: int, sizes: Ints, first_rows: Ints) -> None:
    for row in range(len(groups) - 1, -1, -1):
        if groups[row] != NOISE:
            sizes[np.uint64(groups[row])] += 1
            first_rows[np.uint64(groups[row])] = first_row + row


@kernel
def _sum_offsets(
    rows: Matrix, labels: Ints, weights: Floats, anchors: Matrix, sums: Matrix, totals: Floats
) -> None:
    for row in range(len(rows)):
        label = labels[row]
        if label == NOISE:
            continue
        weight = weights[row] if len(weights) else 1.0
        values, anchor, total = rows[row], anchors[label], sums[label]
        if totals[label] == 0:
            for column in range(len(values)):
                anchor[column] = values[column]
        totals[label] += weight
        for column in range(len(values)):
            total[column] += weight * (values[column] - anchor[column])
