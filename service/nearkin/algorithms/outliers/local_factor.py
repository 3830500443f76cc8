"""The local outlier factor (Breunig, Kriegel, Ng and Sander 2000), as scikit-learn computes it."""

from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Floats, Matrix
from nearkin.base.contract import Shape
from nearkin.base.indexed import Indexed
from nearkin.messages import Note
from nearkin.runtime.threads import looked_up
from nearkin.search.index import Index, Neighbours, index_memory, reserve_search, search_memory
from nearkin.search.metrics import Metric

_FLOOR = 1e-10  # scikit-learn's, which keeps the density of copies finite
_COPIES = (
    "Some rows have more copies than `n_neighbors`, so the rows beside them get huge scores. "
    "Raise `n_neighbors`, or send `method`: distance."
)


@dataclass(frozen=True, eq=False)
class LocalFactor(Indexed):
    """Holds the training rows, with the distance to each one's last neighbour and its density."""

    rows: Matrix
    metric: Metric
    count: int
    radii: Floats
    densities: Floats

    def score(self, queries: Matrix) -> Floats:
        """Scores new rows. One that equals a training row has that row among its neighbours."""
        reserve_search(queries, 2 * self.count)
        found = self.index.nearest(queries, self.count)
        return _factors(found, self.densities, _densities(found, self.radii))


def fit(
    rows: Matrix, metric: Metric, count: int
) -> tuple[LocalFactor, Floats, Neighbours, tuple[Note, ...]]:
    """Gives the model, each row's factor and neighbours among the other rows, and any note."""
    found = Index(rows, metric).nearest_others(count)
    radii = found.distances[:, -1].copy()
    densities = _densities(found, radii)
    scores = _factors(found, densities, densities)
    notes = (_COPIES,) if not radii.all() and scores.max() > 1e6 else ()
    return LocalFactor(rows, metric, count, radii, densities), scores, found, notes


def memory(shape: Shape, count: int) -> int:
    """Estimates the peak bytes of a fit."""
    return index_memory(*shape) + search_memory(*shape, count + 1) + 18 * shape.rows * count


def _densities(found: Neighbours, radii: Floats) -> Floats:
    """Gives each row's local reachability density."""
    reach = looked_up(radii, found.indices.ravel()).reshape(found.indices.shape)
    densities: Floats = 1 / (np.maximum(reach, found.distances, out=reach).mean(axis=1) + _FLOOR)
    return densities


def _factors(found: Neighbours, densities: Floats, own: Floats) -> Floats:
    """Gives the mean density of each row's neighbours, over the row's own."""
    theirs = looked_up(densities, found.indices.ravel()).reshape(found.indices.shape)
    factors: Floats = theirs.mean(axis=1) / own
    return factors
