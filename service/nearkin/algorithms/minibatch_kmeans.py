"""Mini-batch k-means (Sculley 2010): a centre is the running mean of the rows that it has won."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, cast

import numpy as np
from pydantic import Field

from nearkin.algorithms import kmeans
from nearkin.algorithms.centroids.lloyd import History, Run, onto_sphere, without_empty_clusters
from nearkin.algorithms.centroids.partition import PointPartition
from nearkin.algorithms.centroids.partitioned import PartitionedPoints
from nearkin.algorithms.warm_start import warm_start
from nearkin.arrays import Floats, Matrix
from nearkin.base.clustering import Assignment, ClusterFit, ClusteringAlgorithm
from nearkin.base.contract import Shape, Training
from nearkin.base.fields import Count
from nearkin.base.prototypes import Prototypes
from nearkin.runtime.tasks import checkpoint
from nearkin.search.embedding import embed


class Params(kmeans.Params):
    """Adds the fields of mini-batch k-means to those of k-means."""

    batch_size: Annotated[Count, Field(le=2**20)] = Field(4096, description="Rows in a step.")
    max_no_improvement: Count = Field(
        10, description="Stops after this many steps in which the smoothed inertia has not fallen."
    )


@dataclass(frozen=True)
class Model:
    """Holds the centres, and the weight behind each, which an update continues from."""

    centres: Prototypes
    masses: Floats  # the weight of all the rows that each centre stands for

    def predict(self, queries: Matrix) -> Assignment:
        """Labels each query by its nearest centre."""
        return self.centres.predict(queries)


def fit(training: Training, params: Params) -> ClusterFit[Model]:
    """Finds the centres from random batches, and labels each row by its nearest."""
    fitted = kmeans.fit(training, params, _iterate)  # type: ignore[arg-type]
    masses = np.bincount(fitted.labels, training.weights).astype(np.float64)[fitted.model.labels]
    return replace(cast(ClusterFit[Model], fitted), model=Model(fitted.model, masses))


def update(model: Model, batch: Training, params: Params) -> ClusterFit[Model]:
    """Moves the centres by one pass over the new rows, in steps of `batch_size`."""
    metric, numbers = model.centres.metric, model.centres.labels
    partition, spherical = kmeans.partition_of(batch), metric.name != "euclidean"
    points, masses = embed(metric, model.centres.rows), model.masses
    for start in range(0, len(partition.rows), params.batch_size):
        checkpoint(start / len(partition.rows))
        span = slice(start, start + params.batch_size)
        step = PointPartition(partition.rows[span], partition.weights[span], partition.sketcher)
        points, masses = _learn(step, points, masses, spherical)
    centres = kmeans.from_points(points, metric)
    groups, inertia = kmeans.label(batch, None, points)
    model = Model(Prototypes(centres, numbers, metric), masses)
    details = {"inertia": inertia, "n_iter": 1, "converged": True}
    return ClusterFit(model, numbers[groups], centres[np.argsort(numbers)], details=details)


def _iterate(
    data: PartitionedPoints, centres: Matrix, params: Params, rng: np.random.Generator
) -> Run:
    size = min(params.batch_size, data.count)
    first = PointPartition(*data.at_random(max(size, 4096), rng))
    alone = PartitionedPoints.of(first)
    tolerance = params.tol * alone.variance(alone.totals(centres))
    # A refined start has seen rows already; without their mass, one batch would overwrite it.
    seen = len(first.rows) / data.count if params.refines else 0.0
    masses = first.totals(centres).weights * seen
    history = History(centres, params.return_history)
    smoothing = min(2 * size / data.count, 1.0)
    smoothed = least = math.inf
    steps = stalled = 0
    converged = False
    while not converged and steps * size < params.max_iter * data.count:
        checkpoint(steps / (steps + 50))
        rows, weights = data.at_random(size, rng)
        batch = PointPartition(rows, weights * (len(rows) / data.count), first.sketcher)
        error = batch.errors(centres).sum() / batch.weights.sum()
        smoothed = smoothed + (error - smoothed) * smoothing if steps else error
        least, stalled = min(least, smoothed), 0 if smoothed < least else stalled + 1
        before, (centres, masses) = centres, _learn(batch, centres, masses, data.spherical)
        history.add(centres)
        steps += 1
        still = np.square(centres - before).sum() <= tolerance
        converged = bool(still or stalled >= params.max_no_improvement)
    centres = without_empty_clusters(data, centres)
    passes = math.ceil(steps * size / data.count)
    return Run(centres, float(data.errors(centres).sum()), passes, converged, history.end(centres))


def _learn(
    batch: PointPartition, centres: Matrix, masses: Floats, spherical: bool
) -> tuple[Matrix, Floats]:
    totals = batch.totals(centres)
    masses = masses + totals.weights
    pull = np.divide(totals.weights, masses, np.zeros(len(masses)), where=totals.sizes > 0)
    means = centres + (totals.means() - centres) * pull[:, None]
    return onto_sphere(means, centres) if spherical else means, masses


def _memory(shape: Shape, params: Params) -> int:
    batch = min(max(params.batch_size, 4096), shape.rows)
    # The history has an entry for each batch, where that of k-means has one for each pass.
    steps = params.max_iter * math.ceil(shape.rows / params.batch_size)
    per_step = params.model_copy(update={"max_iter": steps})
    return kmeans.memory(shape, per_step) + batch * (48 * shape.columns + 200)


ALGORITHM = ClusteringAlgorithm(
    name="minibatch-kmeans",
    summary="Cluster around centres from small batches of rows",
    example={"data": "iris", "n_clusters": 3},
    params=Params,
    report=kmeans.Report,
    model=Model,
    fit=fit,
    memory=_memory,
    update=update,
    auto=kmeans.choose_clusters,
    warm_start=warm_start,
    weighted=True,
    revision=4,
    leaner="a first batch here, and the rest through /models/{id}/update",
)
