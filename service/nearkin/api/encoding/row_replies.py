"""Replies about rows, as JSON or as CSV with one line a row."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from nearkin.api.computing import Answer, Call
from nearkin.api.encoding.csv_reply import Values, csv_reply
from nearkin.models.results import NUMBER_BYTES, Result
from nearkin.runtime.memory import reserve

CSV = "text/csv"

_HEADINGS = {"labels": "label", "predictions": "prediction", "distances": "distance"}
_KEEP_NOTE = f"`keep` adds columns to a CSV reply only. Send `Accept: {CSV}` for one."


def row_reply(call: Call, result: Result) -> Answer:
    reply, echoed, _ = result
    if not (call.prefers(CSV) and (found := next(_findings(reply), None))):
        return reply | {"notes": (*reply["notes"], _KEEP_NOTE)} if echoed else reply
    text = sum(3 * column.size for column in echoed.values())
    reserve(text + len(found[1]) * len(echoed) * NUMBER_BYTES, "The reply")
    return csv_reply(columns_of(result), reply["model_id"], reply.get("notes", ()))


def columns_of(result: Result) -> list[tuple[str, Values]]:
    ids = [(result.id_name, result.reply["ids"])] if "ids" in result.reply else []
    findings = dict(_findings(result.reply))
    inputs = [
        (f"input_{name}" if name in findings else name, values)
        for name, values in [*ids, *result.echoed.items()]
    ]
    return [*inputs, *findings.items()]


def _findings(reply: Mapping[str, Any]) -> Iterator[tuple[str, Values]]:
    for field, heading in _HEADINGS.items():
        if reply.get(field) is not None:
            yield heading, reply[field]
    if "probabilities" in reply:
        headings = (f"probability_{name}" for name in reply["classes"])
        yield from zip(headings, _columns(reply["probabilities"]), strict=False)
    if neighbours := reply.get("neighbors"):
        names = _columns(neighbours.get("ids", neighbours["indices"]))
        pairs = zip(names, _columns(neighbours["distances"]), strict=True)
        for rank, (name, distance) in enumerate(pairs, 1):
            yield f"neighbor_{rank}", name
            yield f"distance_{rank}", distance


def _columns(rows: Any) -> list[Values]:
    """Of a matrix, or of a list of rows in which a dropped one is None."""
    if isinstance(rows, np.ndarray):
        return list(rows.T)
    width = next((len(row) for row in rows if row is not None), 0)
    return [[row and row[place] for row in rows] for place in range(width)]
