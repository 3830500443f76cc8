"""Cells as keys, which are equal when a person would call the cells equal.

A key is a number, a word, or None for a blank. Booleans are the numbers 0 and 1, and dates are
whole milliseconds. A cell that does not suit its column's type is a word.
"""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Floats, Ints
from nearkin.lazy import lazy
from nearkin.preprocessing.attributes import Attribute, day_order
from nearkin.preprocessing.dates import dates_of_numbers, parse_date
from nearkin.preprocessing.encoders import category_key, days_of
from nearkin.preprocessing.row_map import RowMap
from nearkin.runtime.event_loop import require_thread
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint
from nearkin.tables import numerals
from nearkin.tables.column import EXACT_INTEGERS, Column

Key = int | float | str | None

DAY = 86_400_000  # milliseconds
_KEY_BYTES = 400  # a distinct cell and its key, as Python objects in lists and dicts
_BATCH = 2**15
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")
_TRUTHS = {"false": 0, "true": 1}


@dataclass(frozen=True, eq=False)
class Keys:
    """Holds a column as codes of its distinct keys: rising numbers, then words, then the blank."""

    codes: Ints  # one for each row
    numbers: NDArray[Any]  # of Python objects if a float cannot hold one of them
    words: dict[str, int]  # the code of each

    @classmethod
    def of(
        cls, name: str, column: Column, attribute: Attribute, row_map: RowMap | None = None
    ) -> "Keys":
        """Reads a column's cells as its attribute's type says, but for rows that were dropped."""
        if row_map and row_map.rows is not None:
            column = column.take(row_map.rows)
        reserve(56 * len(column) + 4 * column.size, "Reading the filter's columns")
        if attribute.type == "date":
            texts = column.strings.tolist() if column.strings else []
            texts = [text.strip('"') for text in texts] if column.literal else texts
            attribute = Attribute("date", day_order(name, texts, attribute.day_first))
        if (numbers := _plain_numbers(column, attribute)) is not None:
            distinct, codes = np.unique(numbers, return_inverse=True)  # NaN comes last, and once
            return cls(codes, distinct[~np.isnan(distinct)], {})
        count = len(column.strings.sizes) if column.strings else len(column)
        reserve(_KEY_BYTES * count, "Reading the filter's columns")
        filled = np.flatnonzero(~column.blank())
        places, cells = column.take(filled).distinct()
        keys: list[Key] = []
        for start in range(0, len(cells), _BATCH):
            checkpoint()
            keys += [key_of(cell, attribute) for cell in cells[start : start + _BATCH]]
        words = list(dict.fromkeys(key for key in keys if isinstance(key, str)))
        rising = sorted({key for key in keys if isinstance(key, int | float)})
        code_of: dict[Any, int] = {key: code for code, key in enumerate([*rising, *words, None])}
        codes = np.full(len(column), code_of[None])
        codes[filled] = np.array([code_of[key] for key in keys], np.int64)[places]
        return cls(codes, _exact(rising), {word: code_of[word] for word in words})

    def take(self, rows: Ints | slice) -> "Keys":
        """Gives these rows, with the same codes."""
        return Keys(self.codes[rows], self.numbers, self.words)

    @property
    def blank(self) -> int:
        """Gives the code of a blank, which is the highest."""
        return len(self.numbers) + len(self.words)

    @lazy
    def counts(self) -> Ints:
        """Counts the rows that have each code."""
        return np.bincount(self.codes, minlength=self.blank + 1)

    @lazy
    def totals(self) -> Ints:
        """Counts the rows below each code, and then all."""
        return np.append(0, self.counts.cumsum())

    @lazy
    def order(self) -> Ints:
        """Gives the rows by their codes, and those of one code in rising order."""
        require_thread()
        reserve(32 * len(self.codes), "The filter")
        return grouped(np.arange(len(self.codes)), self.codes)

    def spans(self, lows: Sequence[Key], highs: Sequence[Key]) -> tuple[Ints, Ints]:
        """Gives the first code from each low key on, and the first beyond each high key.

        Words and the blank have no order, so such a key is its own high. If no row has it, the
        span is empty.
        """
        starts, stops = np.zeros((2, len(lows)), np.int64)
        ordered = []
        for place, key in enumerate(lows):
            if isinstance(key, int | float):
                ordered.append(place)
            elif (code := self.blank if key is None else self.words.get(key)) is not None:
                starts[place], stops[place] = code, code + 1
        starts[ordered] = self.numbers.searchsorted(_exact([lows[at] for at in ordered]))
        stops[ordered] = self.numbers.searchsorted(_exact([highs[at] for at in ordered]), "right")
        return starts, stops

    def codes_of(self, other: "Keys") -> Ints:
        """Gives its own code for each of another column's cells, or -1 if no row has it."""
        starts, stops = (self.numbers.searchsorted(other.numbers, end) for end in ("left", "right"))
        rest = [*(self.words.get(word, -1) for word in other.words), self.blank]
        codes = np.concatenate([np.where(starts < stops, starts, -1), rest])
        codes[self.counts[codes] == 0] = -1
        own: Ints = codes[other.codes]
        return own


def grouped(rows: Ints, groups: Ints) -> Ints:
    """Sorts rows by their groups, and then by their numbers."""
    return np.sort(groups << 32 | rows) & 0xFFFFFFFF


def key_of(cell: Any, attribute: Attribute) -> Key:
    """Gives the key of one cell, or of a value that cells are compared with."""
    if type(cell) is int and attribute.type in ("number", "id"):  # as in a long list of ids
        return cell
    if cell is None or not (text := _spelled(cell)):
        return None
    if attribute.type == "category":
        return category_key(text)
    if attribute.type == "id":  # "7" is 7, but "007" is not, nor is "aB" "Ab"
        number = _number(text) if numerals.PLAIN.fullmatch(text) else math.nan
        return number if _spelled(number) == text != "nan" else text
    if attribute.type == "date":
        number = parse_date(text, bool(attribute.day_first))
        if math.isnan(number) and numerals.PLAIN.fullmatch(text):
            number = float(dates_of_numbers(np.array([float(text)]))[0])
        number = float(np.rint(number * DAY))
    else:
        number = _TRUTHS.get(text.lower(), _number(text))
    if not math.isnan(number):
        return number
    return None if numerals.is_blank(text) else category_key(text)


def _spelled(cell: Any) -> str:
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell).strip()
    return str(cell).lower().removesuffix(".0")


def _number(text: str) -> float:
    return int(text) if _INTEGER.fullmatch(text) else numerals.parse(text)


def _plain_numbers(column: Column, attribute: Attribute) -> Floats | None:
    """Gives all cells' keys at once, with NaN for a blank, if floats are enough for them."""
    if attribute.type == "date":
        days = days_of(column, bool(attribute.day_first))
        return np.rint(days * DAY) if (np.isnan(days) == column.blank()).all() else None
    if column.numbers is None or attribute.type == "category":
        return None
    if column.codes is None:
        return column.numbers
    is_spelled = attribute.type == "id" or (np.abs(column.numbers) >= EXACT_INTEGERS).any()
    return None if is_spelled else column.numbers


def _exact(numbers: Sequence[Any]) -> NDArray[Any]:
    floats = np.array(numbers, np.float64)
    return np.array(numbers, object) if (np.abs(floats) >= EXACT_INTEGERS).any() else floats
