"""k-means: a start, an optional refinement, then Lloyd's iteration on every row."""

from collections.abc import Callable
from operator import attrgetter
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, model_validator

from nearkin.algorithms.centroids import starts, wide
from nearkin.algorithms.centroids.canopies import choose_thresholds, find_canopies
from nearkin.algorithms.centroids.descent import descend
from nearkin.algorithms.centroids.lloyd import ESTIMATED_STEPS, Run, lloyd, onto_sphere
from nearkin.algorithms.centroids.partition import UNWEIGHTED, PointPartition
from nearkin.algorithms.centroids.partitioned import PartitionedPoints
from nearkin.algorithms.centroids.refine import refine
from nearkin.algorithms.centroids.tracker import bound_gaps_memory
from nearkin.algorithms.size_limits import fitting
from nearkin.algorithms.size_limits.limits import SizeFields
from nearkin.algorithms.warm_start import warm_start
from nearkin.arrays import Ints, Matrix, widened
from nearkin.base import contract
from nearkin.base.annotations import FieldRole, ShownBy
from nearkin.base.clustering import ClusterFit, ClusteringAlgorithm
from nearkin.base.clusters import ClusterCounts, require_distinct, to_degrees, too_few_distinct
from nearkin.base.contract import Choice, Shape, Training
from nearkin.base.fields import Auto, Count, NonNegative, NotBoolean
from nearkin.base.prototypes import Prototypes
from nearkin.errors import InvalidInput, InvalidRow
from nearkin.runtime.tasks import stage
from nearkin.runtime.threads import looked_up, thread_count
from nearkin.search.embedding import embed, embed_if_needed
from nearkin.search.index import index_memory
from nearkin.search.metrics import Metric
from nearkin.selection.cluster_count import choose_count

CentredMetric = Literal["euclidean", "cosine", "haversine"]
Coordinate = Annotated[float, Field(allow_inf_nan=False), NotBoolean]
Start = Literal["k-means++", "k-means||", "random", "canopy", "previous"]
Centres = Annotated[list[list[Coordinate]] | list[dict[str, Any]], Field(min_length=1)]


class Params(contract.Params):
    """Holds the request fields of k-means."""

    n_clusters: Count | Auto = Field("auto", description="`auto` chooses by silhouette.")
    init: Annotated[Start | Centres, FieldRole.POINTS] = Field(
        "k-means++",
        description="How to start, or the starting centres as lists or records. Beside "
        "`previous`, the default is that model's centres.",
    )
    n_init: Annotated[Count, Field(le=1000)] = Field(1, description="Starts; the best is kept.")
    max_iter: Count = Field(300, description="The most passes over the rows.")
    tol: NonNegative = Field(
        1e-4,
        description="Stops when centres move less, relative to the columns' mean variance; after "
        "refining wide rows, when a step would gain a smaller share of the inertia.",
    )
    refine: bool | None = Field(
        None, description="Escapes poor local minima. True unless `init` gives the centres."
    )
    metric: CentredMetric = "euclidean"
    return_history: bool = Field(False, description="Adds `history` to the reply.")

    @model_validator(mode="after")
    def _centres_agree(self) -> "Params":
        if self.init == "previous" and getattr(self, "previous", None) is None:
            raise ValueError("`init` is previous, so send a model's id or alias as `previous`")
        if isinstance(self.init, list):
            if len({len(centre) for centre in self.init if isinstance(centre, list)}) > 1:
                raise ValueError("the centres in `init` differ in length")
            if self.n_clusters not in ("auto", len(self.init)):
                raise ValueError(
                    f"`init` has {len(self.init)} centres, but `n_clusters` is {self.n_clusters}"
                )
        return self

    @property
    def refines(self) -> bool:
        """Tells whether the start is refined: as asked, or else unless centres were given."""
        return isinstance(self.init, str) if self.refine is None else self.refine

    def most_centres(self, rows: int) -> int:
        """Bounds the number of centres that a fit of this many rows can have."""
        count = len(self.init) if isinstance(self.init, list) else self.n_clusters
        return min(50 if count == "auto" else count, rows)


