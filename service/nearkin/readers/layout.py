"""Finds where the table begins in a text file or a worksheet, and what its columns are."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from nearkin.errors import InvalidInput
from nearkin.readers.header import groups_names, is_header, read_header
from nearkin.readers.options import FileOptions, TableUse
from nearkin.readers.rows import (
    Row,
    count_filled,
    count_numbers_and_text,
    is_caption,
    is_note,
    usual_width,
)
from nearkin.tables import numerals
from nearkin.tables.table import check_width


class Layout(NamedTuple):
    """Describes a table as its first rows show it."""

    first_line: int  # of the rows of data
    width: int
    header: list[str] | None
    numeric: frozenset[int]  # the columns that begin with numbers
    sample: list[tuple[str, ...]]  # each column's first cells


def find_layout(head: Sequence[Row], options: FileOptions, use: TableUse) -> Layout:
    """Finds the layout from the first rows that `skip_rows` leaves."""
    rows = [Row(line, list(map(numerals.unwrap, cells))) for line, cells in head]
    rows = [row for row in rows if any(row.cells)]
    if not rows:
        raise InvalidInput("The file has no rows.", code="empty_table")
    width = usual_width([row.cells for row in rows])
    check_width(width)
    full = [row.cells for row in rows if len(row.cells) == width]
    numeric = _numeric_columns(full[len(full) // 2 :][-10:])
    start = _find_start(rows, width, numeric, options.header) if options.skip_rows is None else 0
    may_have_two_headers = start > 0 and options.header is not False
    if may_have_two_headers and groups_names(rows[start - 1], rows[start], numeric):
        start -= 1
    top, below = rows[start], [row.cells for row in rows[start + 1 :]]
    if not (is_header(top, below, numeric) if options.header is None else options.header):
        blanks_above = [row.line for row in head if len(row.cells) == width and not start]
        first_line = min([top.line, *blanks_above]) if use.is_query else top.line
        return Layout(first_line, width, None, numeric, _sample([top.cells, *below], width))
    header, taken = read_header(top.cells, below, width, numeric)
    sample = _sample(below[taken:], len(header))
    return Layout(rows[start + taken].line + 1, len(header), header, numeric, sample)


def _find_start(rows: list[Row], width: int, numeric: frozenset[int], header: bool | None) -> int:
    """Finds the index of the header or, if there is none, of the first row of data."""
    used = max(count_filled(row.cells) for row in rows if len(row.cells) == width)

    def is_wide(cells: list[str]) -> bool:
        return 2 * count_filled(cells) > used or (not cells[0] and count_filled(cells) == used - 1)

    def is_data(cells: list[str]) -> bool:
        numbers, texts = count_numbers_and_text(cells, numeric)
        return len(cells) >= used and numbers >= max(texts, 1) and not is_caption(cells)

    def has_names(cells: list[str]) -> bool:
        return (numeric == {0} and not cells[0]) or count_numbers_and_text(cells, numeric)[1] > 0

    wide = [index for index, row in enumerate(rows) if is_wide(row.cells)]
    first = next((index for index in wide if is_data(rows[index].cells)), wide[0] + 1)
    headers = [
        index
        for index in range(first)
        if (index in wide or (index == first - 1 and count_filled(rows[index].cells) > 1))
        and len(rows[index].cells) >= used - 1
        and (not numeric or has_names(rows[index].cells))
    ]
    if headers and (header is not False or not numeric):
        # Of equally full rows that touch, the first has the names and the next their units.
        def rank(index: int) -> tuple[bool, bool, int, int]:
            line, cells = rows[index]
            return (
                not is_caption(cells),
                len(cells) == width,
                1 + count_filled(cells[1:]),
                line - index,
            )

        return max(headers, key=rank)
    titles = itertools.takewhile(lambda row: is_note(row.cells, width, numeric, True), rows[:first])
    return min(len(list(titles)), len(rows) - 1)


def _sample(rows: list[list[str]], width: int) -> list[tuple[str, ...]]:
    full = [cells[:width] for cells in rows if len(cells) >= width]
    return list(zip(*full, strict=True)) or [()] * width


def _numeric_columns(rows: list[list[str]]) -> frozenset[int]:
    counts = (
        count_numbers_and_text(list(cells), range(len(rows))) for cells in zip(*rows, strict=True)
    )
    return frozenset(i for i, (numbers, texts) in enumerate(counts) if numbers >= max(texts, 1))
