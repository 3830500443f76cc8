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
    """Holds strings as UTF-8, each followed by the byte 0xFF. A string's code is its index."""

    encoded: NDArray[np.uint8]

    @classmethod
    def of(cls, strings: Sequence[str]) -> "StringPool":
        """Builds a pool of these strings, in their order."""
        # Joining by an ASCII character is twice as quick, and serves unless a string has it too.
        encoded = _encoded(strings, "\0")
        if np.count_nonzero(ends := encoded == 0) != len(strings):
            return cls(_encoded(strings, _END))
        encoded[ends] = 0xFF
        return cls(encoded)

    def tolist(self) -> list[str]:
        """Decodes all the strings."""
        return str(self.encoded.data, errors="surrogateescape").split(_END)[:-1]

    @property
    def sizes(self) -> Ints:
        """Gives each string's length in bytes."""
        return np.diff(self._bounds) - 1

    def take(self, codes: Ints32) -> list[str]:
        """Decodes the strings that have these codes."""
        if not len(codes):
            return []
        first, last = codes.min(), codes.max()
        if last - first < 8 * len(codes):  # decoding a whole stretch is quicker
            stretch = StringPool(
                self.encoded[self._bounds[first] : self._bounds[last + 1]]
            ).tolist()
            return list(map(stretch.__getitem__, (codes - first).tolist()))
        spans = zip(self._bounds[codes].tolist(), self._bounds[codes + 1].tolist(), strict=True)
        return [str(self.encoded.data[start : stop - 1], "utf-8") for start, stop in spans]

    @lazy
    def _bounds(self) -> Ints:
        return np.append(0, np.flatnonzero(self.encoded == 0xFF) + 1)


def _encoded(strings: Sequence[str], end: str) -> NDArray[np.uint8]:
    joined = end.join(strings) + end if strings else ""
    return np.frombuffer(bytearray(joined, "utf-8", "surrogateescape"), np.uint8)


def factorize(items: list[Item], blank: Item) -> tuple[Ints32, list[Item]]:
    """Gives a code for each item, -1 for `blank`, and the distinct items in order of first use."""
    if len(items) > _TRIAL and len(set(items[:_TRIAL])) == _TRIAL:
        hashes = np.fromiter(map(hash, chain([blank], items)), np.int64, len(items) + 1)
        # Likely ids. Sorting their hashes shows that they differ, in a fraction of a dict's time.
        if np.diff(np.sort(hashes)).all():
            return np.arange(len(items), dtype=np.int32), items
    distinct = dict.fromkeys(items)
    distinct.pop(blank, None)
    codes = dict(zip(distinct, range(len(distinct)), strict=True))
    codes[blank] = -1
    return np.fromiter(map(codes.__getitem__, items), np.int32, len(items)), list(distinct)


def recode(codes: Ints32, new_codes: Ints32) -> Ints32:
    """Replaces each code by its entry in `new_codes`, and leaves -1 as it is."""
    return np.append(new_codes, np.int32(-1))[codes]


def respell(codes: Ints32, spellings: list[str]) -> tuple[Ints32, list[str]]:
    """Gives the codes and strings once each string has its new spelling. "" is an empty cell."""
    merged, strings = factorize(spellings, "")
    return recode(codes, merged), strings
