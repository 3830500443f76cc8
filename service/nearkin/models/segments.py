"""The rows of a k-NN model as a stack of immutable segments, which its versions share.

This is a log-structured merge tree (O'Neil et al. 1996). An update pushes a segment with its new
rows and the numbers of the rows that it removes. Segments of like size are merged, so there are few
to search, and each row is copied a few times over its life and not at every update.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np

from nearkin.arrays import Flags, Floats, Ints
from nearkin.base.class_weights import class_totals
from nearkin.base.contract import Class, Target
from nearkin.base.neighbours import NeighbourModel
from nearkin.lazy import lazy
from nearkin.models.results import RowResults, concatenate
from nearkin.models.sample import Sample, draw
from nearkin.preprocessing.row_map import RowMap
from nearkin.runtime.memory import reserve
from nearkin.tables.id_index import IdIndex, spellings

SMALL = 2**15  # bytes, below which a segment is not worth a file or a search of its own
_RATIO = 8  # a segment is merged into the one before it, unless that is this many times as long


@dataclass(frozen=True, eq=False)
class Segment:
    """Holds some training rows as a model of their own, and says which earlier rows are removed."""

    model: NeighbourModel
    results: RowResults
    # With `values` that the prepared rows cannot be turned back into, if the distance is learnt.
    sample: Sample | None
    # The caller's rows in the earlier segments, counted back from this one: -1 is the last of them.
    removed: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    @property
    def length(self) -> int:
        """Counts the rows that it adds and removes."""
        return self.results.total + len(self.removed)

    @property
    def size(self) -> int:
        """Gives about the bytes that it holds."""
        ids = self.results.ids
        return self.model.rows.nbytes + 8 * self.length + (0 if ids is None else ids.size)

    @lazy
    def class_sizes(self) -> Floats:
        """Counts the rows of each of its own classes."""
        assert self.model.target
        return class_totals(self.model.target, None)

    @lazy
    def id_index(self) -> IdIndex | None:
        """Gives the index of its ids, if it has any."""
        return None if self.results.ids is None else IdIndex(self.results.ids)


@dataclass(frozen=True, eq=False)
class Remainder:
    """What one version of a model has left of a segment."""

    segment: Segment
    removed: Ints  # the segment's own numbers of the caller's rows, sorted

    @lazy
    def removed_rows(self) -> Ints:
        """Gives the removed ones among the prepared rows."""
        return _positions(self.segment.results.row_map.rows, self.removed)

    @property
    def total(self) -> int:
        """Counts the caller's rows that remain, with those that were dropped for a blank."""
        return self.segment.results.total - len(self.removed)

    @property
    def n_samples(self) -> int:
        """Counts the prepared rows that remain."""
        return len(self.segment.model.rows) - len(self.removed_rows)

    @property
    def flags(self) -> Flags:
        """Marks the prepared rows that remain."""
        flags = np.ones(len(self.segment.model.rows), bool)
        flags[self.removed_rows] = False
        return flags

    def numbers(self, rows: Ints) -> Ints:
        """Gives the places of these prepared rows among the caller's rows that remain."""
        sent = self.segment.results.row_map.renumber(rows)
        return sent - self.removed.searchsorted(sent)

    def class_totals(self, weighted: bool) -> Floats:
        """Counts the rows that remain of each of the segment's classes, or adds their weights."""
        target, weights = self.segment.model.target, self.segment.model.row_weights
        assert target
        if weighted and weights is not None:  # a subtraction could leave only rounding errors
            return class_totals(target, weights * self.flags)
        gone = replace(target, values=target.values[self.removed_rows])
        return self.segment.class_sizes - class_totals(gone, None)

    def results(self) -> RowResults:
        """Gives the ids and the row map of the rows that remain."""
        results = self.segment.results
        if not len(self.removed):
            return results
        rows = None if results.row_map.rows is None else self.numbers(self.flags.nonzero()[0])
        kept = np.delete(np.arange(results.total), self.removed)
        ids = None if results.ids is None else results.ids.excerpt(kept)
        return results._replace(row_map=RowMap(self.total, rows), ids=ids)


