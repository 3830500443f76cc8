"""Searches among some of an index's rows. Each of three ways gives the same neighbours.

- A *scan* measures every row of a small subset.
- A *mask* hides the other rows in the index's own tree. It is cheap to make, but the fewer rows it
  leaves, the less of the tree a query can skip.
- A *tree* of the subset alone is built once enough queries have come to pay for it.
"""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Flags, Ints, Matrix
from nearkin.kernels.jit import kernel
from nearkin.kernels.transfer import prefetch_row
from nearkin.runtime.event_loop import require_thread
from nearkin.runtime.memory import reserve
from nearkin.runtime.threads import run_paced
from nearkin.search.index import NO_ROW, Index, Neighbours, index_memory
from nearkin.search.metrics import Formula, distance_up_to
from nearkin.search.shortlist import precedes, put_nearest_first, replace_worst
from nearkin.search.walk import Space

_CALL = 2**16  # steps of a scan that take as long as starting any search of a tree
_FEW, _MOST = 1 / 16, 0.6  # shares of the rows: a scan beats a mask; a tree gains nothing
_PAYBACK = 16  # scans of a subset that take as long as building its tree


class Subsets:
    """Finds nearest rows within disjoint subsets of an index's rows, numbered from 0."""

    def __init__(self, index: Index, chosen: Flags | None, groups: Ints | None = None) -> None:
        """Takes the `chosen` rows, or else all, as one subset or as one for each of `groups`."""
        self.index, total = index, len(index.rows)
        reserve(40 * total, "The filter")
        members = np.arange(total) if chosen is None else np.flatnonzero(chosen)
        sizes = np.array([len(members)])
        if groups is not None:
            sizes = np.bincount(own := groups[members], minlength=groups.max() + 1)
            members = np.sort(own << 32 | members) & 0xFFFFFFFF
        self._members, self._sizes = members, np.append(sizes, 0)  # subset -1 is empty
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._asked: dict[int, int] = {}  # the queries that each larger subset has had
        self._masks: dict[int, Space] = {}
        self._trees: dict[int, Space] = {}
        self._next_copy = np.empty_like(index.space.next_copy)  # shared by all the trees

    @property
    def size(self) -> int:
        """Estimates the most bytes that it will come to hold."""
        row = self.index.space.tree.tiles.nbytes // len(self.index.space.tree.order) + 24
        in_trees = self._sizes[self._sizes <= _MOST * len(self.index.rows)].sum()
        return int(self._members.nbytes + 3 * self._next_copy.nbytes + row * in_trees)

    def nearest(
        self, queries: Matrix, count: int, radius: float, subsets: Ints | None = None
    ) -> Neighbours:
        """Does `Index.nearest` within each query's own subset, which is by default the first."""
        if subsets is None:
            if space := self._space(0, len(queries)):
                return self.index.search(space, queries, count, radius)
            subsets = np.zeros(len(queries), np.int64)
        shape = len(queries), count
        found = Neighbours(np.empty(shape, np.int64), np.empty(shape))
        order = subsets.argsort()
        ordered, scanned = subsets[order], np.ones(len(order), bool)
        firsts, lasts = ordered.searchsorted(ordered), ordered.searchsorted(ordered, "right")
        is_dear = (lasts - firsts) * self._sizes[ordered] * self._steps > _CALL
        for first in set(firsts[is_dear].tolist()):
            span = slice(first, lasts[first])
            if space := self._space(int(ordered[first]), len(own := order[span])):
                some = self.index.search(space, queries[own], count, radius)
                found.indices[own], found.distances[own], scanned[span] = *some, False
        rows, order = self.index.space.rows, order[scanned]
        scan = _Scan(self.index.space.formula, rows, self._members, self._starts, self._sizes)

        def scan_chunk(start: int, stop: int) -> None:
            _scan(scan, queries, subsets, order[start:stop], radius, found)

        run_paced(scan_chunk, len(order))
        return found

    @property
    def _steps(self) -> int:
        """Estimates the cost of scanning one row, in multiplications."""
        return self.index.sketcher.metric.cost(self.index.rows.shape[1]) + 8

    def _space(self, subset: int, queries: int) -> Space | None:
        """Gives the tree or the mask for so many more queries, or None if a scan is quicker."""
        (total, width), size = self.index.rows.shape, int(self._sizes[subset])
        if queries * size * self._steps <= _CALL:
            return None
        if space := self._trees.get(subset):
            return space
        self._asked[subset] = asked = self._asked.get(subset, 0) + queries
        is_few = size <= _FEW * total
        # Among narrow rows a mask costs a query little, so a tree takes longer to pay for itself.
        payback = _PAYBACK if is_few else max(_PAYBACK, size // (8 * width))
        members = self._members[self._starts[subset] :][:size]
        if asked >= payback and size <= _MOST * total:
            require_thread()
            reserve(index_memory(size, width) - index_memory(0, 0), "The filter's index")
            self._trees[subset] = self.index.only(members, self._next_copy)
            self._masks.pop(subset, None)
            return self._trees[subset]
        if not (is_few or (space := self._masks.get(subset))):
            require_thread()
            chosen = np.zeros(total, bool)
            chosen[members] = True
            self._masks[subset] = space = self.index.among(chosen)
        return space


class _Scan(NamedTuple):
    formula: Formula
    rows: Matrix
    members: Ints  # the rows of one subset after another
    starts: Ints
    sizes: Ints


@kernel
def _scan(
    scan: _Scan, queries: Matrix, subsets: Ints, order: Ints, radius: float, found: Neighbours
) -> None:
    """Measures each of the queries in `order` against every row of its subset."""
    for query in order:
        point, indices, distances = queries[query], found.indices[query], found.distances[query]
        for rank in range(len(indices)):
            indices[rank], distances[rank] = NO_ROW, radius
        members = scan.members[scan.starts[subsets[query]] :][: scan.sizes[subsets[query]]]
        for position, row in enumerate(members):
            prefetch_row(scan.rows, members[min(position + 8, len(members) - 1)])
            distance = distance_up_to(scan.formula, point, scan.rows[np.uint64(row)], distances[0])
            if precedes(distance, row, distances[0], indices[0]):
                replace_worst(distances, indices, distance, row)
        put_nearest_first(distances, indices)
