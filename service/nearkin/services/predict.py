"""The one way in which every model predicts, on any backend."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import BaseModel

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.arrays import Ints
from nearkin.base.contract import Layout, Options, Outputs
from nearkin.base.neighbours import NeighbourAlgorithm
from nearkin.errors import InvalidInput
from nearkin.execution.backend import Backend
from nearkin.execution.training_rows import ReadyModel, filtered, has_ids, ready_for
from nearkin.filters.filter import Filter
from nearkin.filters.short_lists import outputs_and_lengths
from nearkin.models.partitions import Partition
from nearkin.models.reply_size import NUMBER_BYTES, check_reply, row_bytes
from nearkin.models.results import ResultColumn, RowResults
from nearkin.models.stored import StoredModel
from nearkin.preprocessing.fields import Missing
from nearkin.preprocessing.preparation import Prepared
from nearkin.preprocessing.roles import Roles
from nearkin.runtime.memory import reserve, scratch
from nearkin.services.replies import RowReply, kept_columns
from nearkin.services.requests import QueryRequest
from nearkin.store import Store
from nearkin.tables.column import Column
from nearkin.tables.table import Table

OPTION_FIELDS = sorted({name for each in ALGORITHMS.values() for name in each.prediction_fields})


class PredictOptions(NamedTuple):
    """What a request asks of a prediction, beside its rows. It can be a dict's key."""

    sent: tuple[tuple[str, Any], ...] = ()  # the overrides and flags
    missing: Missing | None = None
    keep: tuple[str, ...] = ()

    @classmethod
    def of(cls, request: BaseModel) -> "PredictOptions":
        """Takes the fields that a request has sent, but for those that are null, false or empty."""
        given, fields = request.model_fields_set, vars(request)
        sent = tuple(
            [(k, v) for k in OPTION_FIELDS if k in given and (v := _option(fields[k])) is not None]
        )
        missing = fields["missing"] if "missing" in given else None
        return cls(sent, missing, tuple(fields["keep"] or ()))


def _option(value: Any) -> Any:
    """Gives a field's value in a form that can be hashed, or None if it asks for nothing."""
    if not value and not isinstance(value, float):
        return None
    # As JSON, in which true is not 1.
    return orjson.dumps(value).decode() if isinstance(value, dict) else value


class PredictionPlan(NamedTuple):
    """A request's options, checked against one model."""

    asked: PredictOptions
    options: Options
    layout: Layout
    row_bytes: int
    filter: Filter | None


def predict(stored: StoredModel, backend: Backend, asked: PredictOptions) -> RowReply:
    """Predicts the backend's rows, and builds the reply."""
    plan = plan_for(stored, asked)
    if asked.keep:
        backend.header().expand(asked.keep, "keep")
    rows = backend.map(partial(predict_partition, plan), stored, plan.row_bytes, list(asked))
    return RowReply({"model_id": stored.model_id, "notes": rows.notes}, rows, asked.keep)


def plan_for(stored: StoredModel, asked: PredictOptions) -> PredictionPlan:
    """Works out what a prediction will give, or refuses options that the model does not take."""
    algorithm = stored.algorithm
    for name, _ in asked.sent:
        if name not in algorithm.prediction_fields:
            takers = [each.title for each in ALGORITHMS.values() if name in each.prediction_fields]
            raise InvalidInput(
                f"`{name}` is for {' and '.join(takers)}, but this is a {algorithm.name} model."
            )
    options = {**stored.params, **dict(asked.sent)}
    layout = algorithm.layout(stored.model, stored.n_samples, options)
    size = row_bytes(layout, stored.local_rows.ids, *stored.local_rows.inputs.values())
    filter = None
    if isinstance(algorithm, NeighbourAlgorithm):
        filter = Filter.of(options, stored.preparation, stored.model.target, has_ids(stored))
    return PredictionPlan(asked, options, layout, size, filter)