class Report(contract.Report):
    """Describes what k-means adds to the reply."""

    inertia: float = Field(
        description="The weighted sum of squared distances to the centres; under cosine, of "
        "the distances themselves."
    )
    n_iter: int
    converged: bool
    history: Annotated[
        list[list[list[float] | None]] | None,
        FieldRole.POINTS,
        FieldRole.BY_CLUSTER,
        ShownBy("return_history"),
    ] = Field(None, description="The last run's centres, at its start and after each step.")


class LimitedParams(SizeFields, Params):
    """Adds the size limits, which mini-batch k-means does not take."""


class LimitedReport(Report):
    """Describes what k-means adds to the reply, with size limits or without."""

    weighted_sizes: Annotated[list[float | None] | None, FieldRole.BY_CLUSTER] = Field(
        None, description="Under size limits with `sample_weight`: each cluster's total weight."
    )


Iteration = Callable[[PartitionedPoints, Matrix, Params, np.random.Generator], Run]


def iterate(
    data: PartitionedPoints, centres: Matrix, params: Params, _: np.random.Generator
) -> Run:
    """Runs Lloyd's iteration from these centres, with the request's stopping rule."""
    if params.refines and wide.suits(data.count, data.width, len(centres)):
        # The start is the means of a settled clustering, and one more pass would be dear.
        return lloyd(data, centres, params.max_iter, 0.0, params.return_history, params.tol)
    tolerance = params.tol and params.tol * data.variance(data.totals(centres))
    return lloyd(data, centres, params.max_iter, tolerance, history=params.return_history)


def fit(
    training: Training, params: Params, iteration: Iteration = iterate
) -> ClusterFit[Prototypes]:
    """Finds the centres of rows held in this process, and labels each row by its nearest."""
    partition, metric = partition_of(training), training.metric
    if params.n_clusters != "auto":
        if len(partition.rows) < params.n_clusters <= len(training.rows):
            raise InvalidInput(
                f"{params.n_clusters} clusters were asked for, but `sample_weight` is 0 in all but "
                f"{len(partition.rows)} of the rows. Ask for fewer.",
                code="too_few_rows",
            )
        require_distinct(partition.rows, params.n_clusters)
    points = PartitionedPoints.of(partition, spherical=metric.name != "euclidean")
    run = find_centres(points, metric, params, iteration)
    groups, inertia = label(training, partition, run.centres)
    del partition, points
    counts = ClusterCounts.of(groups, len(run.centres))
    return report(run._replace(inertia=inertia), counts, metric, params, groups)


def fit_within_limits(training: Training, params: LimitedParams) -> ClusterFit[Prototypes]:
    """Fits k-means, and goes on under the size limits if its clusters break them."""
    if (limits := params.limits(training)) is None:
        return fit(training, params)
    with stage(0.0, 0.2):
        found = fit(training, params)
    limits.require(len(found.centers))
    if limits.beyond(np.bincount(found.labels, training.weights)).any():
        is_kept = isinstance(params.init, list) and not params.refines
        with stage(0.2, 1.0):
            start = np.array(params.init, float) if is_kept else found.centers
            run, groups, prices = fitting.cluster(training, limits, start, params)
        found = report(run, ClusterCounts.of(groups, len(start)), training.metric, params, groups)
        found = fitting.with_prices(found, prices, training)
    return fitting.with_weighted_sizes(found, training)


