"""How well each `eps` would serve DBSCAN, judged from its results at all of them at once.

Those results are the cuts of one spanning tree (Campello, Moulavi and Sander 2013). Two groups that
meet in it are distinct clusters if each is much denser than the point where they meet. A good `eps`
puts many rows into distinct clusters, and lies where a change of `eps` changes little.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import Floats, IntMatrix, Ints, Matrix
from nearkin.search.copies import distinct_rows
from nearkin.search.index import Index
from nearkin.search.metrics import Metric
from nearkin.search.spanning_tree import spanning_tree

# These were settled on generated tables of many shapes; benchmarks/choosing.py checks them.
_CONTRAST = 1.3  # how much denser than chance allows a distinct cluster is
_JOINING = 1.5  # the cost of a row whose cluster joins another, over that of one left out
_WINDOW, _CAUTION = 0.5, 1.5  # the levels around an eps in which change counts, and its cost
_RELUCTANCE = 0.01  # the share of the rows that a level must bring in, while many are left out
_FEW = 50  # different rows, which may be a cluster each
DIMENSION_RANK = 16  # of the farthest neighbour from which the intrinsic dimension is judged
_MOST_DIMENSIONS = 16  # beyond this, a trifling change of eps would pass for a great one


class EpsChoice(NamedTuple):
    """Holds the chosen `eps`, and what its choice showed about the rows."""

    eps: float
    has_clusters: bool  # whether any eps gives two distinct ones
    resolution: float  # the least distance, other than 0, between rows


def best_eps(rows: Matrix, metric: Metric, min_samples: int) -> EpsChoice:
    """Chooses DBSCAN's `eps` for a sample of rows, from `min_samples` up to a few thousand."""
    # Each much repeated row would pass for a cluster, as a street corner does among addresses.
    # So copies count only where they are the rule, and the distinct rows show no clusters.
    first = distinct_rows(rows).first
    if max(_FEW, min_samples) <= len(first) < len(rows):
        choice = _best_eps(rows[first], metric, min_samples)
        if choice.has_clusters or len(first) >= len(rows) / 2:
            return choice
    return _best_eps(rows, metric, min_samples)


