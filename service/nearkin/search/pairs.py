"""Distances from one row to many, in float64 at vector speed, for work that needs every pair.

They equal `metrics.distance` to the last few bits, are symmetric, and are 0 for identical rows.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Cube, Floats, Matrix
from nearkin.kernels.jit import subroutine
from nearkin.kernels.lanes import LANES64, load, splat, square_root, store
from nearkin.search import metrics
from nearkin.search.embedding import embed, norm_of
from nearkin.search.metrics import EARTH_RADIUS, Formula, Metric, distance
from nearkin.search.norms import L2, accumulate, aligned


class Pairs(NamedTuple):
    formula: Formula
    norm: int
    points: Matrix  # the rows, transformed for the metric
    tiles: Cube  # the same, 32 to a tile and column by column; spare lanes are 0


def pairs_of(metric: Metric, rows: Matrix) -> Pairs:
    """Takes up to twice the memory of the rows."""
    if metric.whitening is not None:
        # Not BLAS, whose rounding depends on a row's place: copies must stay at distance 0.
        points = np.einsum("ij,kj->ik", rows - np.median(rows, axis=0), metric.whitening, order="C")
    else:
        points = rows if metric.name == "jaccard" else embed(metric, rows)
    (full, rest), width = divmod(len(points), LANES64), points.shape[1]
    tiles = aligned(full + bool(rest), width, LANES64, dtype=np.float64)
    tiles[:full] = points[: full * LANES64].reshape(full, LANES64, width).transpose(0, 2, 1)
    tiles[full:] = 0
    tiles[full:, :, :rest] = points[full * LANES64 :].T
    return Pairs(metric.formula, norm_of(metric.formula), points, tiles)


@subroutine
def fill_distances(pairs: Pairs, point: Floats, start: int, stop: int, out: Floats) -> None:
    """Sets `out[i]` to the distance from `point`, one of `pairs.points`, to row `start + i`.

    `start` is a multiple of 32, and `out` has room for `stop - start` rounded up to one.
    """
    code = pairs.formula.code
    if code == metrics.MINKOWSKI or code == metrics.JACCARD:
        for row in range(start, stop):
            out[row - start] = distance(pairs.formula, point, pairs.points[row])
        return
    for first in range(start, stop, LANES64):
        tile, sums = pairs.tiles[first // LANES64], splat(0.0)
        for column in range(len(point)):
            sums = accumulate(pairs.norm, sums, load(tile, column * LANES64) - splat(point[column]))
        if code == metrics.COSINE or code == metrics.CORRELATION:
            sums = sums * splat(0.5)
        elif code == metrics.HAMMING:
            sums = sums / splat(float(len(point)))
        elif pairs.norm == L2:
            sums = square_root(sums)
        store(out, first - start, sums)
    if code == metrics.HAVERSINE:
        for place in range(stop - start):
            out[place] = 2 * EARTH_RADIUS * math.asin(out[place] / 2 if out[place] < 2 else 1.0)
