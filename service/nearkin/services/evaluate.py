"""Scores labels, predictions or a model, or cross-validates: whichever the request's fields say."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from nearkin.algorithms import knn
from nearkin.arrays import Floats, Ints
from nearkin.base.clustering import NOISE, ClusteringAlgorithm
from nearkin.base.contract import Target, Task
from nearkin.base.neighbours import NeighbourModel, NeighbourParams
from nearkin.base.vote import vote
from nearkin.errors import InvalidInput
from nearkin.execution.training_rows import ready_for
from nearkin.messages import quote
from nearkin.models.reply_size import NUMBER_BYTES, check_reply, reserve_results
from nearkin.models.results import ResultColumn, RowResults
from nearkin.models.stored import StoredModel
from nearkin.preprocessing.fields import (
    COLUMN_FIELDS,
    ColumnField,
    FitSettings,
    PreparationFields,
    TableField,
)
from nearkin.preprocessing.learning import prepare
from nearkin.preprocessing.missing import keep_rows
from nearkin.preprocessing.preparation import Prepared
from nearkin.preprocessing.roles import as_called, role_columns, spelled_like, to_target
from nearkin.preprocessing.row_map import restating
from nearkin.preprocessing.training import params_of, prepare_table, stated_metric
from nearkin.runtime.memory import reserve
from nearkin.scores.agreement import agreement
from nearkin.search.metrics import Metric
from nearkin.selection.cross_validation import CrossValidation
from nearkin.selection.folds import NEVER, SCHEMES, Scheme
from nearkin.services.models import named_model
from nearkin.services.predict import prepare_query
from nearkin.services.requests import WeightFields
from nearkin.services.scoring import Noise, SampleFields, Scorecard
from nearkin.store import Store
from nearkin.store.datasets import table_of
from nearkin.tables.column import Column
from nearkin.tables.table import Table


class EvaluateRequest(SampleFields, WeightFields, NeighbourParams, PreparationFields):
    """What to score: `labels`, `predictions`, a `model_id`, or k-NN by `cv`."""

    data: TableField | None = Field(None, description="The rows, or the table of named columns.")
    labels: ColumnField | None = Field(None, description="Each row's cluster; -1 is noise.")
    predictions: ColumnField | None = Field(None, description="What was predicted for each row.")
    target: ColumnField | None = Field(None, description="Each row's true class or amount.")
    model_id: str | None = Field(None, description="A model, to be scored on `data`.")
    cv: Scheme | None = Field(None, description=f"Cross-validates k-NN. {SCHEMES}")
    noise: Noise = Field("ignore", description="`cluster` scores the noise as one more cluster.")
    return_samples: bool = Field(False, description="Adds each row's silhouette.")
    return_folds: bool = Field(False, description="Adds the fold in which each row was held out.")


_ALWAYS = {"data", "target", "task", "missing", "ids", "random_state"}
_FEATURES = {*COLUMN_FIELDS, "scale", "metric", "p"}
_CLUSTERS = {"noise", "sample_size", "return_samples"}
_VOTE = {"n_neighbors", "weights"}


def evaluate(store: Store, request: EvaluateRequest) -> dict[str, Any]:
    """Computes the scores that the request's fields call for."""
    ways = [name for name in _WAYS if getattr(request, name) is not None]
    if len(ways) != 1:
        raise InvalidInput(
            "Send one of `labels`, `predictions`, `model_id` and `cv`"
            + (f", not both `{ways[0]}` and `{ways[1]}`." if ways else ", to say what is scored.")
        )
    table = None if request.data is None else table_of(store, request.data)
    return _WAYS[ways[0]](store, table, request).reply()


def _of_labels(_: Store, table: Table | None, request: EvaluateRequest) -> Scorecard:
    roles = {"labels": request.labels, "target": request.target}
    if table is None or (request.features is None and _has_only(table, roles)):
        _require(request, "labels", "target", "`data` with features, `target`, or both")
        _allow(request, "`labels` without features in `data`", {"labels", "noise"})
        card = Scorecard()
        with _complete(table, roles, request, card) as columns:
            _add_agreement(card, _clusters(columns["labels"]), columns["target"], request.task)
        return card
    _allow(request, "`labels`", {"labels"} | _FEATURES | _CLUSTERS)
    prepared = prepare(
        table,
        FitSettings(request, stated_metric(request), request.p),
        {**roles, "ids": request.ids},
    )
    with prepared.restating():
        metric = Metric.learn(request.metric, prepared.rows, request.p)
        return _of_clustering(prepared, _clusters(prepared.roles["labels"]), metric, request)


