"""Finds the few directions, if there are any, along which wide rows tell their neighbours apart.

Distances only shrink in a projection, so a search may filter in it and lose no neighbour.
"""

import numpy as np

from nearkin.arrays import Floats, Matrix, Matrix32
from nearkin.search.embedding import embed
from nearkin.search.metrics import Metric

_PROBES = 64
_FEW, _MANY = (4, 8, 12, 16, 24, 32), (48, 64, 96, 128, 192, 256)
_EXACT_COST = 24  # measuring a row exactly, over filtering it at full width


def spaced_sample(rows: Matrix, count: int) -> Matrix:
    """Up to `count` distinct rows from all over the table, in step with no period that it has."""
    if len(rows) <= count:
        return rows
    steps = np.arange(count)
    stride = len(rows) // count
    return rows[steps * len(rows) // count + (steps * 0.6180339887 % 1 * stride).astype(np.int64)]


def principal_axes(metric: Metric, rows: Matrix, origin: Floats) -> Matrix | None:
    """The orthonormal axes that make a search cheapest, or None if all the columns do."""
    if rows.shape[1] < 24 or len(rows) < 4096:
        return None
    cost, axes = _cheapest(metric, spaced_sample(rows, 1024), origin, _FEW)
    if cost > 0.2 and rows.shape[1] >= 2 * _MANY[0]:
        more = _cheapest(metric, spaced_sample(rows, 4096), origin, _FEW[-2:] + _MANY)
        cost, axes = min((cost, axes), more, key=lambda choice: choice[0])
    return axes if cost < 0.6 else None


def _cheapest(
    metric: Metric, sample: Matrix, origin: Floats, widths: tuple[int, ...]
) -> tuple[float, Matrix | None]:
    """The cost of a search on the best of these many axes, as a share of one on all columns."""
    width = sample.shape[1]
    widths = tuple(kept for kept in widths if 2 * kept <= width)
    offsets = embed(metric, sample) - origin
    lengths = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
    if not (typical := np.median(lengths)):
        return 1.0, None
    # Far rows are pulled in, so that they neither take the axes nor overflow float32.
    offsets /= np.maximum(lengths, 4 * typical)[:, None]
    seen, unseen = offsets[::2].astype(np.float32), offsets[1::2].astype(np.float32)
    axes = _leading_axes(seen, widths[-1])
    projected = unseen @ axes.astype(np.float32)
    # Slightly inside the nearest row, which itself, like its ties, passes any filter.
    reach = _probe_distances(unseen).min(axis=1, keepdims=True) * np.float32(0.99)
    costs = {
        kept: kept / width + _EXACT_COST * np.mean(_probe_distances(projected[:, :kept]) < reach)
        for kept in widths
    }
    best = min(costs, key=costs.__getitem__)
    return float(costs[best]), np.ascontiguousarray(axes[:, :best])


def _leading_axes(points: Matrix32, count: int) -> Matrix:
    """A randomised principal component analysis (Halko, Martinsson and Tropp 2011)."""
    mixed = np.random.default_rng(0).standard_normal((len(points), count), np.float32)
    basis = np.linalg.qr((points.T @ (points @ (points.T @ mixed))).astype(np.float64))[0]
    along = points @ basis
    axes: Matrix = basis @ np.linalg.eigh(along.T @ along)[1][:, ::-1]
    return axes


def _probe_distances(points: Matrix32) -> Matrix32:
    """Squared, from a few of the points to all the others."""
    probes = np.arange(_PROBES) * (len(points) // _PROBES)
    squares = np.einsum("ij,ij->i", points, points)
    table: Matrix32 = squares[probes, None] + squares - 2 * (points[probes] @ points.T)
    table[np.arange(_PROBES), probes] = np.inf
    return table
