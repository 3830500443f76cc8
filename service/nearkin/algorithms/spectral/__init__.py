"""Spectral clustering (Shi and Malik 2000): k-means on the lowest modes of a graph of the rows."""

from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from nearkin.algorithms import contract, kmeans
from nearkin.algorithms.agnes.single import single_linkage
from nearkin.algorithms.clusters import centres_of, numbering
from nearkin.algorithms.contract import (
    Algorithm,
    Auto,
    Count,
    Fit,
    Holds,
    Positive,
    Shape,
    Training,
)
from nearkin.algorithms.hierarchy import Merges, cut, first_rows
from nearkin.algorithms.kinds import Kinds, kinds_of
from nearkin.algorithms.landmarks import Landmarks, place
from nearkin.algorithms.spectral.graph import Graph, gamma_for, neighbour_graph, rbf_graph
from nearkin.algorithms.spectral.modes import block_width, coarsest_size, lowest_modes
from nearkin.arrays import Ints
from nearkin.errors import InvalidInput
from nearkin.kernels.pool import map_items, stage
from nearkin.lazy import lazy
from nearkin.search.index import Index, index_memory
from nearkin.search.metrics import Metric

_MOST_AUTO = 50
_AUTO_SAMPLE = 4000
GAP, UNIT = 8.0, 1


class Params(contract.Params):
    n_clusters: Count | Auto = Field(
        "auto", description="`auto` counts the graph's clear pieces, or else goes by silhouette."
    )
    affinity: Literal["nearest_neighbors", "rbf"] = Field(
        "nearest_neighbors", description="Ties each row to its nearest, or to every other."
    )
    n_neighbors: Count | Auto = Field("auto", description="`auto` is 10, fewer on a small table.")
    gamma: Annotated[Positive | Auto | None, Holds.DISTANCE] = Field(
        "auto", description="Under `rbf`, a pair's weight is exp(-gamma x its squared distance)."
    )


class _Web:
    """The graph of some distinct rows, and the ways to part it."""

    def __init__(self, kinds: Kinds, params: Params) -> None:
        from scipy.sparse.csgraph import connected_components

        self.kinds, self.seed = kinds, params.random_state
        self.index, count = Index(kinds.rows, Metric()), _neighbour_count(params, len(kinds.rows))
        with stage(0.0, 0.3):
            found = self.index.nearest_others(count)
        gamma = None
        if params.affinity == "rbf":
            gamma = params.gamma if isinstance(params.gamma, float) else gamma_for(found)
        with stage(0.3, 0.4):
            self.graph = neighbour_graph(found) if gamma is None else rbf_graph(kinds, found, gamma)
        self.chosen = {"n_neighbors": count, "gamma": gamma}
        self.n_pieces, pieces = connected_components(self.graph, connection="strong")
        self.pieces = pieces.astype(np.int64)

    def partitions(self, counts: list[int]) -> list[Ints]:
        """Each row's group, for each count of groups."""
        if min(counts) < self.n_pieces:  # every cut between pieces is free, so take the widest gaps
            ends, heights = single_linkage(self.index, first_rows(self.pieces)[self.pieces])
            merges = Merges(self.pieces[ends], heights)
        if max(counts) > self.n_pieces:
            with stage(0.4, 0.9):
                vectors = lowest_modes(self.graph, max(counts)).vectors

        def partition(count: int) -> Ints:
            if count <= self.n_pieces:
                return self.pieces if count == self.n_pieces else cut(merges, count)[self.pieces]
            points = vectors[:, :count].copy()
            if UNIT:
                points /= np.linalg.norm(points, axis=1, keepdims=True)
            params = kmeans.Params(
                n_clusters=count, random_state=self.seed, refine=len(counts) == 1
            )
            labels = kmeans.fit(Training(points, Metric(), self.kinds.counts), params).labels
            assert labels is not None
            return labels

        with stage(0.9, 1.0):
            return [partition(count)[self.kinds.of_row] for count in counts]


def fit(training: Training, params: Params) -> Fit[Landmarks]:
    count = _clear_count(training, params) if params.n_clusters == "auto" else params.n_clusters
    assert count, "resolved before the fit"
    kinds = kinds_of(training, count)
    if len(kinds.rows) == 1:
        groups, chosen = kinds.of_row, {"n_neighbors": 1, "gamma": None}
    else:
        web = _Web(kinds, params)
        (groups,), chosen = web.partitions([count]), web.chosen
    labels = numbering(groups, count)[groups]
    return Fit(
        Landmarks(training.rows, labels, training.metric),
        labels,
        centres_of(training.rows, labels, training.metric),
        chosen={"n_clusters": count, **chosen},
    )


def sweep(training: Training, params: Params, counts: list[int]) -> list[Ints]:
    return _Web(kinds_of(training, max(counts)), params).partitions(counts)


def _clear_count(training: Training, params: Params) -> int | None:
    """How many pieces the graph is in, or nearly in. The silhouette misjudges such shapes."""
    rows = training.rows
    if len(rows) > _AUTO_SAMPLE:
        rows = rows[np.random.default_rng(0).choice(len(rows), _AUTO_SAMPLE, replace=False)]
    kinds = kinds_of(Training(rows, training.metric))
    if len(kinds.rows) < 20:
        return None
    with stage(0.0, 0.0):
        web = _Web(kinds, params)
        if web.n_pieces > _MOST_AUTO:
            return None
        values = lowest_modes(web.graph, _MOST_AUTO + 1).values[: _MOST_AUTO + 1]
    values = np.maximum(values, 1e-10)
    jumps = np.flatnonzero(values[2:] > GAP * values[1:-1])
    return int(jumps[-1]) + 2 if len(jumps) else None


def _neighbour_count(params: Params, rows: int) -> int:
    if params.n_neighbors == "auto":
        return min(max(min(rows // 5, 10), 2), rows - 1)
    return min(params.n_neighbors, rows - 1)


def _memory(shape: Shape, params: Params) -> int:
    rows = shape.rows
    count = min(_MOST_AUTO + 1 if params.n_clusters == "auto" else params.n_clusters, rows)
    edges = rows * _neighbour_count(params, rows)
    graph = 96 * edges + (40 * rows * rows + 2**26 if params.affinity == "rbf" else 0)
    modes = 32 * rows * block_width(count) + 48 * min(coarsest_size(count), rows) ** 2
    means = kmeans.memory(Shape(rows, count), kmeans.Params(n_clusters=count))
    return index_memory(*shape) + 16 * rows * shape.columns + graph + modes + means


ALGORITHM = Algorithm(
    name="spectral",
    summary="Cut a graph of the rows at its weakest links, with spectral clustering",
    example={"data": "iris", "n_clusters": 3},
    params=Params,
    report=contract.Report,
    model=Landmarks,
    fit=fit,
    memory=_memory,
    predict=place,
    sweep=sweep,
    settles_count=lambda training, params: _clear_count(training, params) is not None,
    leaner="`affinity` nearest_neighbors with few `n_neighbors`, or mdca",
)
