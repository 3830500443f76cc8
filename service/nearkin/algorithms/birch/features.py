"""BIRCH's tree of clustering features, in flat arrays.

A feature sums up some rows by their count, mean and squared deviation (Lang and Schubert 2020),
which do not cancel as raw sums of squares do. Feature 0 is the root, and one with no child is a
subcluster. A feature keeps its number for good.
"""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.kernels.jit import inline, kernel, subroutine
from nearkin.runtime.tasks import checkpoint
from nearkin.search.metrics import lanewise_squared_distance

NONE = -1
_DEPTH = 64  # every inner feature has two children or more
_WORK = 2**24  # values read between two chances to cancel


class Features(NamedTuple):
    """Holds the CF-tree, with one entry in each array for each clustering feature."""

    counts: Floats
    means: Matrix
    deviations: Floats  # kept for subclusters only
    first_child: Ints
    next_sibling: Ints


class _Growth(NamedTuple):
    squared_threshold: float
    branching: int
    totals: Ints  # of features, and of subclusters
    path: Ints  # scratch: the features from the root down
    fanouts: Ints  # and how many children each has


def empty_tree(width: int) -> Features:
    """Makes a tree that has only its root, for rows of this width."""
    return Features(np.zeros(1), np.zeros((1, width)), np.zeros(1), *np.full((2, 1), NONE))


def subclusters(tree: Features) -> Ints:
    """Lists the features that are leaves of the tree."""
    return np.flatnonzero(tree.first_child[1:] == NONE) + 1


def insert_rows(
    tree: Features, rows: Matrix, threshold: float, branching: int, most: int
) -> Features:
    """Copies the tree and inserts these rows, stopping once it has over `most` subclusters."""
    used, leaves = len(tree.counts), len(subclusters(tree))
    room = 2 * min(leaves + len(rows), most + 1) + 1
    larger = Features._make(np.empty((room, *field.shape[1:]), field.dtype) for field in tree)
    for old, new in zip(tree, larger, strict=True):
        new[:used] = old
    totals, scratch = np.array([used, leaves]), np.empty((2, _DEPTH), np.int64)
    # Three children cannot split into two pairs, so a branching factor of 2 acts as 3.
    growth = _Growth(threshold * threshold, max(branching, 3), totals, *scratch)
    done = 0
    while done < len(rows) and totals[1] <= most:
        checkpoint(done / len(rows))
        done += _insert_rows(larger, growth, rows[done:], most)
    return Features._make(field[: totals[0]].copy() for field in larger)


@kernel
def _insert_rows(tree: Features, growth: _Growth, rows: Matrix, most: int) -> int:
    """Inserts rows for a short while. Returns how many."""
    path, fanouts, work = growth.path, growth.fanouts, 0
    for row in range(len(rows)):
        if work * (rows.shape[1] + 8) > _WORK or growth.totals[1] > most:
            return row
        point, feature, depth, squared = rows[row], 0, -1, np.inf
        while depth < 0 or (feature != NONE and tree.first_child[feature] != NONE):
            depth += 1
            path[depth] = feature
            _absorb(tree, feature, point, 1.0)
            feature, squared, fanouts[depth] = _extreme_child(tree, feature, point, 1.0)
            work += fanouts[depth]

        if feature != NONE:
            count = tree.counts[feature]
            deviation = tree.deviations[feature] + squared * count / (count + 1)
            if deviation <= growth.squared_threshold * (count + 1):
                tree.deviations[feature] = deviation
                _absorb(tree, feature, point, 1.0)
                continue
        _absorb(tree, _new_child(tree, growth, path[depth]), point, 1.0)
        growth.totals[1] += 1
        while depth >= 0 and fanouts[depth] >= growth.branching:
            _split(tree, growth, path[depth], path[max(depth - 1, 0)], fanouts[depth] + 1)
            depth -= 1
    return len(rows)


@subroutine
def _split(tree: Features, growth: _Growth, feature: int, parent: int, children: int) -> None:
    """Shares the children between two far-apart ones. The root puts both shares below itself."""
    seed, _, _ = _extreme_child(tree, feature, tree.means[feature], -1.0)
    rival, _, _ = _extreme_child(tree, feature, tree.means[seed], -1.0)
    child, tree.first_child[feature] = tree.first_child[feature], NONE
    if feature == parent:
        feature = _new_child(tree, growth, parent)
    sibling, taken = _new_child(tree, growth, parent), 0
    while child != NONE:
        following, mean = tree.next_sibling[child], tree.means[child]
        to_seed = lanewise_squared_distance(mean, tree.means[seed])
        leaves = lanewise_squared_distance(mean, tree.means[rival]) < to_seed
        _link(tree, sibling if leaves else feature, child)
        child, taken = following, taken + leaves

    short, long = (sibling, feature) if taken < 2 else (feature, sibling)
    for _ in range(min(taken, children - taken), 2):
        wanted, _, _ = _extreme_child(tree, long, tree.means[rival if taken < 2 else seed], 1.0)
        _unlink(tree, long, wanted)
        _link(tree, short, wanted)
    for half in (feature, sibling):
        _clear(tree, half)
        child = tree.first_child[half]
        while child != NONE:
            _absorb(tree, half, tree.means[child], tree.counts[child])
            child = tree.next_sibling[child]


@subroutine
def _extreme_child(
    tree: Features, feature: int, point: Floats, sign: float
) -> tuple[int, float, int]:
    """Finds the nearest child (or with `sign` -1 the farthest), its squared distance and fanout."""
    best, least, fanout, child = NONE, np.inf, 0, tree.first_child[feature]
    while child != NONE:
        squared = sign * lanewise_squared_distance(point, tree.means[child])
        if squared < least:
            best, least = child, squared
        fanout, child = fanout + 1, tree.next_sibling[child]
    return best, least, fanout


@subroutine
def _absorb(tree: Features, feature: int, point: Floats, count: float) -> None:
    tree.counts[feature] += count
    mean, share = tree.means[feature], count / tree.counts[feature]
    for column in range(len(mean)):
        mean[column] += share * (point[column] - mean[column])


@subroutine
def _new_child(tree: Features, growth: _Growth, parent: int) -> int:
    child = growth.totals[0]
    growth.totals[0] += 1
    tree.first_child[child] = NONE
    _clear(tree, child)
    _link(tree, parent, child)
    return int(child)


@inline
def _clear(tree: Features, feature: int) -> None:
    tree.counts[feature] = tree.deviations[feature] = 0
    tree.means[feature].fill(0)


@inline
def _link(tree: Features, parent: int, child: int) -> None:
    tree.next_sibling[child], tree.first_child[parent] = tree.first_child[parent], child


@inline
def _unlink(tree: Features, parent: int, child: int) -> None:
    links, slot = tree.first_child, parent
    while links[slot] != child:
        links, slot = tree.next_sibling, links[slot]
    links[slot] = tree.next_sibling[child]
