"""The centres nearest to wide rows, by float32 matrix products.

A product is the quickest way to measure every row against every centre, and needs no tiles. It
loses precision far from the origin, so it gives lower bounds, which only propose.
"""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats32, IntMatrix32, Matrix32
from nearkin.kernels.jit import kernel
from nearkin.kernels.lanes import LANES, at_most, load, maximum, minimum, splat, store, where_less
from nearkin.runtime.threads import map_chunks
from nearkin.search.norms import aligned

WIDE = 96  # columns, from which products beat tiles
BLOCK = 4 * LANES  # rows in one product


class Nearest(NamedTuple):
    """Lists a few centres for each row, the nearest first."""

    centres: IntMatrix32
    squares: Matrix32  # lower bounds on their squared distances


def product_error(width: int) -> float:
    """Bounds the rounding of a squared distance, as a share of the two squared lengths' sum."""
    return (width + 16) * 2.0**-23


def squared_lengths(points: Matrix32) -> Floats32:
    """Computes each point's squared length."""
    lengths = np.empty(len(points), np.float32)

    def measure(start: int, stop: int) -> None:
        np.vecdot(points[start:stop], points[start:stop], out=lengths[start:stop])

    map_chunks(measure, len(points), 1 + 2**20 // points.shape[1])
    return lengths


def nearest_centres(
    points: Matrix32, lengths: Floats32, centres: Matrix32, count: int, factors: Floats32
) -> Nearest:
    """Finds up to `count` centres for each point, by least squared distance times their `factors`.

    `lengths` are the points' squared lengths.
    """
    shape, kept = (len(points), min(count, len(centres))), 1 - product_error(points.shape[1])
    found = Nearest(np.empty(shape, np.int32), np.empty(shape, np.float32))
    offsets = squared_lengths(centres) * np.float32(kept)

    def search(start: int, stop: int) -> None:
        products, own = aligned(len(centres), BLOCK), np.zeros(BLOCK, np.float32)
        best, numbers = aligned(2, shape[1], LANES)
        for first in range(start, stop, BLOCK):
            span = slice(first, first + (size := min(BLOCK, stop - first)))
            np.matmul(centres, points[span].T, out=products[:, :size])
            products[:, size:], own[:size] = 0, lengths[span] * kept
            block = Nearest(found.centres[span], found.squares[span])
            _select(products, own, offsets, factors, best, numbers, block)

    blocks = 1 + 2**27 // (BLOCK * (len(centres) + 64) * points.shape[1])
    map_chunks(search, len(points), blocks * BLOCK)
    return found


@kernel
def _select(
    products: Matrix32,
    lengths: Floats32,
    offsets: Floats32,
    factors: Floats32,
    best: Matrix32,
    numbers: Matrix32,
    found: Nearest,
) -> None:
    """Fills `found` for one block of rows, by an insertion sort in each lane."""
    for first in range(0, len(found.centres), LANES):
        for place in range(len(best)):
            store(best, place * LANES, splat(np.float32(np.inf)))
            store(numbers, place * LANES, splat(np.float32(0)))
        for centre in range(len(products)):
            product, number = load(products[centre], first), splat(np.float32(centre))
            value = load(lengths, first) + splat(offsets[centre]) - (product + product)
            value = value * splat(factors[centre])
            if at_most(value, load(best[-1], 0)):
                for at in range(0, best.size, LANES):
                    held, its_number = load(best, at), load(numbers, at)
                    store(best, at, minimum(value, held))
                    store(numbers, at, where_less(value, held, number, its_number))
                    number = where_less(value, held, its_number, number)
                    value = maximum(value, held)
        for lane in range(min(LANES, len(found.centres) - first)):
            for place in range(len(best)):
                found.centres[first + lane, place] = winner = np.uint32(numbers[place, lane])
                found.squares[first + lane, place] = best[place, lane] / factors[winner]
