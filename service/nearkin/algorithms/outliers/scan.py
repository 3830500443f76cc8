"""Averages the smallest distances to a few rows by measuring them all, in float32.

It is for a count that is a good share of the rows, where a tree rules nothing out and a heap is
slow.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Cube32, Floats, Floats32, Matrix, Matrix32, aligned
from nearkin.kernels.jit import inline, kernel, reordered
from nearkin.kernels.lanes import (
    LANES,
    at_most,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
)
from nearkin.kernels.masks import first_lane, lane_count, without_first
from nearkin.search import metrics
from nearkin.search.metrics import EARTH_RADIUS, Metric
from nearkin.search.norms import BLOCK, L2, add_columns, per_norm, tiles_of
from nearkin.search.sketch import DistanceBounds, Sketch, Sketcher

_TOLERANCE = 1e-4  # of a mean
_GROUP = 8  # queries that share a block of a tile while it is in the first-level cache


class Scan(NamedTuple):
    """Holds the sketches of some rows in tiles, whose spare lanes are infinitely far."""

    sketcher: Sketcher
    tiles: Cube32

    @classmethod
    def of(cls, rows: Matrix, metric: Metric) -> "Scan | None":
        """Lays out the rows, or gives None if the norms of sketches only bound this metric."""
        sketcher = Sketcher.learn(metric, rows, project=False)
        if not sketcher.distance_bounds.two_sided:
            return None
        return cls(sketcher, tiles_of(sketcher.sketch(rows).points, np.inf))

    def mean_distances(self, queries: Matrix, count: int) -> Floats:
        """Averages each query's distances to its `count` nearest rows, without one that it equals.

        A mean is NaN where rounding may have changed it by more than the tolerance.
        """
        sums, means = aligned(_GROUP, len(self.tiles) * LANES), np.empty(len(queries))
        terms, least = self.sketcher.distance_bounds, np.empty(count + 1, np.float32)
        _scan(terms, self.tiles, self.sketcher.sketch(queries), sums, least, means)
        return means


@kernel
def _scan(
    terms: DistanceBounds,
    tiles: Cube32,
    sketch: Sketch,
    sums: Matrix32,
    least: Floats32,
    means: Floats,
) -> None:
    count = len(least) - 1
    for start in range(0, len(means), len(sums)):
        group = sketch.points[start : start + len(sums)]
        _measure(terms.norm, tiles, group, sums)
        for member in range(len(group)):
            error = sketch.error_bounds[start + member]
            taken = _select(sums[member], error * error if terms.norm == L2 else error, least)
            norms, distances = _totals(terms, least[:taken])
            means[start + member] = (
                distances / count if count * error <= _TOLERANCE * norms else np.nan
            )


@per_norm
def _measure(norm: int, tiles: Cube32, points: Matrix32, sums: Matrix32) -> None:
    """Sets each row of `sums` to the unfinished norms from that point to all rows of the tiles."""
    for tile in range(len(tiles)):
        for start in range(0, points.shape[1], BLOCK):
            block = tiles[tile, start : start + BLOCK]
            for point in range(len(points)):
                at = point * sums.shape[1] + tile * LANES
                partial = load(sums, at) if start else splat(np.float32(0))
                store(sums, at, add_columns(norm, partial, block, points[point, start:]))


@inline
def _select(sums: Floats32, zero: float, least: Floats32) -> int:
    """Puts the smallest sums in `least`, whose last place is used only if one is at most `zero`.

    It bisects for a bound that just so many are under, and returns their count. The bits of a float
    order as its size does, so the bisection ends even where sums tie.
    """
    first = second = splat(np.float32(np.inf))  # the two smallest in each lane
    for at in range(0, len(sums), LANES):
        second = minimum(second, maximum(first, load(sums, at)))
        first = minimum(first, load(sums, at))
    wanted = len(least) if smallest(first) <= zero else len(least) - 1
    enough = largest(second) if wanted <= 2 * LANES else np.float32(np.inf)
    low = np.int64(np.float32(smallest(first)).view(np.int32)) - 1  # too few are at most this
    high, count = np.int64(np.float32(enough).view(np.int32)), 0
    while high - low > 1 and count != wanted:
        middle, count = (low + high) >> 1, 0
        for at in range(0, len(sums), LANES):
            count += lane_count(at_most(load(sums, at), splat(_float_of(middle))))
        low, high = (middle, high) if count <= wanted else (low, middle)
    filled = 0
    for at in range(0, len(sums), LANES):
        lanes = at_most(load(sums, at), splat(_float_of(low)))
        while lanes:
            least[np.uint64(filled)] = sums[np.uint64(at + first_lane(lanes))]
            lanes, filled = without_first(lanes), filled + 1
    for rest in range(filled, wanted):  # these tie
        least[rest] = _float_of(high)
    return wanted


@reordered
@inline
def _totals(terms: DistanceBounds, sums: Floats32) -> tuple[float, float]:
    """Adds up the norms that these sums stand for, and the distances."""
    norms = squares = arcs = 0.0
    for at in range(len(sums)):
        norms += math.sqrt(sums[at]) if terms.norm == L2 else sums[at]
        squares += sums[at]
    if terms.code == metrics.COSINE or terms.code == metrics.CORRELATION:
        return norms, squares / terms.scale / terms.scale / 2
    if terms.code != metrics.HAVERSINE:
        return norms, norms / terms.scale
    for at in range(len(sums)):
        arcs += math.asin(min(math.sqrt(sums[at]) / terms.scale / 2, 1.0))
    return norms, 2 * EARTH_RADIUS * arcs


@inline
def _float_of(bits: np.int64) -> np.float32:
    return np.int32(bits).view(np.float32)
