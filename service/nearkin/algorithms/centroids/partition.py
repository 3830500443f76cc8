"""The rows that one process holds, and the statistics that k-means needs of them.

Every result depends on the arguments alone. The state kept between calls only makes the next one
quicker, so a partition that is lost can be made again.
"""

import operator
from functools import reduce
from typing import NamedTuple

import numpy as np

from nearkin.algorithms.centroids.groups import GroupTracker, new_tracker
from nearkin.algorithms.centroids.scanner import Scanner
from nearkin.algorithms.centroids.totals import Totals, apply_moves, totals_of
from nearkin.algorithms.centroids.tracker import Tracker
from nearkin.arrays import AnyMatrix, Floats, Ints, Ints32, Matrix, Matrix32, widened
from nearkin.kernels.jit import kernel
from nearkin.kernels.rows import read_row, readable
from nearkin.runtime.threads import map_chunks
from nearkin.search.copies import distinct_rows
from nearkin.search.metrics import Metric, quick_squared_distance
from nearkin.search.quantisation import WIDE
from nearkin.search.sketch import Sketcher

UNWEIGHTED = _NOT_KEPT = np.empty(0)
_NO_CENTRES = np.empty((0, 0))
_SCANS = 8  # passes over wide rows, which cost about as much as setting up tiles and bounds


class WeightedSample(NamedTuple):
    """Holds sampled rows, with weights that make them stand for all rows."""

    rows: Matrix
    weights: Floats


class FarthestPoints(NamedTuple):
    """Holds distinct rows that are far from their centres, the farthest first."""

    rows: Matrix
    weights: Floats
    labels: Ints32
    squared: Floats


