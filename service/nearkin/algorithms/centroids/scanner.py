"""Exact labels for wide rows by one pass of matrix products, which needs no preparation."""

import numpy as np

from nearkin.algorithms.centroids.products import nearest_centres, product_error, squared_lengths
from nearkin.algorithms.centroids.tracker import Tracker
from nearkin.arrays import Floats, Ints, Matrix
from nearkin.search.sketch import Sketch, Sketcher

_TRUSTED = 1e13  # a distance beyond this may have been clamped


class Scanner:
    """Does a `Tracker`'s job by measuring every row against every centre, each time."""

    def __init__(self, rows: Matrix, sketcher: Sketcher, sketch: Sketch) -> None:
        self.rows, self.sketcher, self.sketch = rows, sketcher, sketch
        self.lengths = squared_lengths(sketch.points)
        self.labels, self.passes = np.zeros(len(rows), np.int32), 0

    def follow(self, before: Matrix, centres: Matrix) -> Ints | None:
        """Relabels the rows, as `Tracker.follow` does. A tracker takes the rows left in doubt."""
        (points, error_bounds), sketched = self.sketch, self.sketcher.sketch(centres).points
        found = nearest_centres(
            points, self.lengths, sketched, 2, np.ones(len(centres), np.float32)
        )
        labels, (nearest, second) = found.centres[:, 0].copy(), found.squares[:, [0, -1]].T
        error = product_error(points.shape[1])
        upper = nearest + 2 * error * (self.lengths + squared_lengths(sketched)[labels])
        reach = (np.sqrt(upper) + 2 * error_bounds) * (1 + 3 * error)
        doubtful = np.flatnonzero(~((reach * reach < second) & (reach < _TRUSTED)))
        self._margins = (second - nearest).astype(np.float64)
        size = max(len(labels) // 8, 4096)  # which bounds the copies
        for start in range(0, len(doubtful) if len(centres) > 1 else 0, size):
            some = doubtful[start : start + size]
            exact = Tracker(
                self.rows[some], self.sketcher, Sketch(points[some], error_bounds[some])
            )
            exact.follow(centres[:0], centres)
            labels[some] = exact.labels
        changed = np.flatnonzero(labels != self.labels)
        changes = self.labels[changed].astype(np.int64) << 32 | changed
        self.labels, self.passes = labels, self.passes + 1
        return changes if before.shape == centres.shape else None

    def margins(self) -> Floats:
        """Gives each row's squared distance to its second centre less that to its own, roughly."""
        return self._margins
