"""Fits a model, or finds the same fit in the store."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field, create_model

from nearkin.arrays import Ints
from nearkin.base import annotations
from nearkin.base.clusters import ClusterCounts
from nearkin.base.contract import Algorithm, Fit, Params, Shape, Training
from nearkin.errors import NotFound, StoreFull
from nearkin.models import sample
from nearkin.models import stored as records
from nearkin.models.results import (
    LABEL_BYTES,
    NUMBER_BYTES,
    Keep,
    Result,
    echoed,
    listed,
    reserve_reply,
)
from nearkin.models.stored import StoredModel
from nearkin.preprocessing.features import Features
from nearkin.preprocessing.fields import ColumnField
from nearkin.preprocessing.preparation import Prepared, input_digest
from nearkin.runtime.locks import one_at_a_time
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.tasks import stage
from nearkin.services import auto, datasets
from nearkin.services.predict import place
from nearkin.services.training import (
    TrainingRequest,
    params_of,
    prepare_table,
    roles_of,
    stated_metric,
    training_of,
)
from nearkin.store import Damaged, Store
from nearkin.tables.table import Table


class FitRequest(TrainingRequest):
    store: bool = Field(True, description="With false, the fit always runs and nothing is kept.")


class LabelFields(BaseModel):
    return_labels: bool = Field(True, description="With false, `labels` and `ids` are left out.")
    return_distances: bool = Field(False, description="Adds `distances`, as in a prediction.")
    keep: Keep = None


class TargetFields(BaseModel):
    target: ColumnField | None = Field(
        None, description="What to predict. Without it, the model only finds neighbours."
    )


class WeightFields(BaseModel):
    sample_weight: ColumnField | None = Field(None, description="How much each row counts.")


@functools.cache
def _request_class(name: str, *bases: Any) -> type[FitRequest]:
    return create_model(f"{name.title().replace('-', '')}Request", __base__=(*bases, FitRequest))


def request_class(algorithm: Algorithm[Any, Any]) -> type[FitRequest]:
    """The schema of this algorithm's fit."""
    rows = LabelFields if algorithm.predict else TargetFields
    weights = [WeightFields] if algorithm.weighted else []
    bases: list[Any] = [rows, *weights, algorithm.params]
    return _request_class(algorithm.name, *bases)


def fit(store: Store, algorithm: Algorithm[Any, Any], request: FitRequest) -> Result:
    table = datasets.resolve(store, request.data)
    columns = echoed(table, getattr(request, "keep", None))
    stored, cached, prepare = obtain(store, algorithm, request, table)
    reply = records.describe(stored, request) | {"cached": cached}
    if isinstance(request, LabelFields):
        reply |= row_values(stored, request, prepare)
    return Result(reply, columns, stored.id_name)


def obtain(
    store: Store,
    algorithm: Algorithm[Any, Any],
    request: FitRequest,
    table: Table,
    *,
    store_if_room: bool = False,
) -> tuple[StoredModel, bool, Callable[[], Prepared]]:
    """The model, whether it was in the store, and a way to its prepared training rows."""
    params = params_of(request, algorithm.params)
    prepare = functools.cache(lambda: prepare_table(table, request, params))

    def compute(model_id: str | None) -> StoredModel:
        return _compute(algorithm, params, prepare(), model_id)

    if not request.store:
        return compute(None), False, prepare
    inputs = input_digest(table, request, roles_of(request))
    stored, cached = stored_fit(store, algorithm, request, inputs, compute, store_if_room)
    if cached and stated_metric(params) is None:  # some tables must state it, also the second time
        Features.choose(table, request, stored.preparation.roles, None)
    return stored, cached, prepare


