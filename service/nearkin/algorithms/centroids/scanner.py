"""Exact labels for wide rows in one pass, with no tiles to sort and no bounds to keep.

The rows' codes propose a few centres, and float64 decides among those that their errors leave.
"""

import math

import numpy as np

from nearkin.algorithms.centroids.products import Nearest, codes_of, nearest_centres
from nearkin.algorithms.centroids.tracker import Tracker
from nearkin.arrays import AnyMatrix, Floats, Floats32, Ints, Ints32, Matrix, Matrix32, widened
from nearkin.kernels.jit import kernel
from nearkin.kernels.rows import read_row, readable
from nearkin.runtime.threads import map_chunks
from nearkin.search.metrics import quick_squared_distance
from nearkin.search.sketch import Sketch, Sketcher

_PROPOSED = 8
_IN_DOUBT = -1


class Scanner:
    """Does a `Tracker`'s job by measuring every row against every centre, each time."""

    def __init__(self, rows: AnyMatrix, sketcher: Sketcher, sketch: Sketch) -> None:
        self.rows, self.sketcher, self.sketch = rows, sketcher, sketch
        self.codes = codes_of(sketch.points)
        self.labels, self.passes = np.zeros(len(rows), np.int32), 0
        self.squared = np.empty(len(rows))  # each row's squared distance to its centre
        self.close_calls = np.empty(0, np.int64)  # the rows whose centre did not win clearly

    def follow(self, before: Matrix, centres: Matrix) -> Ints | None:
        """Relabels the rows, as `Tracker.follow` does."""
        labels, (points, error_bounds) = np.empty(len(self.rows), np.int32), self.sketch
        found = nearest_centres(self.codes, self.sketcher.sketch(centres).points, _PROPOSED)
        errors, scale = self.codes.errors + error_bounds, self.sketcher.scale

        def decide_chunk(start: int, stop: int) -> None:
            rows, spare = readable(self.rows)
            _decide(rows, spare, centres, found, errors, scale, start, stop, labels, self.squared)

        map_chunks(decide_chunk, len(labels), 1 + 2**19 // centres.shape[1])
        self.close_calls = doubtful = np.flatnonzero(labels == _IN_DOUBT)
        size = max(len(labels) // 8, 4096)
        for start in range(0, len(doubtful), size):  # a part at a time, as the rows are copied
            rows = widened(self.rows[some := doubtful[start : start + size]])
            exact = Tracker(rows, self.sketcher, Sketch(points[some], error_bounds[some]))
            exact.follow(centres[:0], centres)
            rows -= centres[exact.labels]
            labels[some], self.squared[some] = exact.labels, np.einsum("ij,ij->i", rows, rows)
        changed = np.flatnonzero(labels != self.labels)
        changes = self.labels[changed].astype(np.int64) << 32 | changed
        self.labels, self.passes = labels, self.passes + 1
        return changes if before.shape == centres.shape else None


@kernel
def _decide(
    rows: Matrix32,
    spare: Floats,
    centres: Matrix,
    found: Nearest,
    errors: Floats32,
    scale: float,
    start: int,
    stop: int,
    labels: Ints32,
    squared: Floats,
) -> None:
    """Measures each row's proposed centres, until the next one's code is too far for it to win.

    A row is left in doubt if the proposals run out first, or if two are too close to call.
    """
    margin = 1 + len(spare) * 2.0**-28  # far more than another order of summing can change
    for row in range(start, stop):
        values, label = read_row(rows, spare, row), found.centres[row, 0]
        least = quick_squared_distance(values, centres[label])
        is_sure, has_tie = found.centres.shape[1] == len(centres), False
        for place in range(1, found.centres.shape[1]):
            reach = (math.sqrt(least) * scale + errors[row] + found.error) * (1 + 2.0**-16)
            if found.squares[row, place] > reach * reach:
                is_sure = True
                break
            other = quick_squared_distance(values, centres[found.centres[row, place]])
            has_tie |= not max(other, least) > min(other, least) * margin + 1e-300
            if other < least:
                label, least = found.centres[row, place], other
        labels[row], squared[row] = label if is_sure and not has_tie else _IN_DOUBT, least
