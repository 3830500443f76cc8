"""The rows that one process holds, and what k-means asks about them.

Every answer depends on the arguments alone. The state kept between calls only makes the next one
quicker, so a part that is lost can be made again.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from nearkin.algorithms.centroids.totals import Totals, add_rows, move_rows, no_totals
from nearkin.algorithms.centroids.tracker import Tracker
from nearkin.arrays import Floats, Ints, Ints32, Matrix
from nearkin.kernels.jit import kernel
from nearkin.kernels.pool import map_chunks
from nearkin.search.copies import distinct_rows
from nearkin.search.metrics import Metric, quick_squared_distance
from nearkin.search.sketch import Sketcher

UNWEIGHTED = np.empty(0)


class Drawn(NamedTuple):
    rows: Matrix
    weights: Floats


class Strays(NamedTuple):
    """Distinct rows far from their centres, the farthest first."""

    rows: Matrix
    weights: Floats
    labels: Ints32
    squared: Floats


class Part:
    def __init__(
        self, rows: Matrix, weights: Floats = UNWEIGHTED, sketcher: Sketcher | None = None
    ) -> None:
        """`weights`, if there are any, are all above 0."""
        self.rows, self.weights = rows, weights
        self.sketcher = sketcher or Sketcher.learn(Metric(), rows, project=False)
        self.tracker = Tracker(rows, self.sketcher)
        self._errors: Floats | None = None

    def subset(self, chosen: Ints | slice) -> "Part":
        rows = self.rows[chosen] if isinstance(chosen, slice) else self.rows.take(chosen, axis=0)
        return Part(rows, self.weights[chosen] if len(self.weights) else UNWEIGHTED, self.sketcher)

    def labels(self, centres: Matrix) -> Ints32:
        """Valid until the next call with other centres."""
        known = self.tracker.centres
        if centres is not known and not np.array_equal(centres, known):
            self._assign(centres)
        return self.tracker.labels

    def usefulness(self, centres: Matrix) -> Floats:
        """How much the inertia would grow without each centre, in some unit."""
        self.labels(centres)
        return self.by_cluster(centres, self.tracker.gaps())

    def totals(self, centres: Matrix) -> Totals:
        """Valid until the next call with other centres."""
        self.labels(centres)
        return self._totals

    def errors(self, centres: Matrix) -> Floats:
        """Each cluster's weighted sum of squared distances."""
        return self.by_cluster(centres, self._squared_errors(centres))

    def scatter(self, point: Floats) -> float:
        """The weighted sum of squared distances to one point."""
        squared = self._squared_to(point[None], np.zeros(len(self.rows), np.int32))
        return float(self._weighted(squared).sum())

    def by_cluster(self, centres: Matrix, values: Floats) -> Floats:
        return np.bincount(self.labels(centres), self._weighted(values), len(centres))  # type: ignore[return-value]

    def strays(self, centres: Matrix, count: int) -> Strays:
        squared = self._squared_errors(centres)
        looked_at = min(64 * count, len(squared))  # more than `count`, as many may be copies
        far = np.sort(np.argpartition(squared, -looked_at)[-looked_at:])
        far = far[np.argsort(-squared[far], kind="stable")]
        far = far[distinct_rows(self.rows[far]).first[:count]]
        return Strays(self.rows[far], self._weights_of(far), self.tracker.labels[far], squared[far])

    def at_random(self, share: float, rng: np.random.Generator) -> Drawn:
        """That share of the rows, weighted to stand for all."""
        count = min(int(share * len(self.rows)) + 1, len(self.rows))
        chosen = np.sort(rng.choice(len(self.rows), count, replace=False, shuffle=False))
        return Drawn(self.rows[chosen], self._weights_of(chosen) * (len(self.rows) / count))

    def draw(
        self, centres: Matrix, per_error: float, per_weight: Floats, rng: np.random.Generator
    ) -> Drawn:
        """A row's chance is its weight * (`per_error` * its error + `per_weight[its label]`)."""
        shares = self._squared_errors(centres) * per_error
        shares += per_weight.take(self.tracker.labels)
        shares = self._weighted(shares)
        _draw(shares, self.tracker.labels, rng.random(len(centres)), rng.random(4096))
        chosen = np.flatnonzero(shares)
        return Drawn(self.rows[chosen], self._weights_of(chosen) * shares[chosen])

    def _assign(self, centres: Matrix) -> None:
        self._errors, changes, rows = None, self.tracker.follow(centres), len(self.rows)
        if changes is None:
            size = max(rows // 4 + 1, 2**19 // (centres.shape[1] + 24))
            sums = map_chunks(lambda *span: self._sum(len(centres), *span), rows, size)
            self._totals = reduce(Totals.plus, sums)
        else:
            move_rows(self._totals, self.rows, self.weights, self.tracker.labels, changes)

    def _sum(self, count: int, start: int, stop: int) -> Totals:
        totals, span = no_totals(count, self.rows.shape[1]), slice(start, stop)
        add_rows(totals, self.rows[span], self.weights[span], self.tracker.labels[span])
        return totals

    def _squared_errors(self, centres: Matrix) -> Floats:
        labels = self.labels(centres)
        if self._errors is None:
            self._errors = self._squared_to(centres, labels)
        return self._errors

    def _squared_to(self, centres: Matrix, labels: Ints32) -> Floats:
        squared = np.empty(len(labels))
        map_chunks(
            lambda a, b: _measure_errors(self.rows[a:b], centres, labels[a:b], squared[a:b]),
            len(labels),
            1 + 2**20 // (centres.shape[1] + 4),
        )
        return squared

    def _weighted(self, values: Floats) -> Floats:
        return values * self.weights if len(self.weights) else values

    def _weights_of(self, rows: Ints) -> Floats:
        return self.weights[rows] if len(self.weights) else np.ones(len(rows))


@kernel
def _measure_errors(rows: Matrix, centres: Matrix, labels: Ints32, squared: Floats) -> None:
    for row in range(len(rows)):
        squared[row] = quick_squared_distance(rows[row], centres[labels[row]])


@kernel
def _draw(chances: Floats, labels: Ints32, waits: Floats, dice: Floats) -> None:
    """Turns chances into the weights of the rows drawn, and 0 for the rest.

    Each cluster takes a row whenever its chances have added up to about 1, which is steadier
    than a coin for each row.
    """
    throws = 0
    for row in range(len(chances)):
        chance, label = chances[row], labels[row]
        if chance >= 1:
            chances[row] = 1.0
            continue
        waits[label] -= chance
        chances[row] = 0.0
        while waits[label] < 0:
            chances[row] += 1 / chance
            waits[label] += 0.5 + dice[throws % len(dice)]
            throws += 1
