"""From a request to the prepared input of an algorithm."""

from typing import cast

from pydantic import BaseModel, Field

from nearkin.base import annotations
from nearkin.base.contract import P, Params, Training
from nearkin.preprocessing.fields import PreparationFields, TableField
from nearkin.preprocessing.preparation import Prepared, prepare
from nearkin.preprocessing.roles import Roles
from nearkin.search.metrics import Metric, MetricName
from nearkin.tables.table import Table


class TrainingRequest(PreparationFields):
    data: TableField = Field(description="The training rows.")


def params_of(request: BaseModel, kind: type[P]) -> P:
    """The algorithm's own fields of a request that has been validated."""
    values = {name: getattr(request, name) for name in kind.model_fields if hasattr(request, name)}
    return cast(P, kind.model_construct(request.model_fields_set & values.keys(), **values))


def roles_of(request: BaseModel) -> Roles:
    sent = {role: getattr(request, role, None) for role in ("target", "sample_weight")}
    return {role: value for role, value in sent.items() if value is not None}


def stated_metric(params: Params) -> MetricName | None:
    """None if the caller could have chosen a metric, and did not."""
    if "metric" not in type(params).model_fields:
        return "euclidean"
    return vars(params)["metric"] if "metric" in params.model_fields_set else None


def prepare_table(table: Table, request: PreparationFields, params: Params) -> Prepared:
    """Learns the preparation. `target` and `sample_weight` count if the request has them."""
    return prepare(
        table,
        request,
        metric=stated_metric(params),
        states_distance=annotations.states_distance(params),
        roles=roles_of(request),
    )


def training_of(prepared: Prepared, params: Params, metric: Metric | None = None) -> Training:
    """Learns the metric from the rows, unless they join a model that has one."""
    with prepared.restating():
        if metric is None:
            name = stated_metric(params) or vars(params)["metric"]
            metric = Metric.learn(name, prepared.rows, getattr(params, "p", None))
        else:
            metric.check(prepared.rows)
    target = prepared.target(getattr(params, "task", "auto"))
    return Training(prepared.rows, metric, prepared.weights(), target)
