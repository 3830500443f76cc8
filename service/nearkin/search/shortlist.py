"""A query's nearest rows so far, with the worst always at index 0.

A short list is kept sorted, which is quickest. A long one is a heap.
"""

import numpy as np

from nearkin.arrays import Floats, Ints
from nearkin.kernels.jit import inline

_SHORT = 48
_ONE = np.uint64(1)  # unsigned indices spare Numba its check for a negative index


@inline
def precedes(dist: float, row: int, other_dist: float, other_row: int) -> bool:
    """Tells whether one neighbour ranks before another: by distance, and then by row number."""
    return (dist < other_dist) | ((dist == other_dist) & (row < other_row))


@inline
def replace_worst(distances: Floats, indices: Ints, dist: float, row: int) -> None:
    """Drops the worst neighbour from the list, and inserts this one."""
    if len(indices) > _SHORT:
        _sift(distances, indices, len(indices), dist, row)
        return
    slot, last = np.uint64(0), np.uint64(len(indices) - 1)
    while slot < last:
        other_dist, other_row = distances[slot + _ONE], indices[slot + _ONE]
        # `precedes`, with early exits that make a narrow search a tenth faster.
        if other_dist < dist or (other_dist == dist and other_row < row):
            break
        distances[slot], indices[slot] = other_dist, other_row
        slot += _ONE
    distances[slot], indices[slot] = dist, row


@inline
def put_nearest_first(distances: Floats, indices: Ints) -> None:
    """Sorts a finished list in place, nearest first."""
    last = len(indices) - 1
    if len(indices) > _SHORT:
        for size in range(last, 0, -1):
            dist, row = distances[size], indices[size]
            distances[size], indices[size] = distances[0], indices[0]
            _sift(distances, indices, size, dist, row)
        return
    for slot in range(len(indices) // 2):
        mirror = np.uint64(last - slot)
        distances[slot], distances[mirror] = distances[mirror], distances[slot]
        indices[slot], indices[mirror] = indices[mirror], indices[slot]


@inline
def _sift(distances: Floats, indices: Ints, size: int, dist: float, row: int) -> None:
    """Replaces the top of a heap."""
    slot, last = np.uint64(0), np.uint64(size - 1)
    while (slot << _ONE) < last:
        left = (slot << _ONE) + _ONE
        right = min(left + _ONE, last)
        child = left + np.uint64(
            precedes(distances[left], indices[left], distances[right], indices[right])
        )
        if not precedes(dist, row, distances[child], indices[child]):
            break
        distances[slot], indices[slot] = distances[child], indices[child]
        slot = child
    distances[slot], indices[slot] = dist, row
