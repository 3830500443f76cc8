"""The ways to take flat clusters from the tree: by stability, by its leaves, or by a count."""

from typing import NamedTuple

import numpy as np

from nearkin.algorithms.hdbscan.condensed_tree import ROOT, CondensedTree
from nearkin.arrays import Flags, Floats, IntMatrix, Ints
from nearkin.base.clustering import NOISE
from nearkin.kernels.jit import kernel
from nearkin.runtime.tasks import checkpoint
from nearkin.runtime.threads import looked_up
from nearkin.search.spanning_tree import SpanningTree


class Extraction(NamedTuple):
    """Holds each row's group or NOISE, and the range of distances over which each group lives."""

    groups: Ints
    births: Floats
    deaths: Floats


def select(tree: CondensedTree, method: str, epsilon: float) -> Extraction:
    """Selects clusters by `eom` (excess of mass) or `leaf`, but never the root.

    One that splits off below the distance `epsilon` gives way to its ancestor that does not.
    """
    count = len(tree.parents)
    chosen = np.bincount(tree.parents, minlength=count) == 0
    if method == "eom":
        _choose_stable(tree.parents, _stabilities(tree), np.zeros(count), chosen)
    owners = np.empty(count, np.int64)
    _find_owners(tree.parents, tree.births, epsilon, chosen, owners)
    return Extraction(looked_up(owners, tree.row_clusters), tree.births, tree.deaths)


def _stabilities(tree: CondensedTree) -> Floats:
    """Sums, for each cluster, the range of densities (1 / distance) over which it has each row."""
    count, born = len(tree.parents), 1 / tree.births
    with np.errstate(divide="ignore"):  # copies can be infinitely dense
        stays = 1 / tree.row_distances - looked_up(born, tree.row_clusters)
    handed_on = np.bincount(tree.parents, tree.sizes * (born - born[tree.parents]), count)
    return np.asarray(np.bincount(tree.row_clusters, stays, count) + handed_on, float)


@kernel
def _choose_stable(parents: Ints, stabilities: Floats, below: Floats, chosen: Flags) -> None:
    """Chooses each cluster that is as stable as the best choice `below` it."""
    for cluster in range(len(parents) - 1, ROOT, -1):
        chosen[cluster] = stabilities[cluster] >= below[cluster]
        below[parents[cluster]] += max(stabilities[cluster], below[cluster])


@kernel
def _find_owners(
    parents: Ints, births: Floats, epsilon: float, chosen: Flags, owners: Ints
) -> None:
    """Gives each cluster its highest chosen ancestor, which may be itself, or else NOISE."""
    for cluster in range(len(parents) - 1, ROOT, -1):
        chosen[parents[cluster]] |= births[cluster] < epsilon
    owners[ROOT] = NOISE
    for cluster in range(ROOT + 1, len(parents)):
        above = owners[parents[cluster]]
        owners[cluster] = cluster if above == NOISE and chosen[cluster] else above


class _Rooted(NamedTuple):
    """Holds a spanning tree that hangs from one node, so that each subtree is a range of slots."""

    parents: Ints  # -1 for the top node of a group
    weights: Floats  # the rows at and below a node, within its group
    starts: Ints  # a node's slot, which is the first of its subtree
    spans: Ints  # the slots of its subtree
    tops: Ints  # by slot: the top node of its group


def cut_into(
    tree: SpanningTree, counts: Floats, n_clusters: int, min_size: int
) -> tuple[Ints, float] | None:
    """Cuts the longest edges that leave `min_size` rows on both sides, as Lumbermark does.

    Gives each node's group and the length of the first cut, or None if too few edges can be cut.
    The method is Gagolewski's.
    """
    size = len(counts)
    parents, starts, spans, tops, degrees, order = np.zeros((6, size), np.int64)
    rooted = _Rooted(parents, counts.copy(), starts, spans, tops)
    _hang(tree.ends, rooted, degrees, order)
    edge, longest = len(tree.ends), np.inf
    for done in range(n_clusters - 1):
        checkpoint()
        if (edge := _cut_next(tree.ends[:edge], rooted, min_size)) < 0:
            return None
        longest = longest if done else float(tree.heights[edge])
    numbers = np.cumsum(parents < 0) - 1
    return looked_up(numbers[tops], starts), longest


@kernel
def _hang(ends: IntMatrix, rooted: _Rooted, degrees: Ints, order: Ints) -> None:
    """Hangs the tree from node 0, by peeling off leaves.

    Until a node is peeled, its entry in `parents` is the XOR of its remaining neighbours.
    """
    parents, weights, starts, spans, _ = rooted
    for edge in range(len(ends)):
        for side in range(2):
            degrees[ends[edge, side]] += 1
            parents[ends[edge, side]] ^= ends[edge, 1 - side]
    peeled = 0
    for node in range(len(parents)):
        while node and degrees[node] == 1:
            parent, order[peeled] = parents[node], node
            starts[node] = spans[parent] + 1  # for now, counted from the parent's slot
            spans[node] += 1
            spans[parent] += spans[node]
            weights[parent] += weights[node]
            parents[parent] ^= node
            degrees[node], degrees[parent] = 0, degrees[parent] - 1
            node, peeled = parent, peeled + 1
    parents[0] = -1
    for step in range(peeled - 1, -1, -1):
        starts[order[step]] += starts[parents[order[step]]]


@kernel
def _cut_next(ends: IntMatrix, rooted: _Rooted, min_size: int) -> int:
    """Cuts the last of these edges that has enough rows on both sides, and returns it, or -1."""
    parents, weights, starts, spans, tops = rooted
    for edge in range(len(ends) - 1, -1, -1):
        a, b = ends[edge, 0], ends[edge, 1]
        node = a if parents[a] == b else b
        top = tops[starts[node]]
        if min_size <= weights[node] <= weights[top] - min_size:
            above, parents[node] = parents[node], -1
            while above >= 0:
                weights[above] -= weights[node]
                above = parents[above]
            for slot in range(starts[node], starts[node] + spans[node]):
                tops[slot] = node if tops[slot] == top else tops[slot]
            return edge
    return -1
