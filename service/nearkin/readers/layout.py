"""Finds where the table begins in a text file or a worksheet, and whether it has a header."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.errors import InvalidInput
from nearkin.readers.options import FileOptions
from nearkin.readers.rows import Row, count_filled, count_numbers_and_text, is_note, usual_width
from nearkin.tables import numerals
from nearkin.tables.numerals import is_number
from nearkin.tables.table import check_width

_USUAL_NAME = re.compile(r"(?i)(\w+[ _])?(id|name)|label|class|sample|country|region|date|time")
_UNIT = re.compile(r"-*|\[.*\]|\(\D.*\)")


class Layout(NamedTuple):
    """Describes a table as its first rows show it."""

    first_line: int  # of the rows of data
    width: int
    header: list[str] | None
    numeric: frozenset[int]  # the columns that begin with numbers
    sample: list[tuple[str, ...]]  # each column's first cells


def find_layout(head: Sequence[Row], options: FileOptions) -> Layout:
    """Finds the layout from the first rows that `skip_rows` leaves."""
    rows = [Row(line, list(map(numerals.unwrap, cells))) for line, cells in head]
    rows = [row for row in rows if any(row.cells)]
    if not rows:
        raise InvalidInput("The file has no rows.", code="empty_table")
    width = usual_width([row.cells for row in rows])
    check_width(width)
    full = [row.cells for row in rows if len(row.cells) == width]
    numeric = _numeric_columns(full[len(full) // 2 :][-10:])
    start = (
        0 if options.skip_rows is not None else _find_start(rows, width, numeric, options.header)
    )
    top, below = rows[start], [row.cells for row in rows[start + 1 :]]
    if not (_is_header(top, below, numeric) if options.header is None else options.header):
        return Layout(top.line, width, None, numeric, _sample([top.cells, *below], width))
    header = [top.cells[0].removeprefix("# "), *top.cells[1:]]
    if len(header) == width + 1 and header[0] == "#":
        del header[0]  # as NumPy writes it
    if len(header) == width - 1 and _has_row_names(below):
        header.insert(0, "")  # as R writes it
    if len(below) > 1 and numeric and all(map(_UNIT.fullmatch, below[0])):
        top, below = rows[start + 1], below[1:]
    return Layout(top.line + 1, len(header), header, numeric, _sample(below, len(header)))


def _find_start(rows: list[Row], width: int, numeric: frozenset[int], header: bool | None) -> int:
    """Finds the index of the header or, if there is none, of the first row of data."""
    used = max(count_filled(row.cells) for row in rows if len(row.cells) == width)

    def is_wide(cells: list[str]) -> bool:
        return 2 * count_filled(cells) > used or (not cells[0] and count_filled(cells) == used - 1)

    def is_data(cells: list[str]) -> bool:
        numbers, texts = count_numbers_and_text(cells, numeric)
        return len(cells) >= used and numbers >= max(texts, 1) and not _is_caption(cells)

    wide = [index for index, row in enumerate(rows) if is_wide(row.cells)]
    first = next((index for index in wide if is_data(rows[index].cells)), wide[0] + 1)
    headers = [
        index
        for index in range(first)
        if (index in wide or (index == first - 1 and count_filled(rows[index].cells) > 1))
        and len(rows[index].cells) >= used - 1
        and (not numeric or count_numbers_and_text(rows[index].cells, numeric)[1])
    ]
    if headers and (header is not False or not numeric):
        # Of equally full rows that touch, the first has the names and the next their units.
        def rank(index: int) -> tuple[bool, bool, int, int]:
            line, cells = rows[index]
            return (
                not _is_caption(cells),
                len(cells) == width,
                1 + count_filled(cells[1:]),
                line - index,
            )

        return max(headers, key=rank)
    titles = itertools.takewhile(lambda row: is_note(row.cells, width, numeric, True), rows[:first])
    return min(len(list(titles)), len(rows) - 1)


def _is_header(top: Row, below: list[list[str]], numeric: frozenset[int]) -> bool:
    numbers, texts = count_numbers_and_text(top.cells, numeric)
    unique = all(cells[0] != top.cells[0] for cells in below)  # a name does not recur as a value
    if not numeric:
        return unique
    if not numbers or texts > numbers:
        return texts > 0
    if unique and _USUAL_NAME.fullmatch(top.cells[0]):
        return True
    return _is_numbered_header(top, below, numeric)


def _is_numbered_header(top: Row, below: list[list[str]], numeric: frozenset[int]) -> bool:
    """Tells whether a row of numbers names the columns: years, or a data frame's 0, 1, 2."""

    def series(cells: list[str]) -> list[int] | None:
        names = [cell for index, cell in enumerate(cells) if index in numeric and is_number(cell)]
        if len(names) < 2 or not all(name.isdecimal() and len(name) < 9 for name in names):
            return None
        steps = set(np.diff(values := list(map(int, names))).tolist())
        return values if min(steps) > 0 and (len(steps) == 1 or _are_years(values)) else None

    if not (values := series(top.cells)) or not below:
        return False
    if _are_years(values):
        beneath = [cells[max(numeric)] for cells in below if len(cells) > max(numeric)]
        return not any(1800 <= numerals.parse(cell) <= 2200 for cell in beneath[:3])
    counts = values == list(range(len(values)))
    if counts and not top.cells[0]:
        return True
    if 2 * sum(series(cells) is not None for cells in below) >= len(below):
        return False
    fractions = all(any("." in cell or "," in cell for cell in cells) for cells in below)
    if len(below) < 5:  # too few to tell, as in a query
        if not (counts and fractions and len(values) > 2):
            return False
    elif len(values) < (4 if not counts else 2 if fractions else 3):
        return False
    elif counts and fractions:
        return True
    raise InvalidInput(
        f"Line {top.line} counts up from {values[0]} to {values[-1]}, so it could be the columns' "
        "names or a row of data. Send `header`: true or false.",
        code="ambiguous_file",
    )


def _is_caption(cells: list[str]) -> bool:
    """Tells whether a row is like "# a comment" or "Year:, 2026"."""
    return cells[0].startswith("# ") or (cells[0].endswith(":") and count_filled(cells) <= 2)


def _sample(rows: list[list[str]], width: int) -> list[tuple[str, ...]]:
    full = [cells[:width] for cells in rows if len(cells) >= width]
    return list(zip(*full, strict=True)) or [()] * width


def _numeric_columns(rows: list[list[str]]) -> frozenset[int]:
    counts = (
        count_numbers_and_text(list(cells), range(len(rows))) for cells in zip(*rows, strict=True)
    )
    return frozenset(i for i, (numbers, texts) in enumerate(counts) if numbers >= max(texts, 1))


def _has_row_names(rows: list[list[str]]) -> bool:
    names = [cells[0] for cells in rows]
    counting = len(names) > 4 and names == [str(number + 1) for number in range(len(names))]
    named = len(set(names)) == len(names) and not any(map(is_number, names))
    return (counting or named) and any(cells[-1] for cells in rows)


def _are_years(values: list[int]) -> bool:
    return values[0] >= 1900 and values[-1] <= 2100