@dataclass(frozen=True, eq=False)
class SegmentedRows:
    """Stands for the rows of a neighbour model: those of its segments that none has removed."""

    segments: tuple[Segment, ...]

    @lazy
    def remainders(self) -> tuple[Remainder, ...]:
        """Gives what is left of each segment."""
        cuts = self._removed.searchsorted(self._starts).tolist()
        return tuple(
            Remainder(segment, self._removed[low:high] - start)
            for segment, start, low, high in zip(
                self.segments, self._starts, cuts, cuts[1:], strict=False
            )
        )

    @property
    def n_samples(self) -> int:
        """Counts the prepared rows."""
        return sum(each.n_samples for each in self.remainders)

    @lazy
    def classes(self) -> tuple[Class, ...] | None:
        """Gives the sorted classes that still have a row, or None if the target has no classes."""
        found: set[Class] = set()
        for each in self.remainders:
            if (target := each.segment.model.target) is None or target.classes is None:
                return None
            found.update(map(target.classes.__getitem__, each.class_totals(False).nonzero()[0]))
        return tuple(sorted(found))

    def class_totals(self, weighted: bool) -> Floats:
        """Counts the rows of each of the `classes`, or adds up their weights."""
        totals = np.concatenate([each.class_totals(weighted) for each in self.remainders])
        return np.bincount(np.concatenate(self._codes).astype(np.int64), totals).astype(float)

    def find(self, ids: Collection[str]) -> tuple[Ints, set[str | None]]:
        """Finds the rows whose ids are spelt so, as the next segment counts them, and those ids."""
        numbers, found = [np.empty(0, np.int64)], set[str | None]()
        for each, start in zip(self.remainders, self._starts, strict=False):
            if ids and (index := each.segment.id_index) and (own := each.segment.results.ids):
                rows = index.find(ids)
                rows = np.delete(rows, _positions(rows, each.removed))
                numbers.append(rows + start - self._starts[-1])
                found.update(spellings(own.take(rows)))
        return np.concatenate(numbers), found

    def pushed(self, segment: Segment) -> "SegmentedRows":
        """Gives these segments and one more, merged with as many of the last as are due."""
        kept, length, size = len(self.segments), segment.length, segment.size
        for last in reversed(self.segments):
            if last.size >= SMALL and (size < SMALL or last.length > _RATIO * length):
                break
            kept, length, size = kept - 1, length + last.length, size + last.size
        if due := self.segments[kept:]:
            segment = SegmentedRows((*due, segment)).merged()
        return SegmentedRows((*self.segments[:kept], segment))

    def merged(self) -> Segment:
        """Copies the rows that remain into one segment, which can stand in for all of these."""
        reserve(3 * sum(segment.size for segment in self.segments), "Merging the model's rows")
        model = self.take([each.flags.nonzero()[0] for each in self.remainders])
        results = concatenate([each.results() for each in self.remainders])
        return Segment(model, results, self._sample(model), self._removed[self._removed < 0])

    def take(self, chosen: Sequence[Ints], columns: slice = slice(None)) -> NeighbourModel:
        """Makes a model of the chosen prepared rows of each segment, with only these columns."""
        models = [segment.model for segment in self.segments]
        pairs = list(zip(models, chosen, strict=True))
        weights = None
        if any(model.row_weights is not None for model in models):
            weights = np.concatenate(
                [np.ones(len(r)) if m.row_weights is None else m.row_weights[r] for m, r in pairs]
            )
        rows = np.concatenate([model.rows[rows, columns] for model, rows in pairs])
        return NeighbourModel(rows, models[0].metric, self._target(chosen), weights)

    def _target(self, chosen: Sequence[Ints]) -> Target | None:
        values = []
        for place, (segment, rows) in enumerate(zip(self.segments, chosen, strict=True)):
            if (target := segment.model.target) is None:
                return None
            own = target.values[rows]
            values.append(own if self.classes is None else self._codes[place][own.astype(np.int64)])
        return Target(np.concatenate(values), self.classes)

    def _sample(self, merged: NeighbourModel) -> Sample | None:
        """Draws from the samples' rows that remain, if the segments have samples."""
        values, numbers, start = [], [], 0
        for each in self.remainders:
            if (sample := each.segment.sample) is None:
                return None
            rows = np.arange(len(sample.rows)) if sample.numbers is None else sample.numbers
            left = each.flags[rows]
            values.append(sample.rows[left])
            numbers.append(start + rows[left] - each.removed_rows.searchsorted(rows[left]))
            start += each.n_samples
        pool, target = np.concatenate(numbers), merged.target
        drawn = draw(
            np.concatenate(values), None, target and replace(target, values=target.values[pool])
        )
        return replace(drawn, numbers=pool if drawn.numbers is None else pool[drawn.numbers])

    @lazy
    def _starts(self) -> list[int]:
        """Numbers each segment's first row, and then the next one's, with removed rows counted."""
        return list(accumulate((segment.results.total for segment in self.segments), initial=0))

    @lazy
    def _removed(self) -> Ints:
        pairs = zip(self.segments, self._starts, strict=False)
        return np.sort(np.concatenate([segment.removed + start for segment, start in pairs]))

    @lazy
    def _codes(self) -> list[Floats]:
        """Gives the place of each segment's classes in `classes`, or 0 for one that is gone."""
        places = {name: place for place, name in enumerate(self.classes or ())}
        targets = (segment.model.target for segment in self.segments)
        return [np.array([places.get(n, 0) for n in t.classes or ()], float) for t in targets if t]


def _positions(sorted_values: Ints | None, wanted: Ints) -> Ints:
    """Finds where those of `wanted` stand that are there. None stands for 0, 1, 2 and so on."""
    if sorted_values is None:
        return wanted
    starts = sorted_values.searchsorted(wanted)
    return starts[starts < sorted_values.searchsorted(wanted, "right")]
