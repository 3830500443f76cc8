"""What a model says about new rows: their clusters or targets, and their distances to centres."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from nearkin.algorithms import knn
from nearkin.arrays import Matrix
from nearkin.base.contract import Assignment, Count, Target
from nearkin.errors import InvalidInput
from nearkin.models.results import (
    LABEL_BYTES,
    NUMBER_BYTES,
    Keep,
    Result,
    echoed,
    id_bytes,
    listed,
    reserve_reply,
)
from nearkin.models.stored import StoredModel
from nearkin.preprocessing.fields import ColumnField, Missing, TableField
from nearkin.preprocessing.preparation import Prepared
from nearkin.preprocessing.roles import Roles
from nearkin.preprocessing.row_map import RowMap
from nearkin.runtime.memory import reserve
from nearkin.search.index import Neighbours, index_memory, search_memory
from nearkin.tables.column import Column
from nearkin.tables.table import Table

_TINY_ROWS, _TINY_VALUES, _TINY_COUNT = 32, 4096, 64
_AT_ONCE = 0.001  # seconds
# The seconds a row that each model in memory took for its last tiny prediction of each kind.
_paces: WeakKeyDictionary[StoredModel, dict[object, float]] = WeakKeyDictionary()


class QueryRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    query: TableField = Field(description="The new rows.")
    ids: ColumnField | None = Field(
        None,
        description="Names for the new rows; by default the model's id column, if it is there.",
    )
    missing: Missing | None = Field(None, description="As at the fit, unless it is sent again.")


class PredictRequest(QueryRequest):
    n_neighbors: Count | None = Field(None, description="k-NN: in place of the model's.")
    weights: knn.Weighting | None = Field(None, description="k-NN: in place of the model's.")
    return_probabilities: bool = Field(False, description="k-NN: each class's share of the vote.")
    return_neighbors: bool = Field(False, description="k-NN: the nearest training rows.")
    keep: Keep = None

    def wishes(self) -> "Wishes":
        return Wishes._make(map(vars(self).get, Wishes._fields))


class Wishes(NamedTuple):
    """What a request asks of a prediction. None leaves the choice to the model."""

    ids: Column | str | None
    missing: Missing | None
    n_neighbors: int | None
    weights: knn.Weighting | None
    return_probabilities: bool
    return_neighbors: bool
    keep: list[str] | None


# Finds neighbours, and gives the model whose rows their indices count.
Search = Callable[[StoredModel, Matrix, int], tuple[StoredModel, Neighbours]]


def search_rows(stored: StoredModel, rows: Matrix, count: int) -> tuple[StoredModel, Neighbours]:
    reserve_search(stored, rows, min(count, stored.n_samples))  # more is refused by the search
    return stored, knn.neighbours(stored.model, rows, count)


def predict(
    stored: StoredModel, table: Table, wishes: Wishes, search: Search = search_rows
) -> Result:
    start = time.thread_time()
    columns = echoed(table, wishes.keep)
    query = prepare_query(stored, table, wishes.missing, wishes.ids)
    with query.restating():
        if stored.kind.predict:
            found = _clusters(stored, query, wishes)
        else:
            found = _targets(stored, query, wishes, search)
    reply = {"model_id": stored.model_id, **found, **listed(query.ids), "notes": query.notes}
    if len(query.rows) and not stored.origin and (kind := _tiny_kind(table, wishes)):
        _paces.setdefault(stored, {})[kind] = (time.thread_time() - start) / len(query.rows)
    return Result(reply, columns, wishes.ids if isinstance(wishes.ids, str) else stored.id_name)


def is_instant(stored: StoredModel, table: Table, wishes: Wishes) -> bool:
    """Whether this prediction is known to take less time than a hop to another thread is worth."""
    pace = _paces.get(stored, {}).get(_tiny_kind(table, wishes))
    return pace is not None and pace * len(table) < _AT_ONCE


def transform(stored: StoredModel, table: Table, request: QueryRequest) -> dict[str, Any]:
    if stored.centers is None:
        raise InvalidInput(
            f"A {stored.algorithm} model has no centres. Predict with `return_neighbors` instead.",
            code="no_centers",
        )
    query = prepare_query(stored, table, request.missing, request.ids)
    reserve_reply(query.kept, len(stored.centers) + 1, NUMBER_BYTES)
    distances = query.kept.scatter(stored.metric.between(query.rows, stored.centers))
    reply = {"model_id": stored.model_id, "center_distances": distances}
    return reply | listed(query.ids) | {"notes": query.notes}


def prepare_query(
    stored: StoredModel,
    table: Table,
    missing: Missing | None = None,
    ids: Column | str | None = None,
    roles: Roles | None = None,
) -> Prepared:
    query = stored.preparation.apply(table, missing, ids, roles)
    with query.restating():
        stored.metric.check(query.rows)
    return query


def place(stored: StoredModel, rows: Matrix) -> Assignment:
    """The cluster of each prepared row."""
    assert stored.kind.predict
    if not len(rows):
        return Assignment(np.empty(0, np.int64), np.empty(0))
    reserve_search(stored, rows, 1)
    return stored.kind.predict(stored.model, rows)


def reserve_search(stored: StoredModel, rows: Matrix, count: int) -> None:
    size = search_memory(len(rows), rows.shape[1], count)
    if stored not in _paces:  # if it has predicted, its indexes are built
        size += _unbuilt_indexes(stored.model)
    reserve(size, f"Searching for the neighbours of {len(rows):,} rows")


def _tiny_kind(table: Table, wishes: Wishes) -> object:
    """What sets the cost of a row of this request, or None if the request is not tiny."""
    count = wishes.n_neighbors or 0
    if len(table) > _TINY_ROWS or table.numbers.size > _TINY_VALUES or count > _TINY_COUNT:
        return None
    return count, wishes.return_probabilities, wishes.return_neighbors


def _unbuilt_indexes(part: Any) -> int:
    """The bytes of the search indexes in a model that their first use has yet to build."""
    if not dataclasses.is_dataclass(part):
        return 0
    if hasattr(type(part), "index"):
        return 0 if "index" in vars(part) else index_memory(*vars(part)["rows"].shape)
    return sum(map(_unbuilt_indexes, vars(part).values()))


def _clusters(stored: StoredModel, query: Prepared, wishes: Wishes) -> dict[str, Any]:
    for name in ("n_neighbors", "weights", "return_probabilities", "return_neighbors"):
        if getattr(wishes, name):
            raise InvalidInput(f"`{name}` is for k-NN, but this is a {stored.algorithm} model.")
    reserve_reply(query.kept, 1, LABEL_BYTES + NUMBER_BYTES)
    labels, distances = place(stored, query.rows)
    return {"predictions": query.kept.scatter(labels), "distances": query.kept.scatter(distances)}


def _targets(
    stored: StoredModel, query: Prepared, wishes: Wishes, search: Search
) -> dict[str, Any]:
    model: knn.Model = stored.model
    count = wishes.n_neighbors or stored.params["n_neighbors"]
    found_count = min(count, stored.n_samples)
    show_neighbours = wishes.return_neighbors or model.target is None
    _check_vote(model.target, query.kept, wishes)
    if show_neighbours:
        size = LABEL_BYTES + NUMBER_BYTES + (0 if stored.ids is None else id_bytes(stored.ids))
        reserve_reply(query.kept, found_count, size, "Send fewer rows, or a lower `n_neighbors`.")
    stored, found = search(stored, query.rows, count)
    model = stored.model
    reply: dict[str, Any] = {"predictions": None}
    if model.target:
        weighting = wishes.weights or stored.params["weights"]
        shares = wishes.return_probabilities
        vote = knn.vote(found, model.target, weighting, model.row_weights, probabilities=shares)
        reply = _vote_reply(vote, model.target, query.kept)
    if show_neighbours:
        reply["neighbors"] = _neighbours_reply(stored, found, query.kept)
    return reply


def _check_vote(target: Target | None, kept: RowMap, wishes: Wishes) -> None:
    classes = (target and target.classes) or ()
    if wishes.return_probabilities:
        if not classes:
            raise InvalidInput(
                "`return_probabilities` needs a model with classes. "
                "Fit one with a `target`, and `task`: classification."
            )
        reserve_reply(kept, len(classes), NUMBER_BYTES, "Leave `return_probabilities` out.")
    if kept.total > _TINY_ROWS:
        longest = max((len(str(name)) for name in classes), default=0)
        reserve_reply(kept, 1, NUMBER_BYTES + 2 * longest)


def _vote_reply(vote: knn.Vote, target: Target, kept: RowMap) -> dict[str, Any]:
    if target.classes is None:
        return {"predictions": kept.scatter(vote.values)}
    names = np.array(target.classes, dtype=object)[vote.values.astype(np.int64)]
    reply = {"predictions": kept.scatter(names.tolist())}
    if vote.probabilities is not None:
        reply |= {"classes": target.classes, "probabilities": kept.scatter(vote.probabilities)}
    return reply


def _neighbours_reply(stored: StoredModel, found: Neighbours, kept: RowMap) -> dict[str, Any]:
    indices = stored.kept.renumber(found.indices)
    reply = {"indices": kept.scatter(indices), "distances": kept.scatter(found.distances)}
    if stored.ids is not None:
        places = found.indices if stored.origin else indices  # a cluster sends the voters' ids only
        names = np.array(stored.ids.take(places.ravel()).tolist(), dtype=object)
        reply["ids"] = kept.scatter(names.reshape(indices.shape))
    return reply
