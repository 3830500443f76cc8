"""BIRCH (Zhang, Ramakrishnan and Livny 1996): one pass makes subclusters, and Ward merges those."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from nearkin.algorithms.agnes.ward import ward_linkage, ward_memory
from nearkin.algorithms.birch.features import Features, empty_tree, insert_rows, subclusters
from nearkin.algorithms.birch.threshold import SAMPLE, grow_to_size, most_subclusters
from nearkin.algorithms.counts import count_by_silhouette
from nearkin.algorithms.hierarchy import cut
from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base import contract
from nearkin.base.annotations import FieldRole
from nearkin.base.clustering import NOISE, Assignment, ClusterFit, ClusteringAlgorithm
from nearkin.base.clusters import centres_of, numbering, require_distinct
from nearkin.base.contract import Shape, Training
from nearkin.base.fields import Auto, Count, NonNegative
from nearkin.base.prototypes import Prototypes
from nearkin.errors import InvalidInput
from nearkin.runtime.tasks import stage
from nearkin.search.index import Index, search_memory
from nearkin.search.metrics import Metric

_REGROUPED = (
    "This batch changed the clusters so much that they were formed again. Each has the number of "
    "the old cluster with which it shares the most rows."
)


class Params(contract.Params):
    """Holds the request fields of BIRCH."""

    threshold: Annotated[NonNegative | Auto, FieldRole.DISTANCE] = Field(
        "auto", description="The largest radius (root mean square) of a subcluster."
    )
    branching_factor: Annotated[Count, Field(ge=2)] = Field(
        50, description="The most children of a node in the tree."
    )
    n_clusters: Count | Auto | None = Field(
        "auto", description="`auto` chooses by silhouette, and null keeps the subclusters."
    )


class Report(contract.Report):
    """Describes what BIRCH adds to the reply."""

    n_subclusters: int


@dataclass(frozen=True)
class Model:
    """Holds the CF-tree, which an update continues, and the subclusters that predict."""

    tree: Features
    threshold: float
    in_use: Ints  # the subclusters that have been nearest to some row
    prototypes: Prototypes  # their means and clusters

    def predict(self, queries: Matrix) -> Assignment:
        """Labels each query by its nearest subcluster."""
        return self.prototypes.predict(queries)


def fit(training: Training, params: Params) -> ClusterFit[Model]:
    """Builds the CF-tree, and merges its subclusters into clusters by Ward's linkage."""
    assert params.n_clusters != "auto", "resolved before the fit"
    rows = training.rows
    require_distinct(rows, params.n_clusters or 1)
    tree, threshold = _build_tree(rows, params, params.n_clusters or 1)
    in_use, assigned = _assign(tree, rows, np.empty(0, np.int64))
    means, count = tree.means[in_use], params.n_clusters or len(in_use)
    if count > len(in_use):
        raise InvalidInput(
            f"{count} clusters were asked for, but a `threshold` of {threshold:g} leaves only "
            f"{len(in_use)} of BIRCH's subclusters. Lower it, or ask for fewer."
        )
    groups = _group(*_as_assigned(rows, assigned), count)
    numbers = numbering(groups[assigned], count)[groups]
    model = Model(tree, threshold, in_use, Prototypes(means, numbers, training.metric))
    return _fit_of(model, assigned, centres_of(rows, numbers[assigned], training.metric))


def update(model: Model, batch: Training, params: Params) -> ClusterFit[Model]:
    """Inserts new rows into the tree.

    Old subclusters stay in their clusters, unless forming the clusters again halves the inertia.
    """
    most, old = len(model.tree.counts) + len(batch.rows), model.prototypes
    with stage(0.0, 0.5):
        tree = insert_rows(model.tree, batch.rows, model.threshold, params.branching_factor, most)
    in_use, assigned = _assign(tree, batch.rows, model.in_use)
    means, counts = tree.means[in_use], tree.counts[in_use]
    notes: tuple[str, ...] = ()
    kept, count = np.searchsorted(in_use, model.in_use), int(old.labels.max()) + 1
    new = np.delete(np.arange(len(in_use)), kept)
    numbers = np.empty(len(in_use), np.int64)
    numbers[kept] = old.labels
    if params.n_clusters is None:
        numbers[new] = count + np.arange(len(new))
    else:
        numbers[new] = old.predict(means[new]).labels
        groups = _group(means, counts, count)
        if 2 * _inertia(means, counts, groups) < _inertia(means, counts, numbers):
            numbers, notes = _match_numbers(groups[kept], model)[groups], (_REGROUPED,)
    model = Model(tree, model.threshold, in_use, Prototypes(means, numbers, old.metric))
    return _fit_of(model, assigned, centres_of(means, numbers, old.metric, counts), *notes)


