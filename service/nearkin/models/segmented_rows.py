"""The rows of a k-NN model as a stack of immutable segments, which its versions share.

This is a log-structured merge tree (O'Neil et al. 1996). An update pushes a segment with its new
rows and the numbers of the rows that it removes. Segments of like size are merged, so there are few
to search, and each row is copied a few times over its life and not at every update.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from nearkin.arrays import Flags, Floats, Ints
from nearkin.base.contract import Class, Target
from nearkin.base.neighbours import NeighbourModel
from nearkin.filters.keys import Keys
from nearkin.lazy import lazy
from nearkin.models.results import concatenate
from nearkin.models.sample import Sample, draw
from nearkin.models.segment import Remainder, Segment, is_small
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.tasks import checkpoint
from nearkin.tables.column import Column, join_columns

_RATIO = 8  # a segment is merged into the one before it, unless that is this many times as long


@dataclass(frozen=True, eq=False)
class SegmentedRows:
    """Stands for the rows of a neighbour model: those of its segments that none has removed.

    Methods that take `rows` number the prepared rows of one segment after another, the removed ones
    too, and need them in rising order.
    """

    segments: tuple[Segment, ...]

    @lazy
    def remainders(self) -> tuple[Remainder, ...]:
        """Gives what is left of each segment."""
        return tuple(map(Remainder, self.segments, _split(self._removed, self._starts)))

    @lazy
    def offsets(self) -> list[int]:
        """Numbers each segment's first prepared row, and then the end of the last."""
        return list(accumulate((len(segment.model.rows) for segment in self.segments), initial=0))

    @lazy
    def n_samples(self) -> int:
        """Counts the prepared rows that remain."""
        return sum(each.n_samples for each in self.remainders)

    @property
    def has_ids(self) -> bool:
        """Tells whether any of the rows came with ids."""
        return any(segment.results.ids is not None for segment in self.segments)

    @lazy
    def classes(self) -> tuple[Class, ...] | None:
        """Gives the sorted classes that still have a row, or None if the target has no classes."""
        found: set[Class] = set()
        for each in self.remainders:
            if (target := each.segment.model.target) is None or target.classes is None:
                return None
            found.update(map(target.classes.__getitem__, each.class_sizes().nonzero()[0]))
        return tuple(sorted(found))

    def class_totals(self) -> Floats:
        """Adds up the weights of the rows of each of the `classes`."""
        totals = np.concatenate([each.class_totals() for each in self.remainders])
        return np.bincount(np.concatenate(self._codes).astype(np.int64), totals).astype(float)

    def find(self, ids: Keys) -> tuple[Ints, Flags]:
        """Finds the rows with these ids, as the next segment counts them, and flags those ids."""
        numbers, flags = zip(*(each.find(ids) for each in self.remainders), strict=True)
        back = (start - self._starts[-1] for start in self._starts)
        return np.concatenate(list(map(np.add, numbers, back))), np.logical_or.reduce(flags)

    def pushed(self, segment: Segment) -> "SegmentedRows":
        """Gives these segments and one more, merged with as many of the last as are due."""
        kept, length, size = len(self.segments), segment.length, segment.size
        for last in reversed(self.segments):
            if not is_small(last.size) and (is_small(size) or last.length > _RATIO * length):
                break
            kept, length, size = kept - 1, length + last.length, size + last.size
        if due := self.segments[kept:]:
            segment = SegmentedRows((*due, segment)).merged()
        return SegmentedRows((*self.segments[:kept], segment))

    def merged(self) -> Segment:
        """Copies the rows that remain into one segment, which can stand in for all of these."""
        size = sum(segment.size for segment in self.segments)
        with scratch() as keep:
            cells = sum(each.results.total * (1 + 4 * each.texts) for each in self.segments)
            reserve(2 * size + 64 * cells, "Merging the model's rows", "Fit it on fewer rows.")
            model = self.take(self.remaining())
            checkpoint()
            results = concatenate([each.results() for each in self.remainders])
            keep(size)
        return Segment(model, results, self._sample(model), self._removed[self._removed < 0])

    def remaining(self) -> Ints:
        """Lists the rows that remain."""
        return np.flatnonzero(np.concatenate([each.flags() for each in self.remainders]))

    def take(self, rows: Ints, columns: slice = slice(None)) -> NeighbourModel:
        """Makes a model of these rows, with only these columns."""
        parts = [(each.segment.model, own) for each, own in self.by_segment(rows)]
        weights, target, first = None, None, self.segments[0].model
        if any(model.row_weights is not None for model, _ in parts):
            weights = np.concatenate(
                [np.ones(len(r)) if m.row_weights is None else m.row_weights[r] for m, r in parts]
            )
        if values := [model.target.values[own] for model, own in parts if model.target]:
            if self.classes is not None:
                pairs = zip(self._codes, values, strict=True)
                values = [codes[own.astype(np.int64)] for codes, own in pairs]
            target = Target(np.concatenate(values), self.classes)
        points = np.concatenate([model.rows[own, columns] for model, own in parts])
        return NeighbourModel(points, first.metric, target, weights)

    def numbers(self, rows: Ints) -> Ints:
        """Gives the places of these rows among the caller's rows that remain."""
        starts = accumulate((each.total for each in self.remainders), initial=0)
        return np.concatenate([each.numbers(r) + next(starts) for each, r in self.by_segment(rows)])

    def ids(self, rows: Ints) -> Column | None:
        """Gives the ids of these rows, if the model has any."""
        return self._column(rows, lambda segment: segment.ids) if self.has_ids else None

    def attributes(self, rows: Ints) -> dict[str, Column]:
        """Gives the attributes of these rows."""

        def column(name: str) -> Column:
            return self._column(rows, lambda segment: segment.results.inputs[name])

        return {name: column(name) for name in self.segments[0].results.inputs}

    def by_segment(self, rows: Ints) -> Iterator[tuple[Remainder, Ints]]:
        """Gives what is left of each segment, with its own numbers of those rows that lie in it."""
        return zip(self.remainders, _split(rows, self.offsets), strict=True)

    def _column(self, rows: Ints, of: Callable[[Segment], Column]) -> Column:
        """Joins cells of all segments, so that their type does not depend on which are taken."""
        parts = ((each.segment, own) for each, own in self.by_segment(rows))
        return join_columns([of(s).excerpt(s.results.row_map.renumber(own)) for s, own in parts])

    def _sample(self, merged: NeighbourModel) -> Sample | None:
        """Draws from the samples' rows that remain, if the segments have samples."""
        values, numbers, start = [], [], 0
        for each in self.remainders:
            if (sample := each.segment.sample) is None:
                return None
            rows = np.arange(len(sample.rows)) if sample.numbers is None else sample.numbers
            left = each.flags()[rows]
            values.append(sample.rows[left])
            numbers.append(start + rows[left] - each.removed_rows.searchsorted(rows[left]))
            start += each.n_samples
        pool = np.concatenate(numbers)
        target = merged.target and replace(merged.target, values=merged.target.values[pool])
        drawn = draw(np.concatenate(values), None, target)
        return replace(drawn, numbers=pool if drawn.numbers is None else pool[drawn.numbers])

    @lazy
    def _starts(self) -> list[int]:
        """Numbers each segment's first row as the caller counts them, and then the end."""
        return list(accumulate((segment.results.total for segment in self.segments), initial=0))

    @lazy
    def _removed(self) -> Ints:
        """Lists the caller's rows that are removed. One that lies before the first is negative."""
        pairs = zip(self.segments, self._starts, strict=False)
        return np.sort(np.concatenate([segment.removed + start for segment, start in pairs]))

    @lazy
    def _codes(self) -> list[Floats]:
        """Gives the place of each segment's classes in `classes`, or 0 for one that is gone."""
        places = {name: place for place, name in enumerate(self.classes or ())}
        targets = (segment.model.target for segment in self.segments)
        return [np.array([places.get(n, 0) for n in t.classes or ()], float) for t in targets if t]


def _split(numbers: Ints, starts: list[int]) -> list[Ints]:
    """Cuts rising numbers at each start, and counts each piece from its own."""
    cuts = numbers.searchsorted(starts).tolist()
    return [numbers[low:high] - at for at, low, high in zip(starts, cuts, cuts[1:], strict=False)]
