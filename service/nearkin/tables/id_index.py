"""Finds rows by their ids.

Ids are equal if they are spelt alike, so 17 is "17" but not "017". A file has no types, and whether
its ids are read as numbers depends on which of them it happens to hold.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np
import orjson

from nearkin.arrays import Ints
from nearkin.runtime.memory import reserve, scratch
from nearkin.tables.column import Column

_BYTES_A_ROW = 120  # while the ids are Python values


class IdIndex:
    """Holds the sorted hashes of a column's values. They mean nothing in another process."""

    def __init__(self, ids: Column) -> None:
        with scratch():
            reserve(_BYTES_A_ROW * len(ids) + 2 * ids.size, "Finding the ids")
            hashes = np.fromiter(map(hash, ids.tolist()), np.int64, len(ids))
            self._ids, self._rows = ids, np.argsort(hashes)
            self._hashes = hashes[self._rows]

    def find(self, wanted: Collection[str]) -> Ints:
        """Gives, in order, the rows whose ids have one of these spellings."""
        hashes = np.array([hash(value) for word in wanted for value in _readings(word)], np.int64)
        starts, stops = (self._hashes.searchsorted(hashes, side) for side in ("left", "right"))
        met = starts < stops
        spans = map(self._rows.__getitem__, map(slice, starts[met], stops[met]))
        rows = np.unique(np.concatenate([self._rows[:0], *spans]))
        return rows[np.array([word in wanted for word in spellings(self._ids.take(rows))], bool)]


def spelling(value: object) -> str:
    """Writes an id as text, by which it is compared."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def spellings(ids: Column) -> list[str | None]:
    """Gives the spelling of each row's id, or None if it has none."""
    return [None if value is None else spelling(value) for value in ids.tolist()]


def _readings(word: str) -> Iterator[object]:
    """Yields the values that may be spelt so."""
    yield word
    if word[:1] in "-0123456789" or word in ("true", "false"):
        with suppress(orjson.JSONDecodeError):
            yield orjson.loads(word)