def _of_predictions(_: Store, table: Table | None, request: EvaluateRequest) -> Scorecard:
    _require(request, "predictions", "target")
    _allow(request, "`predictions`", {"predictions"})
    card, roles = Scorecard(), {"predictions": request.predictions, "target": request.target}
    with _complete(table, roles, request, card) as columns:
        task = request.task
        if task == "auto" and _has_fraction(columns["predictions"]):
            task = "regression"
        truth = to_target(columns["target"], task)
        predicted = to_target(columns["predictions"], _task_of(truth), "predictions")
    card.add_predictions(*_on_common_classes(predicted, truth))
    return card


def _of_model(store: Store, table: Table | None, request: EvaluateRequest) -> Scorecard:
    _require(request, "model_id", "data")
    assert table is not None and request.model_id is not None  # noqa: PT018
    stored = named_model(store, request.model_id)
    clustering = isinstance(stored.algorithm, ClusteringAlgorithm)
    what = f"a {stored.algorithm_name} model, which has its own preparation and metric"
    _allow(request, what, {"model_id"} | (_CLUSTERS if clustering else _VOTE))
    target, trained_on = request.target, stored.preparation.roles.get("target")
    if target is None and trained_on:
        target = stored.preparation.features.counterpart(table, trained_on)
    missing = request.missing if "missing" in request.model_fields_set else None
    query = prepare_query(stored, table, {"target": target, "ids": request.ids}, missing)
    _require_rows(len(query.rows))
    with query.restating():
        if not clustering:
            return _of_knn(store, stored, query, request)
        outputs = stored.algorithm.predict_outputs(stored.model, query.rows, stored.params)
        return _of_clustering(query, outputs["predictions"], stored.metric, request)


def _of_folds(_: Store, table: Table | None, request: EvaluateRequest) -> Scorecard:
    _require(request, "cv", "data")
    _allow(request, "`cv`", {"cv", "sample_weight", "return_folds"} | _FEATURES | _VOTE)
    assert table is not None and request.cv is not None  # noqa: PT018
    params = params_of(request, NeighbourParams)
    prepared = prepare_table(table, request, params)
    validation = CrossValidation(prepared, params, request.cv)
    card = Scorecard(validation.notes(), fields=prepared.preparation.describe())
    predicted, truth = validation.run([params.n_neighbors])
    card.add_predictions(predicted[0], truth)
    if request.return_folds:
        folds = validation.folds.astype(object)
        folds[validation.folds == NEVER] = None
        card.fields |= _per_row(prepared, "folds", folds)
    return card


_WAYS = {
    "labels": _of_labels,
    "predictions": _of_predictions,
    "model_id": _of_model,
    "cv": _of_folds,
}


def _of_clustering(
    prepared: Prepared, labels: Ints, metric: Metric, request: EvaluateRequest
) -> Scorecard:
    card = Scorecard(list(prepared.notes), fields=prepared.preparation.describe())
    if "target" in prepared.roles:
        _add_agreement(card, labels, prepared.roles["target"], request.task)
    if request.return_samples:
        check_reply(prepared.row_map.total * NUMBER_BYTES)
    values = card.add_clustering(
        prepared.rows, labels, metric, request.noise, request.sample_size, request.random_state
    )
    if request.return_samples:
        card.fields |= _per_row(prepared, "silhouette_samples", values)
    return card


def _of_knn(
    store: Store, stored: StoredModel, query: Prepared, request: EvaluateRequest
) -> Scorecard:
    model: NeighbourModel = stored.model
    if model.target is None:
        raise InvalidInput("This model has no target, so it predicts nothing that can be scored.")
    if request.task not in ("auto", task := _task_of(model.target)):
        raise InvalidInput(f"`task` is {request.task}, but the model was fitted for {task}.")
    if (truth := query.target(task)) is None:
        raise InvalidInput("Scoring a k-NN model needs the true values. Send `target`.")
    if request.n_neighbors == "auto":
        raise InvalidInput("`n_neighbors` can be auto at a fit, but here it must be a number.")
    used = {**stored.params, **request.model_dump(include=_VOTE, exclude_unset=True)}
    voters: NeighbourModel = ready_for(store, stored, query.rows, used).model
    assert voters.target
    found = voters.nearest(query.rows, used["n_neighbors"])
    values = vote(found, voters.target, used["weights"], voters.row_weights).values
    card = Scorecard(list(query.notes), fields=query.preparation.describe())
    card.add_predictions(*_on_common_classes(Target(values, model.target.classes), truth))
    return card


