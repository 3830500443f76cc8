"""The rows that pass one `where`, in a subset for each combination of the keys of one `match`."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from nearkin.arrays import Flags, Ints, Matrix
from nearkin.filters.conditions import Passing
from nearkin.filters.keys import Keys, grouped
from nearkin.runtime.event_loop import require_thread
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint
from nearkin.search.index import NO_ROW, Index, Neighbours, reserve_search
from nearkin.search.subsets import Subsets

_FEW = 1 / 16  # the share of the rows that is quicker to list than to pick from all
_NEIGHBOUR_COST = 16  # rows that are scanned in the time in which a search finds one more


class Selection:
    """Searches the rows that pass. It builds nothing that only a later request would gain from."""

    def __init__(
        self, index: Index, tests: Sequence[Passing], matched: Sequence[Keys], among: Flags | None
    ) -> None:
        self._index, self._matched, self._among = index, matched, among
        self._tests = sorted(tests, key=lambda test: test.total)
        self.seen = [test.seen for test in tests]
        self._is_new = True
        self._subsets: Subsets | None = None
        self._pairs: list[Ints] = []  # for each matched column but the first, those that occur

    @property
    def size(self) -> int:
        """Gives the bytes that it holds so far."""
        return (self._subsets.size if self._subsets else 0) + sum(p.nbytes for p in self._pairs)

    def nearest(
        self, queries: Matrix, count: int, radius: float, matched: Sequence[Keys]
    ) -> Neighbours:
        """Finds the nearest rows that pass, and that have each query's `matched` keys."""
        is_new, self._is_new = self._is_new, False
        if is_new and not matched and (found := self._among_nearest(queries, count, radius)):
            return found
        if self._subsets is None:
            require_thread()
            self._subsets = self._split()
        codes = [own.codes_of(keys) for own, keys in zip(self._matched, matched, strict=True)]
        subsets = codes[0] if codes else np.zeros(len(queries), np.int64)
        for pairs, more in zip(self._pairs, codes[1:], strict=True):
            sought = subsets << 32 | more  # negative if either is
            subsets = pairs.searchsorted(sought)
            subsets[pairs.take(subsets, mode="clip") != sought] = -1
        return self._subsets.nearest(queries, count, radius, subsets)

    def _among_nearest(self, queries: Matrix, count: int, radius: float) -> Neighbours | None:
        """Looks among more neighbours than are needed, if that is quicker and finds enough."""
        total = len(self._index.rows)
        share = math.prod(test.total / total for test in self._tests)
        wanted = count + 4 * count**0.5 + 2  # so that chance alone seldom leaves too few
        if _NEIGHBOUR_COST * len(queries) * wanted >= share * share * total:
            return None
        reserve_search(queries, 3 * (width := math.ceil(wanted / share)))
        found = self._index.nearest(queries, width, radius)
        flags = [test.flags(found.indices) for test in self._tests]
        flags += [] if self._among is None else [self._among.take(found.indices, mode="clip")]
        passing = first_kept(found, reduce(np.logical_and, flags), count)
        is_settled = (found.indices[:, -1] == NO_ROW) | (passing.indices[:, -1] != NO_ROW)
        return passing if is_settled.all() else None

    def _split(self) -> Subsets:
        members, total = self._members(), len(self._index.rows)
        if not self._matched:
            return Subsets(self._index, members, np.array([len(members)]))
        reserve(64 * total, "The filter")
        first, *others = self._matched
        if len(members) == total and not others:
            return Subsets(self._index, first.order, first.counts)
        groups, count, every = first.codes[members], first.blank + 1, []
        for keys in others:
            pairs, groups = np.unique(groups << 32 | keys.codes[members], return_inverse=True)
            every.append(np.append(pairs, NO_ROW))  # so that it is never empty
            count = len(pairs)
        self._pairs = every
        return Subsets(self._index, grouped(members, groups), np.bincount(groups, minlength=count))

    def _members(self) -> Ints:
        """Lists the rows that pass, in rising order."""
        tests, total = self._tests, len(self._index.rows)
        if tests and tests[0].total <= _FEW * total:
            rows = tests[0].rows()
            for test in tests[1:]:
                rows = rows[test.flags(rows)]
            return rows if self._among is None else rows[self._among[rows]]
        reserve(12 * total, "The filter")
        flags = np.ones(total, bool) if self._among is None else self._among.copy()
        for test in tests:
            checkpoint()
            flags &= test.flags()
        return flags.nonzero()[0]


def first_kept(found: Neighbours, kept: Flags, count: int) -> Neighbours:
    """Gives the first `count` of each query's neighbours that are `kept`, and then NO_ROW."""
    places = np.arange(len(kept))[:, None], (~kept).argsort(axis=1, kind="stable")[:, :count]
    return Neighbours(np.where(kept, found.indices, NO_ROW)[places], found.distances[places])
