"""Neighbour search in a model of several segments: each is searched, and the best are merged."""

from contextlib import suppress
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from nearkin.arrays import Ints
from nearkin.base.contract import Weighting
from nearkin.base.neighbours import NeighbourModel, check_count
from nearkin.base.ranges import Ranges
from nearkin.errors import TooLarge
from nearkin.execution.found import FoundNeighbours, among_themselves
from nearkin.filters.filter import Filter, Queries
from nearkin.filters.search import Found
from nearkin.filters.selection import first_kept
from nearkin.models.segmented_rows import SegmentedRows
from nearkin.models.stored import StoredModel
from nearkin.models.versions import in_one_segment
from nearkin.runtime.event_loop import require_thread
from nearkin.runtime.memory import reserve, scratch
from nearkin.search.index import NO_ROW, Neighbours
from nearkin.tables.column import Column

_NARROW = 16  # columns
_PER_NUMBER = 1 / 24  # searches of a segment that take as long as copying and indexing one number

_searches: WeakKeyDictionary[SegmentedRows, int] = WeakKeyDictionary()  # of its later segments
_calibrations: WeakKeyDictionary[SegmentedRows, dict[object, Ranges]] = WeakKeyDictionary()
_joined: WeakKeyDictionary[SegmentedRows, StoredModel] = WeakKeyDictionary()


@dataclass(frozen=True)
class FoundInSegments(FoundNeighbours):
    """The rows that some queries found. Their ids and attributes are read only on demand."""

    source: SegmentedRows
    chosen: Ints  # these rows, as `source` numbers them

    def identify(self, indices: Ints) -> tuple[Ints, Column | None]:
        """Gives the caller's numbers of these rows, and their ids."""
        ids = self.source.ids(self.chosen)
        numbers = self.source.numbers(self.chosen)[indices]
        return numbers, None if ids is None else ids.take(indices.ravel())

    def attributes_of(self, indices: Ints) -> dict[str, Column]:
        """Gives the attributes of these rows."""
        return {name: c.take(indices) for name, c in self.source.attributes(self.chosen).items()}

    def calibrated(self, count: int, weighting: Weighting) -> Ranges:
        """Gives the ranges of a vote among all the segments' rows."""
        known = _calibrations.setdefault(self.source, {})
        if ranges := self.ranges or known.get((count, weighting)):
            return ranges
        with scratch():
            reserve(64 * self.source.n_samples, "The quantiles")
            votes = self.source.take(remaining := self.source.remaining(), slice(0))
            whole = _AllVotes(
                votes.rows, votes.metric, votes.target, votes.row_weights, self.source, remaining
            )
            ranges = whole.calibrated(count, weighting)
        if len(known) < 8:
            known[count, weighting] = ranges
        return ranges


@dataclass(frozen=True)
class _AllVotes(NeighbourModel):
    """Holds the targets and weights of all rows that remain, but none of their columns."""

    source: SegmentedRows
    remaining: Ints

    def nearest_others(self, count: int, of: Ints) -> Neighbours:
        order, own = of.argsort(), self.remaining[of]
        reserve(3 * len(of) * self.source.segments[0].model.rows[:1].nbytes, "The quantiles")
        queries = self.source.take(own[order]).rows[order.argsort()]
        found = _nearest(self.source, Queries(queries), count + 1, Filter()).neighbours
        indices, distances = first_kept(found, found.indices != own[:, None], count)
        return Neighbours(self.remaining.searchsorted(indices), distances)


def for_queries(stored: StoredModel, queries: int) -> StoredModel:
    """Gives the model, or a copy in one segment once it has had enough queries to pay for that.

    A tree of narrow rows takes about as long to search however few it holds, so each segment would
    cost a large batch as much as the first. Of a model's versions, one at a time keeps a copy.
    """
    rows = stored.training_rows
    if not isinstance(rows, SegmentedRows) or stored.model.rows.shape[1] > _NARROW:
        return stored
    if joined := _joined.get(rows):
        return joined
    _searches[rows] = searches = _searches.get(rows, 0) + queries * (len(rows.segments) - 1)
    first = rows.segments[0]
    if searches < rows.n_samples * (stored.model.rows.shape[1] * _PER_NUMBER + first.texts):
        return stored
    require_thread()
    _searches[rows] = 0
    with suppress(TooLarge), scratch():  # the search is only slower without it
        joined = in_one_segment(stored)
        joined.model.index  # noqa: B018  # built here, so that no other request waits for it
        for reference in _joined.keyrefs():
            if (other := reference()) and other.segments[0] is first:
                _joined.pop(other, None)
        _joined[rows] = stored = joined
    return stored


def search(
    model: NeighbourModel, rows: SegmentedRows, queries: Queries, count: int, filter: Filter
) -> FoundInSegments:
    """Finds each query's `count` nearest rows in all segments, of those that pass the filter."""
    check_count(count, rows.n_samples)
    best, seen = _nearest(rows, queries, count, filter)
    chosen, found = among_themselves(best)
    trend = model.adjustment.width if model.adjustment else 0
    few = rows.take(chosen, slice(model.rows.shape[1] - trend, None))
    return FoundInSegments(
        few.rows,
        few.metric,
        few.target,
        few.row_weights,
        found,
        seen,
        rows,
        chosen,
        class_weights=model.class_weights,
        adjustment=model.adjustment,
        ranges=model.ranges,
    )


def _nearest(rows: SegmentedRows, queries: Queries, count: int, filter: Filter) -> Found:
    size = 16 * len(queries.rows) * count * (3 * len(rows.segments) + 2)  # the lists, and merging
    reserve(size, f"Searching for the neighbours of {len(queries.rows):,} rows")
    answers = []
    for remainder, start in zip(rows.remainders, rows.offsets, strict=False):
        if remainder.n_samples:
            with scratch():
                answers.append(remainder.nearest(queries, min(count, remainder.n_samples), filter))
            indices, distances = answers[-1].neighbours
            np.minimum(indices + start, NO_ROW, out=indices)
            if remainder.n_samples >= count:  # a later row must be nearer to be of any use
                filter = replace(filter, radius=min(filter.radius, distances.max(initial=0)))
    return Found.best(count, *answers)