def _per_row(prepared: Prepared, name: str, values: NDArray[Any]) -> dict[str, Any]:
    results = RowResults(
        prepared.row_map, prepared.ids, columns=(ResultColumn(name, name, values),)
    )
    reserve_results(results)
    return results.as_json()


def _add_agreement(card: Scorecard, labels: Ints, target: Column, task: Task) -> None:
    if task == "regression" or (task == "auto" and _has_fraction(target)):
        raise InvalidInput(
            "Clusters are compared with classes, but `target` holds amounts. "
            "If each number is a class, send `task`: classification."
        )
    reserve(len(labels) * 64, "Comparing the labels")
    classes = to_target(target, "classification").values.astype(np.int64)
    card.scores |= agreement(labels + 1, classes)


def _clusters(column: Column) -> Ints:
    found = to_target(column, "classification", "labels")
    names = enumerate(found.classes or ())
    numbers = np.array([NOISE if name in (NOISE, str(NOISE)) else code for code, name in names])
    return numbers[found.values.astype(np.int64)]


def _on_common_classes(predicted: Target, truth: Target) -> tuple[Floats, Target]:
    predicted, truth = spelled_like(predicted, truth), spelled_like(truth, predicted)
    if predicted.classes is None or truth.classes is None:
        return predicted.values, truth
    examples = predicted.classes[0], truth.classes[0]
    if len({(isinstance(name, str), isinstance(name, bool)) for name in examples}) > 1:
        raise InvalidInput(
            f"The predictions are like {quote(examples[0])}, but `target` is like "
            f"{quote(examples[1])}. Send both with the same type."
        )
    both = knn.join_targets(predicted, truth)
    assert both
    count = len(predicted.values)
    return both.values[:count], Target(both.values[count:], both.classes)


def _task_of(target: Target) -> Task:
    return "regression" if target.classes is None else "classification"


def _has_fraction(column: Column) -> bool:
    numbers = column.numbers
    return numbers is not None and column.codes is None and bool((numbers % 1).any())


def _has_only(table: Table, roles: Mapping[str, Column | str | None]) -> bool:
    """Tells whether the table holds no number beside the columns that these fields name."""
    named = {table.require(name, role) for role, name in roles.items() if isinstance(name, str)}
    return len(named) == 2 and table.slots.keys() <= named


@contextmanager
def _complete(
    table: Table | None,
    roles: Mapping[str, Column | str | None],
    request: EvaluateRequest,
    card: Scorecard,
) -> Iterator[dict[str, Column]]:
    """Gives the columns without their dropped rows, and restates errors in the caller's rows."""
    columns = role_columns(table, roles)
    row_map, note = keep_rows(
        len(columns["target"]), {}, as_called(columns, roles), request.missing, table
    )
    reserve(row_map.total * 96, "Reading the columns")
    if row_map.rows is not None:
        _require_rows(len(row_map.rows))
        columns = {role: column.take(row_map.rows) for role, column in columns.items()}
        card.notes.append(note)
    with restating(table, row_map):
        yield columns


def _require_rows(count: int) -> None:
    if not count:
        raise InvalidInput("Every row has a blank cell, so none is left.", code="missing_values")


def _require(request: EvaluateRequest, way: str, field: str, wording: str = "") -> None:
    if getattr(request, field) is None:
        raise InvalidInput(f"`{way}` needs {wording or f'`{field}` too'}.")


def _allow(request: EvaluateRequest, what: str, fields: set[str]) -> None:
    """Refuses a field that would be ignored, lest the scores pass for something else."""
    for name in sorted(request.model_fields_set - fields - _ALWAYS):
        if getattr(request, name) != EvaluateRequest.model_fields[name].default:
            raise InvalidInput(f"`{name}` has no effect on the scores of {what}. Leave it out.")
