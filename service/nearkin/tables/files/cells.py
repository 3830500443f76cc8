"""A table from the cells of a text file or a worksheet, once their layout is known."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from nearkin.errors import InvalidInput
from nearkin.tables.column import Column
from nearkin.tables.files.layout import Layout, Row, find_decimal
from nearkin.tables.files.options import FileOptions
from nearkin.tables.memory import claim
from nearkin.tables.table import Table

_BYTES_A_CELL = 120


def table_of_rows(
    rows: Iterable[Row],
    layout: Layout,
    options: FileOptions,
    delimiter: str | None,
    ids: str | None,
) -> Table:
    """From `body_rows`, cell by cell in Python."""
    body: list[Row] = []
    rows = iter(rows)
    while batch := list(itertools.islice(rows, 1 + 2**16 // layout.width)):
        claim(_BYTES_A_CELL * len(batch) * (layout.width + 2), "Reading the file")
        body += batch
    if not body:
        raise InvalidInput("The file has a header but no rows.", code="empty_table")
    cells = list(zip(*(row.cells for row in body), strict=True))
    decimal = options.decimal or find_decimal(cells, delimiter) or "."
    columns = [
        Column.of_cells(column, decimal, options.blanks, verbatim=is_verbatim(layout, place, ids))
        for place, column in enumerate(cells)
    ]
    return assemble(columns, layout, [row.line for row in body])


def is_verbatim(layout: Layout, place: int, ids: str | None) -> bool:
    name = (layout.header and layout.header[place]) or f"x{place}"
    return ids is not None and name.casefold() == ids.strip().casefold()


def assemble(columns: list[Column], layout: Layout, lines: Sequence[int]) -> Table:
    """Without the empty margins that a trailing delimiter or a spreadsheet leaves."""
    names = layout.header or [""] * len(columns)
    start, stop = 0, len(columns)
    while stop > 1 and not names[stop - 1] and columns[stop - 1].blank().all():
        stop -= 1
    while layout.header and start < stop - 1 and not names[start] and columns[start].blank().all():
        start += 1
    header = names[start:stop] if layout.header else None
    return replace(Table.of_columns(columns[start:stop], header), lines=lines)
