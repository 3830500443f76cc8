"""Leiden clustering: the communities of the graph that links each row to its nearest neighbours."""

from typing import Any, Self

import numpy as np
from pydantic import BaseModel, Field, model_validator

from nearkin.algorithms import kmeans
from nearkin.algorithms.leiden.resolutions import (
    STABLE,
    Level,
    Partitions,
    best_level,
    stable_levels,
)
from nearkin.arrays import Ints, Matrix
from nearkin.base import contract
from nearkin.base.clustering import ClusterFit, ClusteringAlgorithm
from nearkin.base.clusters import centres_of, numbered
from nearkin.base.contract import Shape, Training
from nearkin.base.fields import Auto, Count, Positive
from nearkin.base.graph import check_neighbour_count, neighbour_count, neighbour_graph
from nearkin.base.prototypes import Prototypes
from nearkin.base.unique_rows import unique_rows
from nearkin.runtime.tasks import stage
from nearkin.runtime.threads import thread_count
from nearkin.search import approximate
from nearkin.search.embedding import embed
from nearkin.search.index import Index, index_memory
from nearkin.search.metrics import Metric

_NEIGHBOURS = 15
_LARGE = Shape(rows=15_000, columns=48)  # from here on, an exact search is most of a fit's time

_APPROXIMATE = (
    "The neighbour graph is approximate, since the table is large and wide. "
    "For the exact one, which is slower, send `exact`: true to /leiden/fit."
)
_UNSTABLE = (
    "The communities change much with `resolution`, so these rows may have no distinct clusters."
)


class Params(contract.MetricParams):
    """Holds the request fields of Leiden clustering."""

    resolution: Positive | Auto | None = Field(
        "auto", description="Higher gives more clusters. `auto` takes a fine and stable one."
    )
    n_clusters: Count | None = Field(None, description="Finds this many, in place of `resolution`.")
    n_neighbors: Count | Auto = Field("auto", description="`auto` is 15, fewer on a small table.")
    exact: bool = Field(False, description="Finds exact neighbours even on a large, wide table.")

    @model_validator(mode="after")
    def _one_way_to_count(self) -> Self:
        if isinstance(self.resolution, float) and self.n_clusters:
            raise ValueError("Send `resolution` or `n_clusters`, but not both")
        return self


class StableLevel(BaseModel):
    """A resolution at which the clusters are stable."""

    resolution: float
    n_clusters: int
    stability: float = Field(description="1 if half and twice the resolution change nothing.")


class Report(contract.Report):
    """Describes what Leiden adds to the reply of a fit."""

    levels: list[StableLevel] = Field(description="The stable resolutions, the coarsest first.")


def fit(training: Training, params: Params) -> ClusterFit[Prototypes]:
    """Finds the communities in the neighbour graph of the unique rows."""
    check_neighbour_count(params.n_neighbors, len(training.rows))
    rows, _, inverse = unique_rows(training, params.n_clusters)
    neighbours = neighbour_count(params.n_neighbors, _NEIGHBOURS, len(rows))
    is_approximate = _is_approximate(Shape(*rows.shape), params)
    notes = [_APPROXIMATE] if is_approximate else []
    levels: list[Level] = []
    if neighbours:
        with stage(0.0, 0.7):
            partitions = _partitions(rows, training.metric, neighbours, is_approximate, params)
        with stage(0.7, 0.95):
            levels = partitions.levels()

    resolution = None if params.n_clusters else params.resolution
    if not params.n_clusters and not isinstance(resolution, float):
        best = best_level(levels)
        resolution = best.resolution if best else 1.0
        if not best or best.stability < STABLE:
            notes.append(_UNSTABLE)
    if not neighbours:
        groups = np.zeros(1, np.int64)
    elif params.n_clusters:
        groups = partitions.exactly(params.n_clusters).astype(np.int64)
        groups = _join_components(rows, training.metric, groups, params)
    else:
        assert isinstance(resolution, float)
        groups = partitions.at(resolution).astype(np.int64)

    labels = numbered(groups[inverse])
    return ClusterFit(
        Prototypes(training.rows, labels, training.metric),
        labels,
        centres_of(training.rows, labels, training.metric),
        details={"levels": [_described(level) for level in stable_levels(levels)]},
        chosen={"resolution": resolution, "n_neighbors": max(neighbours, 1)},
        notes=tuple(notes),
    )


def _is_approximate(shape: Shape, params: Params) -> bool:
    neighbours = neighbour_count(params.n_neighbors, _NEIGHBOURS, shape.rows)
    is_possible = params.metric in approximate.METRICS and neighbours <= approximate.MOST_NEIGHBOURS
    is_large = shape.rows >= _LARGE.rows and shape.columns >= _LARGE.columns
    return is_large and is_possible and not params.exact


def _partitions(
    rows: Matrix, metric: Metric, neighbours: int, is_approximate: bool, params: Params
) -> Partitions:
    with stage(0.0, 0.9):
        if is_approximate:
            found = approximate.nearest_others(rows, metric, neighbours, params.random_state)
        else:
            found = Index(rows, metric).nearest_others(neighbours)
    graph = neighbour_graph(found, neighbours - 1)
    del found
    return Partitions(graph, params.random_state)


def _join_components(rows: Matrix, metric: Metric, groups: Ints, params: Params) -> Ints:
    """Brings too many groups down to `n_clusters` by k-means, since no edge links any two."""
    if not params.n_clusters or groups.max() < params.n_clusters:
        return groups
    centres = centres_of(embed(metric, rows), groups, Metric())
    training = Training(centres, Metric(), np.bincount(groups).astype(float))
    asked = kmeans.Params(n_clusters=params.n_clusters, random_state=params.random_state)
    return kmeans.fit(training, asked).labels[groups]


def _described(level: Level) -> dict[str, Any]:
    return {name: getattr(level, name) for name in StableLevel.model_fields}


def _memory(shape: Shape, params: Params) -> int:
    rows, columns = shape
    neighbours = neighbour_count(params.n_neighbors, _NEIGHBOURS, rows)
    edges = rows * neighbours
    # An approximate search may need an index too, for rows whose cells are too small.
    search = index_memory(rows, columns) + 48 * edges
    if _is_approximate(shape, params):
        search = max(search, approximate.memory(rows, columns, neighbours))
    searches = min(thread_count(), 2 * rows.bit_length() + 5)  # one a resolution, side by side
    communities = (112 + 48 * searches) * edges + (400 + 100 * searches) * rows
    most = rows if isinstance(params.resolution, float) else rows // (neighbours + 1)
    centres = 32 * min(rows, max(params.n_clusters or 0, most)) * columns
    return 8 * rows * columns + max(search, communities + centres)


ALGORITHM = ClusteringAlgorithm(
    name="leiden",
    summary="Find communities among embeddings or other wide rows, with Leiden",
    example={"data": "iris", "n_clusters": 3},
    params=Params,
    report=Report,
    model=Prototypes,
    fit=fit,
    memory=_memory,
    any_shape=True,
    leaner="fewer `n_neighbors`, or kmeans",
)
