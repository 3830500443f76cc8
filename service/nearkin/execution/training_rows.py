"""Gets at a model's training rows, which may lie in several segments or on a cluster."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from nearkin.arrays import Ints, Matrix
from nearkin.base.contract import Options
from nearkin.base.neighbours import check_count
from nearkin.execution import segments
from nearkin.execution.calibration import calibrated
from nearkin.execution.dask import neighbours
from nearkin.execution.dask.preparation import Pipeline
from nearkin.execution.merged_copies import merged_if_due
from nearkin.filters.filter import Filter, Queries
from nearkin.filters.search import Found
from nearkin.models.results import RowResults
from nearkin.models.sample import draw
from nearkin.models.segmented_rows import SegmentedRows
from nearkin.models.stored import PartitionedRows, StoredModel
from nearkin.store import Store
from nearkin.store.datasets import joined_table
from nearkin.tables.column import Column


class ReadyModel(NamedTuple):
    """An algorithm's model that can predict certain queries here."""

    model: Any
    identify: Callable[[Ints], tuple[Ints, Column | None]]  # its rows' numbers and ids, as sent
    attributes_of: Callable[[Ints], Mapping[str, Column]]


def ready_for(store: Store, stored: StoredModel, queries: Matrix, options: Options) -> ReadyModel:
    """Gives the model, or just these queries' neighbours if its rows lie in several places."""
    stored = merged_if_due(stored, len(queries))
    rows = stored.training_rows
    on_cluster = isinstance(rows, PartitionedRows) and store.settings.dask_scheduler
    if on_cluster or isinstance(rows, SegmentedRows):
        return _filtered(store, stored, Queries(queries), options, Filter())[0]
    return _as_it_is(with_all_rows(store, stored))


def filtered(
    store: Store, stored: StoredModel, queries: Queries, options: Options, filter: Filter
) -> tuple[ReadyModel, Found]:
    """Finds the queries' neighbours that pass a filter, and gives a model that has those rows."""
    return _filtered(store, merged_if_due(stored, len(queries.rows)), queries, options, filter)


def _filtered(
    store: Store, stored: StoredModel, queries: Queries, options: Options, filter: Filter
) -> tuple[ReadyModel, Found]:
    rows, count = stored.training_rows, options["n_neighbors"]
    if isinstance(rows, PartitionedRows) and store.settings.dask_scheduler:
        few = neighbours.search(store, stored, rows, queries, count, filter)
        return ReadyModel(few, few.identify, few.attributes_of), Found(few.found, few.seen)
    stored = with_all_rows(store, stored)
    assert stored.segmented
    if isinstance(rows, SegmentedRows):
        check_count(count, rows.n_samples)
        some = segments.gathered(stored.model, rows, segments.nearest(rows, queries, count, filter))
        ready = ReadyModel(some, some.identify, some.attributes_of)
        found = Found(some.found, some.seen)
    else:
        ready = _as_it_is(stored)
        found = stored.segmented.remainders[0].nearest(queries, count, filter)
    if options.get("quantiles"):
        ranges = calibrated(stored.model, stored.segmented, filter, count, options["weights"])
        ready = ready._replace(model=replace(ready.model, ranges=ranges))
    return ready, found


def has_ids(stored: StoredModel) -> bool:
    """Tells whether the model's training rows have ids, wherever they are."""
    if isinstance(rows := stored.training_rows, PartitionedRows):
        return "ids" in rows.source.roles
    return bool(stored.segmented and stored.segmented.has_ids)


def _as_it_is(stored: StoredModel) -> ReadyModel:
    return ReadyModel(stored.model, stored.local_rows.identify, stored.local_rows.inputs_of)


def with_all_rows(store: Store, stored: StoredModel) -> StoredModel:
    """Gives the model with the rows that a cluster holds in this process, if they fit."""
    if not isinstance(rows := stored.training_rows, PartitionedRows):
        return stored
    table = joined_table(store, rows.source.parts)
    prepared = stored.preparation.apply(table, rows.source.roles, keep_float32=True)
    training = Pipeline(stored.preparation, stored.metric, rows.classes).training(prepared)
    model = replace(
        stored.model, rows=training.rows, target=training.target, row_weights=training.weights
    )
    id_name, attributes = stored.preparation.id_name, prepared.attributes()
    results = RowResults(prepared.row_map, prepared.ids, id_name, inputs=attributes)
    sample = None if prepared.values is None else draw(prepared.values, None, training.target)
    return replace(stored, model=model, training_rows=results, sample=sample)
