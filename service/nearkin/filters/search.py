"""The search among those of an index's rows that pass a filter."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Flags
from nearkin.filters.columns import Columns
from nearkin.filters.filter import ID, Filter, Queries
from nearkin.filters.keys import Keys
from nearkin.filters.selection import Selection, first_kept
from nearkin.runtime.event_loop import require_thread
from nearkin.runtime.memory import reserve
from nearkin.search.index import NO_ROW, Index, Neighbours, reserve_search

_MOST_FILTERS = 256  # that are kept for one index
_SPARE_BYTES = 2**24  # that they may hold, beside as many as its rows have
_LONGEST_KEPT = 2**12  # characters of a `where`, as its values are kept too
_BATCH = 2**20  # neighbours found at once, while a query's own rows are still among them


class Found(NamedTuple):
    """Holds the outcome of a filtered search."""

    neighbours: Neighbours  # a short list ends in NO_ROW, at an infinite distance
    seen: Sequence[Flags]  # of each condition's values, those that some row has

    @staticmethod
    def best(count: int, *found: "Found") -> "Found":
        """Merges the outcomes among earlier and later rows. A tie goes to the earlier."""
        indices, distances = map(np.hstack, zip(*(each.neighbours for each in found), strict=True))
        order = np.argsort(distances, axis=1, kind="stable")[:, :count]
        best = Neighbours(*(np.take_along_axis(lists, order, 1) for lists in (indices, distances)))
        seen = zip(*(each.seen for each in found), strict=True)
        return Found(best, [np.logical_or.reduce(flags) for flags in seen])


class FilteredIndex:
    """Searches an index under filters, and keeps what it has built for the latest of them."""

    def __init__(self, index: Index, columns: Columns, among: Flags | None = None) -> None:
        """With `among`, no filter lets any row pass but those."""
        self._index, self._columns, self._among = index, columns, among
        self._selections: OrderedDict[Filter, Selection] = OrderedDict()
        self._lock = threading.Lock()

    def nearest(self, queries: Queries, count: int, filter: Filter) -> Found:
        """Finds each query's `count` nearest rows of those that pass."""
        reserve_search(queries.rows, 2 * count)
        selects = filter.conditions or filter.match or self._among is not None
        selection = self._selection(filter) if selects else None
        size = selection and selection.size

        def search(some: Queries, count: int) -> Neighbours:
            if selection is None:
                return self._index.nearest(some.rows, count, filter.radius)
            return selection.nearest(some.rows, count, filter.radius, some.matched)

        if queries.ids is None:
            found = search(queries, count)
        else:
            found = _without_own(search, queries, count, self._columns.keys("", ID))
        if selection and selection.size != size:
            self._trim()
        found.distances[found.indices == NO_ROW] = np.inf
        return Found(found, selection.seen if selection else ())

    def _selection(self, filter: Filter) -> Selection:
        with self._lock:
            if selection := self._selections.get(filter):
                self._selections.move_to_end(filter)
                return selection
        require_thread()
        keys = self._columns.keys
        tests = [each.test(keys(each.name, each.attribute)) for each in filter.conditions]
        selection = Selection(self._index, tests, [keys(*c) for c in filter.match], self._among)
        with self._lock:
            if len(filter.where) <= _LONGEST_KEPT:
                self._selections[filter] = selection
            if len(self._selections) > _MOST_FILTERS:
                self._selections.popitem(last=False)
        return selection

    def _trim(self) -> None:
        """Forgets the filters that were used longest ago, until the rest have room."""
        with self._lock:
            held = sum(selection.size for selection in self._selections.values())
            while held > self._index.rows.nbytes + _SPARE_BYTES and len(self._selections) > 1:
                held -= self._selections.popitem(last=False)[1].size


def _without_own(
    search: Callable[[Queries, int], Neighbours], queries: Queries, count: int, ids: Keys
) -> Neighbours:
    """Finds as many more neighbours as rows have a query's id, and takes those rows out."""
    assert queries.ids
    own = ids.codes_of(queries.ids)
    own[own == ids.blank] = -1  # a row with no id is nobody's own
    # Rounded up, so that there are few searches however the counts differ.
    spare = 2 ** np.frexp(np.where(own < 0, 0, ids.counts[own]))[1].astype(np.int64) - 1
    found = Neighbours(np.empty((len(own), count), np.int64), np.empty((len(own), count)))
    widths = sorted(count + each for each in set(spare.tolist()))
    widest = max(widths, default=0)
    reserve(queries.rows.nbytes + 48 * min(len(own) * widest, _BATCH + widest), "The filter")
    for width in widths:
        alike, step = (count + spare == width).nonzero()[0], 1 + _BATCH // width
        for some in (alike[start : start + step] for start in range(0, len(alike), step)):
            more = search(queries.part(some), width)
            others = ids.codes.take(more.indices, mode="clip") != own[some, None]
            found.indices[some], found.distances[some] = first_kept(more, others, count)
    return found
