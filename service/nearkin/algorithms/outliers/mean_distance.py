"""Scores a row by its mean distance to its nearest rows (Angiulli and Pizzuti 2002).

A few neighbours miss outliers that come in groups, so the count is usually a share of the table.
The same share of a sample gives that wide view at a fixed cost for each row.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.algorithms.outliers.scan import Scan
from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base.contract import Shape
from nearkin.base.indexed import Indexed
from nearkin.base.sampling import stratified_sample
from nearkin.lazy import lazy
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.tasks import checkpoint, stage
from nearkin.runtime.threads import map_chunks, thread_count
from nearkin.search.copies import distinct_rows
from nearkin.search.index import index_memory, search_memory
from nearkin.search.metrics import Metric

_FEWEST_ROWS, _FEWEST_NEIGHBOURS = 1000, 100  # that a sample leaves
_MOST_SCANNED = 1024  # more rows than this are searched through the index
_BATCH = 4096  # rows that are searched at a time


@dataclass(frozen=True, eq=False)
class MeanDistance(Indexed):
    """Holds the reference rows, and how many of them a score averages over.

    A query that equals a reference row is taken to be that row, and is not its own neighbour. So a
    row scores alike in the fit and in a prediction, inside the sample or not.
    """

    rows: Matrix
    metric: Metric
    count: int

    def score(self, queries: Matrix, *, report: bool = False) -> Floats:
        """Scores each row. With `report`, the work is this stage's progress."""
        scores = np.full(len(queries), np.nan)
        with scratch():
            reserve(_working_memory(Shape(*queries.shape)), "Scoring the rows")
            if scan := self._scan:

                def scan_chunk(start: int, stop: int) -> None:
                    scores[start:stop] = scan.mean_distances(queries[start:stop], self.count)

                map_chunks(scan_chunk, len(queries), _chunk(queries.shape[1]), report=report)
        left = np.flatnonzero(np.isnan(scores))  # which float32 cannot decide
        for start in range(0, len(left), _BATCH):
            checkpoint(start / len(left) if report else 0.0)
            batch = left[start : start + _BATCH]
            scores[batch] = self._exact(queries[batch])
        return scores

    def _exact(self, queries: Matrix) -> Floats:
        index, (first, inverse) = self.index, distinct_rows(queries)
        with scratch(), stage(0.0, 0.0):
            reserve(search_memory(len(first), queries.shape[1], 2 * self.count), "Scoring")
            distances = index.nearest(queries[first], self.count + 1).distances
        others = np.where(distances[:, :1] == 0, distances[:, 1:], distances[:, :-1])
        scores: Floats = others.mean(axis=1)[inverse]
        return scores

    @lazy
    def _scan(self) -> Scan | None:
        return Scan.of(self.rows, self.metric) if len(self.rows) <= _MOST_SCANNED else None


def references(rows: Matrix, count: int, seed: int) -> tuple[Ints, int]:
    """Chooses the reference rows, and how many of them stand for `count` rows of the table."""
    size, count = _sizes(len(rows), count)
    return np.arange(size) if size == len(rows) else stratified_sample(rows, size, seed), count


def memory(shape: Shape, count: int) -> int:
    """Estimates the peak bytes of a fit."""
    size, count = _sizes(shape.rows, count)
    batch = min(shape.rows, _BATCH)
    searching = index_memory(size, shape.columns) + search_memory(batch, shape.columns, 2 * count)
    return searching + 8 * shape.columns * (size + 2 * batch) + _working_memory(shape)


def _sizes(rows: int, count: int) -> tuple[int, int]:
    """Gives the size of the sample, and the same share of it as `count` is of the rows."""
    size = min(max(_FEWEST_ROWS, rows * _FEWEST_NEIGHBOURS // count), rows)
    return size, min(round(count * size / rows), size - 1)


def _chunk(columns: int) -> int:
    return int(np.clip(2**14 // columns, 64, 512))


def _working_memory(shape: Shape) -> int:
    chunks = min(shape.rows, thread_count() * _chunk(shape.columns))
    return (chunks + _MOST_SCANNED) * 28 * shape.columns + 2**18
