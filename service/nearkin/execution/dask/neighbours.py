"""Neighbour search on partitions: each is searched where it lives, and the best are merged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from nearkin.algorithms import knn
from nearkin.arrays import Flags, Floats, Ints, Matrix, widened
from nearkin.base.class_weights import balancing_weights, class_totals
from nearkin.base.contract import Target, Weighting
from nearkin.base.neighbours import NeighbourModel, NeighbourParams, check_count
from nearkin.base.ranges import Ranges
from nearkin.errors import InvalidInput, TooLarge, Unavailable
from nearkin.execution.backend import Fitted
from nearkin.execution.dask.client import DaskClient
from nearkin.execution.dask.partitioned import Partitioned
from nearkin.execution.dask.preparation import Learnt, Pipeline
from nearkin.execution.found import FoundNeighbours, among_themselves
from nearkin.filters.columns import Columns
from nearkin.filters.filter import Filter, Queries
from nearkin.filters.search import FilteredIndex, Found
from nearkin.models.partitions import Partition
from nearkin.models.previous import Previous
from nearkin.models.stored import PartitionedRows, StoredModel
from nearkin.runtime.locks import one_at_a_time
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint
from nearkin.search.index import NO_ROW, Index, Neighbours, index_memory, reserve_search
from nearkin.store import Store
from nearkin.tables.column import Column, join_columns
from nearkin.tables.table import Table

_BATCH = 2**19  # numbers in the queries of one round, and in one partition's answer to them


class _Indexed(NamedTuple):
    tree: Index | None  # None if every row was dropped
    weights: Floats | None
    columns: Columns
    filtered: FilteredIndex | None


# The workers keep a model's indexes for as long as this process keeps the model in memory.
_indexes: WeakKeyDictionary[PartitionedRows, Partitioned[_Indexed]] = WeakKeyDictionary()


@dataclass(frozen=True)
class FoundInPartitions(FoundNeighbours):
    """The rows that some queries found, with all that the workers have sent about them."""

    numbers: Ints  # of these rows, as the caller counts them
    ids: Column | None
    attributes: Mapping[str, Column]

    def calibrated(self, count: int, weighting: Weighting) -> Ranges:
        """Gives the ranges that the fit found."""
        if not self.ranges:
            raise InvalidInput(
                "This model was stored without what `quantiles` needs. Fit it again."
            )
        return self.ranges

    def identify(self, indices: Ints) -> tuple[Ints, Column | None]:
        """Gives the caller's numbers of these rows, and their ids."""
        return self.numbers[indices], None if self.ids is None else self.ids.take(indices.ravel())

    def attributes_of(self, indices: Ints) -> dict[str, Column]:
        """Gives the attributes of these rows."""
        return {name: column.take(indices) for name, column in self.attributes.items()}


def prepare(pipeline: Pipeline, table: Table, partition: Partition) -> _Indexed:
    """Turns a partition's table into a search index."""
    prepared = pipeline.preparation.apply(table, partition.roles, keep_float32=True)
    training = pipeline.training(prepared)
    reserve(index_memory(*training.rows.shape), "The search index")
    tree = Index(training.rows, pipeline.metric) if len(training.rows) else None
    columns = Columns(prepared.row_map, prepared.ids, prepared.attributes(), training.target)
    return _Indexed(tree, training.weights, columns, FilteredIndex(tree, columns) if tree else None)


def fit(
    _store: Store | None,
    prepared: Partitioned[_Indexed],
    learnt: Learnt,
    params: NeighbourParams,
    _previous: Previous | None,
) -> Fitted:
    """Makes a model that holds no rows, and refers to their datasets."""
    check_count(int(params.n_neighbors), sum(learnt.counts))
    sample, indexes = learnt.sample, prepared.only(learnt.counts)
    found = knn.fit(sample, params.model_copy(update={"n_neighbors": 1}))
    target, sizes = sample.target and Target(np.empty(0), sample.target.classes), None
    if target and target.classes:
        count = partial(_class_sizes, len(target.classes))
        sizes = indexes.merged(count, lambda *sizes: np.sum(sizes, axis=0))
    rows = PartitionedRows(learnt.source, tuple(learnt.counts), learnt.pipeline.classes, sizes)
    _indexes[rows] = indexes
    balance = None
    if params.class_weight:  # from all rows, where the fit above saw a sample
        totals = indexes.merged(_class_totals, lambda *totals: np.sum(totals, axis=0))
        balance = balancing_weights(totals)
    ranges = None
    if target and not target.classes and len(sample.rows) > 1:  # no rows are kept to do it later
        ranges = found.model.calibrated(int(params.n_neighbors), params.weights)
    model = replace(
        found.model,
        rows=sample.rows[:0],
        target=target,
        row_weights=None,
        class_weights=balance,
        ranges=ranges,
    )
    return Fitted(replace(found, model=model), None, rows)


