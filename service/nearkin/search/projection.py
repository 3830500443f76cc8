"""Chooses from a sample how to compress wide rows: project them, quantise them, or neither.

Distances only shrink in a projection, so a search may filter in it and lose no neighbour.
"""

import math

import numpy as np

from nearkin.arrays import AnyMatrix, Floats, Ints, Matrix, widened
from nearkin.runtime.linalg import product
from nearkin.search.embedding import embed
from nearkin.search.metrics import Metric
from nearkin.search.quantisation import MOST_COLUMNS, PCA_PREFIX, USUAL_ERROR, Quantiser

_HELD_OUT, _PROBES = 512, 64  # rows of the sample that the axes are tried on, and queries of these
_WIDTHS = (4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384)
_QUERIES = 2000  # that are expected to share the cost of computing the heads
_EXACT_COST, _BYTE_COST = 24, 0.2  # of a column measured exactly or in 8 bits, over one in float32


def spaced_sample(rows: AnyMatrix, count: int) -> Matrix:
    """Picks up to `count` rows from all over the table, in step with no period that it has."""
    return widened(rows if len(rows) <= count else rows[_spaced(len(rows), count)])


def _spaced(total: int, count: int) -> Ints:
    steps = np.arange(count)
    return steps * total // count + (steps * 0.6180339887 % 1 * (total // count)).astype(np.int64)


def choose_compression(
    metric: Metric, rows: AnyMatrix, origin: Floats
) -> tuple[Matrix | None, Quantiser | None]:
    """Chooses the fastest for these rows: orthonormal axes to project on, a quantiser, or neither.

    A cost is the work for one pair of rows, in float32 columns.
    """
    width = rows.shape[1]
    if width < 24 or len(rows) < 4096:
        return None, None
    parts = 2 if len(rows) < 2**15 else 3  # a small table would not repay better axes
    mixed = _spaced(len(rows), parts * _HELD_OUT).reshape(-1, parts).T.ravel()
    sample = embed(metric, rows.take(mixed, axis=0)) - origin
    most = max(min(width // 2, len(sample) // 8), width // 4, PCA_PREFIX)
    widths = [kept for kept in _WIDTHS if kept <= most]
    axes = _leading_axes(sample[_HELD_OUT:], widths[-1])
    passing, blurred = _try_filters(sample[:_HELD_OUT], axes, widths, len(rows))
    exact = _EXACT_COST * (width + 32)
    visited = min(2 * passing[4] + 0.1, 1)  # a tree is too shallow to split on many more axes
    projected = {kept: visited * kept + exact * share for kept, share in passing.items()}
    heads = {0: visited * width} | {  # a whole tile goes on if one of its rows passes
        kept: (visited + width / _QUERIES) * kept + min(2 * math.sqrt(share), visited) * width
        for kept, share in passing.items()
        if kept % 64 == 0
    }
    kept, head = min(projected, key=projected.__getitem__), min(heads, key=heads.__getitem__)
    quantised = _BYTE_COST * heads[head] + 6 * visited + exact * blurred
    # A projection is quicker to build, and has smaller boxes.
    if quantised < min(0.6 * projected[kept], visited * width) and width <= MOST_COLUMNS:
        return None, Quantiser.of(axes, head)
    if projected[kept] < 0.6 * visited * width:
        return np.ascontiguousarray(np.linalg.qr(axes[:, :kept])[0]), None
    return None, None


def _leading_axes(sample: Matrix, count: int) -> Matrix:
    """Estimates principal axes by one step of subspace iteration, from some of the rows.

    They come by falling variance, and are close to orthonormal, or else 0.
    """
    lengths = np.sqrt(np.vecdot(sample, sample))
    # Far rows are pulled in, so that they neither take the axes nor overflow float32.
    limits = np.maximum(lengths, 4 * np.median(lengths) + 1e-300)
    points = np.multiply(sample, 1 / limits[:, None], out=np.empty(sample.shape, np.float32))
    mixed = widened(product(points.T, product(points, points[:: len(points) // count][:count].T)))
    squares, turns = np.linalg.eigh(mixed.T @ mixed)
    lengths = np.sqrt(np.where(squares > 1e-13 * squares[-1], squares, np.inf))
    return product(mixed, (turns / lengths)[:, ::-1].copy())


def _try_filters(
    points: Matrix, axes: Matrix, widths: list[int], total: int
) -> tuple[dict[int, float], float]:
    """Estimates the share of `total` rows like these that a search would measure in vain.

    Returns it for a projection on each number of axes, and for quantisation.
    """
    projected, squared = product(points, axes), probe_distances(points)
    nearest = np.maximum(squared.min(axis=1, keepdims=True), 0)
    lengths = np.sqrt(np.vecdot(points, points))
    own = lengths[:: len(points) // _PROBES, None]

    def among_all(passes: np.ndarray, needed: int) -> float:
        # Among all rows the neighbours are nearer, so fewer pass, unless a whole group does.
        shares = np.maximum(passes.sum(axis=1) - needed, 0) / len(points)
        return float(np.mean(shares * np.minimum(math.sqrt(5000 / total) + 4 * shares, 1)))

    # Slightly inside the nearest row, which itself, like its ties, passes any filter.
    room, passing = 0.99 * nearest - 1e-14 * own * own, {}
    for start, kept in zip([0, *widths], widths, strict=False):
        room = room - probe_distances(projected[:, start:kept])
        passing[kept] = among_all(room > 0, 0)
    reach = np.sqrt(nearest) + USUAL_ERROR * (lengths + own)
    return passing, among_all(squared <= reach * reach, 1)


def probe_distances(points: Matrix) -> Matrix:
    """Computes the squared distances from a few of the points to all the others."""
    probes, squares = np.arange(0, len(points), len(points) // _PROBES), np.vecdot(points, points)
    table: Matrix = -2 * points[probes] @ points.T
    table += squares
    table += squares[probes, None]
    table[np.arange(_PROBES), probes] = np.inf
    return table
