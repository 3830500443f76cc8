"""Approximate neighbours of every row of a wide table, in time nearly linear in the rows.

Each row joins the cells of its few nearest k-means centres, and is measured, in float32, against
the rows that share a cell with it. A cell that is too large is divided in the same way.
"""

from collections.abc import Iterator

import numpy as np

from nearkin.arrays import Floats, Floats32, Ints, Matrix, Matrix32
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import LANES, at_most, load, splat
from nearkin.kernels.masks import first_lane, lanes_below, without_first
from nearkin.runtime.tasks import checkpoint
from nearkin.runtime.threads import map_chunks, map_items, thread_count
from nearkin.search.index import Index
from nearkin.search.metrics import Metric
from nearkin.search.nearest import NO_ROW, Neighbours
from nearkin.search.shortlist import precedes, put_nearest_first, replace_worst
from nearkin.search.sketch import Sketcher

METRICS = ("euclidean", "cosine", "correlation", "mahalanobis")  # a matrix product measures these
MOST_NEIGHBOURS = 100

_OVERLAP = 4  # the cells that a row joins at the first division
_CELL, _LARGEST_CELL = 512, 1536  # rows
_MOST_CENTRES = 1024
_SAMPLE = 12  # rows a centre, to place the centres
_BATCH = 32  # cells that are searched side by side


def nearest_others(rows: Matrix, metric: Metric, count: int, seed: int) -> Neighbours:
    """Finds `count` near other rows of each row. The result does not depend on the threads."""
    found = _search_cells(rows, metric, count, seed)
    if len(short := np.flatnonzero(found.indices[:, -1] == NO_ROW)):  # their cells were too small
        exact = Index(rows, metric).nearest_others(count, short)
        found.indices[short], found.distances[short] = exact
    return found


def memory(rows: int, columns: int, count: int) -> int:
    """Estimates the peak bytes of `nearest_others`, if it builds no index."""
    cell = min(rows, _LARGEST_CELL)
    working = thread_count() * 4 * cell * (cell + 2 * columns) + 16 * _BATCH * cell * count
    sample = 8 * min(rows, _SAMPLE * _MOST_CENTRES) * columns
    return rows * (4 * columns + 32 * count + 200) + working + sample


