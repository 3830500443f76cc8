"""The condensed tree: the clusters that keep at least some size as the distance falls.

Tied edges are removed together, as Campello, Moulavi and Sander define it. So a side of a split is
measured by its largest part below that distance, and a grid of rows does not split at random.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin.algorithms.hierarchy import Merges, linkage_matrix
from nearkin.arrays import Floats, IntMatrix, Ints, Matrix
from nearkin.kernels.jit import kernel
from nearkin.search.spanning_tree import SpanningTree

ROOT = 0
_GAP = 1.5  # times the longest edge on either side, from which a split is a clear gap


class Dendrogram(NamedTuple):
    """Holds every merge of the rows. A merge comes after those that made its two sides."""

    linkage: Matrix  # in SciPy's form
    parts: IntMatrix  # for each side of a merge: the size of its largest part below that height


@dataclass(frozen=True)
class CondensedTree:
    """Holds clusters, each after its parent, and where each row drops out of them."""

    parents: Ints  # the root is its own
    births: Floats  # the distance at which a cluster splits off; infinite for the root
    deaths: Floats  # the least distance, other than 0, at which it loses rows or splits
    sizes: Ints  # at its birth
    row_clusters: Ints  # the last cluster that holds a row
    row_distances: Floats  # at which the row leaves it


def dendrogram_of(tree: SpanningTree, inverse: Ints) -> Dendrogram:
    """Merges the rows along the spanning tree of the unique ones, which `inverse` numbers."""
    linkage = linkage_matrix(Merges(tree.ends, tree.heights), inverse)
    copies = linkage[: len(inverse) - len(tree.cores)]
    copies[:, 2] = tree.cores[inverse[copies[:, 0].astype(np.int64)]]  # that side is one row
    parts = np.empty((len(linkage), 2), np.int64)
    _measure_parts(linkage, parts)
    return Dendrogram(linkage, parts)


def most_persistent_size(dendrogram: Dendrogram, least: int) -> int:
    """Chooses the smallest cluster size, from `least` up, as PLSCAN does (Bot, McInnes and Aerts).

    A cluster is a leaf of the condensed tree over a range of sizes, whose length is its
    persistence. The size is taken at which the persistence of the leaves adds up to most.
    Beyond PLSCAN, a cluster outlives its neighbour across a clear gap, to twice that one's size.
    Otherwise the size would rise just enough to merge the two.
    """
    merges = len(dendrogram.linkage)
    changes = np.zeros(merges + 3, np.int64)
    _add_persistence(dendrogram, least, np.empty(merges, np.int64), changes)
    return max(int(changes.cumsum().argmax()), least)


def condense(dendrogram: Dendrogram, min_size: int) -> CondensedTree:
    """Condenses the dendrogram. A side with fewer than `min_size` rows, or one, drops out."""
    rows, min_size = len(dendrogram.linkage) + 1, max(min_size, 2)
    count = 1 + 2 * np.count_nonzero(np.minimum(*dendrogram.parts.T) >= min_size)
    parents, sizes = np.zeros(count, np.int64), np.full(count, rows)
    births, deaths = np.full((2, count), np.inf)
    clusters, exits = np.zeros(2 * rows - 1, np.int64), np.full(2 * rows - 1, -1.0)
    _condense(dendrogram, min_size, parents, births, deaths, sizes, clusters, exits)
    distances = np.maximum(exits[:rows], 0)
    return CondensedTree(parents, births, deaths, sizes, clusters[:rows].copy(), distances)


@kernel
def _measure_parts(linkage: Matrix, parts: IntMatrix) -> None:
    rows = len(linkage) + 1
    for merge in range(len(linkage)):
        for side in range(2):
            below = int(linkage[merge, side]) - rows
            if below < 0:
                parts[merge, side] = 1
            elif linkage[below, 2] < linkage[merge, 2]:
                parts[merge, side] = int(linkage[below, 3])
            else:
                parts[merge, side] = max(parts[below, 0], parts[below, 1])


@kernel
def _add_persistence(dendrogram: Dendrogram, least: int, splits: Ints, changes: Ints) -> None:
    """Adds each leaf's persistence to `changes` at its first size, and takes it off past its last.

    `splits` gets, for each merge, the largest size at which some cluster below it is a leaf.
    """
    linkage, parts = dendrogram
    rows = len(linkage) + 1
    for merge in range(len(linkage)):
        smaller = min(parts[merge, 0], parts[merge, 1])
        is_gap, splits[merge] = smaller >= least, 0
        for side in range(2 if is_gap else 0):
            is_gap &= linkage[merge, 2] > _GAP * linkage[int(linkage[merge, side]) - rows, 2]
        for side in range(2):
            below = int(linkage[merge, side]) - rows
            inner = splits[below] if below >= 0 else 0
            first = max(inner + 1, least)
            last = min(parts[merge, side], 2 * smaller) if is_gap else smaller
            splits[merge] = max(splits[merge], inner, last)
            if first <= last:
                changes[first] += last + 1 - first
                changes[last + 1] -= last + 1 - first


@kernel
def _condense(
    dendrogram: Dendrogram,
    min_size: int,
    parents: Ints,
    births: Floats,
    deaths: Floats,
    sizes: Ints,
    clusters: Ints,
    exits: Floats,
) -> None:
    """Hands each node's cluster down, and its exit: the distance at which it dropped out, or -1."""
    linkage, parts = dendrogram
    rows, count = len(linkage) + 1, 1
    for merge in range(len(linkage) - 1, -1, -1):
        cluster, left_at, height = clusters[rows + merge], exits[rows + merge], linkage[merge, 2]
        if left_at < 0 < height:
            deaths[cluster] = height
        splits = min(parts[merge, 0], parts[merge, 1]) >= min_size
        for side in range(2):
            node = int(linkage[merge, side])
            if splits:
                parents[count], births[count], clusters[node] = cluster, height, count
                sizes[count] = int(linkage[node - rows, 3])
                count += 1
            else:
                clusters[node] = cluster
                if parts[merge, side] < min_size:
                    exits[node] = height if left_at < 0 else left_at
