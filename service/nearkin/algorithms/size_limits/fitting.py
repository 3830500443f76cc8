"""The fit of k-means under size limits, from the centres that it finds without them."""

import heapq
import math
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from nearkin.algorithms.centroids.lloyd import History, Run
from nearkin.algorithms.size_limits.edges import edges_memory
from nearkin.algorithms.size_limits.limits import Limits
from nearkin.algorithms.size_limits.rounding import Packing, packed_exactly
from nearkin.algorithms.size_limits.search import Points, Solution, descend, find_start
from nearkin.algorithms.size_limits.transport import Transport
from nearkin.arrays import Floats, Ints, Matrix, widened
from nearkin.base.clustering import ClusterFit
from nearkin.base.clusters import centres_of
from nearkin.base.contract import Choice, Shape, Training
from nearkin.base.prototypes import Prototypes
from nearkin.messages import counted
from nearkin.runtime.tasks import checkpoint, stage
from nearkin.search.embedding import embed
from nearkin.search.metrics import EARTH_RADIUS, Metric

_FEW_EACH, _POLISHES = 200, 12  # rows in a cluster, up to which one row's weight matters
_SHAKE = 0.4  # of the rows' typical distance from their centre
_SHAKEN_CENTRES, _MOST_FAILURES = 200, 3  # in all attempts at rounding; attempts that find no way
_MARGIN = 1e-3  # of the mean squared distance, by which a border clears its rows


class Limited(NamedTuple):
    """Holds the outcome of k-means under limits."""

    run: Run  # its inertia is in the metric's own measure
    groups: Ints  # of the rows that have weight
    prices: Floats


class _Packed(NamedTuple):
    labels: Ints
    centres: Matrix
    squares: float


def cluster(training: Training, limits: Limits, start: Matrix, params: Any) -> Limited:
    """Clusters the rows that have weight within the limits, from these centres."""
    points, rng = _points_of(training), np.random.default_rng(params.random_state)
    centres = embed(training.metric, start) - points.origin
    with stage(0.0, 0.5):
        effort = params.n_init if params.refines else 0
        first = find_start(points, limits, centres, effort, rng)
    history = History(first.centres + points.origin, params.return_history)
    with stage(0.5, 0.9):
        solution, transport, steps, converged = descend(
            points, limits, first, params.max_iter, params.tol, history
        )
    groups, centres, prices = transport.labels(), solution.centres, solution.prices
    if limits.weighted:
        with stage(0.9, 1.0):
            groups, centres, _ = _with_whole_rows(points, limits, transport, solution, rng)
            prices = transport.solve(centres, prices)  # the centres may have moved
    if prices.any():
        prices = transport.without_ties(prices, _MARGIN * solution.inertia / limits.total)
    inertia, centres = _inertia(points, centres, groups, training.metric), centres + points.origin
    return Limited(Run(centres, inertia, steps, converged, history.end(centres)), groups, prices)


def with_prices(
    found: ClusterFit[Prototypes], prices: Floats, training: Training
) -> ClusterFit[Prototypes]:
    """Completes the fit of the rows that have weight with its prices, and the other rows."""
    model = replace(found.model, prices=prices if prices.any() else None)
    predicted = model.predict(widened(training.rows)).labels
    labels = predicted.copy()
    labels[slice(None) if training.weights is None else training.weights > 0] = found.labels
    notes = found.notes
    if moved := int(np.count_nonzero(labels != predicted)):
        rows = counted(moved, "row")
        notes += (f"For the sizes' sake, {rows} went to another cluster than predicted.",)
    return replace(found, model=model, labels=labels, notes=notes)


def with_weighted_sizes(
    found: ClusterFit[Prototypes], training: Training
) -> ClusterFit[Prototypes]:
    """Adds each cluster's weight to the reply, if the limits are on that."""
    if training.weights is None:
        return found
    sizes = np.bincount(found.labels, training.weights).tolist()
    return replace(found, details={**found.details, "weighted_sizes": sizes})


