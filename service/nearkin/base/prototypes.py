"""The model that most clusterings share: a new row takes the label of its nearest landmark.

Prototypes are centres, core rows or training rows. Their order settles ties, and is kept apart from
the cluster numbers so that numbering by size cannot change who wins one.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Ints, Matrix
from nearkin.base.contract import NOISE, Assignment
from nearkin.lazy import lazy
from nearkin.search.index import Index
from nearkin.search.metrics import Metric


@dataclass(frozen=True)
class Prototypes:
    rows: Matrix
    labels: Ints
    metric: Metric
    reach: float | None = None  # a row farther than this from every landmark is noise

    @lazy
    def index(self) -> Index:
        return Index(self.rows, self.metric)


def place(model: Prototypes, queries: Matrix) -> Assignment:
    if not len(model.rows):
        return Assignment(np.full(len(queries), NOISE), np.full(len(queries), np.nan))
    indices, distances = model.index.nearest(queries, 1)
    labels = model.labels[indices[:, 0]]
    if model.reach is not None:
        labels[distances[:, 0] > model.reach] = NOISE
    return Assignment(labels, distances[:, 0])
