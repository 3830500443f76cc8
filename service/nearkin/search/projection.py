"""Finds the few directions, if there are any, along which wide rows tell their neighbours apart.

Distances only shrink in a projection, so a search may filter in it and lose no neighbour.
"""

import numpy as np

from nearkin.arrays import Floats, Matrix, Matrix32
from nearkin.search.embedding import embed
from nearkin.search.metrics import Metric

_SAMPLE, _PROBES = 2048, 48
_WIDTHS = (4, 8, 12, 16, 24, 32, 48, 64)
_EXACT_COST = 48  # measuring a row exactly, over filtering it at full width


def spaced_sample(rows: Matrix, count: int) -> Matrix:
    """Up to `count` distinct rows from all over the table, in step with no period that it has."""
    if len(rows) <= count:
        return rows
    steps = np.arange(count)
    stride = len(rows) // count
    return rows[steps * len(rows) // count + (steps * 0.6180339887 % 1 * stride).astype(np.int64)]


def principal_axes(metric: Metric, rows: Matrix, origin: Floats) -> Matrix | None:
    """The orthonormal axes that make a search cheapest, or None if all the columns do."""
    width = rows.shape[1]
    if width < 24 or len(rows) < 2 * _SAMPLE:
        return None
    sample = embed(metric, spaced_sample(rows, _SAMPLE)) - origin
    lengths = np.sqrt(np.einsum("ij,ij->i", sample, sample))
    if not (typical := np.median(lengths)):
        return None
    # Far rows are pulled in, so that they neither take the axes nor overflow float32.
    points = (sample / np.maximum(lengths, 4 * typical)[:, None]).astype(np.float32)
    axes = _leading_axes(points[1::4], min(_WIDTHS[-1], width // 2))

    nearest = _probe_distances(points).min(axis=1, keepdims=True)
    projected = points @ axes.astype(np.float32)
    costs = {
        kept: kept / width + _EXACT_COST * np.mean(_probe_distances(projected[:, :kept]) <= nearest)
        for kept in _WIDTHS
        if kept <= axes.shape[1]
    }
    best = min(costs, key=costs.__getitem__)
    return np.ascontiguousarray(axes[:, :best]) if costs[best] < 0.6 else None


def _leading_axes(points: Matrix32, count: int) -> Matrix:
    """A randomised principal component analysis (Halko, Martinsson and Tropp 2011)."""
    mixed = np.random.default_rng(0).standard_normal((len(points), count), np.float32)
    basis = np.linalg.qr((points.T @ (points @ (points.T @ mixed))).astype(np.float64))[0]
    along = points @ basis
    return basis @ np.linalg.eigh(along.T @ along)[1][:, ::-1]


def _probe_distances(points: Matrix32) -> Matrix32:
    """Squared, from a few of the points (none that the axes were learnt on) to all the others."""
    probes = np.arange(_PROBES) * (len(points) // _PROBES // 4 * 4)
    squares = np.einsum("ij,ij->i", points, points)
    table: Matrix32 = squares[probes, None] + squares - 2 * (points[probes] @ points.T)
    table[np.arange(_PROBES), probes] = np.inf
    return table