def within(choice: Choice, limits: Limits, training: Training) -> Choice:
    """Moves a count that was chosen by silhouette to the nearest that the limits allow."""
    if (chosen := choice.values.get("n_clusters")) is None:
        return choice
    counts, weights = limits.counts, training.weights
    count = min(max(chosen, counts[0]), counts[-1])
    if weights is not None and len(weights) <= _FEW_EACH * count:  # heavy rows need some room
        strides = np.unique(np.geomspace(1, count + 1, 32).astype(int) - 1).tolist()
        tried = (
            each for step in strides for each in (count + step, count - step) if each in counts
        )
        count = next((each for each in tried if _seems_to_pack(weights, each, limits)), count)
    if count == chosen:
        return choice
    limit = "max_size" if count > chosen else "min_size"
    note = (
        f"`n_clusters` is {count:,} for the sake of `{limit}`. The silhouette is best at {chosen}."
    )
    return Choice({"n_clusters": count}, (note,))


def memory(shape: Shape, params: Any) -> int:
    """Estimates the bytes that size limits add to a fit."""
    if not getattr(params, "is_limited", False):
        return 0
    rows, width, count = shape.rows, max(shape.columns, 3), params.most_centres(shape.rows)
    return int(rows * (32 * width + 64) + 2 * edges_memory(rows, count) + 32 * count**2 + 2**20)


def _points_of(training: Training) -> Points:
    rows, weights = embed(training.metric, training.rows), training.weights
    if weights is not None and not weights.all():
        rows, weights = rows[weights > 0], weights[weights > 0]
    origin, spherical = rows.mean(axis=0), training.metric.name != "euclidean"
    return Points(
        rows - origin, np.ones(len(rows)) if weights is None else weights, origin, spherical
    )


def _with_whole_rows(
    points: Points, limits: Limits, transport: Transport, start: Solution, rng: np.random.Generator
) -> _Packed:
    """Rounds the solution that `transport` holds, so that whole rows meet the limits.

    Where clusters have few rows, much depends on where the split ones fall. So it tries again from
    centres that are shaken a little.
    """
    rows, weights, count = points.rows, points.weights, len(start.centres)
    centres, prices = start.centres, start.prices
    is_coarse, best = len(rows) <= _FEW_EACH * count, None
    shake = _SHAKE * math.sqrt(start.inertia / limits.total / rows.shape[1])
    retries, polishes = (_SHAKEN_CENTRES // max(count, 8), _POLISHES) if is_coarse else (0, 0)
    for attempt in range(1 + retries):
        if attempt:
            centres = (best or start).centres + shake * rng.normal(size=centres.shape)
            prices = transport.solve(centres, prices)
        packing = Packing(rows, weights, transport.labels(), limits, count)
        if packing.repair(centres, prices):
            found = _polished(points, packing, centres, polishes)
            best = min(best or found, found, key=attrgetter("squares"))
        elif best is None and attempt == _MOST_FAILURES:
            break
    if best:
        return best
    if (exact := packed_exactly(rows, weights, start.centres, limits)) is None:
        raise limits.not_packed(count, float(weights.max()))
    return _polished(points, Packing(rows, weights, exact, limits, count), centres, _POLISHES)


def _polished(points: Points, packing: Packing, centres: Matrix, steps: int) -> _Packed:
    """Moves the centres and exchanges rows in turn, for at most this many steps."""
    for _ in range(steps):
        means = centres_of(points.rows, packing.labels, Metric(), points.weights)
        if not packing.improve(centres := points.centred(means, centres)):
            break
    return _Packed(packing.labels, centres, _inertia(points, centres, packing.labels, Metric()))


def _seems_to_pack(weights: Floats, count: int, limits: Limits) -> bool:
    """Tells whether the limits are met by giving the heaviest row left to the lightest cluster."""
    checkpoint()
    loads = [0.0] * count
    for weight in np.sort(weights)[::-1].tolist():
        heapq.heapreplace(loads, loads[0] + weight)
    return not limits.beyond(np.array(loads)).any()


def _inertia(points: Points, centres: Matrix, groups: Ints, metric: Metric) -> float:
    """Adds up the squared distances, or under cosine the distances, from the rows' chords."""
    offsets = centres[groups]
    offsets -= points.rows
    errors = np.einsum("ij,ij->i", offsets, offsets)
    if metric.name == "haversine":
        errors = (2 * EARTH_RADIUS * np.arcsin(np.minimum(np.sqrt(errors) / 2, 1))) ** 2
    return float(points.weights @ errors) / (2 if metric.name == "cosine" else 1)
