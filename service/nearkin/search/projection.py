"""Finds the few directions, if there are any, along which wide rows tell their neighbours apart.

Distances only shrink in a projection, so a search may filter in it and lose no neighbour.
"""

from operator import itemgetter
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix, Matrix32
from nearkin.search.embedding import embed
from nearkin.search.metrics import Metric
from nearkin.search.quantisation import PCA_PREFIX

_PROBES = 64
_FEW, _MANY = (4, 8, 12, 16, 24, 32), (48, 64, 96, 128, 192, 256)
_EXACT_COST = 24  # measuring a row exactly, over filtering it at full width


def spaced_sample(rows: Matrix, count: int) -> Matrix:
    """Picks up to `count` rows from all over the table, in step with no period that it has."""
    if len(rows) <= count:
        return rows
    steps = np.arange(count)
    stride = len(rows) // count
    return rows[steps * len(rows) // count + (steps * 0.6180339887 % 1 * stride).astype(np.int64)]


class Directions(NamedTuple):
    """Describes the principal axes of a sample, and how well a search could filter on them."""

    axes: Matrix  # orthonormal, by falling variance
    kept: int  # how many of them make a search cheapest
    cost: float  # of that search, as a share of one on all columns
    variance: float  # the share of it that lies along all the axes
    closeness: float  # for the more crowded rows: squared distance to another over squared length


def find_directions(metric: Metric, rows: Matrix, origin: Floats) -> Directions | None:
    """Estimates the principal axes of wide rows. Returns None if the table is too small to gain."""
    if rows.shape[1] < 24 or len(rows) < 4096:
        return None
    found = _evaluate_axes(metric, rows, 1024, origin, _FEW)
    many = tuple(kept for kept in _MANY if 4 * kept <= rows.shape[1])
    # If a few axes hold little more than an even share of the variance, many will not do either.
    if many and found and found.cost > 0.2 and found.variance * rows.shape[1] > 3 * _FEW[-1]:
        more = _evaluate_axes(metric, rows, 2048, origin, many)
        if more:  # whose axes are better, even if fewer of them are enough
            kept, cost = min((found.kept, found.cost), (more.kept, more.cost), key=itemgetter(1))
            return more._replace(kept=kept, cost=cost)
    return found


def _evaluate_axes(
    metric: Metric, rows: Matrix, count: int, origin: Floats, widths: tuple[int, ...]
) -> Directions | None:
    """Finds the axes of a sample of `count` rows, and which of `widths` makes a search cheapest."""
    width = rows.shape[1]
    widths = tuple(kept for kept in widths if 2 * kept <= width)
    offsets = embed(metric, spaced_sample(rows, count))  # a copy, as `rows` are more
    offsets -= origin
    lengths = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
    if not (typical := np.median(lengths)):
        return None
    # Far rows are pulled in, so that they neither take the axes nor overflow float32.
    offsets *= 1 / np.maximum(lengths, 4 * typical)[:, None]
    train, held_out = offsets[::2].astype(np.float32), offsets[1::2].astype(np.float32)
    axes = _leading_axes(train, max(widths[-1], PCA_PREFIX))
    projected = held_out @ axes.astype(np.float32)
    probes = np.arange(_PROBES) * (len(held_out) // _PROBES)
    nearest = _probe_distances(held_out, probes).min(axis=1)
    # Slightly inside the nearest row, which itself, like its ties, passes any filter.
    cutoff = nearest[:, None] * np.float32(0.99)
    passing = [np.mean(_probe_distances(projected[:, :kept], probes) < cutoff) for kept in widths]
    costs = np.array(widths) / width + _EXACT_COST * np.array(passing)
    squares = np.vecdot(held_out, held_out) + 1e-20
    variance = np.vecdot(projected, projected).sum() / squares.sum()
    closeness = np.quantile(nearest / squares[probes], 0.04)
    best = widths[costs.argmin()]
    return Directions(axes, best, float(costs.min()), float(variance), float(closeness))


def _leading_axes(points: Matrix32, count: int) -> Matrix:
    """Finds principal axes by randomised PCA (Halko, Martinsson and Tropp 2011)."""
    mixed = np.random.default_rng(0).standard_normal((len(points), count), np.float32)
    basis = np.linalg.qr((points.T @ (points @ (points.T @ mixed))).astype(np.float64))[0]
    along = (points @ basis.astype(np.float32)).astype(np.float64)
    axes: Matrix = basis @ np.linalg.eigh(along.T @ along)[1][:, ::-1]
    return axes


def _probe_distances(points: Matrix32, probes: Ints) -> Matrix32:
    """Computes the squared distances from a few of the points to all the others."""
    squares = np.einsum("ij,ij->i", points, points)
    table: Matrix32 = squares[probes, None] + squares - 2 * (points[probes] @ points.T)
    table[np.arange(_PROBES), probes] = np.inf
    return table
