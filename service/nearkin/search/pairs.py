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
from nearkin.kernels.transfer import prefetch
from nearkin.runtime.threads import map_chunks
from nearkin.search import metrics
from nearkin.search.embedding import embed, norm_of
from nearkin.search.metrics import EARTH_RADIUS, Formula, Metric
from nearkin.search.norms import BLOCK, L2, L_INF, add_columns, per_norm, tiles_of


class Pairs(NamedTuple):
    """Holds rows in the layout from which `fill_distances` measures any pair."""

    formula: Formula
    norm: int
    points: Matrix  # the rows, transformed for the metric
    tiles: Cube  # the same, 32 to a tile and column by column; spare lanes are 0


def pairs_of(metric: Metric, rows: Matrix) -> Pairs:
    """Lays out rows for `fill_distances`. The result takes up to twice their memory."""
    if metric.whitening is not None:
        points = _whitened(rows, metric.whitening)
    elif metric.name == "jaccard":
        points = np.column_stack([rows != 0, np.count_nonzero(rows, axis=1).astype(np.float64)])
    else:
        points = embed(metric, rows)
    norm = L_INF if metric.formula.code == metrics.MINKOWSKI else norm_of(metric.formula)
    return Pairs(metric.formula, norm, points, tiles_of(points))


def padded(values: Floats, spare: float) -> Floats:
    """Extends a value for each row to whole vectors, with `spare` in the further lanes."""
    return np.concatenate([values, np.full(-len(values) % LANES64, float(spare))])


def _whitened(rows: Matrix, whitening: Matrix) -> Matrix:
    middle, points = np.median(rows, axis=0), np.empty((len(rows), len(whitening)))

    def whiten(start: int, stop: int) -> None:
        # Not BLAS, whose rounding depends on a row's position: copies must stay at distance 0.
        np.einsum("ij,kj->ik", rows[start:stop] - middle, whitening, out=points[start:stop])

    map_chunks(whiten, len(rows), 1 + 2**22 // whitening.size)
    return points


@inline
def fill_distances(pairs: Pairs, row: int, start: int, stop: int, out: Floats) -> None:
    """Sets `out[i]` to the distance from `row` to row `start + i`.

    `start` is a multiple of 32, and `out` has room for `stop - start` rounded up to one.
    """
    fill_many(pairs, pairs.points[row : row + 1], start, stop, out, 0)


@subroutine
def fill_many(
    pairs: Pairs, points: Matrix, start: int, stop: int, out: Floats, stride: int
) -> None:
    """Does `fill_distances` for several of `pairs.points`, with results `stride` apart in `out`.

    They all meet one block of a tile while it is in the first-level cache.
    """
    for first in range(start, stop, LANES64):
        tile, sums = pairs.tiles[first // LANES64], out[first - start :]
        for left in range(0, len(tile), BLOCK):
            _add_block(pairs.norm, tile[left : left + BLOCK], points, left, sums, stride)
        for slot in range(len(points)):
            distances = _finish(pairs, load(sums, slot * stride), tile, points[slot])
            store(sums, slot * stride, distances)
    for slot in range(len(points) if pairs.formula.code == metrics.HAVERSINE else 0):
        chords = out[slot * stride : slot * stride + stop - start]
        for other, chord in enumerate(chords):
            chords[other] = 2 * EARTH_RADIUS * math.asin(chord / 2 if chord < 2 else 1.0)


@per_norm
def _add_block(
    norm: int, block: Matrix, points: Matrix, left: int, sums: Floats, stride: int
) -> None:
    for slot in range(len(points)):
        point = points[slot, left:]
        for line in range(4 if len(block) == BLOCK else 0):  # of the next block
            prefetch(block, block.size + 8 * (4 * slot + line))
            prefetch(point, BLOCK + 8 * line)
        partial = load(sums, slot * stride) if left else splat(0.0)
        store(sums, slot * stride, add_columns(norm, partial, block, point))


@inline
def _finish(pairs: Pairs, sums: Lanes, tile: Matrix, point: Floats) -> Lanes:
    """Turns the norms from a point to a tile into the metric's distances."""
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
        # In units of the largest difference, no power overflows.
        shrink, total = splat(1.0) / maximum(sums, splat(1e-300)), splat(0.0)
        for column in range(len(point)):
            diffs = absolute(splat(point[column]) - load(tile, column * LANES64))
            total = total + power(diffs * shrink, pairs.formula.p)
        return sums * power(total, 1 / pairs.formula.p)
    return square_root(sums) if pairs.norm == L2 else sums
