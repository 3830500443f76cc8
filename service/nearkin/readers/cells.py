"""Builds a table from the cells of a text file or a worksheet, once their layout is known.

Columns that begin with plain numbers are parsed as they stream by, so their text is never held.
One that turns out to have anything else in it is read again, as text.
"""

import itertools
import operator
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Matrix
from nearkin.errors import InvalidInput
from nearkin.readers.dialect import find_decimal
from nearkin.readers.embeddings import expand_embeddings, parse_embedding
from nearkin.readers.layout import Layout
from nearkin.readers.options import FileOptions, TableUse
from nearkin.readers.rows import Row
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint
from nearkin.tables import numerals
from nearkin.tables.blanks import blanks_by_column
from nearkin.tables.column import Column
from nearkin.tables.names import is_identifier_name
from nearkin.tables.numerals import Decimal
from nearkin.tables.table import Table

_BYTES_PER_NUMBER, BYTES_PER_STRING = 24, 130  # at the peak of their way into a table
_BATCH_CELLS = 2**15
_LONGEST_CLASS, _NARROW = 8, 64


class ParsePlan(NamedTuple):
    """Says which columns, by index, to parse as numbers and which to keep as text."""

    numbers: list[int]
    texts: list[int]
    decimal: Decimal | None  # if None, no cell with a point or comma is a plain number
    blanks: frozenset[str]  # in lower case
    unpadded: list[int]  # the number columns in which 250.10 is no plain number


class ParsedColumns(NamedTuple):
    """Holds the columns that a `ParsePlan` asked for, and each row's line in the file."""

    numbers: Matrix  # NaN for a blank, and infinity for a cell that is no plain number
    texts: list[list[str]]
    lines: Sequence[int]


class IrregularFile(Exception):
    """Signals that some line may be no plain row, so the file has to be read line by line."""


def table_of_cells(
    parse: Callable[[ParsePlan], ParsedColumns],
    layout: Layout,
    options: FileOptions,
    delimiter: str | None,
    use: TableUse,
) -> Table:
    """Builds the table, calling `parse` for each pass over the rows.

    The request's column of ids is kept as it is written, and so is one of ids like 1.1 and 1.10.
    """
    names = [name or f"x{index}" for index, name in enumerate(layout.header or [""] * layout.width)]
    verbatim = [
        (use.ids is not None and name.casefold() == use.ids.strip().casefold())
        or (is_identifier_name(name) and "." in "".join(cells))
        for name, cells in zip(names, layout.sample, strict=True)
    ]
    *blanks, shared = blanks_by_column(options.na_values or {}, [*names, "*"])
    as_text = [exact or own != shared for exact, own in zip(verbatim, blanks, strict=True)]
    plan = _plan(layout, options, shared, as_text)
    parsed = parse(plan)
    if not parsed.lines:
        raise InvalidInput("The file has a header but no rows.", code="empty_table")
    numbers = dict(zip(plan.numbers, parsed.numbers.T, strict=True))
    texts = dict(zip(plan.texts, parsed.texts, strict=True))
    if np.isinf(parsed.numbers).any():
        failed = list(itertools.compress(plan.numbers, np.any(np.isinf(parsed.numbers), axis=0)))
        again = parse(plan._replace(numbers=[], texts=failed, unpadded=[]))
        texts.update(zip(failed, again.texts, strict=True))
    decimal = plan.decimal or find_decimal(texts.values(), delimiter) or "."

    def convert(index: int, name: str) -> tuple[str, Column | Matrix]:
        if index not in texts:
            return name, Column("number", numbers[index])
        if not verbatim[index] and (embedding := parse_embedding(texts[index])) is not None:
            return names[index], embedding
        return name, Column.of_cells(texts[index], decimal, blanks[index], verbatim=verbatim[index])

    header, columns = expand_embeddings(map(convert, itertools.count(), layout.header or names))
    named = layout.header is not None or len(header) > layout.width
    kept = _without_margins(columns, header if named else None)
    # The parsed matrix saves a copy, if its columns are just the table's columns of numbers.
    is_numeric = [column.numbers is not None for column in columns]
    as_planned = sum(is_numeric[kept]) == sum(is_numeric) == len(plan.numbers)
    matrix = parsed.numbers if as_planned and texts.keys().isdisjoint(numbers) else None
    table = Table.of_columns(columns[kept], header[kept] if named else None, matrix)
    return replace(table, lines=parsed.lines, from_text_file=not named)


