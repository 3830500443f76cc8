"""The conditions of a `where`: each takes a column's keys, and tells which rows pass."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Flags, Ints
from nearkin.base.filter_fields import RANGES
from nearkin.errors import InvalidInput
from nearkin.filters.keys import DAY, Key, Keys, key_of
from nearkin.messages import listing, quote
from nearkin.preprocessing.attributes import Attribute, day_order
from nearkin.preprocessing.dates import days_named

_YEAR = re.compile(r"[12][0-9]{3}")
_HOLDS = {
    "number": "numbers",
    "boolean": "true and false",
    "date": "dates",
    "category": "text",
    "id": "ids",
}


class Condition(NamedTuple):
    """Compares a column with some values, each of which stands for the keys from low to high."""

    name: str
    attribute: Attribute
    operator: str  # "eq", "ne", or one of `RANGES`, which have one value
    values: tuple[Any, ...]  # as they were sent
    lows: tuple[Key, ...]
    highs: tuple[Key, ...]

    def test(self, keys: Keys) -> "Passing":
        """Finds the codes of a column that pass."""
        starts, stops = keys.spans(self.lows, self.highs)
        seen = starts < stops
        if self.operator in RANGES:
            seen[:] = True  # a bound need not be any row's value
            edge = starts if self.operator in ("gte", "lt") else stops
            ends = np.array([len(keys.numbers) if self.operator in ("gt", "gte") else 0])
            starts, stops = np.minimum(edge, ends), np.maximum(edge, ends)
        # Sorted apart, they still cover the same codes. A day within a month is not listed twice.
        starts, stops = np.sort(starts), np.sort(stops)
        starts[1:] = np.maximum(starts[1:], stops[:-1])
        if self.operator == "ne":
            starts, stops = np.append(0, stops), np.append(starts, keys.blank + 1)
        return Passing(keys, np.column_stack([starts, stops]).ravel(), seen)

    def notes(self, found: Flags) -> list[str]:
        """Names the values that no training row has, and refuses one that none could have."""
        absent = np.flatnonzero(~found).tolist()
        for place in absent:
            if not _suits(self.lows[place], self.attribute):
                raise _impossible(self.name, self.attribute, self.values[place])
        if not (values := [self.values[place] for place in absent]):
            return []
        return [f"No training row has {listing(values, 5)} in {quote(self.name)}."]


class Passing(NamedTuple):
    """Holds the codes of a column that pass a condition."""

    keys: Keys
    edges: Ints  # rising: where each run of such codes starts, and where it stops
    seen: Flags  # of the condition's values, those that the column has

    @property
    def total(self) -> int:
        """Counts the rows that pass."""
        below = self.keys.totals[self.edges]
        return int(below[1::2].sum() - below[::2].sum())

    def rows(self) -> Ints:
        """Lists the rows that pass, in rising order, without looking at any other."""
        runs, order = self.keys.totals[self.edges].reshape(-1, 2).tolist(), self.keys.order
        return np.sort(np.concatenate([order[:0], *(order[start:stop] for start, stop in runs)]))

    def flags(self, rows: NDArray[np.int64] | None = None) -> Flags:
        """Marks those of the rows that pass; by default, of all. NO_ROW may or may not."""
        if rows is not None:
            return self.edges.searchsorted(self.keys.codes.take(rows, mode="clip"), "right") % 2 > 0
        lengths = np.diff(self.edges, prepend=0, append=self.keys.blank + 1)
        return np.repeat(np.arange(len(lengths)) % 2 > 0, lengths).take(self.keys.codes)


def conditions_on(name: str, attribute: Attribute, sent: Any) -> Iterator[Condition]:
    """Reads what a `where` says of one column."""
    for operator, value in (sent if isinstance(sent, dict) else {"eq": sent}).items():
        values = tuple(value) if isinstance(value, list) else (value,)
        bounds = [_bounds(name, attribute, each) for each in values]
        lows, highs = tuple(low for low, _ in bounds), tuple(high for _, high in bounds)
        if operator in RANGES and attribute.type in ("category", "boolean"):
            raise InvalidInput(
                f"`where`: {quote(name)} holds {_HOLDS[attribute.type]}, and `{operator}` is for "
                "numbers and dates. Send a value, a list of values, or `ne`."
            )
        if operator in RANGES and not isinstance(lows[0], int | float):
            raise _impossible(name, attribute, value)
        yield Condition(name, attribute, operator, values, lows, highs)


def _bounds(name: str, attribute: Attribute, value: Any) -> tuple[Key, Key]:
    """Gives the first and the last key that a value means. A day, month or year means all of it."""
    if attribute.type != "date" or value is None:
        return (key := key_of(value, attribute)), key
    text = str(value).strip()
    attribute = Attribute("date", day_order(name, [text], attribute.day_first))
    if _YEAR.fullmatch(text):
        return _bounds(name, attribute, f"{text}-01")[0], _bounds(name, attribute, f"{text}-12")[1]
    if not isinstance(key := key_of(value, attribute), float):
        return key, key
    return key, key + max(days_named(text, key / DAY) * DAY - 1, 0)


def _suits(key: Key, attribute: Attribute) -> bool:
    if attribute.type == "boolean":
        return key in (0, 1, None)
    return attribute.type in ("category", "id") or not isinstance(key, str)


def _impossible(name: str, attribute: Attribute, value: Any) -> InvalidInput:
    example = " 2024-01-31 is always read." if attribute.type == "date" else ""
    return InvalidInput(
        f"`where`: {quote(name)} holds {_HOLDS[attribute.type]}, which cannot be compared with "
        f"{quote(value)}.{example}"
    )
