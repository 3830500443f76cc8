"""A table from the cells of a text file or a worksheet, once their layout is known.

Columns that begin with plain numbers are parsed as they stream by, so their text is never held.
One that turns out to have anything else in it is read again, as text.
"""

import itertools
import math
import operator
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.errors import InvalidInput
from nearkin.readers.layout import Layout, Row, find_decimal
from nearkin.readers.options import FileOptions
from nearkin.runtime.memory import reserve
from nearkin.tables import numerals
from nearkin.tables.column import Column
from nearkin.tables.names import is_identifier_name
from nearkin.tables.numerals import Decimal
from nearkin.tables.table import Table

BYTES_A_NUMBER, BYTES_A_STRING = 24, 130  # on their way into a table
_BATCH_CELLS = 2**15


class Order(NamedTuple):
    """The columns to fetch, by their places."""

    numbers: list[int]
    texts: list[int]
    decimal: Decimal | None  # if None, no cell with a point or comma is plain
    blanks: frozenset[str]  # in lower case


class Fetched(NamedTuple):
    numbers: list[Floats]  # NaN for a blank, and infinity for a cell that is no plain number
    texts: list[list[str]]
    lines: Sequence[int]
    matrix: Matrix | None = None  # if `numbers` are its columns, which then need no copy
    hashes: Mapping[int, Ints] = {}  # by place: of some text columns' cells, and of an empty one


Fetch = Callable[[Order], Fetched]


def table_of_cells(
    fetch: Fetch, layout: Layout, options: FileOptions, delimiter: str | None, ids: str | None
) -> Table:
    """The column named `ids` is kept as it is written, and so is one of ids like 1.1 and 1.10."""
    names = [name or f"x{place}" for place, name in enumerate(layout.header or [""] * layout.width)]
    verbatim = [
        (ids is not None and name.casefold() == ids.strip().casefold())
        or (is_identifier_name(name) and "." in "".join(cells))
        for name, cells in zip(names, layout.sample, strict=True)
    ]
    decimal = options.decimal or _certain_decimal(layout.sample)
    blanks = numerals.BLANK_NUMBERS if options.blanks is None else options.blanks | {""}
    numbered_blanks = any(map(numerals.is_number, blanks))
    plain = [
        place in layout.numeric
        and not verbatim[place]
        and not numbered_blanks
        and not np.isinf(parse_cells(cells, decimal, blanks)).any()
        for place, cells in enumerate(layout.sample)
    ]
    places = range(layout.width)
    order = Order(
        [p for p in places if plain[p]], [p for p in places if not plain[p]], decimal, blanks
    )
    fetched = fetch(order)
    if not fetched.lines:
        raise InvalidInput("The file has a header but no rows.", code="empty_table")
    numbers = dict(zip(order.numbers, fetched.numbers, strict=True))
    texts = dict(zip(order.texts, fetched.texts, strict=True))
    if dressed := _dressed(fetched, order):
        texts.update(zip(dressed, fetch(Order([], dressed, None, blanks)).texts, strict=True))
    decimal = decimal or find_decimal(texts.values(), delimiter) or "."
    columns = [
        Column.of_cells(
            texts[place],
            decimal,
            options.blanks,
            verbatim=verbatim[place],
            hashes=fetched.hashes.get(place),
        )
        if place in texts
        else Column("number", numbers[place])
        for place in places
    ]
    kept = _without_margins(columns, layout.header)
    unchanged = order.numbers == [p for p in places[kept] if columns[p].numbers is not None]
    matrix = fetched.matrix if unchanged and not dressed else None
    table = Table.of_columns(columns[kept], layout.header and layout.header[kept], matrix)
    return replace(table, lines=fetched.lines)


def fetch_rows(rows: Iterable[Row], order: Order) -> Fetched:
    """A `Fetch` in Python, over the rows of data."""
    blocks, lines = [np.empty((0, len(order.numbers)))], array("q")
    texts: list[list[str]] = [[] for _ in order.texts]
    rows, size = iter(rows), 1
    while batch := list(itertools.islice(rows, size)):
        size = 1 + _BATCH_CELLS // len(batch[0].cells)
        lines.extend([row.line for row in batch])
        grid = [row.cells for row in batch]
        taken = BYTES_A_NUMBER * len(batch) * (len(order.numbers) + 1)
        for place, cells in zip(order.texts, texts, strict=True):
            cells += (column := [row[place] for row in grid])
            taken += BYTES_A_STRING * len(column) + 2 * sum(map(len, column))
        reserve(taken, "Reading the file")
        if order.numbers:
            blocks.append(_parse_block(grid, order))
    return Fetched(list(np.concatenate(blocks).T), texts, lines)


def _parse_block(grid: list[list[str]], order: Order) -> Matrix:
    picked = map(operator.itemgetter(*order.numbers), grid)
    width = len(order.numbers)
    cells = list(itertools.chain.from_iterable(picked) if width > 1 else picked)
    if (numbers := _parse_plain(cells, order.decimal)) is not None:
        return numbers.reshape(-1, width)
    columns = [parse_cells(cells[at::width], order.decimal, order.blanks) for at in range(width)]
    return np.stack(columns, axis=1)


def parse_cells(cells: Sequence[str], decimal: Decimal | None, blanks: frozenset[str]) -> Floats:
    if (numbers := _parse_plain(cells, decimal)) is not None:
        return numbers
    filled = [cell.strip().lower() not in blanks for cell in cells]
    known = _parse_plain(list(itertools.compress(cells, filled)), decimal)
    numbers = np.full(len(cells), math.nan)
    numbers[filled] = math.inf if known is None else known
    return numbers


def _parse_plain(cells: Sequence[str], decimal: Decimal | None) -> Floats | None:
    numbers = numerals.parse_plain(cells, decimal)
    return None if numbers is None or numerals.has_codes(cells) else numbers


def _dressed(fetched: Fetched, order: Order) -> list[int]:
    """The number columns that turned out to hold something else."""
    if fetched.matrix is None:
        infinite = [np.isinf(numbers).any() for numbers in fetched.numbers]
    else:  # whose columns are slow to search one by one
        infinite = list(np.any(np.isinf(fetched.matrix), axis=0))
    return list(itertools.compress(order.numbers, infinite))


def _certain_decimal(columns: Sequence[Sequence[str]]) -> Decimal | None:
    try:
        return find_decimal(columns, ";")
    except InvalidInput:  # later rows may tell
        return None


def _without_margins(columns: list[Column], header: list[str] | None) -> slice:
    """A trailing delimiter, or a table that starts in column C, leaves empty columns."""
    names = header or [""] * len(columns)
    start, stop = 0, len(columns)
    while stop > 1 and not names[stop - 1] and columns[stop - 1].blank().all():
        stop -= 1
    while header and start < stop - 1 and not names[start] and columns[start].blank().all():
        start += 1
    return slice(start, stop)
