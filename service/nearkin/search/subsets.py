"""Searches among some of an index's rows. Each of three ways gives the same neighbours.

- A *scan* measures every row of a small subset.
- A *mask* hides the other rows in the index's own tree. It is cheap to make, but the fewer rows it
  leaves, the less of the tree a query can skip.
- A *tree* of the subset alone is built once enough queries have come to pay for it.
"""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix, Matrix32, widened
from nearkin.errors import TooLarge
from nearkin.kernels.jit import kernel
from nearkin.kernels.lanes import LANES
from nearkin.kernels.rows import read_row
from nearkin.kernels.transfer import prefetch_row
from nearkin.runtime.event_loop import require_thread
from nearkin.runtime.locks import one_at_a_time
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint
from nearkin.runtime.threads import run_paced
from nearkin.search.forest import Forest
from nearkin.search.index import NO_ROW, Index, Neighbours, index_memory
from nearkin.search.metrics import Formula, distance_up_to
from nearkin.search.shortlist import precedes, put_nearest_first, replace_worst
from nearkin.search.walk import Space

_FEW, _MOST = 1 / 16, 0.6  # shares of the rows: a scan beats a mask; a tree gains nothing
_SMALLEST_TREE = LANES // 2  # rows; fewer would leave most of a tile empty
# Building a tree takes as long as so many scans of its rows, and so many more multiplications.
_BUILD_SCANS, _BUILD_STEPS = 12, 2**17


class Subsets:
    """Finds nearest rows within disjoint subsets of an index's rows, numbered from 0."""

    def __init__(self, index: Index, members: Ints, sizes: Ints) -> None:
        """Takes the rising rows of one subset after another, and how many each subset has."""
        self._index, sizes = index, np.append(sizes, 0)  # subset -1 is empty
        self._scan = _Scan(
            index.space.formula, index.space.words, members, sizes.cumsum() - sizes, sizes
        )
        steps = sizes * (index.sketcher.metric.cost(index.rows.shape[1]) + 8)
        # The queries that each subset has yet to get before a tree has paid for itself.
        self._owed = np.where(
            sizes < _SMALLEST_TREE, np.inf, _BUILD_SCANS + _BUILD_STEPS / (steps + 1)
        )
        self._share = len(members) / len(index.rows)
        self._mask: Space | None = None
        self._forest: tuple[Forest, Space] | None = None
        self.size = members.nbytes + 24 * len(sizes)  # the bytes that it holds so far
        if len(sizes) == 2 and self._share > _FEW:
            # Among narrow rows a mask costs a query little, so a tree takes longer to pay.
            payback = len(members) / (8 * index.rows.shape[1]) if self._share < _MOST else np.inf
            self._owed[0] = max(self._owed[0], payback)

    def nearest(self, queries: Matrix, count: int, radius: float, subsets: Ints) -> Neighbours:
        """Does `Index.nearest` within each query's own subset."""
        roots = self._roots(subsets)
        if self._forest and roots.all():
            return self._index.search(self._forest[1], queries, count, radius, roots)
        if len(self._owed) == 2 and self._share > _FEW and not subsets.any():
            return self._index.search(self._masked(), queries, count, radius)
        shape = len(queries), count
        found = Neighbours(np.empty(shape, np.int64), np.empty(shape))
        if self._forest and len(some := roots.nonzero()[0]):
            lists = self._index.search(self._forest[1], queries[some], count, radius, roots[some])
            found.indices[some], found.distances[some] = lists
        wide, rest = widened(queries), (roots == 0).nonzero()[0]
        rest = rest[subsets[rest].argsort()]  # so that a subset's rows are fetched once

        def scan_chunk(start: int, stop: int) -> None:
            batch = np.empty(32 if queries.shape[1] < 32 else 4)  # wide rows need a fresh limit
            spare = np.empty(queries.shape[1])
            _scan(self._scan, wide, subsets, rest[start:stop], radius, found, batch, spare)

        run_paced(scan_chunk, len(rest))
        return found

    def _roots(self, subsets: Ints) -> Ints:
        """Builds the trees that these queries make worthwhile, and gives each one's root or 0."""
        if self._forest and (roots := self._forest[0].roots[subsets]).all():
            return roots
        np.subtract.at(self._owed, subsets, 1)
        if len(due := subsets[self._owed[subsets] <= 0]):
            require_thread()
            with one_at_a_time(self):
                self._build(np.unique(due))
        return self._forest[0].roots[subsets] if self._forest else np.zeros_like(subsets)

    def _build(self, due: Ints) -> None:
        index, (*_, members, starts, sizes) = self._index, self._scan
        due = due[np.isfinite(self._owed[due])]  # another request may have built some meanwhile
        tree, next_copy = index.space.tree, index.space.next_copy
        row_bytes = 2 * (tree.tiles[0].nbytes // LANES + 8)  # with room up to a power of two
        try:
            building = index_memory(int(sizes[due].max(initial=0)), index.rows.shape[1])
            reserve(row_bytes * int(sizes[due].sum()) + 2 * building, "The filter's index")
        except TooLarge:  # the search is only slower without them
            self._owed[due] = np.inf
            return
        if self._forest is None:
            forest = Forest(np.where(sizes < _SMALLEST_TREE, 0, sizes), tree)
            space = index.space._replace(tree=forest.tree, next_copy=np.empty_like(next_copy))
            self._forest = forest, space
            self.size += 2 * forest.tree.low.nbytes + next_copy.nbytes
        forest, space = self._forest
        for subset in due.tolist():
            checkpoint()
            own = index.tree_of(members[starts[subset] :][: sizes[subset]], space.next_copy)
            forest.add(subset, own)
            self._owed[subset] = np.inf
            self.size += own.tiles.nbytes + own.order.nbytes

    def _masked(self) -> Space:
        if self._mask is None:
            require_thread()
            total, copies = len(self._index.rows), self._index.space.next_copy.nbytes
            reserve(3 * total + 8 * copies, "The filter")
            chosen = np.zeros(total, bool)
            chosen[self._scan.members] = True
            self._mask = self._index.among(chosen)
            self.size += total // 8 + copies
        return self._mask


class _Scan(NamedTuple):
    formula: Formula
    words: Matrix32  # of the rows, for `read_row`
    members: Ints  # the rows of one subset after another
    starts: Ints
    sizes: Ints


@kernel
def _scan(
    scan: _Scan,
    queries: Matrix,
    subsets: Ints,
    order: Ints,
    radius: float,
    found: Neighbours,
    batch: Floats,
    spare: Floats,
) -> None:
    """Measures each of the queries in `order` against all its subset's rows, a batch at a time."""
    for query in order:
        point, indices, distances = queries[query], found.indices[query], found.distances[query]
        for rank in range(len(indices)):
            indices[rank], distances[rank] = NO_ROW, radius
        start = scan.starts[subsets[query]]
        stop = start + scan.sizes[subsets[query]]
        for first in range(start, stop, len(batch)):
            rows = scan.members[first : min(first + len(batch), stop)]
            # The next subset's rows follow this one's, and are likely to be the next query's.
            for row in scan.members[first + len(rows) :][: len(rows)]:
                prefetch_row(scan.words, row)
            # Apart from the next loop, whose branches would keep these from overlapping.
            for slot, row in enumerate(rows):
                other = read_row(scan.words, spare, row)
                batch[slot] = distance_up_to(scan.formula, point, other, distances[0])
            for slot, row in enumerate(rows):
                if precedes(batch[slot], row, distances[0], indices[0]):
                    replace_worst(distances, indices, batch[slot], row)
        put_nearest_first(distances, indices)
