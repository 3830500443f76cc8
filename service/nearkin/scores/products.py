"""Euclidean distances between wide rows, from float32 matrix products, to about seven digits.

A product loses digits where two rows lie close together, far from the origin. Such a pair is
measured again from its float64 differences, so copies stay at distance 0.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Floats32, Ints, Matrix, Matrix32
from nearkin.kernels.jit import inline
from nearkin.runtime.threads import map_chunks
from nearkin.search.metrics import EUCLIDEAN, Metric, lanewise_squared_distance

_TINY = 1e-24  # below this squared distance, products may have underflowed
_SAMPLE = 128


class Factors(NamedTuple):
    """Holds rows that are centred, scaled to at most 1 and rounded to float32."""

    points: Matrix32
    squares: Floats  # their squared norms
    limits: Floats  # a squared distance below the sum of two of these is measured again
    unit: float  # the distance that 1 stands for


NO_FACTORS = Factors(np.empty((0, 0), np.float32), np.empty(0), np.empty(0), 0.0)


def factors_of(rows: Matrix, metric: Metric, sizes: Ints) -> Factors:
    """Prepares rows for matrix products, or gives `NO_FACTORS` if those would save no time.

    `sizes` has the size of each row's cluster. The errors of a small one do not average out.
    """
    count, width = rows.shape
    if metric.formula.code != EUCLIDEAN or metric.whitening is not None or min(rows.shape) < 256:
        return NO_FACTORS
    origin = rows[:: -(-count // _SAMPLE)].mean(axis=0)
    step = 1 + 2**17 // width
    tops = map_chunks(lambda a, b: max(rows[a:b].max(), -rows[a:b].min()), count, step)
    unit = 2.0 ** max(math.frexp(max(tops))[1] + 1, -1000)
    points, squares = np.empty(rows.shape, np.float32), np.empty(count)

    def fill(start: int, stop: int) -> None:
        some = points[start:stop]
        np.multiply(rows[start:stop] - origin, 1 / unit, out=some, casting="same_kind")
        exact = some.astype(np.float64)
        squares[start:stop] = np.vecdot(exact, exact)

    map_chunks(fill, count, step)
    limits = squares / np.sqrt(np.minimum(sizes, 64)) + _TINY
    drawn = np.random.default_rng(0).choice(count, _SAMPLE, replace=False)
    norms = squares[drawn, None] + squares[drawn]
    close = norms - 2 * points[drawn] @ points[drawn].T <= limits[drawn, None] + limits[drawn]
    return Factors(points, squares, limits, unit) if close.mean() < 0.1 else NO_FACTORS


@inline
def fill_from_products(
    factors: Factors, rows: Matrix, row: int, dots: Floats32, first: int, out: Floats
) -> None:
    """Turns a row's products with those from `first` on into its distances to them."""
    own, others = factors.squares[row], factors.squares[first : first + len(dots)]
    limit, limits = factors.limits[row], factors.limits[first : first + len(dots)]
    for column in range(len(dots)):
        squared = own + others[column] - 2.0 * dots[column]
        sure = squared > limit + limits[column]
        out[column] = math.sqrt(squared) * factors.unit if sure else -1.0
    for column in range(len(dots)):
        if out[column] < 0:
            out[column] = math.sqrt(lanewise_squared_distance(rows[row], rows[first + column]))
