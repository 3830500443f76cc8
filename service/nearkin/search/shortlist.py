"""A query's nearest rows so far, with the worst always in the first place.

A short list is kept sorted, which is quickest. A long one is a heap.
"""

import numpy as np

from nearkin.arrays import Floats, Ints
from nearkin.kernels.jit import inline

_SHORT = 48
_ONE = np.uint64(1)  # unsigned places spare Numba its check for a negative index


@inline
def precedes(gap: float, row: int, other_gap: float, other_row: int) -> bool:
    return (gap < other_gap) | ((gap == other_gap) & (row < other_row))


@inline
def replace_worst(distances: Floats, indices: Ints, gap: float, row: int) -> None:
    if len(indices) > _SHORT:
        _sift(distances, indices, len(indices), gap, row)
        return
    place, last = np.uint64(0), np.uint64(len(indices) - 1)
    while place < last:
        other_gap, other_row = distances[place + _ONE], indices[place + _ONE]
        # `precedes`, with early exits that make a narrow search a tenth faster.
        if other_gap < gap or (other_gap == gap and other_row < row):
            break
        distances[place], indices[place] = other_gap, other_row
        place += _ONE
    distances[place], indices[place] = gap, row


@inline
def put_nearest_first(distances: Floats, indices: Ints) -> None:
    last = len(indices) - 1
    if len(indices) > _SHORT:
        for size in range(last, 0, -1):
            gap, row = distances[size], indices[size]
            distances[size], indices[size] = distances[0], indices[0]
            _sift(distances, indices, size, gap, row)
        return
    for place in range(len(indices) // 2):
        mirror = np.uint64(last - place)
        distances[place], distances[mirror] = distances[mirror], distances[place]
        indices[place], indices[mirror] = indices[mirror], indices[place]


@inline
def _sift(distances: Floats, indices: Ints, size: int, gap: float, row: int) -> None:
    """Replaces the top of a heap."""
    place, last = np.uint64(0), np.uint64(size - 1)
    while (place << _ONE) < last:
        left = (place << _ONE) + _ONE
        right = min(left + _ONE, last)
        child = left + np.uint64(
            precedes(distances[left], indices[left], distances[right], indices[right])
        )
        if not precedes(gap, row, distances[child], indices[child]):
            break
        distances[place], indices[place] = distances[child], indices[child]
        place = child
    distances[place], indices[place] = gap, row
