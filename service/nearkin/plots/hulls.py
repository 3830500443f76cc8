"""Convex hulls of many groups of points at once, in the plane and on the sphere."""

import numpy as np

from nearkin.arrays import Ints, Matrix
from nearkin.kernels.jit import inline, kernel


def planar_hulls(points: Matrix, groups: Ints) -> Ints:
    """Lists the corners of each group's hull anticlockwise, with the groups in rising order."""
    order = np.lexsort((points[:, 1], points[:, 0], groups))
    corners = np.empty(2 * len(order) + 1, np.int64)
    return order[corners[: _monotone_chains(points[order], groups[order], corners)]]


def cube_faces(vectors: Matrix) -> tuple[Ints, Matrix]:
    """Gives the face of a cube, from 0 to 5, that each vector passes through, and where it does.

    A great circle is a straight line on a face. Faces 0 to 2 are those of +x, +y and +z.
    """
    axis = np.abs(vectors).argmax(axis=1)
    turned = np.take_along_axis(vectors, (axis[:, None] + np.arange(3)) % 3, axis=1)
    return axis + 3 * (turned[:, 0] < 0), turned[:, 1:] / turned[:, :1]


def spanning_points(vectors: Matrix, groups: Ints) -> Ints:
    """Finds a few unit vectors of each group that have the same hull on the sphere as all of them.

    Those of several tables can be joined and thinned again, however wide the groups are.
    """
    faces, points = cube_faces(vectors)
    return planar_hulls(points, 6 * groups + faces)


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
