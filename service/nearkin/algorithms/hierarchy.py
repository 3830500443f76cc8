"""A tree of clusters, whether it was built by merging or by splitting, and the ways to cut it."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from nearkin.arrays import Floats, IntMatrix, Ints, Matrix
from nearkin.base import contract
from nearkin.base.annotations import FieldRole, ShownBy
from nearkin.base.clustering import ClusterFit
from nearkin.base.clusters import ClusterCounts, centres_of, numbered
from nearkin.base.contract import Training
from nearkin.base.fields import Auto, Count, NonNegative
from nearkin.base.prototypes import Prototypes
from nearkin.kernels.jit import kernel
from nearkin.kernels.union_find import find, flatten
from nearkin.runtime.tasks import checkpoint

DENDROGRAM_LEAVES = 64


class Params(contract.MetricParams):
    """Holds the request fields that say where a tree is cut."""

    n_clusters: Count | Auto | None = Field(
        "auto", description="Cuts the tree into this many clusters; `auto` chooses by silhouette."
    )
    distance_threshold: Annotated[NonNegative | None, FieldRole.DISTANCE] = Field(
        None, description="Cuts every branch at or above this height, in place of `n_clusters`."
    )
    return_linkage: bool = Field(False, description="Adds the whole tree to the reply.")

    @model_validator(mode="after")
    def _one_cut(self) -> Self:
        if self.distance_threshold is not None and isinstance(self.n_clusters, int):
            raise ValueError("send `n_clusters` or `distance_threshold`, not both")
        if self.distance_threshold is None and self.n_clusters is None:
            raise ValueError("`n_clusters` may be null only beside a `distance_threshold`")
        return self


class Report(contract.Report):
    """Describes what a hierarchical clustering adds to the reply."""

    linkage_matrix: Annotated[list[list[float]] | None, ShownBy("return_linkage")] = Field(
        None, description="The tree in SciPy's form, over the rows that were not dropped."
    )


class Merges(NamedTuple):
    """Lists the merges that build a tree. Each names one leaf from either side."""

    ends: IntMatrix
    heights: Floats


@dataclass(frozen=True)
class TruncatedDendrogram:
    """Holds the top of a tree, which is all that a picture shows. Its leaves are groups of rows."""

    linkage: Matrix  # in SciPy's form, so the last column counts leaves
    sizes: Ints
    labels: Ints  # -1 for a leaf that holds several clusters
    first_rows: Ints


@dataclass(frozen=True)
class Model(Prototypes):
    """Holds the labelled training rows, and in `dendrogram` the top of their tree."""

    dendrogram: TruncatedDendrogram | None = None


def in_order(lists: list[Merges]) -> Merges:
    """Joins lists of merges into one, sorted from the lowest up."""
    ends, heights = (np.concatenate(field) for field in zip(*lists, strict=True))
    order = np.argsort(heights, kind="stable")
    return Merges(ends[order], heights[order])


def cut(merges: Merges, count: int) -> Ints:
    """Cuts the tree into `count` groups, numbered by their first leaf, and labels each leaf."""
    leaves = len(merges.heights) + 1
    roots, _ = _replay(merges.ends[: leaves - count], leaves)
    flatten(roots)
    numbers: Ints = np.cumsum(roots == np.arange(leaves))[roots] - 1
    return numbers


def linkage_matrix(merges: Merges, leaf_of_row: Ints) -> Matrix:
    """Writes the tree in SciPy's form. The rows of one leaf merge first, at height 0."""
    firsts = _first_rows(leaf_of_row)
    copies = np.flatnonzero(firsts[leaf_of_row] != np.arange(len(leaf_of_row)))
    among_copies = np.column_stack([firsts[leaf_of_row[copies]], copies])
    _, matrix = _replay(np.vstack([among_copies, firsts[merges.ends]]), len(leaf_of_row))
    matrix[len(copies) :, 2] = merges.heights
    return matrix


def fit_from(
    merges: Merges, leaf_of_row: Ints, training: Training, params: Params, details: dict[str, Any]
) -> ClusterFit[Model]:
    """Cuts the tree where `params` say, and builds the fit from those clusters."""
    if params.distance_threshold is None:
        assert isinstance(params.n_clusters, int), "resolved before the fit"
        count, chosen = params.n_clusters, {}
    else:
        count = 1 + int((merges.heights >= params.distance_threshold).sum())
        chosen = {"n_clusters": None}
    labels = numbered(cut(merges, count)[leaf_of_row])
    top = _truncate(merges, leaf_of_row, labels)
    model = Model(training.rows, labels, training.metric, dendrogram=top)
    centres = centres_of(training.rows, labels, training.metric)
    return ClusterFit(model, labels, centres, details=details, chosen=chosen)


def _truncate(merges: Merges, leaf_of_row: Ints, labels: Ints) -> TruncatedDendrogram:
    count = min(len(merges.heights) + 1, DENDROGRAM_LEAVES)
    leaves, top = cut(merges, count), slice(len(merges.heights) + 1 - count, None)
    top_merges = Merges(leaves[merges.ends[top]], merges.heights[top])
    top_leaf = leaves[leaf_of_row]
    firsts = _first_rows(top_leaf)
    leaf_labels = labels[firsts]
    leaf_labels[top_leaf[labels != leaf_labels[top_leaf]]] = -1
    linkage = linkage_matrix(top_merges, np.arange(count))
    return TruncatedDendrogram(linkage, np.bincount(top_leaf), leaf_labels, firsts)


def _first_rows(groups: Ints) -> Ints:
    """Finds the first row of each group."""
    return ClusterCounts.of(groups, int(groups.max()) + 1).first_rows


def _replay(ends: IntMatrix, leaves: int) -> tuple[Ints, Matrix]:
    """Applies merges, and returns the disjoint sets and the linkage matrix without its heights."""
    parents, matrix = np.arange(leaves), np.zeros((len(ends), 4))
    checkpoint()
    _merge_all(ends, parents, np.arange(leaves), np.ones(leaves), matrix)
    return parents, matrix


@kernel
def _merge_all(ends: IntMatrix, parents: Ints, names: Ints, sizes: Floats, matrix: Matrix) -> None:
    for step in range(len(ends)):
        a, b = find(parents, ends[step, 0]), find(parents, ends[step, 1])
        matrix[step, 0], matrix[step, 1] = min(names[a], names[b]), max(names[a], names[b])
        root = min(a, b)
        matrix[step, 3] = sizes[root] = sizes[a] + sizes[b]
        parents[max(a, b)], names[root] = root, len(parents) + step