def _search_cells(rows: Matrix, metric: Metric, count: int, seed: int) -> Neighbours:
    sketcher = Sketcher.learn(metric, rows, project=False)
    points = sketcher.sketch(rows).points
    cells = list(_cells(points, np.arange(len(rows)), 0, np.random.default_rng(seed)))
    found = _empty(len(rows), count)

    def search(members: Ints) -> Neighbours:
        block = _offsets(points, members, points[members[:: 1 + len(members) // 7]])
        products = block @ block.T
        squares = products.diagonal().copy()
        np.fill_diagonal(products, -np.inf)
        near = Neighbours(found.indices[members], found.distances[members])
        _keep_nearest(products, squares, squares, members, near)
        return near

    for start in range(0, len(cells), _BATCH):
        checkpoint(start / len(cells))
        batch = cells[start : start + _BATCH]
        for members, near in zip(batch, map_items(search, batch), strict=True):
            _merge(near, members, found)
    _sort(found)
    norms = np.sqrt(np.maximum(found.distances, 0)) / sketcher.scale
    on_sphere = metric.name in ("cosine", "correlation")
    return Neighbours(found.indices, norms**2 / 2 if on_sphere else norms)


def _cells(points: Matrix32, members: Ints, depth: int, rng: np.random.Generator) -> Iterator[Ints]:
    """Yields overlapping sets of nearby `members`, none of them too large to search in full."""
    if len(members) <= _LARGEST_CELL:
        yield members
        return
    overlap = _OVERLAP if depth == 0 else 2 if depth == 1 and len(members) > 8 * _CELL else 1
    count = min(len(members) * overlap // _CELL, _MOST_CENTRES)
    centres = _centres(points, rng.choice(members, _SAMPLE * count, replace=False), count)
    joined = _nearest_centres(points, members, centres, overlap).astype(np.int16)
    order = np.argsort(joined, kind="stable")
    for cell in np.split(members[order // overlap], np.cumsum(np.bincount(joined))[:-1]):
        if len(cell) > 0.9 * len(members):  # the centres cannot tell these rows apart
            yield from np.array_split(cell, -(-len(cell) // _LARGEST_CELL))
        elif len(cell) > 1:
            yield from _cells(points, cell, depth + 1, rng)


def _centres(points: Matrix32, sample: Ints, count: int) -> Matrix32:
    """Places centres by two steps of Lloyd's algorithm on a sample that is in random order."""
    from scipy.sparse import csr_array

    centres = points[sample[:count]]
    for _ in range(2):
        labels = _nearest_centres(points, sample, centres, 1)
        sizes = np.bincount(labels, minlength=count)
        shares = (1 / sizes[labels]).astype(np.float32)
        means = csr_array((shares, (labels, sample)), (count, len(points))) @ points
        centres = np.where(sizes[:, None] > 0, means, centres)
    return centres


def _nearest_centres(points: Matrix32, members: Ints, centres: Matrix32, count: int) -> Ints:
    """Lists the `count` nearest centres of each member, member by member."""
    numbers, anchors = np.arange(len(centres)), centres[:7]
    targets = _offsets(centres, numbers, anchors)
    squares = np.vecdot(targets, targets)

    def search(start: int, stop: int) -> Ints:
        block, near = _offsets(points, members[start:stop], anchors), _empty(stop - start, count)
        _keep_nearest(block @ targets.T, np.zeros(len(block), np.float32), squares, numbers, near)
        return near.indices.ravel()

    return np.concatenate(map_chunks(search, len(members), 512))


def _offsets(points: Matrix32, members: Ints, anchors: Matrix32) -> Matrix32:
    """Gives the members less the anchors' median, since products far from 0 lose precision."""
    block = points.take(members, axis=0)
    block -= np.sort(anchors, axis=0)[len(anchors) // 2]
    return block


def _empty(rows: int, count: int) -> Neighbours:
    return Neighbours(np.full((rows, count), NO_ROW), np.full((rows, count), 1e38))


@kernel
def _keep_nearest(
    products: Matrix32, squares: Floats32, other_squares: Floats32, others: Ints, near: Neighbours
) -> None:
    """Offers `others` to each row's shortlist, by squared distance. It overwrites `products`."""
    for row in range(len(products)):
        line, distances, indices = products[row], near.distances[row], near.indices[row]
        for column in range(len(line)):
            line[column] = squares[row] + other_squares[column] - np.float32(2) * line[column]
        for start in range(0, len(line), LANES):
            lanes = lanes_below(len(line) - start)
            if start + LANES <= len(line):
                lanes = at_most(load(line, start), splat(np.float32(distances[0])))
            while lanes:
                column, lanes = start + first_lane(lanes), without_first(lanes)
                _offer(distances, indices, float(line[column]), others[column])


@inline
def _offer(distances: Floats, indices: Ints, distance: float, row: int) -> None:
    """Puts a row on a shortlist, if it is near enough and not there yet."""
    if precedes(distance, row, distances[0], indices[0]):
        listed = 0
        for slot in range(len(indices)):
            listed += indices[slot] == row
        if not listed:
            replace_worst(distances, indices, distance, row)


@kernel
def _merge(near: Neighbours, members: Ints, found: Neighbours) -> None:
    for position, row in enumerate(members):
        for slot in range(near.indices.shape[1] - 1, -1, -1):
            offered = near.distances[position, slot], near.indices[position, slot]
            _offer(found.distances[row], found.indices[row], *offered)


@kernel
def _sort(found: Neighbours) -> None:
    for row in range(len(found.indices)):
        put_nearest_first(found.distances[row], found.indices[row])