def parse_rows(rows: Iterable[Row], plan: ParsePlan) -> ParsedColumns:
    """Parses rows of data that are already split into cells."""
    blocks, lines = [np.empty((0, len(plan.numbers)))], array("q")
    texts: list[list[str]] = [[] for _ in plan.texts]
    rows, size = iter(rows), 1
    while batch := list(itertools.islice(rows, size)):
        checkpoint()
        size = 1 + _BATCH_CELLS // len(batch[0].cells)
        lines.extend([row.line for row in batch])
        grid = [row.cells for row in batch]
        taken = _BYTES_PER_NUMBER * len(batch) * (len(plan.numbers) + 1)
        for index, cells in zip(plan.texts, texts, strict=True):
            cells += (column := [row[index] for row in grid])
            taken += BYTES_PER_STRING * len(column) + 2 * sum(map(len, column))
        reserve(taken, "Reading the file")
        if plan.numbers:
            picked = map(operator.itemgetter(*plan.numbers), grid)
            is_single = len(plan.numbers) == 1  # `itemgetter` then gives no tuple
            cells = list(picked if is_single else itertools.chain.from_iterable(picked))
            numbers = numerals.parse_cells(cells, plan.decimal, plan.blanks)
            blocks.append(numbers := numbers.reshape(len(batch), -1))
            for slot in map(plan.numbers.index, plan.unpadded):
                if numerals.has_padding(cells[slot :: len(plan.numbers)]):
                    numbers[0, slot] = np.inf
    return ParsedColumns(
        np.concatenate(blocks) if plan.numbers else np.empty((len(lines), 0)), texts, lines
    )


def _plan(
    layout: Layout, options: FileOptions, declared: frozenset[str] | None, as_text: list[bool]
) -> ParsePlan:
    """Plans to parse as numbers the columns whose first cells are all plain numbers or blanks."""
    try:
        decimal = options.decimal or find_decimal(layout.sample, ";")
    except InvalidInput:  # later rows may tell
        decimal = None
    # Declared numbers, such as -999, are blanked once the table is built.
    blanks = frozenset(itertools.filterfalse(numerals.is_number, declared or ())) | {""}
    plan = ParsePlan([], [], decimal, numerals.BLANK_NUMBERS if declared is None else blanks, [])
    for index, cells in enumerate(layout.sample):
        plain = index in layout.numeric and not as_text[index]
        plain = plain and not np.isinf(numerals.parse_cells(cells, decimal, plan.blanks)).any()
        if plain and _may_be_classes(layout, index):
            # 250.1 and 250.10 may both occur, unless all cells have as many decimals.
            if not numerals.has_padding(cells):
                plan.unpadded.append(index)
            else:
                parts = (cell.partition(decimal or ".") for cell in cells)
                plain = len({len(fraction) for _, _, fraction in parts if fraction}) == 1
        (plan.numbers if plain else plan.texts).append(index)
    return plan


def _may_be_classes(layout: Layout, index: int) -> bool:
    """Tells whether a column of numbers is one whose spelling is worth the time to check."""
    in_reach = layout.width <= _NARROW or index in (0, layout.width - 1)
    return in_reach and max(map(len, layout.sample[index]), default=0) <= _LONGEST_CLASS


def _without_margins(columns: list[Column], header: list[str] | None) -> slice:
    """Cuts off the empty columns of a trailing delimiter, or of a table that starts in column C."""
    names = header or [""] * len(columns)
    start, stop = 0, len(columns)
    while stop > 1 and not names[stop - 1] and columns[stop - 1].blank().all():
        stop -= 1
    while header and start < stop - 1 and not names[start] and columns[start].blank().all():
        start += 1
    return slice(start, stop)
