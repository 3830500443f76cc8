"""The model that most clusterings share: a new row takes the label of its nearest prototype.

Prototypes are centres, core rows or training rows. Their order settles ties, and is kept apart from
the cluster numbers so that numbering by size cannot change who wins one.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Ints, Matrix
from nearkin.base.clustering import NOISE, Assignment
from nearkin.base.indexed import Indexed
from nearkin.search.metrics import Metric


@dataclass(frozen=True)
class Prototypes(Indexed):
    """Holds labelled rows, of which the nearest decides a new row's cluster."""

    rows: Matrix
    labels: Ints
    metric: Metric
    radius: float | None = None  # a row farther than this from every prototype is noise

    def predict(self, queries: Matrix) -> Assignment:
        """Gives each query the label of its nearest prototype, and the distance to it."""
        if not (len(self.rows) and len(queries)):
            return Assignment(np.full(len(queries), NOISE), np.full(len(queries), np.nan))
        indices, distances = self.index.nearest(queries, 1)
        labels = self.labels[indices[:, 0]]
        if self.radius is not None:
            labels[distances[:, 0] > self.radius] = NOISE
        return Assignment(labels, distances[:, 0])