def stored_fit(
    store: Store,
    algorithm: Algorithm[Any, Any],
    request: FitRequest,
    inputs: object,
    compute: Callable[[str], StoredModel],
    store_if_room: bool,
) -> tuple[StoredModel, bool]:
    """The model of these inputs, and whether it was in the store already."""
    params = _lasting(params_of(request, algorithm.params))
    model_id = records.model_id_of(algorithm.name, algorithm.revision, params, inputs)
    with one_at_a_time(model_id):
        found = find(store, model_id)
        if found and found.details.keys() >= set(annotations.requested(algorithm.report, request)):
            return found, True
        stored = compute(model_id)
        if found:
            stored = replace(stored, details={**found.details, **stored.details})
        try:
            records.save(store, stored)
        except StoreFull:
            if not store_if_room:
                raise
            note = "The store is full, so the model was not kept."
            stored = replace(stored, model_id=None, notes=(*stored.notes, note))
    return stored, False


def find(store: Store, model_id: str) -> StoredModel | None:
    """None also for a damaged file, which the same fit then mends."""
    try:
        return records.load(store, model_id)
    except (NotFound, Damaged):
        return None


def row_values(
    stored: StoredModel, request: LabelFields, prepare: Callable[[], Prepared]
) -> dict[str, Any]:
    """The labels, ids and distances of a clustering's reply."""
    values: dict[str, Any] = {}
    if request.return_labels and stored.labels is not None:
        reserve_reply(stored.kept, 1, LABEL_BYTES, "Send `return_labels`: false.")
        values |= {"labels": stored.kept.scatter(stored.labels), **listed(stored.ids)}
    if request.return_distances:
        reserve_reply(stored.kept, 1, NUMBER_BYTES, "Leave `return_distances` out.")
        values["distances"] = stored.kept.scatter(place(stored, prepare().rows).distances)
    return values


def reserve_fit(algorithm: Algorithm[Any, Any], shape: Shape, params: Params) -> None:
    what = f"Fitting {algorithm.name} to {shape.rows:,} rows of {shape.columns:,} columns"
    advice = f"Try {algorithm.leaner.removesuffix('.')}." if algorithm.leaner else "Use fewer rows."
    reserve(algorithm.memory(shape, params), what, advice)


def sizes_of(found: Fit[Any]) -> Ints | None:
    if found.labels is None or found.centers is None:
        return None
    return ClusterCounts.of(found.labels, len(found.centers)).sizes


def resolved(asked: Params, used: Params, found: Fit[Any]) -> dict[str, Any]:
    """A model's `params`."""
    return _lasting(used) | annotations.points_of(asked) | dict(found.chosen)


def _compute(
    algorithm: Algorithm[Any, Any], asked: Params, prepared: Prepared, model_id: str | None
) -> StoredModel:
    training = training_of(prepared, asked)
    with prepared.restating():
        params, notes, found = _run(
            algorithm, training, annotations.scaled(asked, prepared.preparation)
        )
    return StoredModel(
        model_id=model_id,
        algorithm=algorithm.name,
        params=resolved(asked, params, found),
        preparation=prepared.preparation,
        metric=training.metric,
        model=found.model,
        n_samples=len(training.rows),
        notes=(*prepared.notes, *notes, *found.notes),
        details=dict(found.details),
        sizes=sizes_of(found),
        centers=found.centers,
        kept=prepared.kept,
        ids=prepared.ids,
        labels=found.labels,
        sample=sample.draw(training.rows, found.labels, training.target) if model_id else None,
    )


def _run(
    algorithm: Algorithm[Any, Any], training: Training, asked: Params
) -> tuple[Params, list[str], Fit[Any]]:
    shape = Shape(*training.rows.shape)
    with scratch():
        reserve_fit(algorithm, shape, asked)  # so that a refusal comes before any choosing
    with stage(0.0, 0.05):
        params, notes = auto.resolve(algorithm, training, asked)
    with scratch() as keep, stage(0.05, 0.95):
        reserve_fit(algorithm, shape, params)
        found = algorithm.fit(training, params)
        keep(records.array_bytes(found))  # the rest makes room for the reply
    return params, notes, found


def _lasting(params: Params) -> dict[str, Any]:
    """The parameters that make the model, as opposed to those that shape one reply."""
    return {k: v for k, v in params.model_dump().items() if not k.startswith("return_")}