class PointPartition:
    """Assigns one partition's rows to centres, and sums them up by cluster."""

    def __init__(
        self, rows: AnyMatrix, weights: Floats = UNWEIGHTED, sketcher: Sketcher | None = None
    ) -> None:
        """Sketches the rows. `weights`, if there are any, must all be above 0."""
        self.rows, self.weights = rows, weights
        self.sketcher = sketcher or Sketcher.learn(Metric(), rows, project=False)
        self.sketch = self.sketcher.sketch(rows)
        kind = Scanner if rows.shape[1] in WIDE else new_tracker
        self.tracker: Scanner | Tracker | GroupTracker = kind(rows, self.sketcher, self.sketch)
        self._centres = _NO_CENTRES
        self._errors: Floats | None = None

    def labels(self, centres: Matrix) -> Ints32:
        """Finds each row's nearest centre. A call with other centres overwrites the result."""
        if centres is not self._centres and not np.array_equal(centres, self._centres):
            self._assign(centres)
        return self.tracker.labels

    def means_of(self, labels: Ints32, count: int) -> Matrix:
        """Computes the means of a proposed clustering, from which the next call then goes on."""
        self._centres, totals = _NO_CENTRES, totals_of(count, self.rows, self.weights, labels)
        if isinstance(self.tracker, Scanner):
            self.tracker.labels, self._totals = labels, totals
            self._centres = np.full((count, self.rows.shape[1]), np.nan)  # equal to no centres
        return totals.means()

    def scanned(self, centres: Matrix) -> Scanner | None:
        """Gives the scanner, if it is one that labelled the rows last, and for these centres."""
        is_current = np.array_equal(centres, self._centres)
        return self.tracker if is_current and isinstance(self.tracker, Scanner) else None

    def utility(self, centres: Matrix) -> Floats:
        """Computes how much the inertia would grow without each centre, up to a common factor."""
        tracker = self._tiled()
        labels = self.labels(centres)
        return np.bincount(labels, self._weighted(tracker.margins()), len(centres))  # type: ignore[return-value]

    def totals(self, centres: Matrix) -> Totals:
        """Sums each cluster's rows. A call with other centres overwrites the result."""
        self.labels(centres)
        return self._totals

    def errors(self, centres: Matrix) -> Floats:
        """Computes each cluster's weighted sum of squared distances to its centre."""
        labels = self.labels(centres)
        if self._errors is None:
            self._errors = self._measure(centres, labels, _NOT_KEPT)
        return self._errors

    def scatter(self, point: Floats) -> float:
        """Computes the weighted sum of squared distances from all rows to one point."""
        return float(self._measure(point[None], np.zeros(len(self.rows), np.int32), _NOT_KEPT)[0])

    def farthest_points(self, centres: Matrix, count: int) -> FarthestPoints:
        """Finds up to `count` distinct rows that are farthest from their centres."""
        squared = self._squared_errors(centres)
        looked_at = min(64 * count, len(squared))  # more than `count`, as many may be copies
        far = np.sort(np.argpartition(squared, -looked_at)[-looked_at:])
        far = far[np.argsort(-squared[far], kind="stable")]
        far = far[distinct_rows(self.rows[far]).first[:count]]
        return FarthestPoints(*self._sample(far, 1.0), self.tracker.labels[far], squared[far])

    def at_random(self, share: float, rng: np.random.Generator) -> WeightedSample:
        """Samples that share of the rows uniformly, weighted to stand for all."""
        count = min(int(share * len(self.rows)) + 1, len(self.rows))
        chosen = np.sort(rng.choice(len(self.rows), count, replace=False, shuffle=False))
        return self._sample(chosen, len(self.rows) / count)

    def draw(
        self, centres: Matrix, per_error: float, per_weight: Floats, rng: np.random.Generator
    ) -> WeightedSample:
        """Samples rows by importance, weighted to stand for all.

        A row's chance is its weight * (`per_error` * its squared error + `per_weight[its label]`).
        """
        shares = self._squared_errors(centres) * per_error
        shares += per_weight.take(self.tracker.labels)
        shares = self._weighted(shares)
        _draw(shares, self.tracker.labels, rng.random(len(centres)), rng.random(4096))
        chosen = np.flatnonzero(shares)
        return self._sample(chosen, shares[chosen])

    def _assign(self, centres: Matrix) -> None:
        if isinstance(self.tracker, Scanner) and self.tracker.passes == _SCANS:
            self._tiled()
        before, self._centres = self._centres, _NO_CENTRES  # in case this is cancelled halfway
        self._errors, changes = None, self.tracker.follow(before, centres)
        rows, weights, labels = self.rows, self.weights, self.tracker.labels
        if changes is None:
            self._totals = totals_of(len(centres), rows, weights, labels)
        else:
            self._totals = apply_moves(self._totals, rows, weights, labels, changes)
        if isinstance(self.tracker, Scanner):
            self._errors = np.bincount(labels, self._weighted(self.tracker.squared), len(centres))  # type: ignore[assignment]
        self._centres = centres

    def _tiled(self) -> Tracker | GroupTracker:
        """Gives the tracker, which first takes a scanner's place."""
        if isinstance(self.tracker, Scanner):
            self._centres = _NO_CENTRES
            self.tracker = new_tracker(self.rows, self.sketcher, self.sketch)
        return self.tracker

    def _squared_errors(self, centres: Matrix) -> Floats:
        labels, squared = self.labels(centres), np.empty(len(self.rows))
        self._errors = self._measure(centres, labels, squared)
        return squared

    def _measure(self, centres: Matrix, labels: Ints32, squared: Floats) -> Floats:
        def measure_chunk(start: int, stop: int) -> Floats:
            span, errors = slice(start, stop), np.zeros(len(centres))
            rows, weights = self.rows[span], self.weights[span]
            _measure_errors(*readable(rows), weights, centres, labels[span], squared[span], errors)
            return errors

        size = len(centres) + 2**20 // (centres.shape[1] + 4)
        return reduce(operator.add, map_chunks(measure_chunk, len(self.rows), size))

    def _weighted(self, values: Floats) -> Floats:
        return values * self.weights if len(self.weights) else values

    def _sample(self, rows: Ints, factors: Floats | float) -> WeightedSample:
        """Takes these rows, with their weights multiplied by `factors`."""
        weights = self.weights[rows] if len(self.weights) else np.ones(len(rows))
        return WeightedSample(widened(self.rows[rows]), weights * factors)


@kernel
def _measure_errors(
    rows: Matrix32,
    spare: Floats,
    weights: Floats,
    centres: Matrix,
    labels: Ints32,
    squared: Floats,
    errors: Floats,
) -> None:
    """Adds up squared errors by cluster. `weights` and `squared` may be empty."""
    for row in range(len(rows)):
        label = np.uint32(labels[row])
        error = quick_squared_distance(read_row(rows, spare, row), centres[label])
        errors[label] += error * weights[row] if len(weights) else error
        if len(squared):
            squared[row] = error


@kernel
def _draw(chances: Floats, labels: Ints32, waits: Floats, uniforms: Floats) -> None:
    """Turns chances into the weights of the rows drawn, and 0 for the rest.

    Each cluster takes a row whenever its chances have added up to about 1, which is steadier
    than a coin for each row.
    """
    draws = 0
    for row in range(len(chances)):
        chance, label = chances[row], labels[row]
        if chance >= 1:
            chances[row] = 1.0
            continue
        waits[label] -= chance
        chances[row] = 0.0
        while waits[label] < 0:
            chances[row] += 1 / chance
            waits[label] += 0.5 + uniforms[draws % len(uniforms)]
            draws += 1
