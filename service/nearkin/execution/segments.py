"""Neighbour search in a model of several segments: each is searched, and the best are merged."""

from dataclasses import dataclass, replace

import numpy as np

from nearkin.arrays import Ints
from nearkin.base.neighbours import NeighbourModel
from nearkin.execution.found import FoundNeighbours, among_themselves
from nearkin.filters.filter import Filter, Queries
from nearkin.filters.search import Found
from nearkin.models.segmented_rows import SegmentedRows
from nearkin.runtime.memory import reserve, scratch
from nearkin.search.index import NO_ROW
from nearkin.tables.column import Column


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


def gathered(model: NeighbourModel, rows: SegmentedRows, best: Found) -> FoundInSegments:
    """Makes a model of just the rows that were found, which votes as `model` does."""
    chosen, found = among_themselves(best.neighbours)
    trend = model.adjustment.width if model.adjustment else 0
    few = rows.take(chosen, slice(model.rows.shape[1] - trend, None))
    return FoundInSegments(
        few.rows,
        few.metric,
        few.target,
        few.row_weights,
        found,
        best.seen,
        rows,
        chosen,
        class_weights=model.class_weights,
        adjustment=model.adjustment,
        ranges=model.ranges,
    )


def nearest(rows: SegmentedRows, queries: Queries, count: int, filter: Filter) -> Found:
    """Finds each query's `count` nearest rows in all segments, of those that pass the filter."""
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