def label(
    training: Training, partition: PointPartition | None, points: Matrix
) -> tuple[Ints, float]:
    """Finds each row's nearest centre, and the inertia, after a run has ended at `points`."""
    if partition and partition.rows is training.rows:
        groups = looked_up(np.arange(len(points)), partition.labels(points))  # as int64
        return groups, float(partition.errors(points).sum())
    # The metric itself decides ties, and rows of no weight need labels too.
    metric, count = training.metric, len(training.rows)
    groups, errors, unsure = np.empty(count, np.int64), np.empty(count), slice(None)
    scanner = partition.scanned(points) if partition and len(partition.rows) == count else None
    if scanner and metric.name == "cosine":
        groups[:], errors[:] = scanner.labels, scanner.squared / 2
        # The cosine's own rounding does not shrink with the distance.
        unsure = np.union1d(scanner.close_calls, np.flatnonzero(errors < 1e-4))  # type: ignore[assignment]
    model = Prototypes(from_points(points, metric), np.arange(len(points)), metric)
    groups[unsure], distances, _ = model.predict(widened(training.rows[unsure]))
    errors[unsure] = distances if metric.name == "cosine" else distances * distances
    return groups, float((errors if training.weights is None else errors * training.weights).sum())


def partition_of(training: Training) -> PointPartition:
    """Makes a partition of the rows that have weight, embedded so that distance is Euclidean."""
    points, weights = embed_if_needed(training.metric, training.rows), training.weights
    if weights is not None and not weights.all():
        points, weights = points[weights > 0], weights[weights > 0]
    return PointPartition(points, UNWEIGHTED if weights is None else weights)


def find_centres(
    data: PartitionedPoints, metric: Metric, params: Params, iteration: Iteration = iterate
) -> Run:
    """Runs k-means from `n_init` starts, and returns the run with the least inertia."""
    rng = np.random.default_rng(params.random_state)
    attempts = params.n_init if isinstance(params.init, str) or params.refines else 1

    def run(attempt: int) -> Run:
        with stage(attempt / attempts, (attempt + 0.3) / attempts):
            centres = _start(data, metric, params, rng)
        with stage((attempt + 0.3) / attempts, (attempt + 1) / attempts):
            return iteration(data, centres, params, rng)

    return min(map(run, range(attempts)), key=attrgetter("inertia"))


def report(
    run: Run, counts: ClusterCounts, metric: Metric, params: Params, groups: Ints
) -> ClusterFit[Prototypes]:
    """Builds the fit of a run. `groups` are the nearest centres of the rows to label."""
    if not counts.sizes.all():  # rows that differ by rounding alone
        raise too_few_distinct(len(run.centres), int(np.count_nonzero(counts.sizes)))
    is_given = isinstance(params.init, list)
    numbers = np.arange(len(run.centres)) if is_given else counts.numbering()[:-1]
    centres, order = from_points(run.centres, metric), np.argsort(numbers)
    details = dict[str, Any](inertia=run.inertia, n_iter=run.steps, converged=run.converged)
    if run.history:
        details["history"] = np.stack([from_points(step[order], metric) for step in run.history])
    unfinished = f"The centres were still moving after {run.steps} iterations. Raise `max_iter`."
    return ClusterFit(
        Prototypes(centres, numbers, metric),
        looked_up(numbers, groups),
        centres[order],
        details=details,
        chosen={"n_clusters": len(centres), "refine": params.refines},
        notes=() if run.converged else (unfinished,),
    )


def from_points(points: Matrix, metric: Metric) -> Matrix:
    """Converts embedded centres back to rows, which under haversine means to degrees."""
    return to_degrees(points) if metric.name == "haversine" else points


def _start(
    data: PartitionedPoints, metric: Metric, params: Params, rng: np.random.Generator
) -> Matrix:
    first = None
    if isinstance(params.init, list):
        first = _given(np.array(params.init, float), data, metric)
    elif params.init == "canopy":
        first = _from_canopies(data, params, rng)
    elif params.init == "k-means||":
        first = starts.parallel(data, int(params.n_clusters), rng)
    if first is not None and not params.refines:
        return first

    count = int(params.n_clusters) if first is None else len(first)
    if params.refines and wide.suits(data.count, data.width, count):
        return wide.find_start(data, first, count, rng)
    coreset = starts.build_coreset(data, count, rng)
    if first is None:
        seed = starts.at_random if params.init == "random" else starts.plus_plus
        first = seed(coreset, count, rng)
    return refine(data, coreset, first, rng) if params.refines else first


