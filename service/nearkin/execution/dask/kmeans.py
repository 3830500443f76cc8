"""k-means on partitions. The driver is the one in `algorithms`; only its `each` goes to Dask."""

from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.algorithms import kmeans
from nearkin.algorithms.centroids.partition import PointPartition
from nearkin.algorithms.centroids.partitioned import PartitionedPoints
from nearkin.arrays import Ints, Ints32, Matrix
from nearkin.base.clustering import LABELS, ClusterFit
from nearkin.base.clusters import ClusterCounts, too_few_distinct
from nearkin.base.contract import Shape, Training
from nearkin.base.prototypes import Prototypes
from nearkin.execution import paged
from nearkin.execution.backend import Fitted
from nearkin.execution.dask.partitioned import Partitioned
from nearkin.execution.dask.preparation import Learnt, Pipeline
from nearkin.execution.paged import TRAINING, PagedResults, PageWriter
from nearkin.models.manifest import Manifest
from nearkin.models.partitions import Partition
from nearkin.models.places import places_of
from nearkin.models.previous import Previous
from nearkin.models.results import RowResults, columns_of, concatenate
from nearkin.models.stored import Clusters, PagedRows
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import stage
from nearkin.scores.transitions import Overlaps
from nearkin.store import Store
from nearkin.tables.table import Table


class _Prepared(NamedTuple):
    training: Training
    points: PointPartition | None  # None if no row has any weight
    results: RowResults  # with no labels yet


class _Labelled(NamedTuple):
    nearest: Ints32  # each row's centre, before the clusters are numbered
    inertia: float
    results: RowResults


def prepare(pipeline: Pipeline, table: Table, partition: Partition) -> _Prepared:
    """Turns a partition's table into the points that k-means works on."""
    prepared = pipeline.preparation.apply(table, partition.roles)
    training = pipeline.training(prepared)
    has_weight = len(training.rows) > 0 if training.weights is None else training.weights.any()
    results = RowResults(
        prepared.row_map, prepared.ids, pipeline.preparation.id_name, places_of(prepared)
    )
    return _Prepared(training, kmeans.partition_of(training) if has_weight else None, results)


def fit(
    store: Store | None,
    prepared: Partitioned[_Prepared],
    learnt: Learnt,
    params: kmeans.Params,
    previous: Previous | None,
) -> Fitted:
    """Finds the centres, and labels each row once. With a store, the labels go to its pages."""
    metric, total = learnt.pipeline.metric, len(learnt.source)
    _reserve_centres(learnt, params)
    shapes = prepared.each(lambda rows, _: rows.points and rows.points.rows.shape)
    counts, widths = zip(*filter(None, shapes), strict=True)
    if params.n_clusters != "auto" and params.n_clusters > sum(counts):
        raise too_few_distinct(params.n_clusters, sum(counts))
    weighted = prepared.only(shapes)
    points = PartitionedPoints(
        lambda ask: weighted.each(lambda rows, partition: ask(rows.points, partition.number)),  # type: ignore[arg-type]
        sum(counts),
        widths[0],
        spherical=metric.name != "euclidean",
    )
    with stage(0.0, 0.95):
        run = kmeans.find_centres(points, metric, params)
    labelled = prepared.then(partial(_label, run.centres))
    sizes, inertia = labelled.merged(partial(_count, len(run.centres)), _sum)
    sampled, _ = kmeans.label(learnt.sample, None, run.centres)
    found = kmeans.report(run._replace(inertia=inertia), sizes, metric, params, sampled)
    if previous:
        own = found.model.labels
        overlaps = prepared.merged(partial(_compare, previous, run.centres, own), Overlaps.merged)
        found = previous.carry_over(found, kmeans.Report, sizes.sizes[np.argsort(own)], overlaps)
    return _fitted(store, labelled, total, found, sizes.sizes)


def _fitted(
    store: Store | None,
    labelled: Partitioned[_Labelled],
    total: int,
    found: ClusterFit[Prototypes],
    sizes: Ints,
) -> Fitted:
    """Joins a fit with the labels of all rows. `sizes` are in the order of the model's centres."""
    numbers = found.numbering.apply(found.model.labels) if found.numbering else found.model.labels
    clusters = Clusters(np.zeros(len(found.centers), np.int64), found.centers)
    clusters.sizes[numbers] = sizes
    if store is None and total <= paged.IN_REPLY:
        results = labelled.each(lambda rows, _: _results(numbers, rows))
        return Fitted(found, clusters, concatenate(results))

    def write_all(write: PageWriter) -> list[Manifest]:
        shared = labelled.client.store
        with labelled.client.all_or_nothing():
            return labelled.each(
                lambda rows, each: write(shared.uncached(), each.number, _results(numbers, rows)),
                report=True,
                name="write",
            )

    def on_saved(model_id: str) -> None:
        assert store
        PagedResults.obtain(store, model_id, TRAINING, write_all)

    return Fitted(found, clusters, PagedRows(total), on_saved)


def _reserve_centres(learnt: Learnt, params: kmeans.Params) -> None:
    """Reserves for the driver's samples, and for every partition's sums of a step."""
    rows, width = sum(learnt.counts), learnt.sample.rows.shape[1]
    count = params.most_centres(rows)
    sampled = min(rows, 20_000 + count * (3200 if params.refines else 800))
    centres = count * (12 if params.init == "k-means||" else 1)
    sums = len(learnt.counts) * centres * (width + 2) * 32
    size = kmeans.memory(Shape(sampled, width), params) + sums
    reserve(size, f"Finding {count:,} centres", "Ask for fewer, or send `refine`: false.")


def _label(centres: Matrix, rows: _Prepared, _: Partition) -> _Labelled:
    nearest, inertia = kmeans.label(rows.training, rows.points, centres)
    return _Labelled(nearest.astype(np.int32), inertia, rows.results)


def _compare(
    previous: Previous, centres: Matrix, labels: Ints, rows: _Prepared, _: Partition
) -> Overlaps:
    nearest, _inertia = kmeans.label(rows.training, rows.points, centres)
    return previous.compare(rows.training.rows, labels[nearest], rows.results, len(centres))


def _count(count: int, rows: _Labelled, partition: Partition) -> tuple[ClusterCounts, float]:
    return ClusterCounts.of(rows.nearest.astype(np.int64), count, partition.start), rows.inertia


def _sum(*answers: tuple[ClusterCounts, float]) -> tuple[ClusterCounts, float]:
    counts, inertias = zip(*answers, strict=True)
    return ClusterCounts.merged(*counts), sum(inertias)


def _results(numbers: Ints, rows: _Labelled) -> RowResults:
    labels = numbers.astype(np.int32)[rows.nearest]
    return rows.results._replace(
        columns=columns_of([LABELS], {LABELS.name: labels}) + rows.results.columns
    )
