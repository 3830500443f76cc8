"""k-means on parts. The driver is the one in `algorithms`; only its `each` goes to the cluster."""

from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.algorithms import kmeans
from nearkin.algorithms.centroids.part import Part
from nearkin.algorithms.centroids.parts import Parts
from nearkin.algorithms.clusters import too_few_distinct
from nearkin.algorithms.contract import Fit, Training
from nearkin.algorithms.landmarks import Landmarks
from nearkin.arrays import Ints, Matrix
from nearkin.distributed.preparation import Recipe
from nearkin.distributed.source import Piece
from nearkin.distributed.spread import Spread
from nearkin.kernels.pool import stage
from nearkin.tables.table import Table

_NEVER = np.iinfo(np.int64).max


class Rows(NamedTuple):
    training: Training
    part: Part | None  # None if no row has any weight


def rows_of(recipe: Recipe, table: Table, piece: Piece) -> Rows:
    training = recipe.training(piece.prepare(table, recipe.preparation))
    counts = training.weights is None or training.weights.any()
    return Rows(training, kmeans.part_of(training) if counts else None)


def fit(spread: Spread[Rows], recipe: Recipe, params: kmeans.Params) -> tuple[Fit[Landmarks], Ints]:
    """The fit, which has no labels, and the sizes of its clusters."""
    shapes = spread.each(lambda rows, _: rows.part and rows.part.rows.shape)
    counts, widths = zip(*filter(None, shapes), strict=True)
    if params.n_clusters != "auto" and params.n_clusters > sum(counts):
        raise too_few_distinct(params.n_clusters, sum(counts))
    weighted, metric = spread.only(shapes), recipe.metric
    parts = Parts(
        lambda question: weighted.each(lambda rows, piece: question(rows.part, piece.number)),  # type: ignore[arg-type]
        sum(counts),
        widths[0],
        spherical=metric.name != "euclidean",
    )
    with stage(0.0, 0.95):
        run = kmeans.find_centres(parts, metric, params)
    census = partial(_census, run.centres, kmeans.from_points(run.centres, metric))
    sizes, first_rows, inertia = spread.merged(census, _sum)
    if not sizes.all():  # rows that differ by rounding alone
        raise too_few_distinct(len(sizes), int(np.count_nonzero(sizes)))
    numbers = np.argsort(np.lexsort((first_rows, -sizes)))
    found = kmeans.report(run._replace(inertia=inertia), numbers, metric, params)
    return found, sizes[np.argsort(found.model.labels)]


class _Census(NamedTuple):
    sizes: Ints
    first_rows: Ints
    inertia: float


def _census(points: Matrix, centres: Matrix, rows: Rows, piece: Piece) -> _Census:
    training, part = rows
    if part and part.rows is training.rows:
        groups, inertia = part.labels(points).astype(np.int64), float(part.errors(points).sum())
    else:
        groups, inertia = kmeans.assess(training, centres)
    first_rows = np.full(len(centres), _NEVER)
    np.minimum.at(first_rows, groups, np.arange(piece.start, piece.start + len(groups)))
    return _Census(np.bincount(groups, minlength=len(centres)), first_rows, inertia)


def _sum(*censuses: _Census) -> _Census:
    sizes, first_rows, inertias = zip(*censuses, strict=True)
    return _Census(np.sum(sizes, axis=0), np.min(first_rows, axis=0), sum(inertias))
