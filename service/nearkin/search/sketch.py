"""Rows rounded to float32, to rule pairs out at vector speed. A sketch never decides a result.

The invariant: if two rows are within a distance, the norm of their sketches is within
`outer_bound` of it. The allowance for rounding depends on the asking row alone, so an outlier
elsewhere in the table does not loosen it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Floats32, Matrix, Matrix32
from nearkin.kernels.jit import inline, kernel, reordered
from nearkin.lazy import lazy
from nearkin.runtime.threads import map_chunks
from nearkin.search import metrics
from nearkin.search.embedding import embed, norm_at, norm_of
from nearkin.search.metrics import Metric
from nearkin.search.norms import GAP_COUNT, L1, L2, LARGEST_GAP, UNBOUNDED, measure
from nearkin.search.projection import find_directions, spaced_sample
from nearkin.search.quantisation import GUIDE, Packer, measure_packed

_CLAMP = 1e15  # squares of gaps stay finite in float32; clamping only brings points closer
_ROUNDING = 2.0**-24


class Gauge(NamedTuple):
    """Turns a distance into a bound on the norm of sketches."""

    code: int
    norm: int
    width: int
    scale: float
    margin: float  # the relative error of a float32 sum, and more
    faithful: bool  # a small norm also proves a small distance
    allowance: int  # that of the packer, or 0 if sketches are not packed


class Sketch(NamedTuple):
    points: Matrix32
    slack: Floats32  # how far rounding may have moved a point and its neighbour apart


@dataclass(frozen=True)
class Sketcher:
    metric: Metric
    gauge: Gauge
    origin: Floats
    scale: float
    axes: Matrix | None
    packer: Packer | None

    @classmethod
    def learn(cls, metric: Metric, rows: Matrix, *, project: bool = True) -> "Sketcher":
        """Centres and scales by medians, which outliers do not move."""
        formula, width = metric.formula, rows.shape[1]
        norm = norm_of(formula)
        sample = embed(metric, spaced_sample(rows, 63))
        origin = np.sort(sample, axis=0)[len(sample) // 2].copy()
        offsets = sample - origin
        axes = packer = None
        if metric.whitening is not None:
            axes = np.ascontiguousarray(metric.whitening.T)
            offsets = offsets @ axes
        elif project and norm == L2:
            axes, packer = _narrowing(metric, rows, origin)
        sizes = np.sort(np.abs(offsets[offsets != 0]))
        scale = 2.0 ** -max(math.frexp(sizes[len(sizes) // 2])[1], -500) if len(sizes) else 1.0

        stretch = 1.0 if norm == GAP_COUNT else scale
        if formula.code == metrics.MINKOWSKI:
            power = {L1: 1, L2: 2, LARGEST_GAP: math.inf}[norm]
            stretch *= width ** max(1 / power - 1 / formula.p, 0)
        loose = formula.code in (metrics.MINKOWSKI, metrics.HAMMING, metrics.JACCARD)
        shrinks = packer is not None or (axes is not None and metric.whitening is None)
        margin, allowance = (width + 16) * 2 * _ROUNDING, packer.allowance if packer else 0
        gauge = Gauge(formula.code, norm, width, stretch, margin, not (loose or shrinks), allowance)
        return cls(metric, gauge, origin, scale, axes, packer)

    @property
    def plain_columns(self) -> int:
        """The columns of a sketch that hold coordinates in float32. They come first."""
        if self.packer:
            return GUIDE
        return len(self.origin) if self.axes is None else self.axes.shape[1]

    def sketch(self, rows: Matrix) -> Sketch:
        width = self.packer.words if self.packer else self.plain_columns
        points, slack = np.empty((len(rows), width), np.float32), np.empty(len(rows), np.float32)

        def sketch_chunk(start: int, stop: int) -> None:
            span = slice(start, stop)
            self._fill(embed(self.metric, rows[span]), points[span], slack[span])

        map_chunks(sketch_chunk, len(rows), 16 + 2**16 // rows.shape[1])
        return Sketch(points, slack)

    def _fill(self, rows: Matrix, points: Matrix32, slack: Floats32) -> None:
        if self.packer:
            rounded = np.empty(rows.shape, np.float32)
            _round(L2, rows, self.origin, self.scale, rounded, slack)
            self.packer.pack(rounded, points, slack)
        elif self.axes is None:
            _round(self.gauge.norm, rows, self.origin, self.scale, points, slack)
        else:
            offsets, drift = np.empty_like(rows), np.empty(len(rows))
            _centre(rows, self.origin, self._gains, offsets, drift)
            _round(L2, offsets @ self.axes, np.zeros(points.shape[1]), self.scale, points, slack)
            slack += drift

    @lazy
    def _gains(self) -> Floats:
        assert self.axes is not None
        gains: Floats = np.abs(self.axes).sum(axis=1)
        return gains * (self.scale * (len(self.origin) + 2) * 2.0**-50)


def _narrowing(metric: Metric, rows: Matrix, origin: Floats) -> tuple[Matrix | None, Packer | None]:
    """The axes to project wide rows on, or a packer for them, or neither: whichever is fastest."""
    if (found := find_directions(metric, rows, origin)) is None:
        return None, None
    packer = Packer.of(found.axes)
    if found.cost > 0.3 and 10 * packer.blur < found.closeness:
        return None, packer
    return np.ascontiguousarray(found.axes[:, : found.kept]) if found.cost < 0.6 else None, None


@inline
def measure_tile(
    gauge: Gauge, tile: Matrix32, packet: Matrix32, asking: int, bounds: Floats32, sums: Matrix32
) -> int:
    """`norms.measure`, for sketches of either kind."""
    if gauge.allowance:
        return measure_packed(gauge.allowance, tile, packet, asking, bounds, sums)
    return measure(gauge.norm, tile, packet, asking, bounds, sums)


@inline
def outer_bound(gauge: Gauge, distance: float, slack: float) -> float:
    """No row within `distance` has a larger sum."""
    norm = norm_at(gauge.code, distance, gauge.width, 1.0) * gauge.scale
    bound = (norm + slack) * (1 + gauge.margin)
    bound = bound * bound if gauge.norm == L2 else bound
    return bound if bound < UNBOUNDED else UNBOUNDED


@inline
def inner_bound(gauge: Gauge, distance: float, slack: float) -> float:
    """Every row with at most this sum is within `distance`; -inf if no sum proves that."""
    norm = norm_at(gauge.code, distance, gauge.width, -1.0) * gauge.scale
    bound = (norm if norm < _CLAMP / 100 else _CLAMP / 100) * (1 - gauge.margin) - slack
    if not (gauge.faithful and bound > 0):
        return -math.inf
    return bound * bound if gauge.norm == L2 else bound


@kernel
def _centre(rows: Matrix, origin: Floats, gains: Floats, offsets: Matrix, drift: Floats) -> None:
    """Also bounds the rounding of the product to come, which a short result would not reveal."""
    for row in range(len(rows)):
        bound = _subtract(rows[row], origin, gains, offsets[row])
        drift[row] = bound if bound < _CLAMP else np.inf


@reordered
@inline
def _subtract(row: Floats, origin: Floats, gains: Floats, offset: Floats) -> float:
    total = 0.0
    for column in range(len(row)):
        offset[column] = gap = row[column] - origin[column]
        total += abs(gap) * gains[column]
    return total


@kernel
def _round(
    norm: int, rows: Matrix, origin: Floats, scale: float, points: Matrix32, slack: Floats32
) -> None:
    width = len(origin)
    # The largest coordinate, times this, is at least the norm of the point.
    spread = width if norm == L1 else math.sqrt(width) if norm == L2 else 1.0
    for row in range(len(rows)):
        values, point = rows[row], points[row]
        top = np.int32(0)  # the bits of a float order as its size does, and integers vectorise
        for column in range(width):
            value = (values[column] - origin[column]) * scale
            value = value if value < _CLAMP else _CLAMP
            rounded = np.float32(value if value > -_CLAMP else -_CLAMP)
            point[column] = rounded
            top = max(top, np.float32(abs(rounded)).view(np.int32))
        size = np.int32(top).view(np.float32)
        allowance = 3 * _ROUNDING * spread * size + 1e-17 if size < _CLAMP / 10 else np.inf
        slack[row] = 0.5 if norm == GAP_COUNT else allowance
