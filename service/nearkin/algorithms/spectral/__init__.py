"""Spectral clustering (Shi and Malik 2000): k-means on the eigenvectors of a graph of the rows."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from nearkin.algorithms import kmeans
from nearkin.algorithms.hierarchy import Merges, cut
from nearkin.algorithms.spectral.eigenvectors import block_width, coarsest_size, lowest_eigenpairs
from nearkin.algorithms.spectral.rbf import gamma_for, rbf_graph
from nearkin.arrays import Floats, Ints
from nearkin.base import contract
from nearkin.base.annotations import FieldRole
from nearkin.base.clustering import ClusterFit, ClusteringAlgorithm
from nearkin.base.clusters import centres_of, numbered
from nearkin.base.contract import Choice, Shape, Training
from nearkin.base.fields import Auto, Count, Positive
from nearkin.base.graph import (
    Graph,
    check_neighbour_count,
    component_labels,
    neighbour_count,
    neighbour_graph,
)
from nearkin.base.prototypes import Prototypes
from nearkin.base.unique_rows import UniqueRows, unique_rows
from nearkin.runtime.tasks import stage
from nearkin.search.embedding import embed
from nearkin.search.index import Index, index_memory
from nearkin.search.metrics import Metric
from nearkin.search.spanning_tree import spanning_tree
from nearkin.selection.cluster_count import choose_count

_FIRST_COUNTS = 50  # a graph with many components is searched further
_AUTO_SAMPLE = 4000
_NEIGHBOURS = 10
_CLEAR_JUMP = 6.5  # from one eigenvalue to the next; one long thin cluster shows up to about 4


class Params(contract.Params):
    """Holds the request fields of spectral clustering."""

    n_clusters: Count | Auto = Field(
        "auto", description="`auto` counts the graph's components, or else goes by silhouette."
    )
    affinity: Literal["nearest_neighbors", "rbf"] = Field(
        "nearest_neighbors", description="Ties each row to its nearest, or to every other."
    )
    n_neighbors: Count | Auto = Field("auto", description="`auto` is 10, fewer on a small table.")
    gamma: Annotated[Positive | Auto | None, FieldRole.DISTANCE] = Field(
        "auto", description="Under `rbf`, a pair's weight is exp(-gamma x its squared distance)."
    )

    @model_validator(mode="after")
    def _gamma_is_used(self) -> Self:
        if isinstance(self.gamma, float) and self.affinity != "rbf":
            raise ValueError("`gamma` belongs to `affinity` rbf. Send that too, or leave it out")
        return self


def fit(training: Training, params: Params) -> ClusterFit[Prototypes]:
    """Builds the graph of the unique rows, and cuts it into `n_clusters` groups."""
    (groups,), chosen = _cluster(training, params, [int(params.n_clusters)])
    rows, labels, metric = training.rows, numbered(groups), training.metric
    model = Prototypes(rows, labels, metric)
    return ClusterFit(model, labels, centres_of(rows, labels, metric), chosen=chosen)


def sweep(training: Training, params: Params, counts: list[int]) -> list[Ints]:
    """Labels the rows for each of `counts`, from one graph and one set of eigenvectors."""
    return _cluster(training, params, counts)[0]


def _cluster(
    training: Training, params: Params, counts: list[int]
) -> tuple[list[Ints], dict[str, Any]]:
    """Returns the rows' groups for each of `counts`, and the parameters that were chosen."""
    check_neighbour_count(params.n_neighbors, len(training.rows))
    unique = unique_rows(training, max(counts))
    if len(unique.rows) == 1:
        return [unique.inverse], {"n_neighbors": 1, "gamma": None}
    unique = _in_spatial_order(unique)
    index = Index(unique.rows, Metric())
    neighbours = neighbour_count(params.n_neighbors, _NEIGHBOURS, len(unique.rows))
    with stage(0.0, 0.3):
        found = index.nearest_others(neighbours)
    with stage(0.3, 0.4):
        if params.affinity == "rbf":
            gamma = params.gamma if isinstance(params.gamma, float) else gamma_for(found)
            graph = rbf_graph(unique, found, gamma)
        else:
            gamma, graph = None, neighbour_graph(found, neighbours - 1)
    del found
    labellings = _cut_graph(graph, index, unique.counts, counts, params.random_state)
    chosen = {"n_neighbors": neighbours, "gamma": gamma}
    return [groups[unique.inverse] for groups in labellings], chosen