def predict_partition(
    plan: PredictionPlan, store: Store, stored: StoredModel, partition: Partition, table: Table
) -> RowResults:
    """Prepares and predicts the rows of one table."""
    inputs = kept_columns(table, plan.asked.keep)
    query = prepare_query(stored, table, partition.roles, plan.asked.missing)
    algorithm, options, notes = stored.algorithm, plan.options, query.notes
    with query.restating():
        if plan.filter:
            assert isinstance(algorithm, NeighbourAlgorithm)
            queries = plan.filter.queries(query)
            ready, (found, seen) = filtered(store, stored, queries, options, plan.filter)
            notes += plan.filter.notes(found, seen)
            outputs, lengths = outputs_and_lengths(
                algorithm, ready.model, query.rows, found, options
            )
        else:
            ready, lengths = ready_for(store, stored, query.rows, options), None
            outputs = algorithm.predict_outputs(ready.model, query.rows, options)
    ids = partition.roles.get("ids")
    id_name = ids if isinstance(ids, str) else stored.preparation.id_name
    columns = tuple(_columns(plan.layout, outputs, ready, lengths))
    constants = plan.layout.constants
    return RowResults(query.row_map, query.ids, id_name, columns, constants, inputs, notes, lengths)


def transform(stored: StoredModel, table: Table, request: QueryRequest) -> RowReply:
    """Measures the distance from each row to each cluster's centre."""
    if stored.clusters is None:
        raise InvalidInput(
            f"A {stored.algorithm_name} model has no centres. "
            "Predict with `return_neighbors` instead.",
            code="no_centers",
        )
    query = prepare_query(stored, table, {"ids": request.ids}, request.missing)
    check_reply(len(table) * (len(stored.clusters.centers) + 1) * NUMBER_BYTES)
    with scratch():
        reserve(8 * len(table) * len(stored.clusters.centers), "The distances")
        distances = stored.metric.between(query.rows, stored.clusters.centers)
    distances[:, np.isnan(stored.clusters.centers[:, 0])] = np.nan  # the numbers of no cluster
    columns = (ResultColumn("center_distances", "center_distance", distances),)
    rows = RowResults(query.row_map, query.ids, stored.preparation.id_name, columns)
    return RowReply({"model_id": stored.model_id, "notes": query.notes}, rows)


def prepare_query(
    stored: StoredModel, table: Table, roles: Roles, missing: Missing | None
) -> Prepared:
    """Prepares new rows as the training rows were, and checks that the metric can take them."""
    query = stored.preparation.apply(table, roles, missing)
    with query.restating():
        stored.metric.check(query.rows)
    return query


def _columns(
    layout: Layout, outputs: Outputs, ready: ReadyModel, lengths: Ints | None
) -> Iterator[ResultColumn]:
    """Makes the layout's columns. Training rows get the caller's numbers, ids and attributes."""
    attributes = []
    for output in layout.widths:
        name, heading, values = output.name, output.heading, outputs[output.name]
        if not output.refers_to_rows:
            yield ResultColumn(name, heading, values, output.keys)
            continue
        listed = None if lengths is None else np.arange(values.shape[1]) < lengths[:, None]
        indices = values.ravel() if listed is None else values[listed]
        numbers, ids = ready.identify(indices)
        group = name.partition(".")[0]
        # In CSV, the ids take the place of the numbers.
        yield ResultColumn(name, heading if ids is None else "", _in_lists(numbers, values, listed))
        if ids is not None:
            yield ResultColumn(f"{group}.ids", heading, _in_lists(_objects(ids), values, listed))
        for column_name, column in ready.attributes_of(indices).items():
            cells = _objects(column)
            cells[column.blank()] = None
            named = f"{group}.attributes.{column_name}", f"{heading}_{column_name}"
            attributes.append(ResultColumn(*named, _in_lists(cells, values, listed)))
    yield from attributes  # last, so that they move no other column of a CSV reply


def _objects(column: Column) -> NDArray[Any]:
    return np.fromiter(column.tolist(), object, len(column))


def _in_lists(cells: NDArray[Any], like: NDArray[Any], listed: NDArray[Any] | None) -> NDArray[Any]:
    """Lays cells out in the shape of `like`: in all its places, or in those that are `listed`."""
    if listed is None:
        return cells.reshape(like.shape)
    lists = np.zeros(like.shape, cells.dtype)
    lists[listed] = cells
    return lists
