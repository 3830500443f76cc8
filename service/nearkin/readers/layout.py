"""Finds where the table begins in a text file or a worksheet, and whether it has a header."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nearkin.errors import InvalidInput
from nearkin.readers.options import FileOptions, TableUse
from nearkin.readers.rows import (
    Row,
    count_filled,
    count_numbers_and_text,
    is_note,
    is_numeric,
    usual_width,
)
from nearkin.tables import numerals
from nearkin.tables.numerals import is_number
from nearkin.tables.table import check_width

_USUAL_NAME = re.compile(r"(?i)(\w+[ _])?(id|name)|label|class|sample|country|region|date|time")
_YEAR = re.compile(r"(19|20)\d\d")
_UNIT = re.compile(r"-*|\[.*\]|\(\D.*\)")
_SYMBOLS = "$ € £ % ° °C °F mm cm m km in ft mg g kg lb ml l ms s min h EUR USD".split()  # noqa: SIM905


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
    start = (
        0 if options.skip_rows is not None else _find_start(rows, width, numeric, options.header)
    )
    if (
        start
        and options.header is not False
        and _groups_names(rows[start - 1], rows[start], numeric)
    ):
        start -= 1
    top, below = rows[start], [row.cells for row in rows[start + 1 :]]
    if not (_is_header(top, below, numeric) if options.header is None else options.header):
        blanks_above = [row.line for row in head if len(row.cells) == width and not start]
        first_line = min([top.line, *blanks_above]) if use.is_query else top.line
        return Layout(first_line, width, None, numeric, _sample([top.cells, *below], width))
    header = [top.cells[0].removeprefix("# "), *top.cells[1:]]
    if len(header) == width + 1 and header[0] == "#":
        del header[0]  # as NumPy writes it
    if len(header) == width - 1 and _has_row_names(below):
        header.insert(0, "")  # as R writes it
    while len(header) > width and not header[-1]:
        del header[-1]  # a trailing delimiter that the rows lack
    taken = 0
    captions = len(list(itertools.takewhile(lambda row: count_filled(row) == 1, below)))
    if len(below) > captions + 1 and _is_second_header(header, below[captions:], numeric):
        header, taken = _joined_header(header, below[captions]), captions + 1
        if count_filled(below[taken]) == 1 and below[taken][0]:  # pandas' name for the index
            header[0], taken = below[taken][0], taken + 1
    if len(below) > taken + 1 and numeric and _is_units(below[taken], numeric):
        taken += 1
    sample = _sample(below[taken:], len(header))
    return Layout(rows[start + taken].line + 1, len(header), header, numeric, sample)


def _find_start(rows: list[Row], width: int, numeric: frozenset[int], header: bool | None) -> int:
    """Finds the index of the header or, if there is none, of the first row of data."""
    used = max(count_filled(row.cells) for row in rows if len(row.cells) == width)

    def is_wide(cells: list[str]) -> bool:
        return 2 * count_filled(cells) > used or (not cells[0] and count_filled(cells) == used - 1)

    def is_data(cells: list[str]) -> bool:
        numbers, texts = count_numbers_and_text(cells, numeric)
        return len(cells) >= used and numbers >= max(texts, 1) and not _is_caption(cells)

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
    if not numbers and not texts:
        return _is_header_over_index(top.cells, below, numeric)
    if not numbers or texts > numbers:
        return texts > 0
    if unique and _USUAL_NAME.fullmatch(top.cells[0]):
        return True
    return _is_numbered_header(top, below, numeric)


def _is_header_over_index(top: list[str], below: list[list[str]], numeric: frozenset[int]) -> bool:
    """Tells whether a row names columns of text, beside a data frame's unnamed index."""
    rows = [cells for cells in below if len(cells) == len(top) and count_filled(cells) > 1]
    if not rows or len(top) <= max(numeric):
        return False
    labels = np.array([numerals.parse(cells[min(numeric)]) for cells in rows])
    leads = max(numeric) < len(numeric) and not (labels % 1 > 0).any()
    counts = len(numeric) == 1 and len(rows) > 2 and labels[0] == 0 and (np.diff(labels) == 1).all()
    columns = enumerate(zip(top, *rows, strict=True))
    # A name does not recur as a value.
    named = all(
        not name if index in numeric else name and name not in values
        for index, (name, *values) in columns
        if index in numeric or any(values)
    )
    return named and bool(leads or counts)


def _is_second_header(header: list[str], below: list[list[str]], numeric: frozenset[int]) -> bool:
    """Tells whether the row under the header divides its names, as years under "Sales" do."""
    columns = sorted(index for index in numeric if index or header[0])
    if len(columns) < 2 or not len(header) == len(below[0]) > columns[-1]:
        return False
    names, labels = ([cells[index] for index in columns] for cells in (header, below[0]))
    if any(map(numerals.is_blank, labels)):
        return False
    spans = any(names) and (not all(names) or len(set(names)) < len(names))
    others = set(range(len(header))).difference(columns)
    indented = bool(others) and not below[0][min(others)]
    beneath = [cells[i] for cells in below[1:4] for i in columns if i < len(cells)]
    years = [bool(_YEAR.fullmatch(cell)) for cell in beneath if not numerals.is_blank(cell)]
    if all(map(_YEAR.fullmatch, labels)) and 2 * sum(years) < len(years):
        return spans or indented
    joined = _joined_header(header, below[0])
    recur = len(set(labels)) < len(labels) == len({joined[index] for index in columns})
    return spans and ((indented and recur) or not any(map(is_numeric, labels)))


def _groups_names(upper: Row, lower: Row, numeric: frozenset[int]) -> bool:
    """Tells whether a row that could pass for a title tells apart the repeated names below it."""
    names = [name for name in lower.cells if name]
    if len(set(names)) == len(names) or count_filled(upper.cells) < 2 or _is_caption(upper.cells):
        return False
    return upper.line + 1 == lower.line and _is_second_header(upper.cells, [lower.cells], numeric)


def _joined_header(upper: list[str], lower: list[str]) -> list[str]:
    """Joins two rows of names. A merged cell above reaches to the next name."""
    spanning: Iterator[str] = itertools.accumulate(upper, lambda before, name: name or before)
    return [
        f"{span} {label}".strip() if label else name
        for name, span, label in zip(upper, spanning, lower, strict=True)
    ]


def _is_units(cells: list[str], numeric: frozenset[int]) -> bool:
    return all(
        (_UNIT.fullmatch(cell) and not is_numeric(cell)) or (index in numeric and cell in _SYMBOLS)
        for index, cell in enumerate(cells)
    )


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
