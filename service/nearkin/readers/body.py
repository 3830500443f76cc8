"""Picks the rows of data from below the header, leaving out comments, gaps and the footer.

A row is only ever left out when it cannot be data. All else that does not fit is an error.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator

from nearkin.errors import InvalidInput, Unreadable
from nearkin.messages import counted, quote
from nearkin.readers.layout import Layout
from nearkin.readers.options import FileOptions, TableUse
from nearkin.readers.rows import Row, count_filled, first_filled, is_note
from nearkin.runtime.memory import reserve
from nearkin.tables import numerals
from nearkin.tables.numerals import is_number

_BYTES_PER_LINE = 40
_TOTAL = re.compile(r"(?i)(grand |overall )?(totals?|sum|summe|gesamt|totale|totaal):?")


def body_rows(
    rows: Iterable[Row], layout: Layout, options: FileOptions, use: TableUse
) -> Iterator[Row]:
    """Yields the rows of data, each as wide as the table.

    In a query, a row of empty cells is data too, unless only such rows and notes follow it.
    """
    if not use.is_query:
        yield from _filled_rows(rows, layout, options)
        return
    blank_lines: deque[int] = deque()

    def noting_blanks() -> Iterator[Row]:
        for row in rows:
            if row.line >= layout.first_line and _is_blank_row(row.cells, layout.width):
                reserve(_BYTES_PER_LINE, "Reading the file")
                blank_lines.append(row.line)
            else:
                yield row

    for row in _filled_rows(noting_blanks(), layout, options):
        while blank_lines and blank_lines[0] < row.line:
            yield Row(blank_lines.popleft(), [""] * layout.width)
        yield row


def _filled_rows(rows: Iterable[Row], layout: Layout, options: FileOptions) -> Iterator[Row]:
    """Yields the rows of data that have any value, holding back those that may be a footer."""
    width, header = layout.width, layout.header
    held: deque[Row] = deque()  # the last rows so far, which may yet prove to be a footer
    notes = 0
    for row in rows:
        cells = row.cells
        if row.line < layout.first_line:
            continue
        ordinary = len(cells) == width > 1 and cells[0].strip() and cells[-1].strip()
        if not ordinary and _is_padding(cells, width):
            continue
        if header and width > 1 and cells[-1].strip() == header[-1] and _is_repeat(cells, header):
            continue
        held.append(row)
        apart = len(held) > 1 and (notes > 0 or row.line > held[-2].line + 1)
        notes = notes + 1 if not ordinary and is_note(cells, width, layout.numeric, apart) else 0
        while len(held) > (options.skip_footer or 0) + notes + 1:
            yield _fit_to_width(held.popleft(), width)
    footer = options.skip_footer
    if footer is None:
        footer = notes + (len(held) > notes and _is_total(held[-notes - 1], layout))
    for row in list(held)[: max(len(held) - footer, 0)]:
        yield _fit_to_width(row, width)


def _is_blank_row(cells: list[str], width: int) -> bool:
    """Tells whether a line has a row's cells, all empty. One column's "" is data in any case."""
    if count_filled(cells):
        return False
    return cells != [""] if width == 1 else len(cells) >= width


def _is_padding(cells: list[str], width: int) -> bool:
    """Tells whether a line is empty or a comment."""
    if not count_filled(cells):
        return not (width == 1 and cells == [""])  # "" is how one column's blank is written
    if len(cells) < width:
        return cells[0].startswith("#")
    return cells[0].startswith("# ") and count_filled(cells) == 1 < width


def _is_repeat(cells: list[str], header: list[str]) -> bool:
    """Tells whether a row is the header again, as in files that were joined end to end."""
    same = [numerals.unwrap(cell.removeprefix("\ufeff")) for cell in cells] == header
    return same and not all(is_number(name) or not name for name in header)


def _is_total(row: Row, layout: Layout) -> bool:
    """Tells whether the last row sums up the others, or asks if it could be data as well."""
    column, label = first_filled(row.cells)
    if not layout.numeric or not _TOTAL.fullmatch(label):
        return False
    if column not in layout.numeric:
        raise InvalidInput(
            f"The last row, on line {row.line}, is called {quote(label)}. Send `skip_footer`: 1 if "
            "it sums up the others, or 0 if it is a row like them.",
            code="ambiguous_file",
        )
    return True


def _fit_to_width(row: Row, width: int) -> Row:
    cells = row.cells
    if len(cells) == width:
        return row
    if len(cells) > width and not count_filled(cells[width:]):
        return Row(row.line, cells[:width])
    raise Unreadable(
        f"Line {row.line} has {counted(len(cells), 'cell')}, but the table has "
        f"{counted(width, 'column')}: {quote(cells[:8])}. Was the file cut short, or does a cell "
        "hold a delimiter without quotes? `delimiter`, `skip_rows` and `skip_footer` say where the "
        "table is.",
        code="ragged_file",
    )
