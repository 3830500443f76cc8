"""One column of values: numbers, or text held as codes into its distinct words."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import orjson
import xxhash
from numpy.typing import NDArray

from nearkin.arrays import Flags, Floats, Ints, Ints32
from nearkin.errors import InvalidInput
from nearkin.lazy import lazy
from nearkin.runtime.threads import map_chunks
from nearkin.tables import numerals
from nearkin.tables.string_pool import StringPool, factorize, recode

# "mixed" is numbers with something else among them. It is an error only when used as numbers.
Kind = Literal["number", "text", "boolean", "mixed"]

EXACT_INTEGERS = 2**53
_WITH_UNIT = re.compile(r"[-+]?[0-9][0-9.,]*\s?([^\s0-9]{1,4})")


@dataclass(frozen=True, eq=False)
class Column:
    """A column of numbers has `strings` too when a float would not give back what was written."""

    kind: Kind
    numbers: Floats | None = None  # NaN where blank
    codes: Ints32 | None = (
        None  # indices into `strings`, which are in order of first use; -1 if empty
    )
    strings: StringPool | None = None
    literal: bool = False  # the words are JSON, as not all values are strings
    absent: tuple[int, ...] = ()  # the codes of words such as "NA", which count as blank

    @classmethod
    def of(cls, values: Sequence[Any]) -> "Column":
        """Makes a column of JSON values, whose types are kept."""
        types = set(map(type, values)) - {type(None)}
        if types == {str}:
            codes, words = factorize(["" if value is None else value for value in values], "")
            return cls._classify(codes, words, words)
        if types <= {int, float}:
            numbers = np.array(values, dtype=np.float64)
            if types != {int} or not (np.abs(numbers) >= EXACT_INTEGERS).any():
                return cls("number", numbers)
        try:
            codes, words = factorize([orjson.dumps(value).decode() for value in values], "null")
        except orjson.JSONEncodeError:
            raise InvalidInput("A cell is nested too deeply.") from None
        if types == {bool}:
            return cls("boolean", None, codes, StringPool.of(words), literal=True)
        column = cls._classify(codes, words, [word.strip('"') for word in words])
        kind = "mixed" if column.kind == "text" and types & {int, float} else column.kind
        return replace(column, kind=kind, literal=True)

    @classmethod
    def of_cells(
        cls,
        cells: list[str],
        decimal: numerals.Decimal = ".",
        blanks: Collection[str] | None = None,
        *,
        verbatim: bool = False,
    ) -> "Column":
        """Makes a column of a file's text, where only the spelling tells a number from a word."""
        codes, words = factorize(cells, "")
        if (tidied := _tidied(words)) is not words:
            merged, words = factorize(tidied, "")
            codes = recode(codes, merged)
        spellings = numerals.BLANK_WORDS if blanks is None else blanks
        if len(words) < 20 and (truths := _truths(words, spellings)):
            merged, words = factorize(truths, "")
            return cls("boolean", None, recode(codes, merged), StringPool.of(words), literal=True)
        column = cls._classify(codes, words, words, decimal, blanks)
        assert column.strings
        if column.numbers is not None and not np.isnan(column.numbers).all():
            spelt = numerals.has_codes(words) or numerals.has_two_spellings(words)
            if not spelt and not (verbatim and _respelled(words)):
                return cls("number", column.numbers)
            if not np.isnan(column.numbers).any():
                return column
            spellings = numerals.BLANK_NUMBERS if blanks is None else blanks
        longest = max((len(word.encode()) for word in spellings), default=0)
        short = np.flatnonzero(column.strings.sizes <= longest).tolist()
        absent = tuple(code for code in short if words[code].lower() in spellings)
        if len(absent) == len(words) and not verbatim:
            return cls("number", np.full(len(codes), np.nan))
        return replace(column, absent=absent)

    @classmethod
    def _classify(
        cls,
        codes: Ints32,
        words: list[str],
        spellings: list[str],
        decimal: numerals.Decimal = ".",
        blanks: Collection[str] | None = None,
    ) -> "Column":
        """`spellings` are the `words` as they would stand in a file."""
        blanks = numerals.BLANK_NUMBERS if blanks is None else blanks
        sample = [
            spellings[code] for code in codes[:: 1 + len(codes) // 1000].tolist() if code >= 0
        ]
        sample = [word for word in map(str.strip, sample) if word.lower() not in blanks]
        if not _mostly_numbers(sample):
            return cls(
                "mixed" if _share_a_unit(sample) else "text", None, codes, StringPool.of(words)
            )
        numbers = numerals.parse_plain(spellings, decimal)
        blank = np.zeros(len(words), dtype=bool)
        if numbers is None or blanks is not numerals.BLANK_NUMBERS:
            spellings = list(map(str.strip, spellings))
            numbers = numerals.parse_all(spellings, decimal)
            blank[:] = [word.lower() in blanks for word in spellings]
        if (np.isnan(numbers) & ~blank).any():
            kind: Kind = "mixed" if any(map(numerals.is_number, spellings)) else "text"
            return cls(kind, None, codes, StringPool.of(words))
        numbers[blank] = np.nan
        return cls("number", np.append(numbers, np.nan)[codes], codes, StringPool.of(words))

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
        return self.strings is not None and numerals.has_codes(self.strings.tolist())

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
        words = StringPool.of(taken.strings.take(np.array(used, np.int32)))
        absent = tuple(code for code, old in enumerate(used) if old in self.absent)
        return replace(taken, codes=codes, strings=words, absent=absent)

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
        words = self.strings.take(self.codes)
        return orjson.loads(f"[{','.join(words)}]") if self.literal else words

    def distinct(self) -> tuple[Ints, list[Any]]:
        """Gives each row's index among the distinct values, and those. Blanks must be gone."""
        if self.codes is None:
            assert self.numbers is not None
            places, numbers = _distinct_numbers(self.numbers)
            return places, _plain_numbers(numbers)
        used = np.bincount(self.codes) > 0
        values = replace(self, codes=np.flatnonzero(used).astype(np.int32)).tolist()
        return (np.cumsum(used) - 1)[self.codes], values

    def first_stray(self) -> tuple[int, Any]:
        """Finds the first row that is neither a number nor blank, and what it holds."""
        rows = np.flatnonzero(~self.blank())
        places, values = self.take(rows).distinct()
        spellings = [str(value).strip() for value in values]
        known = np.array([word.lower() in numerals.BLANK_NUMBERS for word in spellings])
        point = known | ~np.isnan(numerals.parse_all(spellings, "."))
        comma = known | ~np.isnan(numerals.parse_all(spellings, ","))
        fine = comma if comma[places].sum() > point[places].sum() else point
        if fine.all():  # `na_values` has made a stray of a word such as NA
            fine = ~known
        first = int(fine[places].argmin())
        return int(rows[first]), values[places[first]]

    @lazy
    def digest(self) -> str:
        """Gives a hash of the values, which is the same in every encoding."""
        if self.absent and self.strings and self.codes is not None:
            words = self.strings.tolist()
            if len(words) < len(self):  # categories, among which "NA" is what null is in JSON
                merged, words = factorize(
                    ["" if code in self.absent else word for code, word in enumerate(words)], ""
                )
                return Column(
                    self.kind, self.numbers, recode(self.codes, merged), StringPool.of(words)
                ).digest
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
    merged, words = factorize([word for _, own in spelled for word in own], "")
    pieces, absent, start = [], set[int](), 0
    for column, (codes, own) in zip(columns, spelled, strict=True):
        new_codes, start = merged[start : start + len(own)], start + len(own)
        pieces.append(recode(codes, new_codes))
        absent.update(new_codes[list(column.absent)].tolist())
    codes = np.concatenate(pieces)
    return Column(kind, numbers, codes, StringPool.of(words), literal, tuple(sorted(absent)))


def _spell(column: Column, literal: bool) -> tuple[Ints32, list[str]]:
    """Codes and words for any column, the words being JSON if `literal`."""
    if column.codes is None or column.strings is None:
        return factorize(["" if value is None else str(value) for value in column.tolist()], "")
    words = column.strings.tolist()
    if literal and not column.literal:
        words = [orjson.dumps(word).decode() for word in words]
    return column.codes, words


def _distinct_numbers(numbers: Floats) -> tuple[Ints, Floats]:
    """In chunks, which stay in the cache and use all cores."""
    found = map_chunks(lambda start, stop: np.unique(numbers[start:stop]), len(numbers), 2**16)
    distinct, places = np.unique(np.concatenate([numbers[:0], *found])), np.empty(len(numbers), int)

    def place(start: int, stop: int) -> None:
        places[start:stop] = np.searchsorted(distinct, numbers[start:stop])

    map_chunks(place, len(numbers), 2**16)
    return places, distinct


def _plain_numbers(numbers: Floats) -> list[Any]:
    blank = np.isnan(numbers)
    filled = np.where(blank, 0.0, numbers)
    whole = ((filled == np.rint(filled)) & (np.abs(filled) <= EXACT_INTEGERS)).all()
    values = (filled.astype(np.int64) if whole else filled).astype(object)
    values[blank] = None
    return list(values)


def _tidied(words: list[str]) -> list[str]:
    """Without outer spaces, and with one spelling for words that differ only in Unicode form."""
    joined = "".join(words)
    if "'" in joined or '"' in joined:
        words = list(map(numerals.unwrap, words))
    elif joined.split(maxsplit=1) != [joined] and (bare := list(map(str.strip, words))) != words:
        words = bare
    if unicodedata.is_normalized("NFC", joined):
        return words
    first: dict[str, str] = {}
    return [first.setdefault(unicodedata.normalize("NFC", word), word) for word in words]


def _truths(words: list[str], blanks: Collection[str]) -> list[str] | None:
    """Each word as "true", "false" or "", if this is a column of booleans."""
    lowered = ["" if word.lower() in blanks else word.lower() for word in words]
    return lowered if any(lowered) and set(lowered) <= {"true", "false", ""} else None


def _respelled(words: list[str]) -> bool:
    """Whether a number among these would come back written in another way, as 1.10 would."""
    return not all(word.removeprefix("-").isdecimal() for word in words)


def _mostly_numbers(sample: list[str]) -> bool:
    """By the cells, or by the distinct ones: one word for "unknown" may fill most of a column."""
    numeric = set(filter(numerals.is_number, set(sample)))
    by_cells = 2 * sum(word in numeric for word in sample) >= len(sample)
    return by_cells or 3 * len(numeric) > 2 * len(set(sample))


def _share_a_unit(sample: list[str]) -> bool:
    """Whether these are amounts such as "12 kg", which must not pass for text."""
    matches = [_WITH_UNIT.fullmatch(word) for word in set(sample)]
    units = {match and match[1] for match in matches}
    return len(matches) > 2 and len(units) == 1 and None not in units
