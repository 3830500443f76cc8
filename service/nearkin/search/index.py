"""Exact neighbour search under any metric. This is all that an algorithm needs to know of it."""

import copy
import math
from functools import partial

import numpy as np

from nearkin.arrays import AnyMatrix, Flags, Floats32, Ints, Matrix32, widened
from nearkin.kernels.lanes import LANES
from nearkin.kernels.rows import words_of
from nearkin.lazy import lazy
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.threads import map_chunks, map_items, thread_count
from nearkin.search.copies import distinct_rows, has_many_copies, next_copies
from nearkin.search.metrics import Metric
from nearkin.search.nearest import NO_ROW, Neighbours, Search, merged, search_packets
from nearkin.search.precise import are_far, build_precise_tree, is_blurred, lay_out_tree
from nearkin.search.sketch import Sketcher
from nearkin.search.tree import Tree, build_tree, find_leaves
from nearkin.search.walk import Space, Walk, shares_of, walk_all

__all__ = ["NO_ROW", "Index", "Neighbours", "index_memory", "reserve_search", "search_memory"]


class Index:
    """Finds exact nearest neighbours among fixed rows, with a k-d tree over their sketches."""

    def __init__(self, rows: AnyMatrix, metric: Metric) -> None:
        self.rows = rows
        # No bound can rule out a tie, so every copy in the tree would have to be measured.
        self._distinct = distinct_rows(rows) if has_many_copies(rows) else None
        self.sketcher = Sketcher.learn(
            metric, rows[self._distinct.first] if self._distinct else rows
        )
        tree = self._sketch_all()
        if is_blurred(self.sketcher.distance_bounds, tree, self._error_bounds):
            del tree
            self.sketcher = self.sketcher.made_precise()
            tree = self._sketch_all()
        next_copy = next_copies(self._distinct) if self._distinct else np.empty(0, np.int64)
        self.space = Space(
            metric.formula, words_of(rows), self.sketcher.distance_bounds, tree, next_copy
        )

    def _sketch_all(self) -> Tree:
        """Sketches the rows, keeps their error bounds, and builds the tree of the distinct ones."""
        points, self._error_bounds = self.sketcher.sketch(self.rows)
        if self._distinct is None:
            return self._tree(points)
        tree = self._tree(points[self._distinct.first])
        return tree._replace(order=self._distinct.first[tree.order])

    def _tree(self, points: Matrix32) -> Tree:
        if self.sketcher.distance_bounds.precise:
            return build_precise_tree(points)
        return build_tree(points, self.sketcher.plain_columns)

    def made_precise(self, space: Space) -> "Index":
        """Gives an index of one of its spaces with precise sketches, each in the same position."""
        reserve(index_memory(*self.rows.shape), "The search index")
        index, tree = copy.copy(self), space.tree
        vars(index).pop("error_bounds", None)
        index.sketcher = self.sketcher.made_precise()
        points, index._error_bounds = index.sketcher.sketch(self.rows)
        tree = lay_out_tree(points, tree.order, tree.split_columns)._replace(live=tree.live)
        index.space = space._replace(distance_bounds=index.sketcher.distance_bounds, tree=tree)
        return index

    def nearest(
        self, queries: AnyMatrix, count: int, radius: float = math.inf, among: Flags | None = None
    ) -> Neighbours:
        """Finds each query's `count` nearest rows, or only those flagged in `among`.

        If fewer are within `radius`, the remaining indices are NO_ROW.
        """
        space = self.space if among is None else self.among(among)
        return self.search(space, queries, count, radius)

    def search(
        self, space: Space, queries: AnyMatrix, count: int, radius: float, roots: Ints | None = None
    ) -> Neighbours:
        """Does `nearest` in a space made from its own. In a forest, each query has its root."""
        terms, sketch = space.distance_bounds, self.sketcher.sketch(queries)
        keys = np.ones(len(queries), np.int64) if roots is None else roots.copy()
        descend = partial(find_leaves, space.tree, sketch.points, terms.precise, keys)
        map_chunks(descend, len(keys), 2**15)
        if roots is None and are_far(terms, space.tree, keys, sketch.error_bounds):
            with scratch():
                return self.made_precise(space).nearest(queries, count, radius)
        keys.sort()
        # A packet cannot be cancelled, so it is one query where distances are very dear.
        packet = LANES if self.sketcher.metric.cost(queries.shape[1]) < 2**16 else 1
        packets, shape = -(-len(queries) // packet), (len(queries), count)

        def search_in(part: Space) -> Neighbours:
            found = Neighbours(np.empty(shape, np.int64), np.empty(shape))
            search = Search(widened(queries), sketch, float(radius), found)

            def search_chunk(walk: Walk, start: int, stop: int) -> int:
                chunk = keys[start * packet : stop * packet]
                done = search_packets(walk, search, chunk & 0xFFFFFFFF, chunk >> 32)
                return start + -(-done // packet)

            walk_all(part, search_chunk, packets)
            return found

        parts = shares_of(space, thread_count()) if packets == 1 and roots is None else [space]
        return merged(map_items(search_in, parts)) if len(parts) > 1 else search_in(space)

    def nearest_others(
        self, count: int, of: Ints | None = None, points: AnyMatrix | None = None
    ) -> Neighbours:
        """Finds the `count` nearest other rows, copies too, of each row or of those in `of`.

        With `points`, it searches from these in place of the rows themselves.
        """
        if points is None:
            points = self.rows if of is None else self.rows[of]
        indices, distances = self.nearest(points, count + 1)
        others = indices != (np.arange(len(indices)) if of is None else of)[:, None]
        others[others.all(axis=1), -1] = False  # earlier copies have pushed the row itself out
        return Neighbours(indices[others].reshape(-1, count), distances[others].reshape(-1, count))

    def in_tree_order(self) -> "Index":
        """Gives the same index over a copy of its rows, which must be distinct, in tree order."""
        ordered, tree = copy.copy(self), self.space.tree
        ordered.rows, ordered._error_bounds = self.rows.take(tree.order, axis=0), self.error_bounds
        tree = tree._replace(order=np.arange(len(tree.order)))
        ordered.space = self.space._replace(words=words_of(ordered.rows), tree=tree)
        return ordered

    @lazy
    def error_bounds(self) -> Floats32:
        """Gives the error bound of each sketch in the tree, in the tree's order."""
        return self._error_bounds.take(self.space.tree.order)

    def among(self, chosen: Flags) -> Space:
        """Restricts the search space to the chosen rows, by masking the others in the same tree."""
        tree, next_copy, order = self.space.tree, self.space.next_copy, self.space.tree.order
        if self._distinct:  # the first chosen copy takes the place of the first copy
            next_copy, inverse = next_copy.copy(), self._distinct.inverse
            leaders, firsts = (
                self._distinct.first.copy(),
                self._link(chosen.nonzero()[0], next_copy),
            )
            leaders[inverse[firsts]] = firsts
            order = leaders[inverse[order]]
        flags = np.zeros(len(tree.tiles) * LANES, bool)
        flags[: len(order)] = chosen.take(order)
        live = np.packbits(flags, bitorder="little").view("<i8")
        return self.space._replace(tree=tree._replace(order=order, live=live), next_copy=next_copy)

    def tree_of(self, members: Ints, next_copy: Ints) -> Tree:
        """Builds a tree of these rising rows alone, and links their copies in `next_copy`."""
        members = self._link(members, next_copy)
        tree = self._tree(self.sketcher.sketch(self.rows.take(members, axis=0)).points)
        return tree._replace(order=members[tree.order])

    def _link(self, members: Ints, next_copy: Ints) -> Ints:
        """Links each of some rows to its next copy among them, and gives the first of each."""
        if self._distinct is None:
            return members
        distinct = distinct_rows(self._distinct.inverse[members, None].astype(float))
        next_copy[members] = np.append(members, -1)[next_copies(distinct)]
        return members[distinct.first]

    def by_row(self, values: Ints) -> Ints:
        """Puts values from the tree's order into the rows'. A copy gets its first row's value."""
        order, spread = self.space.tree.order, np.empty(len(self.rows), np.int64)
        spread[order] = values[: len(order)]
        copies = self._distinct
        return spread if copies is None else spread[copies.first][copies.inverse]

    def nearest_label(self, labels: Ints, rows: Ints, radius: float) -> Ints:
        """Finds the label of the nearest labelled row to each of these, or -1 beyond `radius`."""
        nearest = self.nearest(self.rows.take(rows, axis=0), 1, radius, labels >= 0).indices[:, 0]
        return np.where(nearest == NO_ROW, -1, labels.take(nearest, mode="clip"))


def index_memory(rows: int, columns: int) -> int:
    """Estimates the peak bytes of building an index."""
    return rows * (17 * max(columns, 3) + 56) + min(rows, 4096) * columns * 24 + 2**22


def search_memory(queries: int, columns: int, count: int) -> int:
    """Estimates the peak bytes of one search, with its result."""
    return queries * (8 * max(columns, 3) + 12 + 16 * count) + 2**22


def reserve_search(queries: AnyMatrix, count: int) -> None:
    """Reserves the memory to find `count` neighbours of each query."""
    size = search_memory(len(queries), queries.shape[1], count)
    reserve(size, f"Searching for the neighbours of {len(queries):,} rows")
