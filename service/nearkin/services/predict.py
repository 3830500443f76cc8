"""The one way in which every model predicts, on any backend."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.base.contract import Layout, Options, Outputs
from nearkin.errors import InvalidInput
from nearkin.execution.backend import Backend
from nearkin.execution.training_rows import ReadyModel, ready_for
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
from nearkin.tables.table import Table

OPTION_FIELDS = sorted({name for each in ALGORITHMS.values() for name in each.prediction_fields})


class PredictOptions(NamedTuple):
    """What a request asks of a prediction, beside its rows. It can be a dict's key."""

    sent: tuple[tuple[str, Any], ...] = ()  # the overrides and flags
    missing: Missing | None = None
    keep: tuple[str, ...] = ()

    @classmethod
    def of(cls, request: BaseModel) -> "PredictOptions":
        """Takes the fields that a request has sent, and that are not null or false."""
        given, fields = request.model_fields_set, vars(request)
        sent = tuple([(k, fields[k]) for k in OPTION_FIELDS if k in given and fields[k]])
        missing = fields["missing"] if "missing" in given else None
        return cls(sent, missing, tuple(fields["keep"] or ()))


class Plan(NamedTuple):
    """A request's options, checked against one model."""

    asked: PredictOptions
    options: Options
    layout: Layout
    row_bytes: int


def predict(stored: StoredModel, backend: Backend, asked: PredictOptions) -> RowReply:
    """Predicts the backend's rows, and builds the reply."""
    plan = plan_for(stored, asked)
    if asked.keep:
        backend.header().expand(asked.keep, "keep")
    rows = backend.map(partial(predict_partition, plan), stored, plan.row_bytes, list(asked))
    return RowReply({"model_id": stored.model_id, "notes": rows.notes}, rows, asked.keep)


def plan_for(stored: StoredModel, asked: PredictOptions) -> Plan:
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
    return Plan(asked, options, layout, row_bytes(layout, stored.local_rows.ids))


def predict_partition(
    plan: Plan, store: Store, stored: StoredModel, partition: Partition, table: Table
) -> RowResults:
    """Prepares and predicts the rows of one table."""
    inputs = kept_columns(table, plan.asked.keep)
    query = prepare_query(stored, table, partition.roles, plan.asked.missing)
    with query.restating():
        ready = ready_for(store, stored, query.rows, plan.options)
        outputs = stored.algorithm.predict_outputs(ready.model, query.rows, plan.options)
    ids = partition.roles.get("ids")
    id_name = ids if isinstance(ids, str) else stored.preparation.id_name
    columns, constants = tuple(_columns(plan.layout, outputs, ready)), plan.layout.constants
    return RowResults(query.row_map, query.ids, id_name, columns, constants, inputs, query.notes)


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


def _columns(layout: Layout, outputs: Outputs, ready: ReadyModel) -> Iterator[ResultColumn]:
    """Makes the layout's columns. Training rows get the caller's numbers, and their ids too."""
    for output in layout.widths:
        values, ids = outputs[output.name], None
        if output.refers_to_rows:
            values, ids = ready.identify(values)
        yield ResultColumn(output.name, output.heading * (ids is None), values, output.keys)
        if ids is not None:
            names = np.array(ids.tolist(), dtype=object).reshape(values.shape)
            yield ResultColumn(f"{output.name.partition('.')[0]}.ids", output.heading, names)