def _given(centres: Matrix, data: PartitionedPoints, metric: Metric) -> Matrix:
    width = 2 if metric.name == "haversine" else data.width
    if centres.shape[1] != width:
        raise InvalidInput(f"A centre in `init` needs {width} numbers, one for each feature.")
    try:
        metric.check(centres)
    except InvalidRow as error:
        raise InvalidInput(f"Centre {error.row} of `init` {error.reason}") from None
    return embed(metric, centres)


def _from_canopies(data: PartitionedPoints, params: Params, rng: np.random.Generator) -> Matrix:
    """Starts from the canopies' centres, largest first, cut or repeated to fit `n_clusters`."""
    rows = data.at_random(20_000, rng).rows
    found = find_canopies(rows, Metric(), *choose_thresholds(rows, Metric()))
    centres = found.centres[found.by_size]
    if data.spherical:
        centres = onto_sphere(centres, np.resize(rows, centres.shape))
    if params.n_clusters == "auto":
        return centres
    return np.resize(centres, (params.n_clusters, data.width))  # Lloyd's step moves the repeats


def sweep(training: Training, params: Params, counts: list[int]) -> list[Ints]:
    """Labels the rows for each of `counts` in one go. Every row must have some weight."""
    rng = np.random.default_rng(params.random_state)
    return descend(partition_of(training), training.metric.name != "euclidean", counts, rng)


def choose_clusters(training: Training, params: Params) -> Choice:
    """Chooses `n_clusters` if it is `auto`, unless the start brings a count of its own."""
    if params.n_clusters != "auto" or isinstance(params.init, list) or params.init == "canopy":
        return Choice()
    return choose_count(training, params, sweep, memory)


def choose_within_limits(training: Training, params: LimitedParams) -> Choice:
    """Refuses limits that cannot be met, and keeps a count that is chosen to those that can."""
    if (limits := params.limits(training)) is None:
        return choose_clusters(training, params)
    limits.require(len(params.init) if isinstance(params.init, list) else params.n_clusters)
    return fitting.within(choose_clusters(training, params), limits, training)


def memory(shape: Shape, params: Params) -> int:
    """Estimates the peak bytes of a fit."""
    rows, width = shape.rows, max(shape.columns, 3)
    count = params.most_centres(rows)
    copies = 1 if params.metric == "euclidean" else 2  # for rows of no weight, and for the sphere
    coreset = min(rows, max(2 * starts.coreset_size(rows, width, count), 20_000)) * (
        36 * width + 160
    )
    candidates = count * (12 if params.init == "k-means||" else 2)
    centres = candidates * (160 * width + 300 * thread_count()) + index_memory(count, width)
    bound_gaps = 2 * bound_gaps_memory(rows, candidates)  # of the rows, and of a sample of them
    history = 24 * count * width * min(params.max_iter, ESTIMATED_STEPS) * params.return_history
    return rows * ((8 + 8 * copies) * width + 72) + bound_gaps + coreset + centres + history


ALGORITHM = ClusteringAlgorithm(
    name="kmeans",
    summary="Cluster around centres with k-means",
    example={"data": "iris", "n_clusters": 3, "scale": "minmax"},
    params=LimitedParams,
    report=LimitedReport,
    model=Prototypes,
    fit=fit_within_limits,
    memory=lambda shape, params: memory(shape, params) + fitting.memory(shape, params),
    auto=choose_within_limits,
    warm_start=warm_start,
    weighted=True,
    takes_float32=True,
    revision=4,
    leaner="birch, which can take the rows in batches through /models/{id}/update",
)
