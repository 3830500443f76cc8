"""AGNES (Kaufman and Rousseeuw 1990): merge the two closest clusters until one is left."""

from typing import Literal, Self

from pydantic import Field, model_validator

from nearkin.algorithms import hierarchy
from nearkin.algorithms.agnes.greedy import AVERAGE, COMPLETE
from nearkin.algorithms.agnes.table import merge_by_table
from nearkin.algorithms.agnes.ward import ward_linkage, ward_memory
from nearkin.algorithms.counts import count_by_silhouette
from nearkin.algorithms.hierarchy import Merges, Model, cut, fit_from, linkage_matrix
from nearkin.arrays import Ints
from nearkin.base.clustering import ClusterFit, ClusteringAlgorithm
from nearkin.base.contract import Shape, Training
from nearkin.base.unique_rows import UniqueRows, unique_rows
from nearkin.search.index import Index
from nearkin.search.spanning_tree import spanning_tree, spanning_tree_memory


class Params(hierarchy.Params):
    """Holds the request fields of AGNES."""

    linkage: Literal["ward", "average", "complete", "single"] = Field(
        "ward",
        description="The distance of two clusters: by the growth in variance that merging causes, "
        "or the mean, largest or smallest distance between their rows.",
    )

    @model_validator(mode="after")
    def _ward_is_euclidean(self) -> Self:
        if self.linkage == "ward" and self.metric != "euclidean":
            raise ValueError(
                f"`linkage` ward needs the euclidean metric. For {self.metric}, "
                "send `linkage` average, complete or single"
            )
        return self


def fit(training: Training, params: Params) -> ClusterFit[Model]:
    """Builds the whole tree over the unique rows, and cuts it."""
    unique = unique_rows(training, params.n_clusters)
    merges = _merge(unique, training, params)
    details = {"linkage_matrix": linkage_matrix(merges, unique.inverse)}
    return fit_from(merges, unique.inverse, training, params, details)


def sweep(training: Training, params: Params, counts: list[int]) -> list[Ints]:
    """Labels the rows for each of `counts`, by cutting one tree."""
    unique = unique_rows(training)
    merges = _merge(unique, training, params)
    return [cut(merges, min(count, len(unique.rows)))[unique.inverse] for count in counts]


def _merge(unique: UniqueRows, training: Training, params: Params) -> Merges:
    if params.linkage == "ward":
        return ward_linkage(unique.rows, unique.counts)
    if params.linkage == "single":
        tree = spanning_tree(Index(unique.rows, training.metric))
        return Merges(tree.ends, tree.heights)
    rule = AVERAGE if params.linkage == "average" else COMPLETE
    return merge_by_table(rule, unique.rows, unique.counts, training.metric)


def _memory(shape: Shape, params: Params) -> int:
    table = 4 * shape.rows * (shape.rows + 256) if params.linkage in ("average", "complete") else 0
    tree = spanning_tree_memory(*shape) if params.linkage == "single" else ward_memory(shape)
    return table + tree + shape.rows * (8 * shape.columns + 32)


ALGORITHM = ClusteringAlgorithm(
    name="agnes",
    summary="Build a tree of clusters by merging, with AGNES",
    example={"data": "iris", "n_clusters": 3, "linkage": "average"},
    params=Params,
    report=hierarchy.Report,
    model=Model,
    fit=fit,
    memory=_memory,
    auto=count_by_silhouette(sweep, _memory),
    leaner="`linkage` ward or single, which need no distance matrix, or birch",
    revision=3,
)
