"""Predictions so small that they are answered on the event loop.

Nearly all their cost is per call, not per row. So those that arrive in one turn of the loop, and
ask the same of the same model, are predicted as one table. A row's answer never depends on another.
"""

import asyncio
from typing import Any, NamedTuple

import numpy as np

from nearkin.models.results import Result
from nearkin.models.stored import StoredModel
from nearkin.services.predict import Wishes, is_instant, predict
from nearkin.tables.table import Table

_PER_ROW = frozenset({"predictions", "distances", "probabilities"})
_COMMON = frozenset({"model_id", "classes", "notes"})


class _Group(NamedTuple):
    loop: asyncio.AbstractEventLoop
    stored: StoredModel
    wishes: Wishes
    header: tuple[str, ...] | None
    width: int


_waiting: dict[_Group, list[tuple[Table, asyncio.Future[Result | None]]]] = {}


async def predict_at_once(stored: StoredModel, table: Table | str, wishes: Wishes) -> Result | None:
    """None unless the prediction is known to take less than a millisecond."""
    if isinstance(table, str) or not is_instant(stored, table, wishes):
        return None
    plain = table.complete and not table.texts and not table.row_names
    if not plain or wishes.ids is not None or wishes.keep is not None or wishes.return_neighbors:
        return predict(stored, table, wishes)
    loop = asyncio.get_running_loop()
    group = _Group(loop, stored, wishes, table.header, table.numbers.shape[1])
    if group not in _waiting:
        _waiting[group] = []
        loop.call_soon(_answer, group)
    _waiting[group].append((table, turn := loop.create_future()))
    return await turn or predict(stored, table, wishes)


def _answer(group: _Group) -> None:
    """Gives each member its rows of the result, or None if each has to be predicted alone."""
    members = _waiting.pop(group)
    whole = _together(group, [table for table, _ in members]) if len(members) > 1 else None
    stop = 0
    for table, turn in members:
        start, stop = stop, stop + len(table)
        if not turn.cancelled():
            turn.set_result(whole and _part(whole, slice(start, stop)))


def _together(group: _Group, tables: list[Table]) -> Result | None:
    try:
        joined = Table(np.concatenate([table.numbers for table in tables]), group.header)
        whole = predict(group.stored, joined, group.wishes)
    except Exception:  # it will come again, to the one request that caused it
        return None
    divisible = whole.reply.keys() <= _PER_ROW | _COMMON and not whole.reply["notes"]
    return whole if divisible else None


def _part(whole: Result, rows: slice) -> Result:
    reply: dict[str, Any] = {k: v[rows] if k in _PER_ROW else v for k, v in whole.reply.items()}
    return Result(reply, whole.echoed, whole.id_name)
