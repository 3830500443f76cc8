"""One column of values: numbers, or text held as codes into its distinct strings."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import orjson
import xxhash
from numpy.typing import NDArray

from nearkin.arrays import Flags, Floats, Ints, Ints32
from nearkin.errors import InvalidInput
from nearkin.lazy import lazy
from nearkin.runtime.threads import map_chunks
from nearkin.tables import cell_types, numerals
from nearkin.tables.cell_types import Kind
from nearkin.tables.string_pool import StringPool, factorize, recode, respell

EXACT_INTEGERS = 2**53


@dataclass(frozen=True, eq=False)
class Column:
    """Holds a column. Numbers keep `strings` too if a float would not give back what was sent."""

    kind: Kind
    numbers: Floats | None = None  # NaN where blank
    codes: Ints32 | None = None  # each row's index in `strings`; -1 for an empty cell
    strings: StringPool | None = None  # distinct, and in order of first use
    literal: bool = False  # the strings are JSON, as not all values are text
    absent: tuple[int, ...] = ()  # the codes of strings such as "NA", which count as blank

    @classmethod
    def of(cls, values: Sequence[Any]) -> "Column":
        """Makes a column of JSON values, whose types are kept."""
        types = set(map(type, values)) - {type(None)}
        if types == {str}:
            codes, strings = factorize(["" if value is None else value for value in values], "")
            return cls(*cell_types.classify(codes, strings), codes, StringPool.of(strings))
        if types <= {int, float}:
            floats = np.array(values, dtype=np.float64)
            if types != {int} or not (np.abs(floats) >= EXACT_INTEGERS).any():
                return cls("number", floats)
        try:
            codes, strings = factorize([orjson.dumps(value).decode() for value in values], "null")
        except orjson.JSONEncodeError:
            raise InvalidInput("A cell is nested too deeply.") from None
        if types == {bool}:
            return cls("boolean", None, codes, StringPool.of(strings), literal=True)
        kind, numbers = cell_types.classify(codes, [text.strip('"') for text in strings])
        if kind == "text" and types & {int, float}:
            kind = "mixed"
        return cls(kind, numbers, codes, StringPool.of(strings), literal=True)

    @classmethod
    def of_cells(
        cls,
        cells: list[str],
        decimal: numerals.Decimal = ".",
        blanks: Collection[str] | None = None,
        *,
        verbatim: bool = False,
    ) -> "Column":
        """Makes a column of a file's text, where only the spelling tells a number from a word.

        `blanks` take the place of the usual spellings. A `verbatim` column is kept as written.
        """
        codes, strings = factorize(cells, "")
        if (tidied := cell_types.tidied(strings)) is not strings:
            codes, strings = respell(codes, tidied)
        usual = numerals.BLANK_WORDS
        if booleans := cell_types.as_booleans(strings, usual if blanks is None else blanks):
            codes, strings = respell(codes, booleans)
            return cls("boolean", None, codes, StringPool.of(strings), literal=True)
        kind, numbers = cell_types.classify(codes, strings, decimal, blanks)
        if numbers is not None and not np.isnan(numbers).all():
            if not cell_types.spelling_matters(strings, verbatim):
                return cls("number", numbers)
            if not np.isnan(numbers).any():
                return cls("number", numbers, codes, StringPool.of(strings))
            usual = numerals.BLANK_NUMBERS
        pool = StringPool.of(strings)
        absent = cell_types.blank_codes(pool, strings, usual if blanks is None else blanks)
        if len(absent) == len(strings) and not verbatim:
            return cls("number", np.full(len(codes), np.nan))
        return cls(kind, numbers, codes, pool, absent=absent)

    def __len__(self) -> int:
        held = self.numbers if self.codes is None else self.codes
        assert held is not None
        return len(held)

    @property
    def size(self) -> int:
        """Gives the bytes that the column holds."""
        return sum(array.nbytes for array in self._arrays())

    @lazy
    def has_codes(self) -> bool:
        """Tells whether some cell is like 007 or a 19-digit key, which no amount is."""
        return numerals.has_codes(self.spellings())

    def spellings(self) -> list[str]:
        """Decodes `strings`. A column of plain numbers has none."""
        return self.strings.tolist() if self.strings else []

    def _arrays(self) -> list[NDArray[Any]]:
        held = (self.numbers, self.codes, self.strings.encoded if self.strings else None)
        return [array for array in held if array is not None]

    def take(self, rows: Ints | slice) -> "Column":
        """Gives these rows, which share the column's strings."""
        numbers = None if self.numbers is None else self.numbers[rows]
        codes = None if self.codes is None else self.codes[rows]
        return replace(self, numbers=numbers, codes=codes)

    def excerpt(self, rows: Ints | slice) -> "Column":
        """Gives these rows with only their own strings, so that they are small to send."""
        taken = self.take(rows)
        if taken.codes is None or taken.strings is None:
            return taken
        codes, used = factorize(taken.codes.tolist(), -1)
        strings = StringPool.of(taken.strings.take(np.array(used, np.int32)))
        absent = tuple(code for code, old in enumerate(used) if old in self.absent)
        return replace(taken, codes=codes, strings=strings, absent=absent)

    def blank(self) -> Flags:
        """Marks the rows that have no value."""
        if self.codes is None:
            assert self.numbers is not None
            return np.isnan(self.numbers)
        return np.isin(self.codes, (-1, *self.absent)) if self.absent else self.codes < 0

    def tolist(self) -> list[Any]:
        """Gives the values as they were sent, with None for an empty cell."""
        if self.codes is None or self.strings is None:
            assert self.numbers is not None
            return _plain_numbers(self.numbers)
        if not (filled := self.codes >= 0).all():
            values = iter(self.take(np.flatnonzero(filled)).tolist())
            return [next(values) if present else None for present in filled.tolist()]
        strings = self.strings.take(self.codes)
        return orjson.loads(f"[{','.join(strings)}]") if self.literal else strings

    def distinct(self) -> tuple[Ints, list[Any]]:
        """Gives each row's index among the distinct values, and those. Blanks must be gone."""
        if self.codes is None:
            assert self.numbers is not None
            codes, numbers = _distinct_numbers(self.numbers)
            return codes, _plain_numbers(numbers)
        used = np.bincount(self.codes) > 0
        values = replace(self, codes=np.flatnonzero(used).astype(np.int32)).tolist()
        return (np.cumsum(used) - 1)[self.codes], values

    def first_stray(self) -> tuple[int, Any]:
        """Finds the first row that is neither a number nor blank, and what it holds."""
        rows = np.flatnonzero(~self.blank())
        codes, values = self.take(rows).distinct()
        is_stray = cell_types.strays([str(value).strip() for value in values], codes)
        first = int(is_stray[codes].argmax())
        return int(rows[first]), values[codes[first]]

    @lazy
    def digest(self) -> str:
        """Gives a hash of the values, which is the same in every encoding."""
        if self.absent and self.codes is not None and len(strings := self.spellings()) < len(self):
            # These are categories, among which "NA" is what null is in JSON.
            for code in self.absent:
                strings[code] = ""
            codes, strings = respell(self.codes, strings)
            return Column(self.kind, self.numbers, codes, StringPool.of(strings)).digest
        digest = xxhash.xxh3_128(orjson.dumps([self.kind, len(self), self.literal, self.absent]))
        for array in self._arrays():
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def joined_kind(kinds: Collection[str]) -> Any:
    """Gives the kind of a column whose parts are of these kinds. An empty part goes with any."""
    filled = set(kinds) - {"empty"}
    if len(filled) > 1:
        return "mixed" if filled & {"number", "mixed"} else "text"
    return filled.pop() if filled else "empty"


