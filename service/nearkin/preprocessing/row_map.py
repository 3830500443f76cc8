"""The way back from prepared rows to the caller's, some of which may have been dropped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Flags, Ints
from nearkin.errors import Fault, InvalidInput
from nearkin.messages import CountNote, counted, quote
from nearkin.preprocessing.fields import Missing
from nearkin.tables.column import Column
from nearkin.tables.table import Table

_CELLS_NAMED = 10


@dataclass(frozen=True, eq=False)
class RowMap:
    """Says which of the caller's rows each prepared row is."""

    total: int  # the caller's rows
    rows: Ints | None = None  # the caller's number of each row that is left; None if all are

    def scatter(self, values: NDArray[Any] | Sequence[Any]) -> Any:
        """Gives one value for each of the caller's rows, with None for a dropped one."""
        if self.rows is None:
            return values
        scattered: list[Any] = [None] * self.total
        items = values.tolist() if isinstance(values, np.ndarray) else values
        for row, item in zip(self.rows.tolist(), items, strict=True):
            scattered[row] = item
        return scattered

    def renumber(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Turns numbers of prepared rows into the caller's numbers."""
        return rows if self.rows is None else self.rows[rows]

    def note(self) -> CountNote:
        """Says how many rows were dropped."""
        dropped = 0 if self.rows is None else self.total - len(self.rows)
        return CountNote("Left out", dropped, "row", "with blank cells.")

    def slice(self, start: int, stop: int) -> tuple["RowMap", slice]:
        """Gives the map of a range of the caller's rows, and the prepared rows that are in it."""
        if self.rows is None:
            return RowMap(stop - start), slice(start, stop)
        inside = slice(*np.searchsorted(self.rows, [start, stop]))
        return RowMap(stop - start, self.rows[inside] - start), inside

    @classmethod
    def concatenate(cls, maps: Sequence["RowMap"]) -> "RowMap":
        """Gives the map of these tables' rows, one table after another."""
        *starts, total = accumulate((each.total for each in maps), initial=0)
        if all(each.rows is None for each in maps):
            return cls(total)
        rows = (np.arange(each.total) if each.rows is None else each.rows for each in maps)
        return cls(
            total, np.concatenate([r + start for r, start in zip(rows, starts, strict=True)])
        )


def keep_rows(
    total: int,
    blank_cells: Mapping[str, Flags],
    roles: Mapping[str, Column],
    missing: Missing,
    table: Table | None,
) -> RowMap:
    """Finds the rows that `missing` keeps, or refuses their blanks. A role is never filled in."""
    blanks = {role: flags for role, column in roles.items() if (flags := column.blank()).any()}
    if missing in ("error", "drop"):
        blanks = {**blank_cells, **blanks}
    if not blanks:
        return RowMap(total)
    gapped = np.zeros(total, dtype=bool)
    for flags in blanks.values():
        gapped |= flags
    if missing == "drop":
        return RowMap(total, np.flatnonzero(~gapped))
    cells = [
        (row, name)
        for row in np.flatnonzero(gapped)[:_CELLS_NAMED].tolist()
        for name, flags in blanks.items()
        if flags[row]
    ][:_CELLS_NAMED]
    places = [f"row {row}" if table is None else table.locate(row) for row, _ in cells]
    named = "; ".join(f"{quote(n)} in {p}" for (_, n), p in zip(cells, places, strict=True))
    count = sum(int(flags.sum()) for flags in blanks.values())
    fillable = blanks.keys().isdisjoint(roles)
    raise InvalidInput(
        f"Found {counted(count, 'blank cell')}: {named}{'; ...' if count > len(cells) else '.'} "
        "Send `missing`: drop leaves those rows out"
        + (", and mean or median fills them in." if fillable else "."),
        code="missing_values",
        faults=[
            Fault((row, name[:100]), f"blank in {place}")
            for (row, name), place in zip(cells, places, strict=True)
        ],
    )
