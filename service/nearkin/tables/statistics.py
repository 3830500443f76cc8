"""What is known of each column's numbers. The statistics of parts merge into those of the whole."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.kernels.jit import kernel
from nearkin.kernels.pool import map_chunks

_CHUNK_CELLS = 2**17  # small enough to be in the cache for the second pass
_MEDIAN_CELLS, _MEDIAN_ROWS = 2**18, 1000
_COUNT, _LOW, _HIGH, _MEAN, _SQUARES = range(5)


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
    def of(cls, rows: Matrix) -> "Statistics":
        width = max(rows.shape[1], 1)

        def measure(start: int, stop: int) -> Matrix:
            moments = np.zeros((5, rows.shape[1]))
            _measure(rows[start:stop], moments)
            return moments

        moments = _pool(map_chunks(measure, len(rows), max(64, _CHUNK_CELLS // width)))
        size = max(_MEDIAN_ROWS, _MEDIAN_CELLS // width)
        exact = len(rows) <= size
        sample = rows if exact else rows[np.random.default_rng(0).integers(len(rows), size=size)]
        median = medians(sample)
        return cls._of(moments, np.where(np.isnan(median), moments[_MEAN], median), exact)

    @classmethod
    def merge(cls, parts: Sequence["Statistics"]) -> "Statistics":
        """The median becomes the middle one of the parts', each weighted by its count."""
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
        moments = self._moments().take(columns, axis=1)
        return self._of(moments, self.median[columns], self.exact_median)

    def filled(self, total: int, with_median: bool) -> "Statistics":
        """Of `total` rows, once each blank holds its column's mean or median."""
        fill = self.median if with_median else self.mean
        added = np.array([total - self.count, self.low, self.high, fill, np.zeros(len(fill))])
        return self._of(_pool([self._moments(), added]), self.median, self.exact_median)

    def _moments(self) -> Matrix:
        return np.array([self.count, self.low, self.high, self.mean, self.squares])

    @property
    def deviation(self) -> Floats:
        return np.where(self.high > self.low, np.sqrt(self.squares / np.maximum(self.count, 1)), 0)


def medians(rows: Matrix) -> Floats:
    """Each column's median, blanks left out."""
    columns = np.array(rows.T, order="C")
    columns.sort()  # NaN goes last
    filled = len(rows) - np.isnan(columns).sum(axis=1)
    each = np.arange(len(columns))
    middle: Floats = columns[each, (filled - 1) // 2] / 2 + columns[each, filled // 2] / 2
    return middle


def _pool(parts: list[Matrix]) -> Matrix:
    """Chan's formula for the moments of a union."""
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
def _measure(rows: Matrix, moments: Matrix) -> None:
    """Two passes, the second of which also corrects the mean for its rounding."""
    for column in range(rows.shape[1]):
        count = total = 0.0
        low, high = np.inf, -np.inf
        for row in range(len(rows)):
            value = rows[row, column]
            if value == value:
                count += 1
                total += value
                low = value if value < low else low
                high = value if value > high else high
        mean = low if low == high else total / count if count else 0.0
        drift = squares = 0.0
        for row in range(len(rows)):
            gap = rows[row, column] - mean
            if gap == gap:
                drift += gap
                squares += gap * gap
        moments[_COUNT, column], moments[_LOW, column], moments[_HIGH, column] = count, low, high
        if count:
            moments[_MEAN, column] = mean + drift / count
            moments[_SQUARES, column] = max(squares - drift * drift / count, 0.0)
