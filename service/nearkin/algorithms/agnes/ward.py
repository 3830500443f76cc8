"""Ward's linkage (1963) on centroids, in rounds that merge all mutually nearest pairs at once.

A merge brings no cluster closer to a third. So such pairs merge in any case, and a cluster keeps
its partner until one of the two has merged.
"""

import numpy as np

from nearkin.algorithms.agnes.greedy import merge_by_centroids
from nearkin.algorithms.agnes.partners import UNKNOWN, Partners, find_partners, no_partners
from nearkin.algorithms.hierarchy import Merges, in_order
from nearkin.arrays import Floats, Matrix
from nearkin.base.contract import Shape
from nearkin.runtime.tasks import checkpoint, stage
from nearkin.search.index import Index, index_memory
from nearkin.search.metrics import Metric
from nearkin.search.sketch import Sketcher
from nearkin.search.tree import build_tree

_FEW = 1000  # clusters, below which merging a pair at a time is quicker than building an index
_FEW_MERGES = 32  # merges, below which the same holds


def ward_linkage(points: Matrix, sizes: Floats) -> Merges:
    """Builds the tree of Ward's linkage over clusters with these centroids and sizes."""
    # Centroids round less near 0, and this shift moves no value away from it.
    centroids = points - np.clip(0, points.min(axis=0), points.max(axis=0))
    sizes, names, partners = sizes.copy(), np.arange(len(sizes)), no_partners(len(sizes))
    rounds: list[Merges] = []
    while len(names) > _FEW and (not rounds or len(rounds[-1].heights) >= _FEW_MERGES):
        checkpoint(1 - len(names) / len(points))
        slots = np.arange(len(names))
        find_partners(Index(centroids, Metric()), sizes, partners)
        a = np.flatnonzero((partners.rows[partners.rows] == slots) & (slots < partners.rows))
        b = partners.rows[a]
        rounds.append(Merges(np.column_stack([names[a], names[b]]), partners.costs[a]))

        sizes[a] += sizes[b]
        centroids[a] += (sizes[b] / sizes[a])[:, None] * (centroids[b] - centroids[a])
        kept = np.delete(slots, b)
        moved = np.full(len(names), UNKNOWN)
        moved[kept] = slots[: len(kept)]
        moved[a] = UNKNOWN
        partners = Partners(moved[partners.rows[kept]], partners.costs[kept])
        centroids, sizes, names = centroids.take(kept, axis=0), sizes[kept], names[kept]

    if len(names) > _FEW:  # as along a smooth curve; in this order, most tiles can be skipped
        sketcher = Sketcher.learn(Metric(), centroids)
        order = build_tree(sketcher.sketch(centroids).points, sketcher.plain_columns).order
        centroids, sizes, names = centroids.take(order, axis=0), sizes[order], names[order]
    with stage(1 - len(names) / len(points), 1.0):
        ends, heights = merge_by_centroids(centroids, sizes)
    return in_order([*rounds, Merges(names[ends], heights)])


def ward_memory(shape: Shape) -> int:
    """Estimates the peak bytes of `ward_linkage`."""
    return index_memory(*shape) + shape.rows * (8 * shape.columns + 192) + 512 * shape.columns
