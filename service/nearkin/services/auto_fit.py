"""A fit for which the service chooses the metric, the scale, the algorithm and its parameters."""

from typing import Any

import numpy as np
from pydantic import Field

from nearkin.algorithms.choice import WIDE, Plan, choose_algorithm
from nearkin.base.clustering import ClusteringAlgorithm
from nearkin.base.contract import MetricParams, Params
from nearkin.base.fields import Auto, Count
from nearkin.models.stored import StoredModel
from nearkin.preprocessing.coordinates import typed_pair
from nearkin.preprocessing.preparation import Prepared
from nearkin.preprocessing.training import prepare_table, training_of
from nearkin.runtime.memory import scratch
from nearkin.runtime.tasks import stage
from nearkin.search.metrics import MetricName
from nearkin.search.projection import spaced_sample
from nearkin.services.fit import FitOutcome, fit
from nearkin.services.previous import plan_as_before, previous_model
from nearkin.services.requests import (
    FitRequest,
    MapFields,
    PreviousFields,
    ProfileFields,
    fit_request,
    row_fields,
)
from nearkin.store import Store
from nearkin.store.datasets import table_of
from nearkin.tables.table import Table

_AXES = 3  # up to this many columns of a bare array are taken for the axes of one space
_UNEVEN = 10  # times the typical column's spread, at which a column drowns the others
_RowFields: Any = row_fields(o for o in ClusteringAlgorithm.kind_outputs if o.in_fit)


class AutoRequest(_RowFields, PreviousFields, ProfileFields, MapFields, Params, FitRequest):  # type: ignore[misc]
    """The fields that every clustering takes, and what the caller may already know."""

    n_clusters: Count | Auto | None = Field("auto", description="The number of clusters, if known.")
    metric: MetricName | Auto = Field(
        "auto", description="`auto` is haversine for places, cosine for a vector, else euclidean."
    )


def auto_fit(store: Store, request: AutoRequest) -> FitOutcome:
    """Chooses an algorithm, and gives the reply of its own fit with notes on the choice."""
    # An `auto` that is sent in so many words asks for a choice anew.
    anew = "n_clusters" in request.model_fields_set and request.n_clusters == "auto"
    with scratch(), stage(0.0, 0.0):
        old = None if anew else previous_model(store, request)
        plan, fields, notes = _choose(table_of(store, request.data), request, old)
    schema = fit_request(plan.algorithm)
    sent = {name: getattr(request, name) for name in request.model_fields_set - {"n_clusters"}}
    sent |= fields | plan.params
    if sent.get("metric") == "auto" or "metric" not in schema.model_fields:
        sent.pop("metric", None)
    outcome = fit(store, plan.algorithm, schema.model_construct(**sent))
    outcome.reply.fields["notes"] = (*notes, *outcome.reply.fields["notes"])
    return outcome


def _choose(
    table: Table, request: AutoRequest, old: StoredModel | None
) -> tuple[Plan, dict[str, Any], list[str]]:
    """Gives the plan, the fields that were chosen for the preparation, and the notes on both.

    Its own preparation serves only the choice: the fit's depends on the algorithm and `previous`.
    """
    params = MetricParams(metric="euclidean" if request.metric == "auto" else request.metric)
    prepared = prepare_table(table, request, params)
    has_vector = bool(prepared.preparation.features.of_type("vector").any())
    wide = has_vector or prepared.rows.shape[1] >= WIDE
    fields, notes = _preparation_fields(prepared, request, wide)
    if fields:
        params = MetricParams(metric=fields.get("metric", params.metric))
        prepared = prepare_table(table, request.model_copy(update=fields), params)
    count = request.n_clusters if isinstance(request.n_clusters, int) else None
    training, wide = training_of(prepared, params), wide and params.metric != "haversine"
    with prepared.restating():
        plan = plan_as_before(old, prepared.preparation, training, count) if old else None
        plan = plan or choose_algorithm(training, count, request.random_state, wide)
    return plan, fields, [plan.reason, *notes]


def _preparation_fields(
    prepared: Prepared, request: AutoRequest, wide: bool
) -> tuple[dict[str, Any], list[str]]:
    """Chooses a metric or a scale where the default would not suit the table, with a note."""
    features, rows = prepared.preparation.features, prepared.rows
    unscaled = request.scale in ("auto", "none") and not request.feature_weights
    if request.metric == "auto" and unscaled:
        pair = typed_pair({name: encoder.type for name, encoder in features.encoders.items()})
        # Beside many other columns, or any that were asked for, a place is one trait of a row.
        most = 2 if request.features or request.include else 5
        if pair and len(features.columns) <= most:
            note = "The rows are places, so `metric` is haversine: metres on the globe."
            return {"metric": "haversine"}, [note]
        if features.of_type("vector").all() and rows.any(axis=1).all():
            return {"metric": "cosine"}, ["The rows are vectors, so `metric` is cosine."]
    bare = request.scale == "auto" and not prepared.table.has_own_units
    if bare and request.metric in ("auto", "euclidean") and not wide and rows.shape[1] > _AXES:
        spreads = np.sort(spaced_sample(rows, 4096).std(axis=0))
        if spreads[-1] > _UNEVEN * spreads[(len(spreads) - 1) // 2] > 0:
            note = "The columns were standardised, as one would drown the rest. See `scale`."
            return {"scale": "standard"}, [note]
    return {}, []
