"""A fit's `previous`: the earlier clustering whose numbers, count and centres it carries on."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from nearkin.algorithms.choice import Plan, plan_again
from nearkin.base.clustering import ClusteringAlgorithm
from nearkin.base.contract import Algorithm, Params, Training
from nearkin.errors import Conflict, InvalidInput, NotFound
from nearkin.execution import paged
from nearkin.messages import Note
from nearkin.models.previous import Previous
from nearkin.models.stored import StoredModel
from nearkin.preprocessing.earlier import EarlierScaling
from nearkin.preprocessing.preparation import Preparation
from nearkin.runtime.memory import reserve, scratch
from nearkin.services.requests import FitRequest
from nearkin.store import Store
from nearkin.store.models import load_model

Request = TypeVar("Request", bound=FitRequest)

_SAMPLE, _ROWS_EACH = 20_000, 50  # rows in all, and more for each cluster
_OUTGROWN = (
    "A cluster of `previous` has lost its rows, or many rows lie beyond all of them, so another "
    "`n_clusters` may suit the data better."
)


def previous_model(store: Store, request: FitRequest) -> StoredModel | None:
    """Loads the clustering whose id is the request's `previous`, if it has one."""
    if (model_id := getattr(request, "previous", None)) is None:
        return None
    try:
        stored = load_model(store, model_id)
        stored.require_clusters("to carry on")
    except (NotFound, InvalidInput) as error:
        error.detail = f"`previous`: {error.detail}"
        raise
    return stored


def with_defaults(request: Request, algorithm: Algorithm[Any, Any], old: StoredModel) -> Request:
    """Fills in what a request that has `previous` left out: its count, and a start from it."""
    fields, count = algorithm.params.model_fields, len(old.require_clusters().numbers)
    unsent, values = fields.keys() - request.model_fields_set, dict[str, Any]()
    if "init" in unsent:
        values["init"] = "previous"
    start, height = getattr(request, "init", None), getattr(request, "distance_threshold", None)
    is_open = not isinstance(start, list) and start != "canopy" and height is None
    if "n_clusters" in unsent and fields["n_clusters"].default == "auto" and is_open and count:
        values["n_clusters"] = count
    return request.model_copy(update=values)


def earlier_scaling(old: StoredModel, params: Params) -> EarlierScaling | None:
    """Gives the old model's scaling, if it has one and the fit starts from its centres."""
    fields = vars(params)
    if fields.get("init") != "previous" or old.preparation.scale == "none":
        return None
    if fields["metric"] != old.metric.name:
        return None
    assert old.sample, "every model in the store has one"
    with scratch():
        reserve(6 * old.sample.rows.nbytes, "Comparing with `previous`")
        return EarlierScaling.of(old.preparation, old.sample.rows)


def as_previous(store: Store, old: StoredModel, preparation: Preparation) -> Previous:
    """Relates the old model to a new preparation. Ids on the cluster count, if they are few."""
    rows = old.local_rows
    with suppress(NotFound, Conflict):
        stored = paged.training_results(store, old)
        if isinstance(stored, paged.PagedResults) and stored.total <= paged.IN_REPLY:
            rows = stored.slice(0, stored.total)
    return Previous.of(old, preparation, rows)


def carried_on(
    algorithm: Algorithm[Any, Any], params: Params, training: Training, previous: Previous
) -> tuple[Params, tuple[Note, ...]]:
    """Gives resolved parameters with the old centres as their start, if they ask for that.

    A note says if they keep the old number of clusters for rows that have outgrown them.
    """
    warm_start = None
    if isinstance(algorithm, ClusteringAlgorithm) and getattr(params, "init", None) == "previous":
        warm_start = algorithm.warm_start
    keeps_count = getattr(params, "n_clusters", None) == len(previous.clusters.numbers)
    if not (warm_start or keeps_count):
        return params, ()
    with scratch():
        sample = _sample(training, previous)
        predicted = previous.old_labels(sample.rows)
        if warm_start:
            params = warm_start(sample, params, *previous.start(sample.rows, predicted))
    return params, (_OUTGROWN,) if keeps_count and not previous.still_fits(predicted) else ()


def plan_as_before(
    old: StoredModel, preparation: Preparation, training: Training, count: int | None
) -> Plan | None:
    """Plans the old model's algorithm again, unless its clusters no longer suit the rows."""
    plan = plan_again(old.algorithm_name, old.params, count)
    if plan is None or old.metric.name != training.metric.name:
        return None
    if count:
        return plan
    previous = Previous.of(old, preparation)
    predicted = previous.old_labels(_sample(training, previous).rows)
    return plan if previous.still_fits(predicted) else None


def _sample(training: Training, previous: Previous) -> Training:
    """Draws enough rows to tell where the old clusters lie."""
    size = _SAMPLE + _ROWS_EACH * len(previous.clusters.numbers)
    if size >= len(training.rows):
        return training
    reserve(8 * size * training.rows.shape[1], "Comparing with `previous`")
    chosen = np.random.default_rng(0).choice(len(training.rows), size, replace=False)
    weights = None if training.weights is None else training.weights[chosen]
    return replace(training, rows=training.rows[chosen], weights=weights)
