"""An immutable batch of a k-NN model's rows, and what one version of the model has left of it."""

from dataclasses import dataclass, field, replace

import numpy as np
import xxhash

from nearkin.arrays import Flags, Floats, Ints
from nearkin.base.class_weights import class_totals
from nearkin.base.neighbours import NeighbourModel
from nearkin.filters.columns import Columns
from nearkin.filters.filter import ID, Filter, Queries
from nearkin.filters.keys import Keys
from nearkin.filters.search import FilteredIndex, Found
from nearkin.lazy import lazy
from nearkin.models.results import RowResults
from nearkin.models.sample import Sample
from nearkin.preprocessing.row_map import RowMap
from nearkin.tables.column import Column

_SMALL = 2**15  # bytes
_MOST_INDEXES = 3  # of one segment. Each may come to hold as much as the rows, for its filters


@dataclass(frozen=True, eq=False)
class Segment:
    """Holds some training rows as a model of their own, and says which earlier rows are removed.

    What it builds to find rows is built once, for all the versions that share it.
    """

    model: NeighbourModel
    results: RowResults
    sample: Sample | None  # only if the distance is learnt, as the rows then cannot be drawn
    # The caller's rows in the earlier segments, counted back from this one: -1 is the last of them.
    removed: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    @property
    def length(self) -> int:
        """Counts the rows that it adds and removes."""
        return self.results.total + len(self.removed)

    @property
    def size(self) -> int:
        """Gives about the bytes that it holds."""
        columns = (self.results.ids, *self.results.inputs.values())
        return self.model.rows.nbytes + 8 * self.length + sum(c.size for c in columns if c)

    @property
    def texts(self) -> int:
        """Counts its columns of text, whose cells are slow to copy."""
        return sum(c.codes is not None for c in (self.ids, *self.results.inputs.values()))

    @property
    def ids(self) -> Column:
        """Gives the ids of the caller's rows, or blanks if they came without."""
        return self.results.ids_or_blanks()

    @lazy
    def id_keys(self) -> Keys:
        """Gives the ids in the form in which they are compared."""
        return keys_of_ids(self.ids)

    @lazy
    def class_sizes(self) -> Floats:
        """Counts the rows of each of its own classes."""
        assert self.model.target
        return class_totals(self.model.target, None)

    @lazy
    def columns(self) -> Columns:
        """Gives all that a filter can ask about its rows."""
        return Columns(self.results.row_map, self.ids, self.results.inputs, self.model.target)

    @lazy
    def filtered_indexes(self) -> dict[bytes, FilteredIndex]:
        """Holds the indexes of its latest remainders, by the rows that they lack."""
        return {}


@dataclass(frozen=True, eq=False)
class Remainder:
    """What one version of a model has left of a segment."""

    segment: Segment
    removed: Ints  # the segment's own numbers of the caller's rows, in rising order

    @lazy
    def removed_rows(self) -> Ints:
        """Gives the removed ones among the prepared rows."""
        kept = self.segment.results.row_map.rows
        return self.removed if kept is None else _places(kept, self.removed)

    @property
    def total(self) -> int:
        """Counts the caller's rows that remain, with those that were dropped for a blank."""
        return self.segment.results.total - len(self.removed)

    @property
    def n_samples(self) -> int:
        """Counts the prepared rows that remain."""
        return len(self.segment.model.rows) - len(self.removed_rows)

    def flags(self) -> Flags:
        """Marks the prepared rows that remain."""
        flags = np.ones(len(self.segment.model.rows), bool)
        flags[self.removed_rows] = False
        return flags

    def numbers(self, rows: Ints) -> Ints:
        """Gives the places of these prepared rows among the caller's rows that remain."""
        sent = self.segment.results.row_map.renumber(rows)
        places: Ints = sent - self.removed.searchsorted(sent)
        return places

    def nearest(self, queries: Queries, count: int, filter: Filter) -> Found:
        """Finds each query's `count` nearest rows of those that remain and pass the filter."""
        segment, indexes = self.segment, self.segment.filtered_indexes
        if (index := indexes.get(self._key)) is None:
            among = self.flags() if len(self.removed_rows) else None
            index = indexes[self._key] = FilteredIndex(segment.model.index, segment.columns, among)
            for key in list(indexes)[:-_MOST_INDEXES]:
                indexes.pop(key, None)
        return index.nearest(queries, count, filter)

    @lazy
    def _key(self) -> bytes:
        return xxhash.xxh3_128_digest(self.removed_rows.data)

    def find(self, ids: Keys) -> tuple[Ints, Flags]:
        """Finds the caller's rows that remain and have one of these ids, and flags those ids."""
        if self.segment.results.ids is not None:
            own = self.segment.id_keys
            codes = own.codes_of(ids)
            if len(wanted := np.unique(codes[(codes >= 0) & (codes != own.blank)])):
                starts, stops = own.totals[wanted].tolist(), own.totals[wanted + 1].tolist()
                runs = zip(starts, stops, strict=True)
                rows = np.sort(np.concatenate([own.order[start:stop] for start, stop in runs]))
                rows = np.delete(rows, _places(rows, self.removed))
                return rows, np.isin(codes, own.codes[rows])
        return np.empty(0, np.int64), np.zeros(len(ids.codes), bool)

    def class_sizes(self) -> Floats:
        """Counts the rows that remain of each of the segment's classes."""
        target = self.segment.model.target
        assert target
        gone = replace(target, values=target.values[self.removed_rows])
        return self.segment.class_sizes - class_totals(gone, None)

    def class_totals(self) -> Floats:
        """Adds up the weights of the rows that remain of each of the segment's classes."""
        target, weights = self.segment.model.target, self.segment.model.row_weights
        assert target
        if weights is None:
            return self.class_sizes()
        # Not by subtraction, which could leave nothing but the rounding error of a large weight.
        return class_totals(target, weights * self.flags())

    def results(self) -> RowResults:
        """Gives the row map, the ids and the attributes of the rows that remain."""
        results = self.segment.results
        if not len(self.removed):
            return results
        rows = None if results.row_map.rows is None else self.numbers(self.flags().nonzero()[0])
        kept = np.delete(np.arange(results.total), self.removed)
        return results._replace(
            row_map=RowMap(self.total, rows),
            ids=None if results.ids is None else results.ids.excerpt(kept),
            inputs={name: column.excerpt(kept) for name, column in results.inputs.items()},
        )


def is_small(size: int) -> bool:
    """Tells whether a segment of so many bytes is not worth a file, or a search, of its own."""
    return size < _SMALL


def keys_of_ids(ids: Column) -> Keys:
    """Reads ids in the form in which they are compared. A word such as NA is an id like another."""
    return Keys.of("", replace(ids, absent=()), ID)


def _places(rising: Ints, wanted: Ints) -> Ints:
    """Finds where those of `wanted` stand that are among some rising numbers."""
    starts = rising.searchsorted(wanted)
    return starts[starts < rising.searchsorted(wanted, "right")]
