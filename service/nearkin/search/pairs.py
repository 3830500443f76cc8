"""Distances from one row to many, in float64 at vector speed, for work that needs every pair.

They equal `metrics.distance` to the last few bits, are symmetric, and are 0 for identical rows.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Cube, Floats, Matrix
from nearkin.kernels.jit import inline, subroutine
from nearkin.kernels.lanes import LANES64, Lanes, absolute, load, maximum, splat, square_root, store
from nearkin.kernels.powers import power
from nearkin.search import metrics
from nearkin.search.embedding import embed, norm_of
from nearkin.search.metrics import EARTH_RADIUS, Formula, Metric
from nearkin.search.norms import L2, LARGEST_GAP, add_gaps, aligned, per_norm

_add_gaps = per_norm(add_gaps.py_func)  # type: ignore[attr-defined]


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
    elif metric.name == "jaccard":
        points = np.column_stack([rows != 0, np.count_nonzero(rows, axis=1).astype(np.float64)])
    else:
        points = embed(metric, rows)
    (full, rest), width = divmod(len(points), LANES64), points.shape[1]
    tiles = aligned(full + bool(rest), width, LANES64, dtype=np.float64)
    tiles[:full] = points[: full * LANES64].reshape(full, LANES64, width).transpose(0, 2, 1)
    tiles[full:] = 0
    tiles[full:, :, :rest] = points[full * LANES64 :].T
    norm = LARGEST_GAP if metric.formula.code == metrics.MINKOWSKI else norm_of(metric.formula)
    return Pairs(metric.formula, norm, points, tiles)


@inline
def fill_distances(pairs: Pairs, point: Floats, start: int, stop: int, out: Floats) -> None:
    """Sets `out[i]` to the distance from `point`, one of `pairs.points`, to row `start + i`.

    `start` is a multiple of 32, and `out` has room for `stop - start` rounded up to one.
    """
    fill_part(pairs, point, start, stop, 0, len(point), out)


@subroutine
def fill_part(
    pairs: Pairs, point: Floats, start: int, stop: int, left: int, right: int, out: Floats
) -> None:
    """`fill_distances` in steps, from column `left` to `right`; `out` carries the sums between.

    Many points can so meet one part of a wide tile while it is in the first-level cache.
    """
    code = pairs.formula.code
    for first in range(start, stop, LANES64):
        tile = pairs.tiles[first // LANES64]
        sums = load(out, first - start) if left else splat(0.0)
        sums = _add_gaps(pairs.norm, sums, tile[left:right], point[left:right])
        if right == len(point):
            sums = _finish(pairs, sums, tile, point)
        store(out, first - start, sums)
    if code == metrics.HAVERSINE and right == len(point):
        for place in range(stop - start):
            out[place] = 2 * EARTH_RADIUS * math.asin(out[place] / 2 if out[place] < 2 else 1.0)


@inline
def _finish(pairs: Pairs, sums: Lanes, tile: Matrix, point: Floats) -> Lanes:
    code = pairs.formula.code
    if code == metrics.COSINE or code == metrics.CORRELATION:
        return sums * splat(0.5)
    if code == metrics.HAMMING:
        return sums / splat(float(len(point)))
    if code == metrics.JACCARD:
        # The last column counts a row's ones, and has added to the sum like any other.
        mine, theirs = splat(point[-1]), load(tile, (len(point) - 1) * LANES64)
        differing = sums - (mine - theirs) * (mine - theirs)
        return (differing + differing) / maximum(mine + theirs + differing, splat(1.0))
    if code == metrics.MINKOWSKI:
        # In units of the largest gap, no power overflows.
        shrink, total = splat(1.0) / maximum(sums, splat(1e-300)), splat(0.0)
        for column in range(len(point)):
            gaps = absolute(splat(point[column]) - load(tile, column * LANES64))
            total = total + power(gaps * shrink, pairs.formula.p)
        return sums * power(total, 1 / pairs.formula.p)
    return square_root(sums) if pairs.norm == L2 else sums