def _best_eps(rows: Matrix, metric: Metric, min_samples: int) -> EpsChoice:
    # Density is too unsteady to judge from fewer than five rows, where there are enough.
    counted = max(min_samples, min(5, len(rows) // 4), min(2, len(rows)))
    widest = max(counted, 1 + min(DIMENSION_RANK, len(rows) // 12))
    distances = Index(rows, metric).nearest(rows, widest).distances
    ends, heights = _edges(rows, metric, min_samples)
    if not heights.any():
        return EpsChoice(0.0, False, 0.0)
    resolution = min(float(some[some > 0].min(initial=np.inf)) for some in (heights, distances))
    dimension = intrinsic_dimension(distances, rows.shape[1])

    def level(radii: Floats) -> Floats:
        """Converts radii to log volumes, so a step is the same change of density in any table."""
        return dimension * np.log(np.maximum(radii, resolution))

    levels = level(heights)
    # Chance leaves wider gaps in a line of rows than in a plane, where there is a way round them.
    contrast = _CONTRAST * (1 + 1 / dimension) / (counted - 1)
    forest = _Forest(level(distances[:, counted - 1]), counted, contrast)
    gains = forest.gains(ends[:, 0], ends[:, 1], levels) / len(rows)
    has_clusters = bool((gains < 0).any())
    if not has_clusters and np.count_nonzero(heights) < min(len(rows) / 2 / min_samples, _FEW):
        return EpsChoice(resolution / 2, True, resolution)  # a few different rows, with many copies
    return EpsChoice(math.exp(_best_level(levels, gains) / dimension), has_clusters, resolution)


def intrinsic_dimension(distances: Matrix, columns: int) -> float:
    """Estimates the intrinsic dimension of the rows from how fast their neighbourhoods grow.

    Each row's first distance is that to itself.
    """
    far = distances.shape[1] - 1
    near = max(far // 4, 1)
    apart = distances[distances[:, near] > 0]
    widening = np.median(np.log(apart[:, far] / apart[:, near])) if len(apart) else 0
    growth = sum(1 / rank for rank in range(near, far))
    return float(np.clip(growth / widening, 1, min(columns, _MOST_DIMENSIONS))) if widening else 1.0


@dataclass
class _Group:
    size: int
    level_sum: float
    credit: float = 0.0  # the rows that it counts for, once it is known to hold a distinct cluster
    growth: list[tuple[int, int]] = field(default_factory=list)  # until then, steps and their gains


class _Forest:
    """Tracks the groups of rows that the spanning tree's edges join, from the shortest up."""

    def __init__(self, row_levels: Floats, least_size: int, contrast: float) -> None:
        self._roots = list(range(len(row_levels)))
        self._groups = [_Group(1, level) for level in row_levels.tolist()]
        self._least_size, self._contrast = least_size, contrast
        self._gains = np.zeros(len(row_levels) - 1)

    def gains(self, lefts: Ints, rights: Ints, levels: Floats) -> Floats:
        """Counts the rows that each edge adds to a distinct cluster; negative if it joins two."""
        groups = self._groups
        edges = zip(lefts.tolist(), rights.tolist(), levels.tolist(), strict=True)
        for step, (left, right, level) in enumerate(edges):
            a, b = self._root(left), self._root(right)
            if (groups[a].credit, groups[a].size) < (groups[b].credit, groups[b].size):
                a, b = b, a
            self._roots[b] = a
            self._absorb(groups[a], groups[b], step, level)
        self._confirm(groups[self._root(0)])
        return self._gains

    def _root(self, row: int) -> int:
        roots = self._roots
        while roots[row] != row:
            roots[row] = roots[roots[row]]
            row = roots[row]
        return row

    def _absorb(self, kept: _Group, absorbed: _Group, step: int, level: float) -> None:
        size = kept.size + absorbed.size
        if self._stands_out(absorbed, level, size) and self._stands_out(kept, level, size):
            self._confirm(kept)
            self._confirm(absorbed)
            self._gains[step] = -min(kept.credit, absorbed.credit)
            kept.credit = max(kept.credit, absorbed.credit)
        elif kept.credit:
            gain = absorbed.size * kept.credit / kept.size
            self._gains[step], kept.credit = gain, kept.credit + gain
        else:
            kept.growth.append((step, absorbed.size))
        kept.size, kept.level_sum = size, kept.level_sum + absorbed.level_sum

    def _stands_out(self, group: _Group, level: float, rows: int) -> bool:
        """Tells whether a group is denser than the level at which it merges, beyond chance.

        The deepest valley that chance leaves among `rows` grows with their logarithm.
        """
        if group.credit or group.size < self._least_size:
            return group.credit > 0
        return level - group.level_sum / group.size > math.log1p(self._contrast * math.log(rows))

    def _confirm(self, group: _Group) -> None:
        """Marks a group as a distinct cluster, and credits the edges that built it."""
        if not group.credit:
            group.credit = group.size
            for step, gain in group.growth:
                self._gains[step] = gain


def _best_level(levels: Floats, gains: Floats) -> float:
    """Finds the level at which most rows are in distinct clusters, and few come or go nearby."""
    joins = levels[gains < 0]
    ceiling = joins[-1] if len(joins) else levels[-1] + 2 * _WINDOW
    candidates, step = np.linspace(levels[0], ceiling, 1000, endpoint=False, retstep=True)

    def until(values: Floats, limits: Any) -> Any:
        return np.append(0, values.cumsum())[np.searchsorted(levels, limits, "right")]

    held = until(np.where(gains < 0, _JOINING * gains, gains), candidates)
    margins, moves = np.linspace(0, _WINDOW, 9)[1:, None], np.abs(gains)
    change = (until(moves, candidates + margins) - until(moves, candidates - margins)).mean(axis=0)
    unlinked = 1 - np.searchsorted(levels, candidates, "right") / len(levels)
    climb = step * np.minimum(unlinked / 4, _RELUCTANCE).cumsum()
    return float(candidates[np.argmax(held - _CAUTION * change - climb)])


def _edges(rows: Matrix, metric: Metric, min_samples: int) -> tuple[IntMatrix, Floats]:
    """Lists the spanning tree's edges from the shortest up. A copy joins at its core distance."""
    first, inverse = distinct_rows(rows)
    counts = np.bincount(inverse).astype(float)
    tree = spanning_tree(Index(rows[first], metric), min_samples, counts)
    copies = np.delete(np.arange(len(rows)), first)
    ends = np.vstack([np.column_stack([first[inverse[copies]], copies]), first[tree.ends]])
    heights = np.append(tree.cores[inverse[copies]], tree.heights)
    order = np.argsort(heights, kind="stable")
    return ends[order], heights[order]
