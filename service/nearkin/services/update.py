"""Adds a batch of rows to a model. The result is a new model, and the old one stays as it is."""

import functools
from dataclasses import replace

import numpy as np
from pydantic import ConfigDict, Field

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.base import annotations
from nearkin.base.contract import Fit, Shape
from nearkin.errors import InvalidInput
from nearkin.models import sample
from nearkin.models import stored as records
from nearkin.models.results import Result, echoed
from nearkin.models.stored import StoredModel
from nearkin.preprocessing.fields import ColumnField, Missing, PreparationFields, TableField
from nearkin.preprocessing.preparation import Prepared, input_digest
from nearkin.preprocessing.roles import Roles, spelled_like
from nearkin.runtime.locks import one_at_a_time
from nearkin.runtime.memory import reserve
from nearkin.services import fit
from nearkin.services.engine.shards import whole
from nearkin.services.predict import place
from nearkin.services.training import roles_of, training_of
from nearkin.store import Store
from nearkin.tables.column import Column, join_columns
from nearkin.tables.table import Table

_AS_BEFORE = "By default, the column that the fit named."


class UpdateRequest(fit.LabelFields):
    model_config = ConfigDict(extra="forbid", frozen=True)

    data: TableField = Field(description="The new training rows.")
    target: ColumnField | None = Field(None, description=f"k-NN: what to predict. {_AS_BEFORE}")
    sample_weight: ColumnField | None = Field(None, description=f"Rows' weights. {_AS_BEFORE}")
    ids: ColumnField | None = Field(None, description=f"Your own row names. {_AS_BEFORE}")
    missing: Missing | None = Field(None, description="As at the fit, unless it is sent again.")
    store: bool = Field(True, description="With false, nothing is kept.")


def update(store: Store, old: StoredModel, table: Table, request: UpdateRequest) -> Result:
    _check(old, request)
    old = whole(store, old)
    columns, roles = echoed(table, request.keep), _roles(old, table, request)
    prepare = functools.cache(
        lambda: old.preparation.apply(table, request.missing, request.ids, roles)
    )
    if request.store:
        fields = PreparationFields(
            ids=request.ids, missing=request.missing or old.preparation.missing
        )
        inputs = input_digest(table, fields, roles)
        model_id = records.model_id_of(old.model_id, old.kind.revision, inputs)
        with one_at_a_time(model_id):
            found = fit.find(store, model_id)
            new = found or _extended(old, prepare(), model_id)
            if not found:
                records.save(store, new)
    else:
        found, new = None, _extended(old, prepare(), None)
    reply = records.describe(new, request) | {"cached": found is not None}
    return Result(reply | fit.row_values(new, request, prepare), columns, new.id_name)


def _check(old: StoredModel, request: UpdateRequest) -> None:
    if old.kind.update is None:
        able = ", ".join(name for name, algorithm in ALGORITHMS.items() if algorithm.update)
        raise InvalidInput(
            f"A {old.algorithm} model cannot take more rows; only these can: {able}. "
            "Fit it again on all the rows.",
            code="not_updatable",
        )
    unwanted = ["target"] if old.kind.predict else ["return_distances"]
    for name in unwanted + ([] if old.kind.weighted else ["sample_weight"]):
        if getattr(request, name) not in (None, False):
            raise InvalidInput(f"A {old.algorithm} model takes no `{name}`.")


def _roles(old: StoredModel, table: Table, request: UpdateRequest) -> Roles:
    named = {
        role: old.preparation.features.counterpart(table, column)
        for role, column in old.preparation.roles.items()
        if role != "ids"
    }
    return {**named, **roles_of(request)}


def _extended(old: StoredModel, batch: Prepared, model_id: str | None) -> StoredModel:
    algorithm = old.kind
    assert algorithm.update
    if not len(batch.rows):
        raise InvalidInput("Every row has a blank cell, so none is left.", code="missing_values")
    params = annotations.scaled(algorithm.params.model_construct(**old.params), old.preparation)
    fit.reserve_fit(algorithm, Shape(*batch.rows.shape), params)
    reserve(records.array_bytes(old.model) + batch.rows.nbytes, "The larger model")
    training = training_of(batch, params, old.metric)
    if training.target and old.model.target:
        training = replace(training, target=spelled_like(training.target, old.model.target))
    with batch.restating():
        found = algorithm.update(old.model, training, params)
    new = replace(
        old,
        model_id=model_id,
        params={**old.params, **found.chosen},
        model=found.model,
        n_samples=old.n_samples + len(batch.rows),
        notes=(*batch.notes, *found.notes),
        details=dict(found.details),
    )
    return _with_batch(new, old, batch, found) if algorithm.predict else _with_all(new, batch)


def _with_batch(
    new: StoredModel, old: StoredModel, batch: Prepared, found: Fit[object]
) -> StoredModel:
    """A clustering forgets earlier batches' labels, so that it does not grow with the stream."""
    sizes = fit.sizes_of(found)
    assert sizes is not None and old.sizes is not None and old.sample  # noqa: PT018
    sizes[: len(old.sizes)] += old.sizes
    new = replace(
        new, sizes=sizes, centers=found.centers, kept=batch.kept, ids=batch.ids, labels=found.labels
    )
    rows = sample.blend(old.sample.rows, old.n_samples, batch.rows)
    return replace(new, sample=sample.Sample(rows, place(new, rows).labels))


def _with_all(new: StoredModel, batch: Prepared) -> StoredModel:
    """k-NN keeps every row, and numbers the batch's after the earlier ones."""
    ids = None
    if new.ids is not None or batch.ids is not None:
        ids = join_columns([_ids_or_blanks(new), _ids_or_blanks(batch)])
    drawn = sample.draw(new.model.rows, None, new.model.target)
    return replace(new, kept=new.kept.then(batch.kept), ids=ids, sample=drawn)


def _ids_or_blanks(rows: StoredModel | Prepared) -> Column:
    return Column("number", np.full(rows.kept.total, np.nan)) if rows.ids is None else rows.ids