def _in_spatial_order(unique: UniqueRows) -> UniqueRows:
    """Puts neighbours close together in memory, which speeds up every walk over the graph."""
    rows, counts, inverse = unique
    order = Index(rows, Metric()).space.tree.order
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    return UniqueRows(rows.take(order, axis=0), counts[order], positions[inverse])


def _cut_graph(
    graph: Graph, index: Index, weights: Floats, counts: list[int], seed: int
) -> Iterator[Ints]:
    """Yields the nodes' groups for each of `counts`."""
    components = component_labels(graph)
    n_components = int(components.max()) + 1
    if min(counts) < n_components:  # every cut between components is free, so take the widest
        with stage(0.4, 0.5):
            ends, heights, _ = spanning_tree(index, groups=components)
    if max(counts) > n_components:
        with stage(0.5, 0.9):
            vectors = lowest_eigenpairs(graph, max(counts)).vectors
    for count in counts:
        if count == n_components:
            yield components
        elif count < n_components:
            yield cut(Merges(components[ends], heights), count)[components]
        else:
            directions = embed(Metric("cosine"), vectors[:, :count].copy())
            params = kmeans.Params(n_clusters=count, random_state=seed, refine=len(counts) == 1)
            with stage(0.9, 1.0):
                labels = kmeans.fit(Training(directions, Metric(), weights), params).labels
            yield labels


def clear_count(training: Training, params: Params) -> int | None:
    """Counts the graph's nearly disconnected components by the eigengap, if that is clear.

    The silhouette misjudges such shapes.
    """
    rows = training.rows
    if len(rows) > _AUTO_SAMPLE:
        rows = rows[np.random.default_rng(0).choice(len(rows), _AUTO_SAMPLE, replace=False)]
    rows = unique_rows(Training(rows, training.metric)).rows
    if len(rows) < 20:
        return None
    with stage(0.0, 0.0):
        neighbours = neighbour_count(params.n_neighbors, _NEIGHBOURS, len(rows))
        graph = neighbour_graph(Index(rows, Metric()).nearest_others(neighbours), neighbours // 3)
        most = max(_FIRST_COUNTS, 2 * (int(component_labels(graph).max()) + 1))
        values = np.maximum(lowest_eigenpairs(graph, most + 1).values[: most + 1], 1e-10)
    jumps = np.flatnonzero(values[2:] > _CLEAR_JUMP * values[1:-1])
    return int(jumps[-1]) + 2 if len(jumps) else None


def _memory(shape: Shape, params: Params) -> int:
    rows = shape.rows
    count = min(_FIRST_COUNTS + 1 if params.n_clusters == "auto" else params.n_clusters, rows)
    edges = rows * neighbour_count(params.n_neighbors, _NEIGHBOURS, rows)
    graph = 96 * edges + (40 * rows * rows + 2**26 if params.affinity == "rbf" else 0)
    eigenvectors = 32 * rows * block_width(count) + 24 * min(coarsest_size(count), rows) ** 2
    means = kmeans.memory(Shape(rows, count), kmeans.Params(n_clusters=count))
    return index_memory(*shape) + 16 * rows * shape.columns + graph + eigenvectors + means


def _auto(training: Training, params: Params) -> Choice:
    if params.n_clusters != "auto":
        return Choice()
    if count := clear_count(training, params):
        return Choice({"n_clusters": count})
    return choose_count(training, params, sweep, _memory)


ALGORITHM = ClusteringAlgorithm(
    name="spectral",
    summary="Cut a graph of the rows at its weakest links, with spectral clustering",
    example={"data": "iris", "n_clusters": 3},
    params=Params,
    model=Prototypes,
    fit=fit,
    memory=_memory,
    any_shape=True,
    auto=_auto,
    leaner="`affinity` nearest_neighbors with few `n_neighbors`, or mdca",
    revision=3,
)
