"""Bisecting k-means (Steinbach, Karypis and Kumar 2000): splits one cluster in two at a time."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from nearkin.algorithms.centroids import starts, wide
from nearkin.algorithms.centroids.lloyd import lloyd
from nearkin.algorithms.centroids.partition import PointPartition
from nearkin.algorithms.centroids.partitioned import PartitionedPoints
from nearkin.algorithms.counts import count_by_silhouette
from nearkin.arrays import Floats, Ints, Ints32, Matrix
from nearkin.base import contract
from nearkin.base.clustering import Assignment, ClusterFit, ClusteringAlgorithm
from nearkin.base.clusters import (
    centres_of,
    numbered,
    numbering,
    require_distinct,
    too_few_distinct,
)
from nearkin.base.contract import Shape, Training
from nearkin.base.fields import Auto, Count
from nearkin.errors import InvalidInput
from nearkin.kernels.jit import kernel
from nearkin.runtime.tasks import stage
from nearkin.runtime.threads import map_chunks
from nearkin.search.metrics import Metric, squared_distance
from nearkin.search.quantisation import WIDE
from nearkin.search.sketch import Sketcher

_STARTS, _SAMPLE, _TOL = 3, 4096, 1e-4


class Params(contract.Params):
    """Holds the request fields of bisecting k-means."""

    n_clusters: Count | Auto = Field("auto", description="`auto` chooses by silhouette.")
    strategy: Literal["biggest_inertia", "largest_cluster"] = Field(
        "biggest_inertia", description="Which cluster is split next."
    )


class Report(contract.Report):
    """Describes what bisecting k-means adds to the reply."""

    inertia: float = Field(description="The sum of squared distances to the centres.")


@dataclass(frozen=True)
class Model:
    """Holds the tree of splits. Node 0 is the root, and siblings are next to each other."""

    centres: Matrix
    children: Ints  # a node's first child, or 0 for a leaf
    numbers: Ints  # a leaf's cluster

    def predict(self, queries: Matrix) -> Assignment:
        """Sends each query down the splits, to the nearer child at each."""
        nodes, distances = np.empty(len(queries), np.int64), np.empty(len(queries))
        descend = partial(_descend, self.centres, self.children, queries, nodes, distances)
        map_chunks(descend, len(queries), 1 + 2**17 // queries.shape[1])
        return Assignment(self.numbers[nodes], distances)


class _Tree(NamedTuple):
    centres: Matrix
    children: Ints
    errors: Floats
    nodes: Ints  # each row's leaf


def fit(training: Training, params: Params) -> ClusterFit[Model]:
    """Splits the rows until there are `n_clusters` leaves."""
    *_, tree = _grow(training, params, int(params.n_clusters))
    numbers = numbering(tree.nodes, len(tree.centres))[:-1]
    leaves = np.flatnonzero(tree.children == 0)
    if len(leaves) == 1:
        tree.errors[0] = np.square(training.rows - tree.centres[0]).sum()
    return ClusterFit(
        Model(tree.centres, tree.children, numbers),
        numbers[tree.nodes],
        tree.centres[leaves[np.argsort(numbers[leaves])]],
        details={"inertia": float(tree.errors[leaves].sum())},
    )


def sweep(training: Training, params: Params, counts: list[int]) -> list[Ints]:
    """Labels the rows for each of `counts`, which rise, from one growing tree."""
    trees = enumerate(_grow(training, params, max(counts)), start=1)
    return [numbered(tree.nodes) for count, tree in trees if count in counts]


def _grow(training: Training, params: Params, count: int) -> Iterator[_Tree]:
    """Yields the same tree with 1, 2, ... `count` leaves."""
    require_distinct(training.rows, count)
    sketcher = Sketcher.learn(Metric(), training.rows, project=False)
    rng = np.random.default_rng(params.random_state)
    size, (rows, width) = 2 * count - 1, training.rows.shape
    children, nodes = np.zeros(size, np.int64), np.zeros(rows, np.int64)
    tree = _Tree(np.empty((size, width)), children, np.zeros(size), nodes)
    tree.centres[0] = centres_of(training.rows, tree.nodes, training.metric)[0]
    leaves = [(0.0, 0, np.arange(rows))]  # a heap of each leaf's priority, negated, node and rows
    yield tree
    for child in range(1, size, 2):
        with stage(math.log(child, size), math.log(child + 2, size)):
            while True:
                if not leaves:  # the rows differ by less than a distance can show
                    raise too_few_distinct(count, child // 2 + 1)
                _, node, members = heapq.heappop(leaves)
                chosen = training.rows.take(members, axis=0) if node else training.rows
                if split := _split(PointPartition(chosen, sketcher=sketcher), rng):
                    break
        centres, sides, errors = split
        tree.children[node] = child
        tree.centres[child : child + 2], tree.errors[child : child + 2] = centres, errors
        for side in (0, 1):
            half = members.compress(sides == side)
            tree.nodes[half] = child + side
            priority = errors[side] if params.strategy == "biggest_inertia" else len(half)
            heapq.heappush(leaves, (-priority, child + side, half))
        yield tree


def _split(
    partition: PointPartition, rng: np.random.Generator
) -> tuple[Matrix, Ints32, Floats] | None:
    """Splits by the best of a few 2-means runs, into centres, labels and errors.

    Returns None if the rows are all alike.
    """
    data, sample = PartitionedPoints.of(partition), partition
    if len(partition.rows) > _SAMPLE:
        sample = PointPartition(*data.at_random(_SAMPLE, rng), partition.sketcher)
    seeds = starts.plus_plus_many(sample, 2, _STARTS, rng)
    try:
        if data.width in WIDE:
            seeds = seeds if sample is partition else [wide.settle(sample, seeds)]
            centres = lloyd(data, wide.settle(partition, seeds), 300, 0.0, least_gain=_TOL).centres
        else:
            trials = PartitionedPoints.of(sample)
            if tolerance := _TOL * trials.variance(trials.totals(seeds[0])):
                runs = [lloyd(trials, seed, 20, tolerance) for seed in seeds]
                seeds = [min(runs, key=lambda run: run.inertia).centres]
            centres = lloyd(data, seeds[0], 300, tolerance).centres
    except InvalidInput:
        return None
    return centres, partition.labels(centres), partition.errors(centres)


@kernel
def _descend(
    centres: Matrix, children: Ints, rows: Matrix, nodes: Ints, distances: Floats, a: int, b: int
) -> None:
    """Finds the leaf of each row from `a` up to `b`, and the distance to its centre."""
    for row in range(a, b):
        node, dist = 0, math.sqrt(squared_distance(rows[row], centres[0]))
        while children[node]:
            left = math.sqrt(squared_distance(rows[row], centres[children[node]]))
            right = math.sqrt(squared_distance(rows[row], centres[children[node] + 1]))
            node, dist = children[node] + (right < left), min(left, right)
        nodes[row], distances[row] = node, dist


def _memory(shape: Shape, params: Params) -> int:
    return shape.rows * (48 * shape.columns + 200) + _SAMPLE * 32 * shape.columns + 2**23


ALGORITHM = ClusteringAlgorithm(
    name="bisecting-kmeans",
    summary="Split the rows in two, again and again, with k-means",
    example={"data": "iris", "n_clusters": 3},
    params=Params,
    report=Report,
    model=Model,
    fit=fit,
    memory=_memory,
    auto=count_by_silhouette(sweep, _memory),
    leaner="kmeans",
    revision=3,
)
