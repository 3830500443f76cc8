"""Predictions so small that they are answered on the event loop, in micro-batches.

Nearly all their cost is per call, not per row. So those that arrive in one turn of the loop, and
ask the same of the same model, are predicted as one table. A row's answer never depends on another.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from nearkin.models.partitions import Partition
from nearkin.models.results import RowResults
from nearkin.models.stored import PartitionedRows, StoredModel
from nearkin.preprocessing.roles import Roles
from nearkin.runtime.event_loop import NeedsThread, on_event_loop
from nearkin.services.predict import PredictionPlan, PredictOptions, plan_for, predict_partition
from nearkin.services.replies import RowReply
from nearkin.store import Store
from nearkin.tables.table import Table

_MOST_ROWS, _MOST_VALUES, _MOST_ROW_BYTES = 32, 4096, 2**14
_MOST_SECONDS = 0.001  # more is worth the hop to another thread
_LONE_TURNS, _LOOK_AGAIN = 16, 32
_MOST_PLANS = 64  # of one model
_NO_ROLES = Partition({})


@dataclass(eq=False)
class _Timed:
    plan: PredictionPlan
    seconds_a_row: float  # in the last such prediction
    lone_turns: int = 0  # requests on end that came with no other beside them


class _Batch(NamedTuple):
    loop: asyncio.AbstractEventLoop
    store: Store
    stored: StoredModel
    timed: _Timed
    header: tuple[str, ...] | None
    width: int


_timings: WeakKeyDictionary[StoredModel, dict[PredictOptions, _Timed]] = WeakKeyDictionary()
_waiting: dict[_Batch, list[tuple[Table, asyncio.Future[RowResults | None]]]] = {}


def timing(
    stored: StoredModel, query: Table | str, asked: PredictOptions, run: Callable[[], RowReply]
) -> RowReply:
    """Runs a prediction in a worker thread, and learns from a small one what the next will take."""
    start, reply = time.thread_time(), run()
    seconds = time.thread_time() - start
    is_quick = is_small(query) and seconds < _MOST_SECONDS * len(query)
    if is_quick and isinstance(reply.rows, RowResults):
        plan, known = plan_for(stored, asked), _timings.setdefault(stored, {})
        if len(known) >= _MOST_PLANS:
            known.clear()
        here = not isinstance(stored.training_rows, PartitionedRows)
        # With no row left, the index may not have been built.
        if here and reply.rows.row_map.rows is None and plan.row_bytes <= _MOST_ROW_BYTES:
            known[asked] = _Timed(plan, seconds / len(query))
    return reply


async def predict_inline(
    store: Store, stored: StoredModel, table: Table | str, roles: Roles, asked: PredictOptions
) -> RowReply | None:
    """Predicts now, or gives None unless that is known to take less than a millisecond."""
    if isinstance(table, str) or not (timed := _timings.get(stored, {}).get(asked)):
        return None
    if timed.seconds_a_row * len(table) >= _MOST_SECONDS or not is_small(table):
        return None
    rows = None
    plain = table.complete and not table.texts and not table.row_names
    if timed.lone_turns > _LONE_TURNS:  # a lone caller would wait for nobody; look again soon
        timed.lone_turns = (timed.lone_turns + 1) % _LOOK_AGAIN or _LONE_TURNS
    elif plain and roles["ids"] is None and not asked.keep:
        loop = asyncio.get_running_loop()
        batch = _Batch(loop, store, stored, timed, table.header, table.numbers.shape[1])
        if batch not in _waiting:
            _waiting[batch] = []
            loop.call_soon(_answer, batch)
        _waiting[batch].append((table, turn := loop.create_future()))
        rows = await turn
    if rows is None:
        start = time.thread_time()
        try:
            rows = _predict(timed.plan, store, stored, Partition(roles), table)
        except NeedsThread:
            return None
        timed.seconds_a_row = (time.thread_time() - start) / len(table)
    return RowReply({"model_id": stored.model_id, "notes": rows.notes}, rows, asked.keep)


def is_small(query: Table | str) -> bool:
    """Says whether a query is one row, or a few short ones."""
    if isinstance(query, str):
        return False
    return len(query) <= 1 or (len(query) <= _MOST_ROWS and query.numbers.size <= _MOST_VALUES)


def _predict(
    plan: PredictionPlan, store: Store, stored: StoredModel, part: Partition, table: Table
) -> RowResults:
    """Predicts on the event loop, or raises `NeedsThread` if something must be built first."""
    token = on_event_loop.set(True)
    try:
        return predict_partition(plan, store, stored, part, table)
    finally:
        on_event_loop.reset(token)


def _answer(batch: _Batch) -> None:
    """Gives each member its rows of the result, or None if each has to be predicted alone."""
    members = _waiting.pop(batch)
    batch.timed.lone_turns = 0 if len(members) > 1 else batch.timed.lone_turns + 1
    whole = _together(batch, [table for table, _ in members]) if len(members) > 1 else None
    stop = 0
    for table, turn in members:
        start, stop = stop, stop + len(table)
        if not turn.cancelled():
            turn.set_result(whole and whole.slice(start, stop))


def _together(batch: _Batch, tables: list[Table]) -> RowResults | None:
    try:
        joined = Table(np.concatenate([table.numbers for table in tables]), batch.header)
        whole = _predict(batch.timed.plan, batch.store, batch.stored, _NO_ROLES, joined)
    except Exception:  # it will come again, to the one request that caused it
        return None
    # Notes, and whether ids are whole numbers, depend on all the rows of a table.
    return None if whole.notes or whole.ids is not None else whole
