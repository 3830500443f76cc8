"""Exact neighbour search under any metric. This is all that an algorithm needs to know of it."""

import math

import numpy as np

from nearkin.arrays import Ints, Matrix
from nearkin.kernels.lanes import LANES
from nearkin.kernels.pool import map_chunks, run_paced
from nearkin.search.copies import distinct_rows, has_many_copies, next_copies
from nearkin.search.metrics import Metric
from nearkin.search.nearest import NO_ROW, Neighbours, Space, new_scratch, search_packets
from nearkin.search.sketch import Sketcher
from nearkin.search.tree import build_tree, find_homes

__all__ = ["NO_ROW", "Index", "Neighbours", "index_memory", "search", "search_memory"]


class Index:
    def __init__(self, rows: Matrix, metric: Metric) -> None:
        self.rows = rows
        self.sketcher = Sketcher.learn(metric, rows)
        next_copy: Ints = np.empty(0, np.int64)
        if has_many_copies(rows):  # no bound can rule out a tie, so each copy would be measured
            distinct = distinct_rows(rows)
            tree = build_tree(self.sketcher.sketch(rows[distinct.first]).points)
            tree = tree._replace(order=distinct.first[tree.order])
            next_copy = next_copies(distinct)
        else:
            tree = build_tree(self.sketcher.sketch(rows).points)
        self.space = Space(metric.formula, rows, self.sketcher.gauge, tree, next_copy)

    def nearest(self, queries: Matrix, count: int, radius: float = math.inf) -> Neighbours:
        """Each query's `count` nearest rows. A place that none within `radius` fills is NO_ROW."""
        return search(self.space, self.sketcher, queries, count, radius)

    def nearest_others(self, count: int) -> Neighbours:
        """Each row's `count` nearest other rows; its copies are among them."""
        indices, distances = self.nearest(self.rows, count + 1)
        others = indices != np.arange(len(indices))[:, None]
        others[others.all(axis=1), -1] = False  # earlier copies have pushed the row itself out
        return Neighbours(indices[others].reshape(-1, count), distances[others].reshape(-1, count))


def search(
    space: Space, sketcher: Sketcher, queries: Matrix, count: int, radius: float
) -> Neighbours:
    shape = len(queries), count
    found = Neighbours(np.empty(shape, np.int64), np.empty(shape))
    sketch = sketcher.sketch(queries)
    keys = np.empty(len(queries), np.int64)
    map_chunks(lambda a, b: find_homes(space.tree, sketch.points, a, b, keys), len(keys), 2**15)
    keys.sort()

    def search_chunk(start: int, stop: int) -> None:
        part = keys[start * LANES : stop * LANES]
        order, homes = part & 0xFFFFFFFF, part >> 32
        search_packets(space, queries, sketch, order, homes, radius, new_scratch(space.tree), found)

    run_paced(search_chunk, -(-len(queries) // LANES), report=True)
    return found


def index_memory(rows: int, columns: int) -> int:
    """The peak bytes of building an index."""
    return rows * (17 * max(columns, 3) + 56) + min(rows, 4096) * columns * 24 + 2**22


def search_memory(queries: int, columns: int, count: int) -> int:
    """The peak bytes of one search, with its result."""
    return queries * (4 * max(columns, 3) + 12 + 16 * count) + 2**22
