"""Adds a batch of rows to a model. The result is a new model, and the old one stays as it is."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import ConfigDict, Field

from nearkin.algorithms.knn import join_targets
from nearkin.algorithms.registry import ALGORITHMS
from nearkin.base.contract import Shape
from nearkin.errors import InvalidInput
from nearkin.execution.local import LocalBackend, reserve_fit, results_of
from nearkin.execution.training_rows import with_all_rows
from nearkin.models import sample
from nearkin.models.description import describe
from nearkin.models.results import concatenate
from nearkin.models.stored import Clusters, StoredModel, array_bytes, id_of
from nearkin.preprocessing.fields import ColumnField, Missing, TableField
from nearkin.preprocessing.preparation import Prepared
from nearkin.preprocessing.roles import Roles, roles_digest, spelled_like
from nearkin.preprocessing.training import roles_of, scaled, training_of
from nearkin.runtime.memory import reserve
from nearkin.services.caching import NewModel, find_or_make
from nearkin.services.fit import training_reply
from nearkin.services.replies import RowReply
from nearkin.services.requests import fit_request, row_fields
from nearkin.store import Store
from nearkin.tables.table import Table

_AS_BEFORE = "By default, the column that the fit named."
_UPDATABLE = [algorithm for algorithm in ALGORITHMS.values() if algorithm.update]
_RowFields: Any = row_fields(output for each in _UPDATABLE for output in each.fit_outputs)


class UpdateRequest(_RowFields):  # type: ignore[misc]
    """A batch of training rows."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    data: TableField = Field(description="The new training rows.")
    target: ColumnField | None = Field(None, description=f"k-NN: what to predict. {_AS_BEFORE}")
    sample_weight: ColumnField | None = Field(None, description=f"Rows' weights. {_AS_BEFORE}")
    ids: ColumnField | None = Field(None, description=f"Your own row names. {_AS_BEFORE}")
    missing: Missing | None = Field(None, description="As at the fit, unless it is sent again.")
    store: bool = Field(True, description="With false, nothing is kept.")


def update(store: Store, old: StoredModel, table: Table, request: UpdateRequest) -> RowReply:
    """Makes the model that has this batch too, or finds it in the store, and builds the reply."""
    _check(old, request)
    table.expand(request.keep or (), "keep")
    roles, model_id = _roles(old, table, request), None
    if request.store:
        inputs = table.digest, roles_digest(roles), request.missing or old.preparation.missing
        model_id = id_of(old.model_id, old.algorithm.revision, inputs)

    def make() -> NewModel:
        whole = with_all_rows(store, old)
        batch = old.preparation.apply(table, roles, request.missing)
        return NewModel(replace(_extended(whole, batch), model_id=model_id))

    new, cached = find_or_make(store, model_id, make)
    rows = training_reply(store, new, request, LocalBackend(store, table, roles))
    return RowReply(describe(new, request) | {"cached": cached}, rows, request.keep)


def _check(old: StoredModel, request: UpdateRequest) -> None:
    if old.algorithm not in _UPDATABLE:
        raise InvalidInput(
            f"A {old.algorithm_name} model cannot take more rows; only these can: "
            f"{', '.join(each.name for each in _UPDATABLE)}. Fit it again on all the rows.",
            code="not_updatable",
        )
    taken = {"return_labels", "keep", *fit_request(old.algorithm).model_fields}
    for name in sorted(request.model_fields_set - taken):
        if getattr(request, name) not in (None, False):
            raise InvalidInput(f"A {old.algorithm_name} model takes no `{name}`.")


def _roles(old: StoredModel, table: Table, request: UpdateRequest) -> Roles:
    counterpart, roles = old.preparation.features.counterpart, old.preparation.roles
    named = {role: counterpart(table, column) for role, column in roles.items() if role != "ids"}
    return {**named, **roles_of(request)}


def _extended(old: StoredModel, batch: Prepared) -> StoredModel:
    algorithm = old.algorithm
    assert algorithm.update and old.sample  # noqa: PT018
    if not len(batch.rows):
        raise InvalidInput("Every row has a blank cell, so none is left.", code="missing_values")
    params, _ = scaled(algorithm.params.model_construct(**old.params), old.preparation)
    reserve_fit(algorithm, Shape(*batch.rows.shape), params)
    reserve(array_bytes(old.model) + batch.rows.nbytes, "The larger model")
    training = training_of(batch, params, old.metric)
    if training.target and old.sample.target:
        training = replace(training, target=spelled_like(training.target, old.sample.target))
    with batch.restating():
        found = algorithm.update(old.model, training, params)
    results, clusters = results_of(algorithm, found, batch), Clusters.of(found)
    if clusters and old.clusters:
        # A clustering forgets earlier batches' labels, so that it does not grow with the stream.
        clusters.sizes[: len(old.clusters.sizes)] += old.clusters.sizes
        rows = sample.blend(old.sample.rows, old.n_samples, batch.rows)
        labels = algorithm.predict_outputs(found.model, rows, old.params)["predictions"]
        drawn = sample.Sample(rows, labels)
    else:  # a neighbour model keeps every row, and numbers the batch's after the earlier ones
        results = concatenate([old.local_rows, results])
        shown, target = found.model.rows, found.model.target
        if batch.values is not None:  # learnt coordinates cannot be turned back into values
            shown = np.concatenate([old.sample.rows, batch.values])
            target = join_targets(old.sample.target, training.target)
        drawn = sample.draw(shown, None, target)
    return replace(
        old,
        params={**old.params, **found.chosen},
        model=found.model,
        n_samples=old.n_samples + len(batch.rows),
        notes=(*batch.notes, *found.notes),
        details=dict(found.details),
        clusters=clusters,
        training_rows=results,
        sample=drawn,
    )
