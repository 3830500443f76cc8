"""Convex hulls of many groups of points at once, in the plane and on the sphere."""

import numpy as np

from nearkin.arrays import Ints, Matrix
from nearkin.kernels.jit import inline, kernel

_SECTORS = 24
CELL_CENTRES = np.array(
    [(north, (sector + 0.5) * 360 / _SECTORS) for north in (45, -45) for sector in range(_SECTORS)]
)


def planar_hulls(points: Matrix, groups: Ints) -> Ints:
    """Lists the corners of each group's hull anticlockwise, with the groups in rising order."""
    order = np.lexsort((points[:, 1], points[:, 0], groups))
    corners = np.empty(2 * len(order) + 1, np.int64)
    return order[corners[: _monotone_chains(points[order], groups[order], corners)]]


def cells_of(vectors: Matrix) -> Ints:
    """Gives each unit vector its cell, which lies between two meridians, the equator and a pole."""
    turns = np.arctan2(vectors[:, 1], vectors[:, 0]) / (2 * np.pi)
    cells: Ints = np.floor(turns * _SECTORS).astype(np.int64) % _SECTORS
    return cells + _SECTORS * (vectors[:, 2] < 0)


def spanning_points(vectors: Matrix, groups: Ints) -> Ints:
    """Finds a few unit vectors of each group that have the same hull in each cell as all of them.

    Those of several tables can be joined and thinned again, however wide the groups are.
    """
    # A cell lies in one face of an octahedron, on which great circles are straight.
    flat = vectors[:, :2] / np.abs(vectors).sum(axis=1, keepdims=True)
    return planar_hulls(flat, len(CELL_CENTRES) * groups + cells_of(vectors))


@kernel
def _monotone_chains(points: Matrix, groups: Ints, corners: Ints) -> int:
    """Runs Andrew's algorithm on each group of the sorted points, and counts the corners."""
    count = start = 0
    for stop in range(1, len(points) + 1):
        if stop < len(points) and groups[stop] == groups[start]:
            continue
        for first, last, step in ((start, stop, 1), (stop - 1, start - 1, -1)):
            base = count
            for at in range(first, last, step):
                while count > base + 1 and not _turns_left(points, corners, count, at):
                    count -= 1
                corners[count] = at
                count += 1
            count -= 1  # each chain ends where the other begins
        count += stop - start == 1
        start = stop
    return count


@inline
def _turns_left(points: Matrix, corners: Ints, count: int, at: int) -> bool:
    a, b, c = points[corners[count - 2]], points[corners[count - 1]], points[at]
    return bool((b[0] - a[0]) * (c[1] - a[1]) > (b[1] - a[1]) * (c[0] - a[0]))
