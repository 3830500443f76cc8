"""Finds training rows' neighbours as if each row, or its whole group, had been left out."""

import numpy as np

from nearkin.arrays import Ints, Matrix, widened
from nearkin.runtime.memory import reserve, scratch
from nearkin.search.copies import distinct_rows
from nearkin.search.index import Index, Neighbours, search_memory

_MOST_FOUND = 2**20  # neighbours in one search that has to look past a group


def nearest_outside(
    index: Index, held: Ints, count: int, groups: Ints | None, points: Matrix | None = None
) -> Neighbours:
    """Finds the `count` nearest rows outside each held row's group. There must be so many.

    Without `groups`, each row is its own group. `points` stand in for the held rows themselves.
    """
    total, width = index.rows.shape
    size = 3 * search_memory(len(held), width, count + 1) + 16 * width * len(held)
    reserve(size, f"Finding {count} neighbours a row")
    if groups is None:
        return index.nearest_others(count, held, points)
    points = widened(index.rows[held]) if points is None else points
    first, inverse = distinct_rows(np.column_stack([points, groups[held]]))
    asked, shape = held[first], (len(first), count)  # a group's copies share one search
    found = Neighbours(np.empty(shape, np.int64), np.empty(shape))

    def search(queries: Ints, reach: int) -> Ints:
        """Fills in the queries that have enough among their `reach` nearest, and gives the rest."""
        with scratch():
            reserve(3 * search_memory(len(queries), width, reach), "Looking past a row's group")
            near = index.nearest(points[first[queries]], reach)
            outside = groups[near.indices] != groups[asked[queries], None]
            ranks = outside.cumsum(axis=1)
            enough = ranks[:, -1] >= count
            chosen = outside & (ranks <= count) & enough[:, None]
            for values, source in zip(found, near, strict=True):
                values[queries[enough]] = source[chosen].reshape(-1, count)
            return queries.compress(~enough)

    waiting, spare = np.arange(len(asked)), 4
    while len(waiting):
        reach = min(count + spare, total)
        blocks = np.array_split(waiting, min(1 + len(waiting) * reach // _MOST_FOUND, len(waiting)))
        waiting, spare = np.concatenate([search(block, reach) for block in blocks]), spare * 8
        assert reach < total or not len(waiting)
    return Neighbours(found.indices[inverse], found.distances[inverse])


def fewest_outside(rows: int, groups: Ints | None) -> int:
    """Counts the rows that are left without the largest group."""
    return rows - (1 if groups is None else int(np.bincount(groups).max()))
