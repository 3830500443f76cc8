"""The model that most clusterings share: a new row takes the label of its nearest prototype.

Prototypes are centres, core rows or training rows. Their order settles ties, and is kept apart from
the cluster numbers so that numbering by size cannot change who wins one.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base.clustering import NOISE, Assignment
from nearkin.base.indexed import Indexed
from nearkin.lazy import lazy
from nearkin.runtime.memory import reserve
from nearkin.search.embedding import embed
from nearkin.search.metrics import Metric


@dataclass(frozen=True)
class Prototypes(Indexed):
    """Holds labelled rows, of which the nearest decides a new row's cluster."""

    rows: Matrix
    labels: Ints
    metric: Metric
    radius: float | None = None  # a row farther than this from every prototype is noise
    prices: Floats | None = None  # added to each one's squared distance, under size limits

    def predict(self, queries: Matrix) -> Assignment:
        """Gives each query the label of its nearest prototype, and the distance to it."""
        if not (len(self.rows) and len(queries)):
            return Assignment(np.full(len(queries), NOISE), np.full(len(queries), np.nan))
        if self.prices is not None:
            return self._cheapest(queries)
        indices, distances = self.index.nearest(queries, 1)
        labels = self.labels[indices[:, 0]]
        if self.radius is not None:
            labels[distances[:, 0] > self.radius] = NOISE
        return Assignment(labels, distances[:, 0])

    @lazy
    def _lifted(self) -> "Prototypes":
        """Gives the embedded prototypes one more coordinate, whose square is their price."""
        assert self.prices is not None
        heights = np.sqrt(self.prices - self.prices.min())
        points = np.column_stack([embed(self.metric, self.rows), heights])
        return Prototypes(points, np.arange(len(points)), Metric())

    def _cheapest(self, queries: Matrix) -> Assignment:
        reserve(3 * queries.nbytes + 48 * len(queries), "The predictions")
        chosen = self._lifted.predict(np.pad(embed(self.metric, queries), ((0, 0), (0, 1)))).labels
        distances, order = np.empty(len(queries)), np.argsort(chosen)
        for own in np.split(order, np.flatnonzero(np.diff(chosen[order])) + 1):
            distances[own] = self.metric.between(queries[own], self.rows[chosen[own[:1]]])[:, 0]
        return Assignment(self.labels[chosen], distances)
