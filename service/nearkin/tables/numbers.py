"""The matrix of a table's numbers, which is float32 where that is what came and loses nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xxhash
from numpy.typing import DTypeLike, NDArray

from nearkin.arrays import AnyMatrix, widened
from nearkin.runtime.threads import map_chunks

_HASHED = 2**16  # numbers at a time, which stay in the cache while they are widened and hashed


def float_type(kind: DTypeLike) -> np.dtype[Any]:
    """Gives float32 if it holds every number of this type, and else float64."""
    return np.dtype(np.float32 if np.can_cast(kind, np.float32) else np.float64)


def _fits_float32(values: AnyMatrix) -> bool:
    """Tells whether float32 holds each of these very values, or their blanks."""

    def fit(start: int, stop: int) -> bool:
        chunk = values[start:stop]
        with np.errstate(over="ignore"):
            return bool(np.isnan(chunk[chunk.astype(np.float32) != chunk]).all())

    size = 1 + 2**17 // values.shape[1]
    # The first rows nearly always settle that they do not.
    return values.dtype == np.float32 or (fit(0, 16) and all(map_chunks(fit, len(values), size)))


def side_by_side(parts: Sequence[NDArray[Any]], rows: int, *, narrow: bool = False) -> AnyMatrix:
    """Copies columns and matrices into one matrix, of float32 if `narrow` and all fit that."""
    blocks = [part.reshape(rows, -1) for part in parts]
    kind = np.float32 if narrow and all(map(_fits_float32, blocks)) else np.float64
    numbers = np.empty((rows, sum(block.shape[1] for block in blocks)), kind)

    def copy(start: int, stop: int) -> None:
        np.concatenate([block[start:stop] for block in blocks], axis=1, out=numbers[start:stop])

    if blocks:  # a chunk stays in the cache while it fills
        map_chunks(copy, rows, max(256, 2**16 // numbers.shape[1]))
    return numbers


def add_to_hash(digest: xxhash.xxh3_128, numbers: AnyMatrix) -> None:
    """Hashes the numbers as float64, so that equal values give one hash in either type."""
    cells = numbers.reshape(-1)
    for start in range(0, len(cells), _HASHED):
        digest.update(widened(cells[start : start + _HASHED]).data)


def is_finite(numbers: AnyMatrix) -> bool:
    """Tells whether there is no blank and no infinity."""
    cells = numbers.reshape(-1)
    return all(map_chunks(lambda a, b: np.isfinite(cells[a:b]).all(), len(cells), 2**19))
