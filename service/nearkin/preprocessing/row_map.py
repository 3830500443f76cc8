"""The way back from prepared rows to the caller's, some of which may have been dropped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Flags, Ints
from nearkin.errors import Fault, InvalidInput
from nearkin.messages import counted, quote
from nearkin.preprocessing.fields import Missing
from nearkin.tables.column import Column
from nearkin.tables.table import Table

_CELLS_NAMED = 10


@dataclass(frozen=True, eq=False)
class RowMap:
    total: int  # the caller's rows
    rows: Ints | None = None  # the caller's number of each row that is left; None if all are

    def scatter(self, values: NDArray[Any] | Sequence[Any]) -> Any:
        """One value for each of the caller's rows, with None for a dropped one."""
        if self.rows is None:
            return values
        spread: list[Any] = [None] * self.total
        items = values.tolist() if isinstance(values, np.ndarray) else values
        for row, item in zip(self.rows.tolist(), items, strict=True):
            spread[row] = item
        return spread

    def renumber(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Numbers of prepared rows, as the caller counts them."""
        return rows if self.rows is None else self.rows[rows]

    def then(self, batch: "RowMap") -> "RowMap":
        """For these rows followed by the batch's."""
        if self.rows is None and batch.rows is None:
            return RowMap(self.total + batch.total)
        first, second = (np.arange(k.total) if k.rows is None else k.rows for k in (self, batch))
        return RowMap(self.total + batch.total, np.concatenate([first, second + self.total]))


def keep_rows(
    total: int,
    blank_cells: Mapping[str, Flags],
    roles: Mapping[str, Column],
    missing: Missing,
    table: Table | None,
) -> RowMap:
    """Applies `missing` to the blanks of the features and roles. Only features can be filled in."""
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
    places = [f"row {row}" if table is None else table.place(row) for row, _ in cells]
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
