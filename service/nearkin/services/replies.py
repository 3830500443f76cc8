"""What a service hands back when it has something to say about each of the caller's rows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nearkin.execution.paged import Rows
from nearkin.messages import Note
from nearkin.runtime.memory import reserve
from nearkin.tables.column import Column
from nearkin.tables.table import Table


class RowReply(NamedTuple):
    """A reply before it is written as JSON or CSV."""

    fields: dict[str, Any]  # all that is not per row; `notes` is among them
    rows: Rows | None = None
    keep: Sequence[str] | None = None  # as the request sent it


def with_notes(fields: Mapping[str, Any], *notes: Note) -> dict[str, Any]:
    """Gives the fields of a reply with further notes after their own."""
    return {**fields, "notes": (*fields["notes"], *notes)}


def kept_columns(table: Table, keep: Sequence[str] | None) -> dict[str, Column]:
    """Gives the input columns that `keep` names, or refuses an unknown name."""
    if not keep:
        return {}
    names = table.expand(keep, "keep")
    reserve(len(names) * len(table) * 8, "The reply", "Name fewer columns in `keep`.")
    return {name: table.column(name) for name in names}
