"""The search among those of an index's rows that pass a filter."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Flags, Ints
from nearkin.base.contract import Target
from nearkin.filters.filter import ID, Filter, Queries
from nearkin.filters.keys import Keys
from nearkin.preprocessing.attributes import Attribute
from nearkin.preprocessing.row_map import RowMap
from nearkin.runtime.event_loop import require_thread
from nearkin.runtime.memory import reserve
from nearkin.search.index import NO_ROW, Index, Neighbours, reserve_search
from nearkin.search.subsets import Subsets
from nearkin.tables.column import Column

_MOST_FILTERS, _SPARE_BYTES = 64, 2**24  # kept for one index, beside as many bytes as its rows have
_BATCH = 2**20  # neighbours found at once, while a query's own rows are still among them


class Columns(NamedTuple):
    """Holds all that a filter can ask about some training rows."""

    row_map: RowMap
    ids: Column | None  # this and the attributes have the dropped rows too
    attributes: Mapping[str, Column]
    target: Target | None

    def read(self, name: str, attribute: Attribute) -> Keys:
        """Reads one column of the rows that were not dropped."""
        column = self.ids if attribute == ID else self.attributes.get(name)
        if column is not None:
            kept = self.row_map.rows
            return Keys.of(name, column if kept is None else column.take(kept), attribute)
        assert self.target
        if self.target.classes is None:
            return Keys.of(name, Column("number", self.target.values), attribute)
        classes = Keys.of(name, Column.of(self.target.classes), attribute)
        return classes.take(self.target.values.astype(np.int64))


class Found(NamedTuple):
    """Holds the outcome of a filtered search."""

    neighbours: Neighbours  # a short list ends in NO_ROW, at an infinite distance
    seen: Sequence[Flags]  # of each condition's values, those that some row has


class _Split(NamedTuple):
    """Holds the rows that pass a `where`, in a subset for each combination of matched keys."""

    subsets: Subsets
    seen: Sequence[Flags]
    combinations: Sequence[Ints]  # for each matched column but the first, the pairs that occur


class FilteredIndex:
    """Searches an index under filters, and keeps what it has built for the latest of them."""

    def __init__(self, index: Index, columns: Columns) -> None:
        self._index, self._columns = index, columns
        self._keys: dict[tuple[str, Attribute], Keys] = {}
        self._splits: OrderedDict[Filter, _Split] = OrderedDict()
        self._lock = threading.Lock()

    def nearest(self, queries: Queries, count: int, filter: Filter) -> Found:
        """Finds each query's `count` nearest rows of those that pass."""
        reserve_search(queries.rows, 2 * count)
        split = self._split(filter) if filter.conditions or filter.match else None
        subsets = self._subsets_of(queries, filter, split) if split and filter.match else None

        def search(some: Ints | slice, count: int) -> Neighbours:
            rows = queries.rows[some]
            if split is None:
                return self._index.nearest(rows, count, filter.radius)
            own = None if subsets is None else subsets[some]
            return split.subsets.nearest(rows, count, filter.radius, own)

        if queries.ids is None:
            found = search(slice(None), count)
        else:
            found = _without_own(search, count, self._keys_of("", ID), queries.ids)
        found.distances[found.indices == NO_ROW] = np.inf
        return Found(found, split.seen if split else ())

    def _keys_of(self, name: str, attribute: Attribute) -> Keys:
        key = "" if attribute == ID else name, attribute
        if key not in self._keys:
            require_thread()
            self._keys[key] = self._columns.read(name, attribute)
        return self._keys[key]

    def _split(self, filter: Filter) -> _Split:
        with self._lock:
            if split := self._splits.get(filter):
                self._splits.move_to_end(filter)
                return split
        require_thread()
        split = self._new_split(filter)
        with self._lock:
            self._splits[filter] = split
            room = self._index.rows.nbytes + _SPARE_BYTES
            for age, older in enumerate(list(reversed(self._splits))):
                room -= self._splits[older].subsets.size
                if age and (room < 0 or age >= _MOST_FILTERS):
                    del self._splits[older]
        return split

    def _new_split(self, filter: Filter) -> _Split:
        reserve((3 + 40 * len(filter.match[1:2])) * len(self._index.rows), "The filter")
        chosen, groups, seen, combinations = None, None, [], []
        for condition in filter.conditions:
            flags, values = condition.test(self._keys_of(condition.name, condition.attribute))
            chosen = flags if chosen is None else chosen & flags
            seen.append(values)
        for keys in (self._keys_of(*column) for column in filter.match):
            if groups is None:
                groups = keys.codes
            else:
                pairs, groups = np.unique(groups << 32 | keys.codes, return_inverse=True)
                combinations.append(pairs)
        return _Split(Subsets(self._index, chosen, groups), seen, combinations)

    def _subsets_of(self, queries: Queries, filter: Filter, split: _Split) -> Ints:
        """Gives the subset whose rows match each query, or -1 if no row does."""
        both = zip(filter.match, queries.matched, strict=True)
        subsets, *others = (self._keys_of(*column).codes_of(keys) for column, keys in both)
        for pairs, codes in zip(split.combinations, others, strict=True):
            sought = subsets << 32 | codes  # negative if either is
            subsets = pairs.searchsorted(sought)
            subsets[pairs.take(subsets, mode="clip") != sought] = -1
        return subsets


def _without_own(
    search: Callable[[Ints, int], Neighbours], count: int, ids: Keys, of_queries: Keys
) -> Neighbours:
    """Finds as many more neighbours as rows have a query's id, and takes those rows out."""
    own = ids.codes_of(of_queries)
    own[own == ids.blank] = -1  # a row with no id is nobody's own
    # Rounded up, so that there are few searches however the counts differ.
    spare = 2 ** np.frexp(np.where(own < 0, 0, ids.counts[own]))[1].astype(np.int64) - 1
    found = Neighbours(np.empty((len(own), count), np.int64), np.empty((len(own), count)))
    widths = (count + np.unique(spare)).tolist()
    reserve(48 * min(len(own) * max(widths, default=0), _BATCH + 2 * len(ids.codes)), "The filter")
    for width in widths:
        alike, step = np.flatnonzero(count + spare == width), 1 + _BATCH // width
        for start in range(0, len(alike), step):
            indices, distances = search(some := alike[start : start + step], width)
            indices[ids.codes.take(indices, mode="clip") == own[some, None]] = NO_ROW
            kept = (
                np.arange(len(some))[:, None],
                (indices == NO_ROW).argsort(1, "stable")[:, :count],
            )
            found.indices[some], found.distances[some] = indices[kept], distances[kept]
    return found
