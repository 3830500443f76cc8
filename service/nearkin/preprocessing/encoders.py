"""One encoder for each type of column. It turns a column into its block of the matrix, and back.

The encoders are stored with a model, so their names and fields are part of the file format.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import xxhash

from nearkin.arrays import Flags, Floats, Ints, Matrix
from nearkin.errors import Fault, InvalidInput
from nearkin.lazy import lazy
from nearkin.messages import Note, listing, quote
from nearkin.preprocessing.dates import dates_of_numbers, format_date, parse_dates
from nearkin.preprocessing.fields import ColumnType
from nearkin.tables import numerals
from nearkin.tables.column import Column
from nearkin.tables.table import Table, fold

BLANK = ""  # the category of a blank cell
UNSEEN = " unseen"  # that of any new value, where it has a column; no cell starts with a space
_HASH_BITS = 64
_WHOLE = re.compile(r"0*([0-9]+)(\.0+)?")


class Encoded(NamedTuple):
    """A column that has been read, and can be written a few rows at a time."""

    write: Callable[[slice, Matrix], None]  # fills in these rows' block of zeros; NaN for a blank
    blank: Flags
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True)
class Encoder:
    """Takes an amount as it is. The other encoders override what differs for their type."""

    type: ClassVar[ColumnType] = "number"
    # Of a category's block: in how many columns two values differ. 0 for amounts.
    differing: ClassVar[int] = 0
    copies: ClassVar[bool] = True  # the block is the table's own numbers

    def sources(self, name: str) -> Sequence[str]:
        """Names the table's columns that the block is made from."""
        return (name,)

    def names(self, name: str) -> Sequence[str]:
        """Names the block's columns."""
        return self.sources(name)

    def encode(self, table: Table, name: str) -> Encoded:
        """Reads one of the table's columns, or raises an error that names the cell at fault."""
        column = table.column(name)
        if column.numbers is None:
            more = " For a file, see `decimal`, `na_values` and `skip_rows`." if table.lines else ""
            raise _wrong_cell(table, name, *column.first_stray(), "number", more)
        return _amounts(column.numbers)

    def code_weights(self) -> Floats | None:
        """Gives the weights that sum a category's block to its value's code; None for amounts."""
        return None

    def fill(self, medians: Floats) -> Floats:
        """Gives the block's values for a blank cell under `missing: auto`."""
        return medians

    def decode(self, block: Matrix) -> list[Any]:
        """Gives what each row of an unscaled block, such as a centre's, means to a person."""
        return block[:, 0].tolist()  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Latitude(Encoder):
    """Takes degrees north as they are."""

    type = "latitude"


@dataclass(frozen=True)
class Longitude(Encoder):
    """Takes degrees east as they are."""

    type = "longitude"


@dataclass(frozen=True)
class Vector(Encoder):
    """Takes the numbers of an embedding as they are, and as one block."""

    width: int
    type = "vector"

    def sources(self, name: str) -> Sequence[str]:
        """Names the table's column for each of the numbers."""
        return [f"{name}[{index}]" for index in range(self.width)]

    def decode(self, block: Matrix) -> list[Any]:
        """Gives each row as a list."""
        return list(np.ascontiguousarray(block))


@dataclass(frozen=True)
class Date(Encoder):
    """Turns dates into days."""

    day_first: bool
    with_time: bool
    type = "date"
    copies = False

    def encode(self, table: Table, name: str) -> Encoded:
        """Parses each distinct date once."""
        column = table.column(name)
        days = days_of(column, self.day_first)
        if len(unread := np.flatnonzero(np.isnan(days) & ~column.blank())):
            for row, cell in zip(unread.tolist(), column.take(unread).tolist(), strict=True):
                if not numerals.is_blank(str(cell)):
                    raise _wrong_cell(table, name, row, cell, "date", " 2024-01-31 is always read.")
        return _amounts(days)

    def decode(self, block: Matrix) -> list[Any]:
        """Gives ISO 8601 dates."""
        return [format_date(days, self.with_time) for days in block[:, 0].tolist()]


@dataclass(frozen=True)
class Boolean(Encoder):
    """Turns true and false into 1 and 0."""

    type = "category"
    differing = 1
    copies = False

    def encode(self, table: Table, name: str) -> Encoded:
        """Reads a column of booleans, or one of numbers as it is."""
        if (column := table.column(name)).kind != "boolean":
            return super().encode(table, name)
        codes, values = distinct_values(column)
        return _amounts(np.array([value == "true" for value in values] + [np.nan])[codes])

    def fill(self, medians: Floats) -> Floats:
        """Puts a blank half way, so that it is neither."""
        return np.full(1, 0.5)

    def decode(self, block: Matrix) -> list[Any]:
        """Gives the commoner value."""
        return (block[:, 0] > 0.5).tolist()  # type: ignore[no-any-return]