def sweep(training: Training, params: Params, counts: list[int]) -> list[Ints]:
    """Labels the rows for each of `counts`, from one tree and one linkage."""
    tree, _ = _build_tree(training.rows, params, max(counts))
    in_use, assigned = _assign(tree, training.rows, np.empty(0, np.int64))
    merges = ward_linkage(*_as_assigned(training.rows, assigned))
    return [cut(merges, min(count, len(in_use)))[assigned] for count in counts]


def _fit_of(model: Model, assigned: Ints, centres: Matrix, *notes: str) -> ClusterFit[Model]:
    details, chosen = {"n_subclusters": len(model.in_use)}, {"threshold": model.threshold}
    labels = model.prototypes.labels[assigned]
    return ClusterFit(model, labels, centres, details=details, chosen=chosen, notes=notes)


def _build_tree(rows: Matrix, params: Params, n_clusters: int) -> tuple[Features, float]:
    with stage(0.0, 0.5):
        if params.threshold == "auto":
            return grow_to_size(rows, params.branching_factor, n_clusters)
        tree, threshold = empty_tree(rows.shape[1]), params.threshold
        return insert_rows(tree, rows, threshold, params.branching_factor, len(rows)), threshold


def _assign(tree: Features, rows: Matrix, in_use: Ints) -> tuple[Ints, Ints]:
    """Returns the subclusters now in use, and the position among them of each row's nearest."""
    leaves = subclusters(tree)
    with stage(0.5, 0.8):
        nearest = leaves[Index(tree.means[leaves], Metric()).nearest(rows, 1).indices[:, 0]]
    used = np.zeros(len(tree.counts), bool)
    used[in_use] = used[nearest] = True
    return np.flatnonzero(used), (np.cumsum(used) - 1)[nearest]


def _as_assigned(rows: Matrix, assigned: Ints) -> tuple[Matrix, Floats]:
    """Averages and counts the rows nearest to each subcluster, which it may not have absorbed."""
    return centres_of(rows, assigned, Metric()), np.bincount(assigned).astype(float)


def _group(means: Matrix, counts: Floats, n_clusters: int) -> Ints:
    if n_clusters == len(means):
        return np.arange(n_clusters)
    with stage(0.8, 1.0):
        return cut(ward_linkage(means, counts), n_clusters)


def _inertia(means: Matrix, counts: Floats, groups: Ints) -> float:
    diffs = means - centres_of(means, groups, Metric(), counts)[groups]
    return float(np.einsum("i,ij,ij->", counts, diffs, diffs))


def _match_numbers(groups: Ints, old: Model) -> Ints:
    """Gives each group an old cluster's number. The pairs that share most rows choose first."""
    n_clusters, counts = int(old.prototypes.labels.max()) + 1, old.tree.counts[old.in_use]
    pairs, pair_of = np.unique(groups * n_clusters + old.prototypes.labels, return_inverse=True)
    numbers, free = np.full(n_clusters, NOISE), np.ones(n_clusters, bool)
    for pair in pairs[np.argsort(-np.bincount(pair_of, counts), kind="stable")]:
        group, number = divmod(pair, n_clusters)
        if numbers[group] == NOISE and free[number]:
            numbers[group], free[number] = number, False
    numbers[numbers == NOISE] = np.flatnonzero(free)
    return numbers


def _memory(shape: Shape, params: Params) -> int:
    leaves = shape.rows
    if params.threshold == "auto":
        count = 50 if params.n_clusters == "auto" else params.n_clusters or 1
        leaves = most_subclusters(shape.rows, count) + 1
    tree = 6 * leaves * (8 * shape.columns + 32)  # the last try, this one, and its trimmed copy
    rows = search_memory(*shape, 1) + 48 * shape.rows
    return tree + rows + ward_memory(Shape(max(leaves, min(shape.rows, SAMPLE)), shape.columns))


ALGORITHM = ClusteringAlgorithm(
    name="birch",
    summary="Cluster in one pass, or batch by batch, with BIRCH",
    example={"data": "iris", "n_clusters": 3},
    params=Params,
    report=Report,
    model=Model,
    fit=fit,
    memory=_memory,
    update=update,
    auto=count_by_silhouette(sweep, _memory),
    leaner="`threshold` auto, or the rows in batches through /models/{id}/update",
    revision=2,
)
