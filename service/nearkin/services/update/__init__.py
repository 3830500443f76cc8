"""Changes a model's rows. The result is a new model, and the old one stays as it is."""

from dataclasses import replace
from typing import Any, Self
from weakref import WeakKeyDictionary

from pydantic import Field, model_validator

from nearkin.algorithms import knn
from nearkin.algorithms.registry import ALGORITHMS
from nearkin.base.contract import Class
from nearkin.errors import InvalidInput
from nearkin.execution.local import LocalBackend
from nearkin.execution.training_rows import with_all_rows
from nearkin.messages import quote
from nearkin.models.description import describe
from nearkin.models.stored import StoredModel, id_of
from nearkin.preprocessing.fields import ColumnField, TableField
from nearkin.preprocessing.missing import require_rows
from nearkin.preprocessing.roles import Roles, roles_digest
from nearkin.preprocessing.training import roles_of
from nearkin.runtime.tasks import TaskContext, current_task
from nearkin.services.caching import NewModel, find_or_make
from nearkin.services.fit import training_reply
from nearkin.services.maps import before_update
from nearkin.services.models import named_model
from nearkin.services.replies import RowReply
from nearkin.services.requests import AS_BEFORE, BatchFields, fit_request, row_fields
from nearkin.services.update.continuation import continued
from nearkin.services.update.row_changes import changed
from nearkin.store import Store
from nearkin.store.datasets import table_of
from nearkin.store.models import load_model
from nearkin.tables.table import Table

UPDATABLE = [each for each in ALGORITHMS.values() if each.update or each is knn.ALGORITHM]

_ABOUT_DATA = ("target", "sample_weight", "ids")
_ALWAYS_TAKEN = ("return_labels", "keep", "remove", "replace", "move_alias")
_RowFields: Any = row_fields(output for each in UPDATABLE for output in each.fit_outputs)

# Work may give way after it has moved an alias. Its next run must not update again.
_moved: WeakKeyDictionary[TaskContext, RowReply] = WeakKeyDictionary()


class UpdateRequest(BatchFields, _RowFields):  # type: ignore[misc]
    """A batch of training rows, and the ids of rows to remove."""

    data: TableField | None = Field(None, description="The new training rows.")
    target: ColumnField | None = Field(None, description=f"k-NN: what to predict. {AS_BEFORE}")
    remove: list[Class] | None = Field(
        None, description="k-NN: the ids of rows to remove, before any are added."
    )
    replace: bool = Field(False, description="k-NN: a new row replaces any with its id.")
    move_alias: bool = Field(
        False, description="Points the alias in the path at the result. No racing update is lost."
    )
    store: bool = Field(True, description="With false, nothing is kept.")

    @model_validator(mode="after")
    def _is_a_change(self) -> Self:
        if self.data is None and self.remove is None:
            raise ValueError("Send new rows as `data`, or ids in `remove`")
        if self.data is None and (sent := [n for n in _ABOUT_DATA if getattr(self, n) is not None]):
            raise ValueError(f"`{sent[0]}` is about new rows. Send `data` too, or leave it out")
        if self.move_alias and not self.store:
            raise ValueError("`move_alias` needs a stored result. Leave `store` out")
        return self


def update(store: Store, name: str, request: UpdateRequest) -> RowReply:
    """Updates the model that a name stands for, and moves the name on if that is asked for."""
    table = None if request.data is None else table_of(store, request.data)
    if not request.move_alias:
        return _update(store, named_model(store, name), table, request)
    if (task := current_task()) in _moved:
        return _moved[task]
    if store.aliases.resolve(name) == name:
        named_model(store, name)  # a name that stands for nothing is a 404
        raise InvalidInput(
            f"`move_alias` needs an alias in the path, but {quote(name)} is a model. "
            "Name it first, with PUT /aliases/{name}."
        )
    with store.aliases.moving(name) as (model_id, point_at):
        reply = _update(store, load_model(store, model_id), table, request)
        point_at(reply.fields["model_id"])
        _moved[task] = reply
    return reply


def _update(
    store: Store, old: StoredModel, table: Table | None, request: UpdateRequest
) -> RowReply:
    """Makes the changed model, or finds it in the store, and builds the reply."""
    _check(old, request)
    roles: Roles = {}
    if table is not None:
        table.expand(request.keep or (), "keep")
        roles = _roles(old, table, request)
    model_id = None
    if request.store:
        digest = None if table is None else table.digest
        inputs = digest, roles_digest(roles), request.missing or old.preparation.missing
        removals = [request.remove, request.replace] if request.remove or request.replace else []
        model_id = id_of(old.model_id, old.algorithm.revision, inputs, *removals)

    def make() -> NewModel:
        batch, is_knn = None, old.clusters is None
        if table is not None:
            batch = old.preparation.apply(table, roles, request.missing, keep_float32=is_knn)
            require_rows(len(batch.rows))
        if batch and not is_knn:
            grown = continued(before_update(store, old), batch)
            return NewModel(replace(grown, model_id=model_id))
        whole = with_all_rows(store, old)
        return NewModel(changed(whole, model_id, batch, request.remove or (), request.replace))

    new, cached = find_or_make(store, model_id, make)
    rows = None
    if table is not None:
        rows = training_reply(store, new, request, LocalBackend(store, table, roles))
    return RowReply(describe(new, request) | {"cached": cached}, rows, request.keep)


def _check(old: StoredModel, request: UpdateRequest) -> None:
    """Refuses an update, or a field of it, that this model cannot take."""
    if old.algorithm not in UPDATABLE:
        raise InvalidInput(
            f"A {old.algorithm_name} model cannot take more rows; only these can: "
            f"{', '.join(each.name for each in UPDATABLE)}. Fit it again on all the rows.",
            code="not_updatable",
        )
    if old.clusters and (request.remove is not None or request.replace):
        raise InvalidInput(
            f"A {old.algorithm_name} model keeps no rows, so it cannot remove or replace any. "
            "Fit it again on the rows that remain.",
            code="not_updatable",
        )
    taken = {*_ALWAYS_TAKEN, *fit_request(old.algorithm).model_fields}
    for name in sorted(request.model_fields_set - taken):
        if getattr(request, name) not in (None, False):
            raise InvalidInput(f"A {old.algorithm_name} model takes no `{name}`.")


def _roles(old: StoredModel, table: Table, request: UpdateRequest) -> Roles:
    """Gives the roles that the request sent, and else the columns that the fit named."""
    counterpart, roles = old.preparation.features.counterpart, old.preparation.roles
    named = {role: counterpart(table, column) for role, column in roles.items() if role != "ids"}
    return {**named, **roles_of(request)}
