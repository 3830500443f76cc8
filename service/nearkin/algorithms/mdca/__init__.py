"""MDCA, the maximum density clustering application (Wang, Xia and Jing 2009).

It grows a cluster from each density peak in turn, and merges those that touch. The outcome is the
connected components of the dense rows, which is how it is computed here.
"""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from nearkin.algorithms.mdca.defaults import choose_radius, choose_threshold, neighbour_distances
from nearkin.arrays import Floats, Ints
from nearkin.base import contract
from nearkin.base.annotations import FieldRole
from nearkin.base.clustering import NOISE, ClusterFit, ClusteringAlgorithm
from nearkin.base.clusters import centres_of, numbered
from nearkin.base.contract import Shape, Training
from nearkin.base.fields import Auto, Count, NonNegative
from nearkin.base.prototypes import Prototypes
from nearkin.errors import InvalidInput
from nearkin.runtime.tasks import stage
from nearkin.search.index import Index, index_memory, search_memory
from nearkin.search.within import components


class Params(contract.MetricParams):
    """Holds the request fields of MDCA."""

    n_neighbors: Count | Auto = Field(
        "auto",
        description="A row's density is 1 / its mean distance to this many other rows. "
        "`auto` is 5, or all the others on a smaller table.",
    )
    density_threshold: Annotated[NonNegative | Auto, FieldRole.DISTANCE] = Field(
        "auto", description="Rows at least this dense make up the clusters."
    )
    merge_distance: Annotated[NonNegative | Auto, FieldRole.DISTANCE] = Field(
        "auto", description="Dense rows at most this far apart are in one cluster."
    )
    keep_noise: bool = Field(
        False, description="A row beyond `merge_distance` of every dense row is labelled -1."
    )


class Report(contract.Report):
    """Describes what MDCA adds to the reply."""

    peaks: Annotated[list[int | None], FieldRole.ROW_NUMBERS, FieldRole.BY_CLUSTER] = Field(
        description="Each cluster's densest row."
    )


def fit(training: Training, params: Params) -> ClusterFit[Prototypes]:
    """Connects the dense rows into clusters, and gives each other row to its nearest dense row."""
    rows, metric = training.rows, training.metric
    count, index = _neighbour_count(params, len(rows)), Index(rows, metric)
    with stage(0.05, 0.55):
        distances = neighbour_distances(index, count)
    with np.errstate(divide="ignore", over="ignore"):
        densities = 1 / distances.mean(axis=1)
    least, radius = params.density_threshold, params.merge_distance
    if least == "auto":
        eps = choose_radius(training, count, params.random_state)
        least = choose_threshold(densities, distances, eps)
        radius = eps if radius == "auto" else radius
    dense = densities >= least
    if not (dense.any() or params.keep_noise):
        raise InvalidInput(
            f"No row is as dense as the `density_threshold` of {least:g}; the densest has "
            f"{densities.max():g}. Lower it, or leave it out."
        )
    if radius == "auto":
        with stage(0.55, 0.6):
            radius = choose_radius(Training(rows[dense], metric), count, params.random_state)
    with stage(0.6, 0.85):
        groups = components(index, radius, dense)
    with stage(0.85, 1.0):
        rest, limit = np.flatnonzero(~dense), radius if params.keep_noise else math.inf
        groups[rest] = index.nearest_label(groups, rest, limit)
    del index, distances

    labels = numbered(groups)
    model = Prototypes(rows, labels, metric)
    if params.keep_noise:  # a left-over row must not draw new rows into its cluster
        model = Prototypes(rows[dense], labels[dense], metric, radius)
    centres, peaks = centres_of(rows, labels, metric), {"peaks": _peaks(labels, densities)}
    chosen = {"n_neighbors": max(count, 1), "density_threshold": least, "merge_distance": radius}
    notes = _notes(labels, params)
    return ClusterFit(model, labels, centres, details=peaks, chosen=chosen, notes=notes)


def _neighbour_count(params: Params, rows: int) -> int:
    if params.n_neighbors != "auto" and params.n_neighbors > max(rows - 1, 1):
        raise InvalidInput(
            f"`n_neighbors` is {params.n_neighbors}, but a row has only {rows - 1} others. "
            "Lower it, or leave it out."
        )
    return min(5 if params.n_neighbors == "auto" else params.n_neighbors, rows - 1)


def _peaks(labels: Ints, densities: Floats) -> Ints:
    """Finds each cluster's densest row; of equals, the first."""
    highest = np.zeros(labels.max() + 2)  # the last entry takes the noise
    np.maximum.at(highest, labels, densities)
    tops = np.flatnonzero((densities == highest[labels]) & (labels != NOISE))
    return tops[np.unique(labels[tops], return_index=True)[1]]


def _notes(labels: Ints, params: Params) -> tuple[str, ...]:
    if np.mean(labels == NOISE) >= 0.9:
        return ("Nearly all rows are noise. Lower `density_threshold`, or raise `merge_distance`.",)
    if params.merge_distance == "auto" and np.mean(labels > 0) < 0.02:
        return (
            "The data shows no clear clusters: no gap parts its dense rows into sizeable groups. "
            "A lower `merge_distance` splits them, and so does k-means.",
        )
    return ()


def _memory(shape: Shape, params: Params) -> int:
    search = index_memory(*shape) + search_memory(*shape, _neighbour_count(params, shape.rows) + 1)
    return 2 * search + shape.rows * (8 * shape.columns + 64)  # a second one, past copies


ALGORITHM = ClusteringAlgorithm(
    name="mdca",
    summary="Grow clusters of any shape from density peaks, with MDCA",
    example={"data": "iris"},
    params=Params,
    report=Report,
    model=Prototypes,
    fit=fit,
    memory=_memory,
    any_shape=True,
    leaner="a smaller `n_neighbors`, or dbscan",
    revision=2,
)
