"""Rows rounded to float32, to rule pairs out at vector speed. A sketch never decides a result.

The invariant: if two rows are within a distance, the norm of their sketches is within
`outer_bound` of it. The error bound for rounding depends on the query alone, so an outlier
elsewhere in the table does not loosen it.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nearkin.arrays import AnyMatrix, Floats, Floats32, Matrix, Matrix32
from nearkin.kernels.jit import inline, kernel, reordered, subroutine
from nearkin.kernels.rows import read_row, readable, words_of
from nearkin.lazy import lazy
from nearkin.runtime.threads import map_chunks
from nearkin.search import metrics
from nearkin.search.embedding import embed, embed_if_needed, norm_at, norm_of
from nearkin.search.metrics import Metric
from nearkin.search.norms import L0, L1, L2, L_INF, UNBOUNDED
from nearkin.search.projection import choose_compression, spaced_sample
from nearkin.search.quantisation import PCA_PREFIX, Codes, Quantiser, padded

_CLAMP = 1e15  # squared differences stay finite in float32; clamping only brings points closer
UNDERFLOW = 1e-150  # below this, a square loses precision even in float64
_ROUNDING = 2.0**-24


class DistanceBounds(NamedTuple):
    """Holds the constants that turn a distance into bounds on the norm between sketches."""

    code: int
    norm: int
    width: int
    scale: float
    relative_error: float  # of a float32 sum, with room to spare
    two_sided: bool  # a small norm also proves a small distance
    codes: Codes
    precise: bool = False  # sketches are float64, as `search.precise` describes


class Sketch(NamedTuple):
    """Holds some rows in float32, each with a bound on its rounding error."""

    points: Matrix32
    error_bounds: Floats32  # how far rounding may have moved a point and its neighbour apart


@dataclass(frozen=True)
class Sketcher:
    """Makes sketches: it centres and scales rows, and may project or quantise wide ones."""

    metric: Metric
    distance_bounds: DistanceBounds
    origin: Floats
    scale: float
    axes: Matrix | None
    quantiser: Quantiser | None

    @classmethod
    def learn(cls, metric: Metric, rows: AnyMatrix, *, project: bool = True) -> "Sketcher":
        """Fits a sketcher to rows. It centres and scales by medians, which outliers do not move."""
        formula, width = metric.formula, rows.shape[1]
        norm = norm_of(formula)
        sample = embed(metric, spaced_sample(rows, 63))
        origin = np.sort(sample, axis=0)[len(sample) // 2].copy()
        offsets = sample - origin
        axes = quantiser = None
        if metric.whitening is not None:
            axes = np.ascontiguousarray(metric.whitening.T)
            offsets = offsets @ axes
        elif project and norm == L2:
            axes, quantiser = choose_compression(metric, rows, origin)
        sizes = np.sort(np.abs(offsets[offsets != 0]))
        scale = 2.0 ** -max(math.frexp(sizes[len(sizes) // 2])[1], -500) if len(sizes) else 1.0

        stretch = 1.0 if norm == L0 else scale
        if formula.code == metrics.MINKOWSKI:
            power = {L1: 1, L2: 2, L_INF: math.inf}[norm]
            stretch *= width ** max(1 / power - 1 / formula.p, 0)
        loose = formula.code in (metrics.MINKOWSKI, metrics.HAMMING, metrics.JACCARD)
        shrinks = quantiser is not None or (axes is not None and metric.whitening is None)
        relative_error = (width + 16) * 2 * _ROUNDING
        codes = quantiser.codes if quantiser else Codes(0, 0)
        distance_bounds = DistanceBounds(
            formula.code, norm, width, stretch, relative_error, not (loose or shrinks), codes
        )
        return cls(metric, distance_bounds, origin, scale, axes, quantiser)

    def made_precise(self) -> "Sketcher":
        """Gives the sketcher that keeps float64, and only transforms rows for the metric."""
        terms, axes = self.distance_bounds, None if self.metric.whitening is None else self.axes
        terms = terms._replace(scale=terms.scale / self.scale, codes=Codes(0, 0), precise=True)
        terms = terms._replace(two_sided=terms.code != metrics.MINKOWSKI)
        return Sketcher(self.metric, terms, self.origin, 1.0, axes, None)

    def made_quantised(self) -> "Sketcher":
        """Gives the sketcher that quantises these plain sketches, for a search with no tree."""
        quantiser = Quantiser.without_axes(len(self.origin))
        terms = self.distance_bounds._replace(codes=quantiser.codes, two_sided=False)
        return replace(self, distance_bounds=terms, quantiser=quantiser)

    @property
    def plain_columns(self) -> int:
        """Counts the leading columns of a sketch that hold plain float32 coordinates."""
        if self.quantiser:
            return PCA_PREFIX
        return len(self.origin) if self.axes is None else self.axes.shape[1]

    def sketch(self, rows: AnyMatrix) -> Sketch:
        """Sketches these rows, which may be training rows or queries."""
        width, precise = self.plain_columns, self.distance_bounds.precise
        if precise and self.axes is None:
            words = words_of(embed(self.metric, rows))
            return Sketch(words, np.zeros(len(rows), np.float32))
        width = self.quantiser.words if self.quantiser else 2 * width if precise else width
        points = np.empty((len(rows), width), np.float32)
        error_bounds = np.empty(len(rows), np.float32)

        def sketch_chunk(start: int, stop: int) -> None:
            span = slice(start, stop)
            self._fill(embed_if_needed(self.metric, rows[span]), points[span], error_bounds[span])

        map_chunks(
            sketch_chunk, len(rows), 16 + (2**18 if self.quantiser else 2**16) // rows.shape[1]
        )
        return Sketch(points, error_bounds)

    def _fill(self, rows: AnyMatrix, points: Matrix32, error_bounds: Floats32) -> None:
        if self.quantiser:
            rounded = np.empty((len(rows), padded(rows.shape[1])), np.float32)
            rounded[:, rows.shape[1] :] = 0
            _round(L2, *readable(rows), self.origin, self.scale, rounded, error_bounds)
            self.quantiser.quantise(rounded, points, error_bounds)
        elif self.axes is None:
            _round(
                self.distance_bounds.norm,
                *readable(rows),
                self.origin,
                self.scale,
                points,
                error_bounds,
            )
        else:
            offsets, drift = np.empty(rows.shape), np.empty(len(rows))
            _centre(*readable(rows), self.origin, self._gains, offsets, drift)
            projected = offsets @ self.axes
            if self.distance_bounds.precise:
                points.view(np.float64)[:], error_bounds[:] = projected, 1e-30
            else:
                _round(
                    L2,
                    *readable(projected),
                    np.zeros(points.shape[1]),
                    self.scale,
                    points,
                    error_bounds,
                )
            error_bounds += drift

    @lazy
    def _gains(self) -> Floats:
        """Bounds the rounding error that a unit in each column adds to a projected point."""
        assert self.axes is not None
        gains: Floats = np.abs(self.axes).sum(axis=1)
        return gains * (self.scale * (len(self.origin) + 2) * 2.0**-50)


@inline
def outer_bound(terms: DistanceBounds, distance: float, error_bound: float) -> float:
    """Returns a sum of sketches that no row within `distance` exceeds."""
    norm = norm_at(terms.code, distance, terms.width, 1.0) * terms.scale
    bound = (norm + error_bound) * (1 + terms.relative_error)
    if terms.precise:
        return _precise_bound(terms.code, terms.norm, distance, bound)
    bound = bound * bound if terms.norm == L2 else bound
    return bound if bound < UNBOUNDED else UNBOUNDED


@subroutine
def _precise_bound(code: int, norm: int, distance: float, widened: float) -> float:
    """Returns the very largest sum within `distance`, if the sum is the metric's own."""
    if code > metrics.CHEBYSHEV:
        return (widened + UNDERFLOW) ** 2 if norm == L2 else widened + UNDERFLOW
    if norm != L2:
        return distance
    total = distance * distance
    while total < math.inf:
        above = np.int64(np.float64(total).view(np.int64) + 1).view(np.float64)
        if math.sqrt(above) > distance:
            break
        total = above
    return total


