"""k-means on parts. The driver is the one in `algorithms`; only its `each` goes to the cluster."""

from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.algorithms import kmeans
from nearkin.algorithms.centroids.partition import PointPartition
from nearkin.algorithms.centroids.partitioned import PartitionedPoints
from nearkin.arrays import Ints, Matrix
from nearkin.base.clusters import ClusterCounts, too_few_distinct
from nearkin.base.contract import Fit, Training
from nearkin.base.prototypes import Prototypes
from nearkin.execution.dask.preparation import Recipe
from nearkin.execution.dask.source import Piece
from nearkin.execution.dask.spread import Spread
from nearkin.runtime.tasks import stage
from nearkin.tables.table import Table


class Rows(NamedTuple):
    training: Training
    part: PointPartition | None  # None if no row has any weight


def rows_of(recipe: Recipe, table: Table, piece: Piece) -> Rows:
    training = recipe.training(piece.prepare(table, recipe.preparation))
    counts = training.weights is None or training.weights.any()
    return Rows(training, kmeans.part_of(training) if counts else None)


def fit(
    spread: Spread[Rows], recipe: Recipe, params: kmeans.Params
) -> tuple[Fit[Prototypes], Ints]:
    """The fit, which has no labels, and the sizes of its clusters."""
    shapes = spread.each(lambda rows, _: rows.part and rows.part.rows.shape)
    counts, widths = zip(*filter(None, shapes), strict=True)
    if params.n_clusters != "auto" and params.n_clusters > sum(counts):
        raise too_few_distinct(params.n_clusters, sum(counts))
    weighted, metric = spread.only(shapes), recipe.metric
    parts = PartitionedPoints(
        lambda question: weighted.each(lambda rows, piece: question(rows.part, piece.number)),  # type: ignore[arg-type]
        sum(counts),
        widths[0],
        spherical=metric.name != "euclidean",
    )
    with stage(0.0, 0.95):
        run = kmeans.find_centres(parts, metric, params)
    census, inertia = spread.merged(partial(_count, run.centres), _sum)
    found = kmeans.report(run._replace(inertia=inertia), census, metric, params)
    return found, census.sizes[np.argsort(found.model.labels)]


def _count(points: Matrix, rows: Rows, piece: Piece) -> tuple[ClusterCounts, float]:
    groups, inertia = kmeans.label(*rows, points)
    return ClusterCounts.of(groups, len(points), piece.start), inertia


def _sum(*counts: tuple[ClusterCounts, float]) -> tuple[ClusterCounts, float]:
    censuses, inertias = zip(*counts, strict=True)
    return ClusterCounts.merged(*censuses), sum(inertias)
