"""What an operation has to say about each of the caller's rows, and the memory that takes."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from nearkin.preprocessing.row_map import RowMap
from nearkin.runtime.memory import reserve
from nearkin.tables.column import Column
from nearkin.tables.table import Table

Keep = Annotated[
    list[str] | None, Field(description="Input columns to repeat in a `text/csv` reply.")
]

# A value in its array, and its text at the longest, held once in pieces and once whole.
NUMBER_BYTES, LABEL_BYTES = 58, 24
_OBJECT_BYTES = 80  # a Python value in a list


class Result(NamedTuple):
    reply: dict[str, Any]
    echoed: Mapping[str, Column]  # the input columns that `keep` names
    id_name: str  # the heading of `ids` in a CSV reply


def echoed(table: Table, keep: Sequence[str] | None) -> dict[str, Column]:
    if not keep:
        return {}
    names = table.expand(keep, "keep")
    reserve(len(names) * len(table) * 8, "The reply", "Name fewer columns in `keep`.")
    return {name: table.column(name) for name in names}


def reserve_reply(kept: RowMap, values: int, size: int, advice: str = "") -> None:
    """For so many values a row, of `size` bytes each."""
    if kept.rows is not None:  # they become Python objects, so that None can stand among them
        size += _OBJECT_BYTES
    reserve(kept.total * values * size, "The reply", advice)


def listed(ids: Column | None) -> dict[str, list[Any]]:
    """The `ids` of a reply, if there are any."""
    if ids is None:
        return {}
    reserve(len(ids) * id_bytes(ids), "The reply")
    return {"ids": ids.tolist()}


def id_bytes(ids: Column) -> int:
    """For a typical one of these ids in a reply."""
    text = 0 if ids.strings is None else ids.strings.encoded.nbytes // max(len(ids), 1)
    return _OBJECT_BYTES + NUMBER_BYTES + 3 * text
