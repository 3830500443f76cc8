"""Tells whether a row of cells is a header, and reads one that takes several rows.

`numeric` always holds the columns that begin with numbers, and `below` the filled rows that follow.
"""

import itertools
import re
from collections.abc import Iterator

import numpy as np

from nearkin.errors import InvalidInput
from nearkin.readers.rows import Row, count_filled, count_numbers_and_text, is_caption, is_numeric
from nearkin.tables import numerals
from nearkin.tables.numerals import is_number

_USUAL_NAME = re.compile(r"(?i)(\w+[ _])?(id|name)|label|class|sample|country|region|date|time")
_YEAR = re.compile(r"(19|20)\d\d")
_UNIT = re.compile(r"-*|\[.*\]|\(\D.*\)")
_SYMBOLS = "$ € £ % ° °C °F mm cm m km in ft mg g kg lb ml l ms s min h EUR USD".split()  # noqa: SIM905


def read_header(
    top: list[str], below: list[list[str]], width: int, numeric: frozenset[int]
) -> tuple[list[str], int]:
    """Gives the columns' names, and how many of the rows `below` hold more names or units."""
    header = [top[0].removeprefix("# "), *top[1:]]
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
    return header, taken


def is_header(top: Row, below: list[list[str]], numeric: frozenset[int]) -> bool:
    """Tells whether a table's first row names its columns, or asks if that cannot be told."""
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


def groups_names(upper: Row, lower: Row, numeric: frozenset[int]) -> bool:
    """Tells whether a row that could pass for a title tells apart the repeated names below it."""
    names = [name for name in lower.cells if name]
    if len(set(names)) == len(names) or count_filled(upper.cells) < 2 or is_caption(upper.cells):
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
    """Tells whether a row gives the columns' units, as "[mm]" or "kg", or is a rule of dashes."""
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
    elif counts and fractions:
        return True
    elif len(values) < (3 if counts else 4):
        return False
    raise InvalidInput(
        f"Line {top.line} counts up from {values[0]} to {values[-1]}, so it could be the columns' "
        "names or a row of data. Send `header`: true or false.",
        code="ambiguous_file",
    )


def _has_row_names(rows: list[list[str]]) -> bool:
    """Tells whether the first column counts the rows from 1, or gives each a name of its own."""
    names = [cells[0] for cells in rows]
    counting = len(names) > 4 and names == [str(number + 1) for number in range(len(names))]
    named = len(set(names)) == len(names) and not any(map(is_number, names))
    return (counting or named) and any(cells[-1] for cells in rows)


def _are_years(values: list[int]) -> bool:
    return values[0] >= 1900 and values[-1] <= 2100
