"""DIANA (Kaufman and Rousseeuw 1990): split the widest cluster until there are enough."""

import heapq
import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from nearkin.algorithms import hierarchy
from nearkin.algorithms.counts import count_by_silhouette
from nearkin.algorithms.diana.splinter import Divider
from nearkin.algorithms.hierarchy import Merges, Model, Params, cut, fit_from, linkage_matrix
from nearkin.arrays import Ints, Matrix
from nearkin.base.annotations import ShownBy
from nearkin.base.clustering import ClusterFit, ClusteringAlgorithm
from nearkin.base.contract import Shape, Training
from nearkin.base.unique_rows import UniqueRows, unique_rows
from nearkin.runtime.tasks import stage
from nearkin.search.index import index_memory
from nearkin.search.metrics import Metric

_SMALL = 256  # distinct rows, up to which the whole tree is always built


class Report(hierarchy.Report):
    """Describes what DIANA adds to the reply."""

    divisive_coefficient: Annotated[float | None, ShownBy("return_linkage")] = Field(
        None, description="How clear the structure is, from 0 to 1; null if all rows are the same."
    )


def fit(training: Training, params: Params) -> ClusterFit[Model]:
    """Splits as far as the cut and the dendrogram need, or to the end for `return_linkage`."""
    unique = unique_rows(training, params.n_clusters)
    whole = params.return_linkage or len(unique.rows) <= _SMALL
    count = params.n_clusters if isinstance(params.n_clusters, int) else 1
    least = len(unique.rows) if whole else max(count, hierarchy.DENDROGRAM_LEAVES)
    width = math.inf if params.distance_threshold is None else params.distance_threshold
    merges, leaf_of_row = _divide(unique, training.metric, least, width)
    details: dict[str, Any] = {}
    if len(merges.heights) + 1 == len(unique.rows):
        matrix = linkage_matrix(merges, leaf_of_row)
        details = {"linkage_matrix": matrix, "divisive_coefficient": _coefficient(matrix)}
    return fit_from(merges, leaf_of_row, training, params, details)


def sweep(training: Training, params: Params, counts: list[int]) -> list[Ints]:
    """Labels the rows for each of `counts`, by cutting one tree."""
    merges, leaf_of_row = _divide(unique_rows(training), training.metric, max(counts), math.inf)
    return [cut(merges, min(count, len(merges.heights) + 1))[leaf_of_row] for count in counts]


def _divide(unique: UniqueRows, metric: Metric, least: int, width: float) -> tuple[Merges, Ints]:
    """Splits until there are `least` leaves, all narrower than `width`. Gives each row's leaf."""
    divider, count = Divider(unique, metric), len(unique.rows)
    with stage(0.0, 0.3):
        leaves = [divider.measured(np.arange(count), math.inf)]
    ends, heights = [], []
    while len(leaves) < count and (len(leaves) < least or leaves[0].diameter >= width):
        parent = heapq.heappop(leaves)
        with stage(1 - 0.7 / math.sqrt(len(leaves) + 1), 1 - 0.7 / math.sqrt(len(leaves) + 2)):
            halves = divider.split(parent)
        for half in halves:
            heapq.heappush(leaves, half)
        ends.append([half.members[0] for half in halves])
        heights.append(parent.diameter)

    leaf_of_unique = np.empty(count, np.int64)
    for number, leaf in enumerate(leaves):
        leaf_of_unique[leaf.members] = number
    named = leaf_of_unique[np.array(ends[::-1], np.int64).reshape(-1, 2)]
    return Merges(named, np.array(heights[::-1], float)), leaf_of_unique[unique.inverse]


def _coefficient(linkage: Matrix) -> float | None:
    """Computes 1 less the mean diameter of each row's last cluster, as a share of the whole's."""
    if not linkage[:, 2].any():
        return None
    rows_split_off = (linkage[:, :2] <= len(linkage)).sum(axis=1)
    return float(1 - np.average(linkage[:, 2], weights=rows_split_off) / linkage[-1, 2])


def _memory(shape: Shape, params: Params) -> int:
    leaves = shape.rows * 900  # each is a few small arrays
    return index_memory(*shape) + leaves + (40 * shape.rows + 1024) * shape.columns


ALGORITHM = ClusteringAlgorithm(
    name="diana",
    summary="Build a tree of clusters by splitting, with DIANA",
    example={"data": "iris", "n_clusters": 3},
    params=Params,
    report=Report,
    model=Model,
    fit=fit,
    memory=_memory,
    auto=count_by_silhouette(sweep, _memory),
    leaner="bisecting-kmeans",
    revision=2,
)
