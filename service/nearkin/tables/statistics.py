"""What is known of each column's numbers. Those of partitions merge into those of the whole."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import AnyMatrix, Floats, Ints, Matrix, Matrix32, aligned, widened
from nearkin.kernels.jit import kernel
from nearkin.kernels.rows import read_row, readable
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.threads import map_chunks

_CHUNK_CELLS = 2**18  # small enough to be in the cache for the second pass
_MEDIAN_CELLS, _MEDIAN_ROWS = 2**18, 500
_LANES = 64
_MEAN = 3  # its row among the moments, which are in the order of the fields


@dataclass(frozen=True, eq=False)
class Statistics:
    """One value a column, blanks left out. A large table's medians are those of a sample."""

    count: Floats
    low: Floats
    high: Floats
    mean: Floats
    squares: Floats  # the sum of squared deviations from the mean
    median: Floats
    exact_median: bool

    @classmethod
    def of(cls, rows: AnyMatrix) -> "Statistics":
        """Measures each column of a matrix."""
        width = max(rows.shape[1], 1)

        # Narrow rows are laid side by side, so that the kernel's inner loop fills a vector.
        fold = max(1, min(_LANES // width, len(rows) // 256))
        folded = len(rows) - len(rows) % fold

        def measure(block: AnyMatrix, fold: int) -> list[Matrix]:
            moments = aligned(6, fold * rows.shape[1], dtype=np.float64, zeros=True)
            _measure(*readable(block.reshape(len(block) // fold, fold * rows.shape[1])), moments)
            return np.hsplit(moments[:5], fold) if fold > 1 else [moments[:5]]

        step = fold * max(64, _CHUNK_CELLS // (fold * width))
        parts = map_chunks(lambda start, stop: _pool(measure(rows[start:stop], fold)), folded, step)
        moments = _pool(parts + (measure(rows[folded:], 1) if folded < len(rows) else []))
        size = max(_MEDIAN_ROWS, _MEDIAN_CELLS // width)
        exact = len(rows) <= size
        with scratch():
            reserve(17 * width * min(len(rows), size), "Finding the medians")
            rng = np.random.default_rng(0)
            sample = rows if exact else rows.take(rng.integers(len(rows), size=size), axis=0)
            median = medians(sample)
        return cls._of(moments, np.where(np.isnan(median), moments[_MEAN], median), exact)

    @classmethod
    def merge(cls, parts: Sequence["Statistics"]) -> "Statistics":
        """Gives the statistics of all these rows. The median is the weighted middle of theirs."""
        if len(parts) == 1:
            return parts[0]
        counts = np.array([part.count for part in parts])
        counts[:, ~counts.any(axis=0)] = 1
        middles = np.array([part.median for part in parts])
        median = np.quantile(middles, 0.5, axis=0, weights=counts, method="inverted_cdf")
        return cls._of(_pool([part._moments() for part in parts]), median, False)

    @classmethod
    def _of(cls, moments: Matrix, median: Floats, exact: bool) -> "Statistics":
        count, low, high, mean, squares = moments
        return cls(count, low, high, mean, squares, median, exact)

    def take(self, columns: Ints) -> "Statistics":
        """Gives the statistics of these columns alone."""
        moments = self._moments().take(columns, axis=1)
        return self._of(moments, self.median[columns], self.exact_median)

    def filled(self, total: int, fills: Floats) -> "Statistics":
        """Gives the statistics of `total` rows, once each blank holds its column's fill."""
        gapped = self.count < total
        ends = (np.where(gapped, fills, end) for end in (self.low, self.high))
        added = np.array([total - self.count, *ends, fills, np.zeros(len(fills))])
        return self._of(_pool([self._moments(), added]), self.median, self.exact_median)

    def _moments(self) -> Matrix:
        return np.array([self.count, self.low, self.high, self.mean, self.squares])

    @property
    def deviation(self) -> Floats:
        """Gives each column's standard deviation."""
        variance = np.abs(self.squares) / np.maximum(self.count, 1)
        return np.where(self.high > self.low, np.sqrt(variance), 0)


def medians(rows: AnyMatrix) -> Floats:
    """Gives each column's median, blanks left out."""
    columns = np.array(rows.T, order="C")
    columns.sort()  # NaN goes last
    filled = len(rows) - np.isnan(columns).sum(axis=1)
    each = np.arange(len(columns))
    return widened(columns[each, (filled - 1) // 2]) / 2 + widened(columns[each, filled // 2]) / 2


def quantiles(rows: Matrix, shares: Sequence[float]) -> Matrix:
    """Gives these quantiles of each column, which must have no blanks."""
    return np.quantile(np.sort(rows.T), shares, axis=1)  # sorting first is several times as quick


def _pool(parts: list[Matrix]) -> Matrix:
    """Gives the moments of a union, by Chan's formula."""
    if len(parts) == 1:
        return parts[0]
    count, low, high, mean, squares = np.stack(parts, axis=1)
    total = count.sum(axis=0)
    origin = np.take_along_axis(mean, count.argmax(axis=0)[None], axis=0)[0]
    with np.errstate(over="ignore", invalid="ignore"):
        centre = origin + (count * (mean - origin)).sum(axis=0) / np.maximum(total, 1)
        spread = (squares + count * (mean - centre) ** 2).sum(axis=0)
    return np.array([total, low.min(axis=0), high.max(axis=0), centre, spread])


@kernel
def _measure(rows: Matrix32, spare: Floats, moments: Matrix) -> None:
    """Finds the moments in two passes. The second also corrects the mean for its rounding."""
    count, low, high = moments[0], moments[1], moments[2]
    mean, squares, drift = moments[3], moments[4], moments[5]
    width = len(spare)
    for column in range(width):
        low[column], high[column] = np.inf, -np.inf
    for row in range(len(rows)):
        values = read_row(rows, spare, row)
        for column in range(width):
            value = values[column]
            count[column] += 1.0 if value == value else 0.0
            mean[column] += value if value == value else 0.0
            low[column] = value if value < low[column] else low[column]
            high[column] = value if value > high[column] else high[column]
    for column in range(width):
        constant = low[column] == high[column]
        mean[column] = low[column] if constant else mean[column] / max(count[column], 1.0)
    for row in range(len(rows)):
        values = read_row(rows, spare, row)
        for column in range(width):
            gap = values[column] - mean[column]
            gap = gap if gap == gap else 0.0
            drift[column] += gap
            squares[column] += gap * gap
    for column in range(width):
        correction = drift[column] / max(count[column], 1.0)
        mean[column] += correction
        squares[column] -= correction * drift[column]
