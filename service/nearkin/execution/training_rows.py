"""Brings a model's training rows to this process, where a cluster holds them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from nearkin.arrays import Ints, Matrix
from nearkin.base.contract import Options
from nearkin.execution.dask import neighbours
from nearkin.execution.dask.preparation import Pipeline
from nearkin.models.results import RowResults
from nearkin.models.stored import PartitionedRows, StoredModel
from nearkin.store import Store
from nearkin.store.datasets import table_of
from nearkin.tables.column import Column
from nearkin.tables.table import Table


class ReadyModel(NamedTuple):
    """An algorithm's model that can predict certain queries here."""

    model: Any
    identify: Callable[[Ints], tuple[Ints, Column | None]]  # its rows' numbers and ids, as sent


def ready_for(store: Store, stored: StoredModel, queries: Matrix, options: Options) -> ReadyModel:
    """Gives the model, or just these queries' neighbours if its rows are on the cluster."""
    rows = stored.training_rows
    if isinstance(rows, PartitionedRows) and store.settings.dask_scheduler:
        found = neighbours.search(store, stored, rows, queries, options["n_neighbors"])
        return ReadyModel(found, found.identify)
    stored = with_all_rows(store, stored)
    return ReadyModel(stored.model, stored.local_rows.identify)


def with_all_rows(store: Store, stored: StoredModel) -> StoredModel:
    """Gives the model with all its rows in this process, if they fit."""
    if not isinstance(rows := stored.training_rows, PartitionedRows):
        return stored
    table = Table.join([table_of(store, part) for part in rows.source.parts])
    prepared = stored.preparation.apply(table, rows.source.roles)
    training = Pipeline(stored.preparation, stored.metric, rows.classes).training(prepared)
    model = replace(
        stored.model, rows=training.rows, target=training.target, row_weights=training.weights
    )
    results = RowResults(prepared.row_map, prepared.ids, stored.preparation.id_name)
    return replace(stored, model=model, training_rows=results)
