"""The graph that links every pair of distinct rows, more weakly the farther apart they are."""

import math

import numpy as np

from nearkin.base.graph import Graph
from nearkin.base.unique_rows import UniqueRows
from nearkin.runtime.tasks import checkpoint
from nearkin.search.metrics import Metric
from nearkin.search.nearest import Neighbours

_FAINT = 1e-12  # a weight below this is left out, unless it is to one of a row's nearest


def gamma_for(found: Neighbours) -> float:
    """Chooses the gamma that gives a weight of 1 / e at the median distance to a last neighbour."""
    return 1 / max(float(np.median(found.distances[:, -1])), 1e-150) ** 2


def rbf_graph(unique: UniqueRows, found: Neighbours, gamma: float) -> Graph:
    """Links each pair of rows with the weight exp(-gamma x their squared distance)."""
    from scipy.sparse import csr_array

    rows, counts, _ = unique
    radii = found.distances[:, -1]
    step = 1 + 2**20 // (len(rows) * math.isqrt(rows.shape[1]))
    weights, ends = np.empty(len(rows) ** 2), np.empty(len(rows) ** 2, np.int64)
    starts = np.zeros(len(rows) + 1, np.int64)
    for first in range(0, len(rows), step):
        checkpoint(first / len(rows))
        chunk = np.arange(first, min(first + step, len(rows)))
        distances = Metric().between(rows[chunk], rows)
        with np.errstate(over="ignore"):
            block = np.exp(-np.minimum(gamma * distances * distances, 1 - math.log(_FAINT)))
        kept = (block >= _FAINT) | (distances <= np.maximum(radii[chunk, None], radii))
        block *= counts[chunk, None] * counts
        block[chunk - first, chunk] -= counts[chunk]  # a row is tied only to its other copies
        starts[chunk + 1] = starts[first] + np.cumsum(kept.sum(axis=1))
        edges = slice(starts[first], starts[chunk[-1] + 1])
        weights[edges], ends[edges] = block[kept], np.nonzero(kept)[1]
    return csr_array((weights[: starts[-1]], ends[: starts[-1]], starts), (len(rows), len(rows)))
