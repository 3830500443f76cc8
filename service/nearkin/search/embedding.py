"""Transforms rows so that each metric becomes a norm of their difference.

Cosine, correlation, Jaccard and haversine put rows on a unit sphere, where the chord grows with the
distance. The others keep the rows as they are; Mahalanobis multiplies by its whitening afterwards.
"""

import math

import numpy as np

from nearkin.arrays import AnyMatrix, Floats, Matrix, Matrix32, widened
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.rows import read_row, readable
from nearkin.runtime.threads import map_chunks
from nearkin.search import metrics
from nearkin.search.metrics import (
    EARTH_RADIUS,
    Formula,
    Metric,
    lanewise_squared_distance,
    total_of,
)
from nearkin.search.norms import L0, L1, L2, L_INF

SPHERICAL = (metrics.COSINE, metrics.CORRELATION, metrics.JACCARD, metrics.HAVERSINE)


def norm_of(formula: Formula) -> int:
    """Chooses the norm by which a search bounds this metric."""
    if formula.code == metrics.MINKOWSKI:  # the norm that is closest to it
        return L1 if formula.p < 4 / 3 else L2 if formula.p <= 4 else L_INF
    norms = {metrics.MANHATTAN: L1, metrics.CHEBYSHEV: L_INF, metrics.HAMMING: L0}
    return norms.get(formula.code, L2)


def embed(metric: Metric, rows: AnyMatrix) -> Matrix:
    """Transforms rows for the metric, into float64. Rows that need neither are not copied."""
    code = metric.formula.code
    if code not in SPHERICAL:
        return widened(rows)
    points = np.empty((len(rows), 3 if code == metrics.HAVERSINE else rows.shape[1]))
    zeros = np.zeros(rows.shape[1])

    def fill(start: int, stop: int) -> None:
        _onto_sphere(code, *readable(rows[start:stop]), zeros, points[start:stop])

    map_chunks(fill, len(rows), 1 + 2**17 // rows.shape[1])
    return points


def embed_if_needed(metric: Metric, rows: AnyMatrix) -> AnyMatrix:
    """Does `embed`, but leaves rows that need no transform as they are, in float32 too."""
    return embed(metric, rows) if metric.formula.code in SPHERICAL else rows


@inline
def norm_at(code: int, distance: float, width: int, rounding: float) -> float:
    """Converts a distance to the norm between embedded rows; for Jaccard, to an upper bound.

    `rounding` is 1 to allow upward for the metric's own rounding error, or -1 downward.
    """
    if code == metrics.COSINE or code == metrics.CORRELATION:
        squared = 2 * distance + rounding * (width + 8) * 2e-15
        return math.sqrt(squared) if squared > 0 else 0.0
    if code == metrics.JACCARD:  # rows with equally many ones are the farthest apart
        return math.sqrt(2 * distance / (2 - distance)) + 1e-14 if distance < 1 else 2.0
    if code == metrics.HAVERSINE:
        half_angle = distance / (2 * EARTH_RADIUS)
        return (2 * math.sin(half_angle) if half_angle < math.pi / 2 else 2.0) + rounding * 1e-14
    return distance * width if code == metrics.HAMMING else distance


@kernel
def _onto_sphere(code: int, rows: Matrix32, spare: Floats, zeros: Floats, points: Matrix) -> None:
    for row in range(len(rows)):
        values, point = read_row(rows, spare, row), points[row]
        if code == metrics.HAVERSINE:
            north, east = math.radians(values[0]), math.radians(values[1])
            point[0] = math.cos(north) * math.cos(east)
            point[1] = math.cos(north) * math.sin(east)
            point[2] = math.sin(north)
            continue
        origin = total_of(values) / len(values) if code == metrics.CORRELATION else 0.0
        for column in range(len(values)):
            value = values[column] - origin
            point[column] = 1.0 if code == metrics.JACCARD and value != 0 else value
        squared = lanewise_squared_distance(point, zeros)
        shrink = 1 / math.sqrt(squared) if squared else 0.0
        for column in range(len(point)):
            point[column] *= shrink
