"""HDBSCAN (Campello, Moulavi and Sander 2013): the clusters that last over many densities."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from nearkin.algorithms.hdbscan.condensed_tree import (
    CondensedTree,
    Dendrogram,
    condense,
    dendrogram_of,
    most_persistent_size,
)
from nearkin.algorithms.hdbscan.extraction import Extraction, cut_into, select
from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base import contract
from nearkin.base.annotations import FieldRole
from nearkin.base.clustering import NOISE, Assignment, ClusterFit, ClusteringAlgorithm
from nearkin.base.clusters import centres_of, numbering
from nearkin.base.contract import Output, Shape, Training
from nearkin.base.fields import Auto, Count, NonNegative
from nearkin.base.indexed import Indexed
from nearkin.base.unique_rows import UniqueRows, unique_rows
from nearkin.errors import InvalidInput
from nearkin.messages import counted
from nearkin.runtime.tasks import stage
from nearkin.runtime.threads import looked_up
from nearkin.search.copies import distinct_rows
from nearkin.search.index import Index
from nearkin.search.metrics import Metric
from nearkin.search.spanning_tree import SpanningTree, spanning_tree, spanning_tree_memory
from nearkin.selection.separation import Separation

_STRENGTHS = Output(
    "strengths",
    "strength",
    float,
    "How firmly each row belongs to its cluster, from 0 (noise) to 1.",
    "return_strengths",
)
_MIN_SAMPLES = 5
_SAMPLE, _ROWS_EACH = 4000, 20  # rows on which the valleys are judged, and that a cluster needs
_LEAST_SHARE = 0.25  # of an even split into `n_clusters`; a smaller group counts as outliers


class Params(contract.MetricParams):
    """Holds the request fields of HDBSCAN."""

    min_cluster_size: Count | Auto = Field(
        "auto", description="The fewest rows of a cluster; `auto` chooses by persistence."
    )
    min_samples: Count | Auto | None = Field(
        "auto",
        description="A row's density is measured over this many rows, itself included. "
        "`auto` is `min_cluster_size` if that is sent, and else 5.",
    )
    cluster_selection_method: Literal["eom", "leaf"] = Field(
        "eom", description="Takes the most stable clusters of the tree, or its leaves."
    )
    cluster_selection_epsilon: Annotated[NonNegative | None, FieldRole.DISTANCE] = Field(
        None, description="Clusters that part below this distance stay together."
    )
    n_clusters: Count | None = Field(
        None, description="Cuts the tree into exactly this many, and spends none on outliers."
    )
    assign_noise: bool = Field(
        False, description="Gives each row of noise the label of its nearest clustered row."
    )

    @model_validator(mode="after")
    def _one_selection(self) -> Self:
        if self.n_clusters and (
            self.cluster_selection_epsilon or self.cluster_selection_method != "eom"
        ):
            raise ValueError(
                "`n_clusters` selects the clusters itself. Leave out `cluster_selection_method` "
                "and `cluster_selection_epsilon`"
            )
        return self


class Report(contract.Report):
    """Describes what HDBSCAN adds to the reply."""

    n_noise: int


@dataclass(frozen=True)
class Model(Indexed):
    """Holds the labelled training rows, and the condensed tree that they came from."""

    rows: Matrix
    metric: Metric
    labels: Ints
    strengths: Floats
    births: Floats  # by label: the distance beyond which a row is noise
    deaths: Floats  # by label: the distance within which a row has full strength
    assign_noise: bool
    condensed_tree: CondensedTree

    def predict(self, queries: Matrix) -> Assignment:
        """Gives each query the cluster of its nearest training row, if that is within reach.

        Its strength is that row's, or less if it is far from it.
        """
        found = self.index.nearest(queries, 1)
        nearest, distances = found.indices[:, 0], found.distances[:, 0]
        labels = self.labels[nearest]
        strengths = np.minimum(self.strengths[nearest], _strengths(self.deaths[labels], distances))
        beyond = distances > self.births[labels]
        strengths[beyond] = 0
        if not self.assign_noise:
            labels[beyond] = NOISE
        return Assignment(labels, distances, {_STRENGTHS.name: strengths})


def fit(training: Training, params: Params) -> ClusterFit[Model]:
    """Builds the spanning tree of the unique rows, condenses it, and takes the clusters from it."""
    rows, metric = training.rows, training.metric
    min_samples = _min_samples(params, len(rows))
    unique = unique_rows(training, params.n_clusters)
    index = Index(unique.rows, metric)
    with stage(0.05, 0.85):
        spanning = spanning_tree(index, min_samples, unique.counts)
    dendrogram = dendrogram_of(spanning, unique.inverse)
    if params.n_clusters:
        min_size, tree, found = _by_count(spanning, dendrogram, unique, params)
    else:
        min_size, tree, found = _by_selection(dendrogram, min_samples, params)
    del spanning, dendrogram

    groups, noise = found.groups, found.groups == NOISE
    strengths = _strengths(looked_up(found.deaths, groups), tree.row_distances)
    strengths[noise] = 0
    notes = _notes(groups, training, params)
    if params.assign_noise:
        with stage(0.9, 1.0):
            groups = _without_noise(groups, index, unique.inverse)
    numbers = numbering(groups, len(found.births))
    labels = looked_up(numbers, groups)
    births, deaths = np.zeros((2, numbers.max() + 2))  # the last entry serves the noise
    births[numbers[:-1]], deaths[numbers[:-1]] = found.births, found.deaths
    return ClusterFit(
        Model(rows, metric, labels, strengths, births, deaths, params.assign_noise, tree),
        labels,
        centres_of(rows, labels, metric),
        details={"n_noise": 0 if params.assign_noise else int(noise.sum())},
        outputs={_STRENGTHS.name: strengths},
        chosen={"min_cluster_size": min_size, "min_samples": min_samples},
        notes=notes,
    )


def _min_samples(params: Params, rows: int) -> int:
    for name in ("min_samples", "min_cluster_size"):
        if isinstance(sent := getattr(params, name), int):
            if sent > rows:
                raise InvalidInput(
                    f"`{name}` is {sent}, but the data has only {counted(rows, 'row')}. "
                    "Lower it, or leave it out."
                )
            return sent
    return min(_MIN_SAMPLES, 1 + rows // 4)


def _by_selection(
    dendrogram: Dendrogram, min_samples: int, params: Params
) -> tuple[int, CondensedTree, Extraction]:
    """Gives the smallest cluster size, the tree condensed to it, and the clusters it selects."""
    size = params.min_cluster_size
    if size == "auto":
        size = most_persistent_size(dendrogram, max(min_samples, 2))
    tree, epsilon = condense(dendrogram, size), params.cluster_selection_epsilon or 0.0
    return size, tree, select(tree, params.cluster_selection_method, epsilon)


def _by_count(
    spanning: SpanningTree, dendrogram: Dendrogram, unique: UniqueRows, params: Params
) -> tuple[int, CondensedTree, Extraction]:
    """Gives the smallest cluster size, the tree condensed to it, and its cut into `n_clusters`.

    Rows that drop out above the first cut are noise.
    """
    count, size = params.n_clusters or 1, params.min_cluster_size
    if size == "auto":
        size = max(int(_LEAST_SHARE * len(unique.inverse) / count), 1)
    while not (found := cut_into(spanning, unique.counts, count, size)):
        if params.min_cluster_size != "auto":
            raise InvalidInput(
                f"The tree does not part into {count} clusters of {size} rows or more. "
                "Lower `n_clusters` or `min_cluster_size`, or leave the latter out."
            )
        size = (size + 1) // 2
    groups, first_cut = looked_up(found[0], unique.inverse), found[1]
    tree = condense(dendrogram, size)
    distances, deaths = tree.row_distances, np.full(count, np.inf)
    np.minimum.at(deaths, groups, np.where(distances > 0, distances, np.inf))
    within = distances <= first_cut
    # A group that is sparse throughout was asked for all the same, so it keeps its rows.
    sparse = np.bincount(groups[within], minlength=count) < size
    births = np.where(sparse, distances.max(), first_cut)
    return size, tree, Extraction(np.where(within | sparse[groups], groups, NOISE), births, deaths)


def _without_noise(groups: Ints, index: Index, inverse: Ints) -> Ints:
    """Gives noise the group of its nearest clustered row. If all is noise, it is one group."""
    by_unique = np.empty(len(index.rows), np.int64)
    by_unique[inverse] = groups
    noise = by_unique == NOISE
    if noise.all():
        return np.zeros_like(groups)
    by_unique[noise] = index.nearest_label(by_unique, np.flatnonzero(noise), np.inf)
    return by_unique[inverse]


def _strengths(deaths: Floats, distances: Floats) -> Floats:
    """Gives the density at each distance, as a share of that at which its cluster ends."""
    return np.divide(deaths, distances, out=np.ones(len(deaths)), where=distances > deaths)


def _is_by_chance(groups: Ints, training: Training) -> bool:
    """Tells from a sample whether the valleys between a few clusters are no deeper than chance."""
    drawn = np.arange(0, len(groups), 1 + len(groups) // _SAMPLE)
    drawn = drawn[distinct_rows(training.rows[drawn]).first]
    rows, groups = training.rows[drawn], groups[drawn]
    if not 2 <= len(np.unique(groups[groups != NOISE])) <= len(rows) // _ROWS_EACH:
        return False
    with stage(0.0, 0.0):
        groups = _without_noise(groups, Index(rows, training.metric), np.arange(len(rows)))
        return Separation(rows, training.metric).information(groups) < 0


def _notes(groups: Ints, training: Training, params: Params) -> tuple[str, ...]:
    if (groups != NOISE).any():
        is_auto = params.min_cluster_size == "auto" and not params.n_clusters
        doubt = "The data shows no clear clusters: chance could leave the gaps between these."
        return (doubt,) if is_auto and _is_by_chance(groups, training) else ()
    outcome = "all rows are one cluster" if params.assign_noise else "every row is noise"
    advice = "Send `n_clusters` to split it all the same."
    if params.min_cluster_size != "auto":
        advice = "A lower `min_cluster_size` finds smaller ones."
    return (f"The data shows no clear clusters, so {outcome}. {advice}",)


def _memory(shape: Shape, params: Params) -> int:
    tree = spanning_tree_memory(*shape, _min_samples(params, shape.rows))
    return tree + shape.rows * (8 * shape.columns + 64) + min(shape.rows, _SAMPLE) * 2048


ALGORITHM = ClusteringAlgorithm(
    name="hdbscan",
    summary="Find clusters of any shape and density, and noise, with HDBSCAN",
    example={"data": "iris", "return_strengths": True},
    params=Params,
    report=Report,
    model=Model,
    fit=fit,
    memory=_memory,
    any_shape=True,
    outputs=(_STRENGTHS,),
)