def search(
    store: Store,
    stored: StoredModel,
    rows: PartitionedRows,
    queries: Queries,
    count: int,
    filter: Filter,
) -> FoundInPartitions:
    """Finds each query's `count` nearest rows in all partitions, of those that pass the filter."""
    check_count(count, stored.n_samples)
    reserve_search(queries.rows, 4 * count)
    client = DaskClient(store.settings)
    with one_at_a_time(rows):
        if (indexes := _indexes.get(rows)) is None or indexes.is_lost():
            index = partial(prepare, Pipeline(stored.preparation, stored.metric, rows.classes))
            indexes = Partitioned.read(client, rows.source).only(rows.counts).then(index)
            _indexes[rows] = indexes
    try:
        return _search(indexes, stored.model, queries, count, filter)
    except (Unavailable, TooLarge):  # the workers may hold the failure in place of an index
        _indexes.pop(rows, None)
        raise


def _search(
    indexes: Partitioned[_Indexed],
    model: NeighbourModel,
    queries: Queries,
    count: int,
    filter: Filter,
) -> FoundInPartitions:
    total, width = queries.rows.shape
    seen: Sequence[Flags] = ()
    rows, distances = np.empty((total, count), np.int64), np.empty((total, count))
    for start in range(0, total, step := 1 + _BATCH // max(width, 2 * count)):
        checkpoint(start / total)
        batch = slice(start, start + step)
        ask = partial(_nearest, queries.part(batch), count, filter)
        best, seen = indexes.merged(ask, partial(Found.best, count))
        rows[batch], distances[batch] = best
    chosen, found = among_themselves(Neighbours(rows, distances))
    describe = partial(_describe, chosen, model.adjustment.width if model.adjustment else 0)
    trends, values, weights, ids, attributes = zip(*indexes.each(describe), strict=True)
    return FoundInPartitions(
        np.concatenate(trends),
        model.metric,
        model.target and replace(model.target, values=np.concatenate(values)),
        None if weights[0] is None else np.concatenate(weights),
        found,
        seen,
        chosen,
        None if ids[0] is None else join_columns(ids),
        {name: join_columns([each[name] for each in attributes]) for name in attributes[0]},
        class_weights=model.class_weights,
        adjustment=model.adjustment,
        ranges=model.ranges,
    )


def _class_sizes(count: int, rows: _Indexed, _: Partition) -> Ints:
    assert rows.columns.target
    return np.bincount(rows.columns.target.values.astype(np.int64), minlength=count)


def _class_totals(rows: _Indexed, _: Partition) -> Floats:
    assert rows.columns.target
    return class_totals(rows.columns.target, rows.weights)


def _nearest(
    queries: Queries, count: int, filter: Filter, rows: _Indexed, partition: Partition
) -> Found:
    assert rows.tree and rows.filtered  # noqa: PT018
    queries = queries._replace(rows=np.require(queries.rows, requirements="W"))  # for the kernels
    found = rows.filtered.nearest(queries, min(count, len(rows.tree.rows)), filter)
    indices = found.neighbours.indices
    listed = indices != NO_ROW
    indices[listed] = partition.start + rows.columns.row_map.renumber(indices[listed])
    return found


def _describe(
    chosen: Ints, width: int, rows: _Indexed, partition: Partition
) -> tuple[Matrix, Floats | None, Floats | None, Column | None, dict[str, Column]]:
    """Gives the trends, targets, weights, ids and attributes of this partition's chosen rows."""
    assert rows.tree
    row_map, ids, target = rows.columns.row_map, rows.columns.ids, rows.columns.target
    low, high = np.searchsorted(chosen, [partition.start, partition.start + row_map.total])
    sent = chosen[low:high] - partition.start
    own = sent if row_map.rows is None else np.searchsorted(row_map.rows, sent)
    return (
        widened(rows.tree.rows[own, rows.tree.rows.shape[1] - width :]),
        None if target is None else target.values[own],
        None if rows.weights is None else rows.weights[own],
        None if ids is None else ids.excerpt(sent),
        {name: column.excerpt(sent) for name, column in rows.columns.attributes.items()},
    )
