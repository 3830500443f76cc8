"""The way back from prepared rows to the caller's, some of which may have been dropped."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Ints
from nearkin.errors import InvalidInput, InvalidRow
from nearkin.tables.table import Table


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


class restating(NamedTuple):
    """Words any error inside about a prepared row, or one of a subset, by the caller's row.

    It is a class because every prediction enters it, and `contextmanager` is slower.
    """

    table: Table | None
    row_map: RowMap
    subset: Ints | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, InvalidRow):
            prepared = error.row if self.subset is None else self.subset[error.row]
            row = int(self.row_map.renumber(np.array(prepared)))
            where = f"row {row}" if self.table is None else self.table.locate(row)
            raise InvalidInput(f"{where.capitalize()} {error.reason}", code=error.code) from None