def join_columns(columns: Sequence[Column]) -> Column:
    """Joins the rows of these columns, one's after another's."""
    kinds = [column.kind if not column.blank().all() else "empty" for column in columns]
    kind = joined_kind(kinds).replace("empty", "number")
    numbers = None
    if kind == "number":
        parts = [np.full(len(c), np.nan) if c.numbers is None else c.numbers for c in columns]
        numbers = np.concatenate(parts)
    if all(column.codes is None for column in columns):
        return Column(kind, numbers)
    literal = any(column.literal for column in columns)
    spelled = [_spell(column, literal) for column in columns]
    merged, strings = factorize([text for _, own in spelled for text in own], "")
    pieces, absent, start = [], set[int](), 0
    for column, (codes, own) in zip(columns, spelled, strict=True):
        new_codes = merged[start : start + len(own)]
        start += len(own)
        pieces.append(recode(codes, new_codes))
        absent.update(new_codes[list(column.absent)].tolist())
    codes = np.concatenate(pieces)
    return Column(kind, numbers, codes, StringPool.of(strings), literal, tuple(sorted(absent)))


def _spell(column: Column, literal: bool) -> tuple[Ints32, list[str]]:
    """Gives codes and strings for any column. With `literal`, the strings are JSON."""
    if column.codes is None or column.strings is None:
        return factorize(["" if value is None else str(value) for value in column.tolist()], "")
    strings = column.strings.tolist()
    if literal and not column.literal:
        strings = [orjson.dumps(text).decode() for text in strings]
    return column.codes, strings


def _distinct_numbers(numbers: Floats) -> tuple[Ints, Floats]:
    """Gives each row's index among the sorted distinct numbers, and those, on all cores."""
    found = map_chunks(lambda start, stop: np.unique(numbers[start:stop]), len(numbers), 2**16)
    distinct = np.unique(np.concatenate([numbers[:0], *found]))
    codes = np.empty(len(numbers), int)

    def look_up(start: int, stop: int) -> None:
        codes[start:stop] = np.searchsorted(distinct, numbers[start:stop])

    map_chunks(look_up, len(numbers), 2**16)
    return codes, distinct


def _plain_numbers(numbers: Floats) -> list[Any]:
    """Converts to ints if all are whole, and else to floats, with None for a blank."""
    blank = np.isnan(numbers)
    filled = np.where(blank, 0.0, numbers)
    whole = ((filled == np.rint(filled)) & (np.abs(filled) <= EXACT_INTEGERS)).all()
    values = (filled.astype(np.int64) if whole else filled).astype(object)
    values[blank] = None
    return list(values)
