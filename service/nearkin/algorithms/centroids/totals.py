"""Each cluster's weighted sum of rows, in twice the precision of float64.

A step adds and subtracts only the rows that changed cluster. The extra precision keeps that from
drifting, and makes a mean the same in whatever order, or on however many machines, it is summed.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import AnyMatrix, Floats, Ints, Ints32, Matrix, Matrix32
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import instruction, same_types
from nearkin.kernels.rows import read_row, readable
from nearkin.kernels.transfer import prefetch, prefetch_row
from nearkin.runtime.threads import map_chunks


class Totals(NamedTuple):
    """Holds each cluster's weighted sum of rows, its weight and its count of rows."""

    high: Matrix  # a row a cluster: its sum, then its weight
    low: Matrix  # what rounding has cut from `high`
    sizes: Ints

    @property
    def weights(self) -> Floats:
        """Gives each cluster's total weight."""
        return self.high[:, -1] + self.low[:, -1]

    def means(self) -> Matrix:
        """Computes each cluster's mean, or zeros for an empty cluster."""
        means = np.empty((len(self.sizes), self.high.shape[1] - 1))
        _divide(self, means)
        return means

    def plus(self, other: "Totals") -> "Totals":
        """Adds the totals of other rows to these, with no loss to rounding."""
        high, lost = _exact_sum(self.high, other.high)
        return Totals(high, self.low + other.low + lost, self.sizes + other.sizes)


def totals_of(clusters: int, rows: AnyMatrix, weights: Floats, labels: Ints32) -> Totals:
    """Sums the rows by label. Empty `weights` count each row once."""

    def add_chunk(start: int, stop: int) -> Totals:
        totals, span = _no_totals(clusters, rows.shape[1]), slice(start, stop)
        _add_rows(totals, *readable(rows[span]), weights[span], labels[span])
        return totals

    size = _chunk_size(len(rows), clusters, rows)
    return reduce(Totals.plus, map_chunks(add_chunk, len(rows), size) or [add_chunk(0, 0)])


def apply_moves(
    totals: Totals, rows: AnyMatrix, weights: Floats, labels: Ints32, moves: Ints
) -> Totals:
    """Updates totals for the rows that changed cluster, overwriting `totals`.

    Each move is packed as `old_label << 32 | row`.
    """

    def move_chunk(start: int, stop: int) -> Totals:
        chunk = _no_totals(len(totals.sizes), rows.shape[1]) if start else totals
        _move_rows(chunk, *readable(rows), weights, labels, moves[start:stop])
        return chunk

    size = _chunk_size(len(moves), len(totals.sizes), rows)
    return reduce(Totals.plus, map_chunks(move_chunk, len(moves), size) or [totals])


def _chunk_size(count: int, clusters: int, rows: AnyMatrix) -> int:
    """Chooses how many of `count` rows make a chunk that is worth totals of its own."""
    return max(count // 8 + 1, 16 * clusters, 2**20 // (rows.shape[1] + 16))


def _no_totals(clusters: int, width: int) -> Totals:
    high, low = np.zeros((2, clusters, width + 1))
    return Totals(high, low, np.zeros(clusters, np.int64))


@kernel
def _add_rows(
    totals: Totals, rows: Matrix32, spare: Floats, weights: Floats, labels: Ints32
) -> None:
    for row in range(len(rows)):
        weight = weights[row] if len(weights) else 1.0
        _add(totals, labels[row], read_row(rows, spare, row), weight, 1)


@kernel
def _move_rows(
    totals: Totals, rows: Matrix32, spare: Floats, weights: Floats, labels: Ints32, moves: Ints
) -> None:
    for position, move in enumerate(moves):
        row, ahead = move & 0xFFFFFFFF, moves[min(position + 12, len(moves) - 1)] & 0xFFFFFFFF
        prefetch_row(rows, ahead)
        prefetch(labels, ahead)
        values, weight = read_row(rows, spare, row), weights[row] if len(weights) else 1.0
        _add(totals, move >> 32, values, -weight, -1)
        _add(totals, labels[row], values, weight, 1)


@inline
def _add(totals: Totals, cluster: int, row: Floats, weight: float, count: int) -> None:
    high, low, width = totals.high[cluster], totals.low[cluster], len(row)
    for column in range(width):
        high[column], lost = _two_sum(high[column], weight * row[column])
        low[column] += lost
    high[width], lost = _two_sum(high[width], weight)
    low[width] += lost
    totals.sizes[cluster] += count


def _exact_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """Returns a + b as it rounds, and what the rounding lost (Knuth's two-sum)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


_two_sum = inline(_exact_sum)


@kernel
def _divide(totals: Totals, means: Matrix) -> None:
    """Divides sums by weights with one rounding, so that the mean of identical rows is that row."""
    for cluster in range(len(means)):
        weight = totals.high[cluster, -1] + totals.low[cluster, -1]
        for column in range(means.shape[1]):
            total, rest = _two_sum(totals.high[cluster, column], totals.low[cluster, column])
            mean = total / weight
            mean += (_fused_multiply_add(-mean, weight, total) + rest) / weight
            means[cluster, column] = mean if totals.sizes[cluster] else 0.0


@instruction(same_types)
def _fused_multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fma(a, b, c)
