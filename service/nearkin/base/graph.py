"""The graph that links each row to its nearest neighbours, as a SciPy sparse matrix."""

from typing import Any

import numpy as np

from nearkin.arrays import Ints
from nearkin.errors import InvalidInput
from nearkin.search.nearest import Neighbours

Graph = Any  # a symmetric `scipy.sparse.csr_array` in which every node has an edge


def neighbour_graph(found: Neighbours, rank: int) -> Graph:
    """Links rows to their neighbours, weighted by local scaling (Zelnik-Manor and Perona 2004).

    A row's spacing is the distance to its neighbour of this rank. A low one sharpens the gaps.
    """
    from scipy.sparse import csr_array

    indices, distances = found
    rows, count = indices.shape
    spacing = np.maximum(distances[:, rank], 1e-150)  # an approximate distance may round to 0
    weights = np.exp(-distances / spacing[:, None] * (distances / spacing[indices]))
    np.maximum(weights, 1e-4, out=weights)  # an outlier hangs on, and does not use up a cluster
    starts = np.arange(0, indices.size + 1, count)
    directed = csr_array((weights.ravel(), indices.ravel(), starts), (rows, rows))
    return directed + directed.T


def neighbour_count(asked: int | str, usual: int, rows: int) -> int:
    """Gives the neighbours that each of `rows` gets: under `auto`, fewer on a small table."""
    return min(asked if isinstance(asked, int) else max(min(rows // 5, usual), 2), rows - 1)


def check_neighbour_count(asked: int | str, rows: int) -> None:
    """Refuses more neighbours than the table has rows."""
    if isinstance(asked, int) and asked > rows:
        raise InvalidInput(
            f"`n_neighbors` is {asked}, but there are only {rows} rows. Lower it, or leave it out."
        )


def component_labels(graph: Graph) -> Ints:
    """Labels each node with its connected component."""
    from scipy.sparse.csgraph import connected_components

    # The same on a symmetric graph, and it saves SciPy a transpose.
    return np.asarray(connected_components(graph, connection="strong")[1], np.int64)