@inline
def inner_bound(terms: DistanceBounds, distance: float, error_bound: float) -> float:
    """Returns a sum of sketches up to which a row is surely within `distance`, or else -inf."""
    norm = norm_at(terms.code, distance, terms.width, -1.0) * terms.scale
    bound = (norm if norm < _CLAMP / 100 else _CLAMP / 100) * (1 - terms.relative_error)
    bound -= error_bound
    if not (terms.two_sided and bound > UNDERFLOW):
        return -math.inf
    return bound * bound if terms.norm == L2 else bound


@inline
def distance_ceiling(terms: DistanceBounds, norm: float) -> float:
    """Returns a Euclidean, cosine or correlation distance that rows this far apart are within."""
    if norm > _CLAMP / 100:
        return math.inf
    apart = norm / terms.scale * (1 + terms.relative_error)
    return apart if terms.code == metrics.EUCLIDEAN else apart * apart / 2 + terms.width * 4e-15


@kernel
def _centre(
    rows: Matrix32, spare: Floats, origin: Floats, gains: Floats, offsets: Matrix, drift: Floats
) -> None:
    """Subtracts the origin, and bounds in `drift` the rounding of the projection to come."""
    for row in range(len(rows)):
        bound = _subtract(read_row(rows, spare, row), origin, gains, offsets[row])
        drift[row] = bound if bound < _CLAMP else np.inf


@reordered
@inline
def _subtract(row: Floats, origin: Floats, gains: Floats, offset: Floats) -> float:
    total = 0.0
    for column in range(len(row)):
        offset[column] = diff = row[column] - origin[column]
        total += abs(diff) * gains[column]
    return total


@kernel
def _round(
    norm: int,
    rows: Matrix32,
    spare: Floats,
    origin: Floats,
    scale: float,
    points: Matrix32,
    error_bounds: Floats32,
) -> None:
    """Centres, scales and rounds rows into `points`, and bounds each one's rounding error."""
    width = len(origin)
    # The largest coordinate, times this, is at least the norm of the point.
    factor = width if norm == L1 else math.sqrt(width) if norm == L2 else 1.0
    for row in range(len(rows)):
        values, point = read_row(rows, spare, row), points[row]
        top = np.int32(0)  # the bits of a float order as its size does, and integers vectorise
        for column in range(width):
            value = (values[column] - origin[column]) * scale
            value = value if value < _CLAMP else _CLAMP
            rounded = np.float32(value if value > -_CLAMP else -_CLAMP)
            point[column] = rounded
            top = max(top, np.float32(abs(rounded)).view(np.int32))
        size = np.int32(top).view(np.float32)
        error = 3 * _ROUNDING * factor * size + 1e-17 if size < _CLAMP / 10 else np.inf
        error_bounds[row] = 0.5 if norm == L0 else error