@dataclass(frozen=True)
class OneHot(Encoder):
    """Gives each value of a category a column of its own."""

    values: tuple[str, ...]
    exact: bool = False  # "Gold" is not "gold", nor "007" 7
    type = "category"
    differing = 2
    copies = False

    def names(self, name: str) -> Sequence[str]:
        """Names a column for each value."""
        return [f"{name}={'(unseen)' if value == UNSEEN else value}" for value in self.values]

    def encode(self, table: Table, name: str) -> Encoded:
        """Marks each row's value. A new one gets a note, and no column but any `UNSEEN` one."""
        codes, values = distinct_values(table.column(name))
        known = [self._positions.get(v if self.exact else category_key(v), -1) for v in values]
        spare = len(self.values) - 1 if self.values[-1] == UNSEEN else -1
        positions = np.array([*(spare if at < 0 else at for at in known), -1])[codes]
        blank = codes < 0

        def write(rows: slice, block: Matrix) -> None:
            hot = np.flatnonzero(positions[rows] >= 0)
            block[hot, positions[rows][hot]] = 1
            block[blank[rows]] = np.nan

        if not (unseen := [value for value, at in zip(values, known, strict=True) if at < 0]):
            return Encoded(write, blank)
        note = (
            f"Column {quote(name)} has {listing(unseen, 5)}, which no training row had. "
            "Such a value counts as none of the known ones."
        )
        return Encoded(write, blank, (note,))

    def code_weights(self) -> Floats:
        """Numbers the values from 1, which leaves 0 for an unknown one."""
        return np.arange(1.0, len(self.values) + 1)

    def fill(self, medians: Floats) -> Floats:
        """Makes a blank a value of its own."""
        return np.array([value == BLANK for value in self.values], np.float64)

    def decode(self, block: Matrix) -> list[Any]:
        """Gives the commonest value."""
        return [self.values[position] or None for position in block.argmax(axis=1).tolist()]

    @lazy
    def _positions(self) -> dict[str, int]:
        seen = (value for value in self.values if value != UNSEEN)
        keys = seen if self.exact else map(category_key, seen)
        return {key: position for position, key in enumerate(keys)}


@dataclass(frozen=True)
class Hashed(Encoder):
    """Gives each of a category's many values the 64 bits of its hash. Two differ in about half."""

    commonest: tuple[str, ...]  # the values by which a centre can be named
    type = "category"
    differing = _HASH_BITS // 2
    copies = False

    def names(self, name: str) -> Sequence[str]:
        """Names a column for each bit."""
        return [f"{name}#{bit}" for bit in range(_HASH_BITS)]

    def encode(self, table: Table, name: str) -> Encoded:
        """Hashes each distinct value once."""
        codes, values = distinct_values(table.column(name))
        bits, blank = _hash_bits([*values, BLANK]), codes < 0

        def write(rows: slice, block: Matrix) -> None:
            block[:] = bits[codes[rows]]
            block[blank[rows]] = np.nan

        return Encoded(write, blank)

    def code_weights(self) -> Floats:
        """Reads as many of the bits as a float holds."""
        return np.append(2.0 ** np.arange(52), np.zeros(_HASH_BITS - 52))

    def fill(self, medians: Floats) -> Floats:
        """Makes a blank a value of its own."""
        return _hash_bits([BLANK]).ravel().astype(np.float64)

    def decode(self, block: Matrix) -> list[Any]:
        """Gives the value whose bits are nearest."""
        nearest = ((block - 0.5) @ (_hash_bits(self.commonest) - 0.5).T).argmax(axis=1)
        return [self.commonest[position] or None for position in nearest.tolist()]


AnyEncoder = Encoder | Latitude | Longitude | Vector | Date | Boolean | OneHot | Hashed
NUMBER = Encoder()


def category_key(value: str) -> str:
    """Gives what tells categories apart: not letter case, nor how a whole number is spelt."""
    return whole[1] if (whole := _WHOLE.fullmatch(value)) else fold(value)


def count_values(column: Column) -> Counter[str]:
    """Counts the rows of each value, with `BLANK` for the blank ones."""
    codes, values = distinct_values(column)
    counts = np.bincount(codes + 1, minlength=len(values) + 1).tolist()
    found: Counter[str] = Counter()
    for value, count in zip([BLANK, *values], counts, strict=True):
        found[value] += count
    return +found


def days_of(column: Column, day_first: bool) -> Floats:
    """Reads a column as dates, with NaN for a cell that is none."""
    if column.numbers is not None:
        return dates_of_numbers(column.numbers)
    if column.literal:
        column = Column.of([None if cell is None else str(cell) for cell in column.tolist()])
    assert column.strings is not None and column.codes is not None  # noqa: PT018
    days: Floats = np.append(parse_dates(column.strings, day_first), np.nan)[column.codes]
    days[column.blank()] = np.nan
    return days


def _amounts(values: Floats) -> Encoded:
    def write(rows: slice, block: Matrix) -> None:
        block[:, 0] = values[rows]

    return Encoded(write, np.isnan(values))


def distinct_values(column: Column) -> tuple[Ints, list[str]]:
    """Gives each row's index among the distinct values, or -1 if it is blank, and their text."""
    if (blank := column.blank()).any():
        codes = np.full(len(column), -1)
        codes[~blank], values = column.take(np.flatnonzero(~blank)).distinct()
    else:
        codes, values = column.distinct()
    texts = (str(value).lower() if type(value) is bool else str(value) for value in values)
    return codes, [unicodedata.normalize("NFC", text).strip() for text in texts]


def _hash_bits(values: Sequence[str]) -> np.ndarray[Any, np.dtype[np.uint8]]:
    digests = b"".join(xxhash.xxh3_64_digest(category_key(value).encode()) for value in values)
    return np.unpackbits(np.frombuffer(digests, np.uint8)).reshape(-1, _HASH_BITS)


def _wrong_cell(table: Table, name: str, row: int, cell: Any, noun: str, more: str) -> InvalidInput:
    detail = (
        f"Column {quote(name)} must hold {noun}s, but {table.locate(row)} is {quote(cell)}. "
        f"Correct that cell, leave the column out of the fit with `exclude`, or give it another "
        f"type in `column_types`.{more}"
    )
    faults = [Fault((row, name[:100]), f"{quote(cell)} is not a {noun}")]
    if noun == "date":
        return InvalidInput(detail, code="not_a_date", faults=faults)
    return InvalidInput(detail, code="not_a_number", faults=faults)
