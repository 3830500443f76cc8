"""From a request to the prepared input of an algorithm."""

from typing import Any, cast

from pydantic import BaseModel

from nearkin.base.annotations import FieldRole, fields_with
from nearkin.base.contract import P, Params, Training
from nearkin.base.neighbours import NeighbourParams
from nearkin.base.outliers import OutlierParams
from nearkin.errors import InvalidInput
from nearkin.messages import Note
from nearkin.preprocessing.earlier import EarlierScaling
from nearkin.preprocessing.fields import FitSettings, PreparationFields
from nearkin.preprocessing.learning import PreparedTraining, prepare
from nearkin.preprocessing.preparation import Preparation, Prepared
from nearkin.preprocessing.roles import Roles
from nearkin.search.metrics import Metric, MetricName
from nearkin.tables.table import Table

_TUNED_FIELDS = ("n_neighbors", "weights", "metric", "scale", "feature_weights")


def params_of(request: BaseModel, kind: type[P]) -> P:
    """Takes the algorithm's own fields from a request that has been validated."""
    values = {name: getattr(request, name) for name in kind.model_fields if hasattr(request, name)}
    return cast(P, kind.model_construct(request.model_fields_set & values.keys(), **values))


def roles_of(request: BaseModel) -> Roles:
    """Gives the columns that a request has sent as its target, weights, ids and groups."""
    roles = "target", "sample_weight", "ids", "groups"
    sent = {role: getattr(request, role, None) for role in roles}
    return {role: value for role, value in sent.items() if value is not None}


def stated_metric(params: Params) -> MetricName | None:
    """Gives the metric's name, or None if the caller could have chosen one and did not."""
    if "metric" not in type(params).model_fields:
        return "euclidean"
    return vars(params)["metric"] if "metric" in params.model_fields_set else None


def points_of(params: Params) -> dict[str, Any]:
    """Gives the fields in which points were sent, such as starting centres."""
    sent = {name: getattr(params, name) for name in fields_with(type(params), FieldRole.POINTS)}
    return {name: value for name, value in sent.items() if isinstance(value, list | tuple)}


def scaled(params: P, preparation: Preparation) -> tuple[P, tuple[Note, ...]]:
    """Gives the parameters with the caller's points in prepared units, and any note on them."""
    sent = points_of(params)
    points = {name: preparation.scale_points(value, name).tolist() for name, value in sent.items()}
    notes = tuple(
        f"`{name}` was matched to `features` by position, which shifts when categories come or go. "
        "An earlier fit's `named_centers` are matched by name."
        for name, value in sent.items()
        if not isinstance(value[0], dict) and preparation.features.of_type("category").any()
    )
    return params.model_copy(update=points) if points else params, notes


def settings_of(
    request: PreparationFields, params: Params, earlier: EarlierScaling | None = None
) -> FitSettings:
    """Gathers all that a preparation takes from a request and its algorithm's parameters."""
    distances = (getattr(params, name) for name in fields_with(type(params), FieldRole.DISTANCE))
    votes = isinstance(params, NeighbourParams) and "target" in roles_of(request)
    sent = {name for name in request.model_fields_set if getattr(request, name) is not None}
    settings = FitSettings(
        request,
        stated_metric(params),
        getattr(params, "p", None),
        states_distance=any(isinstance(value, int | float) for value in distances),
        earlier=earlier,
        supervised="target" in roles_of(request),
        untuned=votes and hasattr(request, "n_neighbors") and sent.isdisjoint(_TUNED_FIELDS),
        for_outliers=isinstance(params, OutlierParams),
        rescales=isinstance(params, OutlierParams) and not params.is_conventional,
    )
    if request.feature_weights == "auto" and not (votes and settings.is_scalable):
        raise InvalidInput(
            "`feature_weights` auto is for k-NN with a `target`, and the `metric` euclidean, "
            "manhattan, chebyshev or minkowski. Send weights by name, or none."
        )
    return settings


def prepare_table(
    table: Table,
    request: PreparationFields,
    params: Params,
    earlier: EarlierScaling | None = None,
    *,
    keep_float32: bool = False,
) -> PreparedTraining:
    """Learns a preparation from the table, as a request and its parameters say."""
    settings = settings_of(request, params, earlier)
    return prepare(table, settings, roles_of(request), keep_float32=keep_float32)


def training_of(prepared: Prepared, params: Params, metric: Metric | None = None) -> Training:
    """Makes an algorithm's input. The metric is learnt from the rows, unless one is given."""
    with prepared.restating():
        if metric is None:
            name = stated_metric(params) or vars(params)["metric"]
            metric = Metric.learn(name, prepared.rows, getattr(params, "p", None))
        else:
            metric.check(prepared.rows)
    target = prepared.target(getattr(params, "task", "auto"))
    weights, scaled = prepared.weights(), prepared.preparation.scale != "none"
    return Training(prepared.rows, metric, weights, target, values=prepared.values, scaled=scaled)
