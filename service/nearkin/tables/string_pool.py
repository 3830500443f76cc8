"""Text in bulk: each distinct string once, in one array of bytes, and a code for each use."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Ints, Ints32
from nearkin.lazy import lazy

Item = TypeVar("Item", bound=Hashable)

_TRIAL = 1000
_END = "\udcff"  # becomes the byte 0xFF, which UTF-8 never uses


@dataclass(frozen=True, eq=False)
class StringPool:
    encoded: NDArray[np.uint8]

    @classmethod
    def of(cls, words: Sequence[str]) -> "StringPool":
        # Joining by an ASCII character is twice as quick, and serves unless a word has it too.
        encoded = _encoded(words, "\0")
        if np.count_nonzero(ends := encoded == 0) != len(words):
            return cls(_encoded(words, _END))
        encoded[ends] = 0xFF
        return cls(encoded)

    def tolist(self) -> list[str]:
        return str(self.encoded.data, errors="surrogateescape").split(_END)[:-1]

    @property
    def sizes(self) -> Ints:
        """Of each word, in bytes."""
        return np.diff(self._bounds) - 1

    def take(self, places: Ints32) -> list[str]:
        if not len(places):
            return []
        first, last = places.min(), places.max()
        if last - first < 8 * len(places):  # decoding a whole stretch is quicker
            stretch = StringPool(
                self.encoded[self._bounds[first] : self._bounds[last + 1]]
            ).tolist()
            return list(map(stretch.__getitem__, (places - first).tolist()))
        spans = zip(self._bounds[places].tolist(), self._bounds[places + 1].tolist(), strict=True)
        return [str(self.encoded.data[start : stop - 1], "utf-8") for start, stop in spans]

    @lazy
    def _bounds(self) -> Ints:
        return np.append(0, np.flatnonzero(self.encoded == 0xFF) + 1)


def _encoded(words: Sequence[str], end: str) -> NDArray[np.uint8]:
    joined = end.join(words) + end if words else ""
    return np.frombuffer(bytearray(joined, "utf-8", "surrogateescape"), np.uint8)


def factorize(
    items: list[Item], blank: Item, hashes: Ints | None = None
) -> tuple[Ints32, list[Item]]:
    """Each item's place among the distinct ones (-1 for `blank`), and those by first use.

    `hashes` are those of the items and of `blank`, if the caller has them at hand.
    """
    if len(items) > _TRIAL and len(set(items[:_TRIAL])) == _TRIAL:
        if hashes is None:
            hashes = np.fromiter(map(hash, chain([blank], items)), np.int64, len(items) + 1)
        # Likely ids. Sorting their hashes shows that they differ, in a fraction of a dict's time.
        if np.diff(np.sort(hashes)).all():
            return np.arange(len(items), dtype=np.int32), items
    distinct = dict.fromkeys(items)
    distinct.pop(blank, None)
    places = dict(zip(distinct, range(len(distinct)), strict=True))
    places[blank] = -1
    return np.fromiter(map(places.__getitem__, items), np.int32, len(items)), list(distinct)


def recode(codes: Ints32, new_codes: Ints32) -> Ints32:
    return np.append(new_codes, np.int32(-1))[codes]
