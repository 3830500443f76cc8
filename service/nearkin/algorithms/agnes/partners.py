"""Finds each centroid's *partner*: the other that is the cheapest to merge with.

Ward's cost of a pair is its distance over the root of the mean of their inverse sizes.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Flags, Floats, Floats32, Ints
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import LANES, at_most, largest, load, splat
from nearkin.kernels.masks import first_lane, without_first
from nearkin.runtime.tasks import stage
from nearkin.search.index import Index
from nearkin.search.metrics import distance_up_to
from nearkin.search.sketch import UNDERFLOW, outer_bound
from nearkin.search.tree import Tree, fold_upward
from nearkin.search.walk import (
    Space,
    Walk,
    is_due_a_pause,
    rows_within,
    stack_outward,
    two_rows,
    visit,
    walk_all,
)

UNKNOWN = -1


class Partners(NamedTuple):
    """Holds each row's partner, and the cost of merging with it."""

    rows: Ints
    costs: Floats


class _Query(NamedTuple):
    """Holds the inputs of one search for partners."""

    sizes: Floats
    # These three are in the tree's order.
    error_bounds: Floats32
    active: Flags
    half_inverse: Floats32  # 0.5 / size
    max_half_inverse: Floats32  # by node


def no_partners(count: int) -> Partners:
    """Makes the partners of `count` rows, all still UNKNOWN."""
    return Partners(np.full(count, UNKNOWN), np.zeros(count))


def find_partners(index: Index, sizes: Floats, partners: Partners) -> None:
    """Fills in every UNKNOWN partner. Ties go by a rank that lets rows of a grid pair off."""
    tree = index.space.tree
    order = np.concatenate([tree.order, np.full(-len(tree.order) % LANES, tree.order[-1])])
    active = partners.rows[order] == UNKNOWN
    active[len(tree.order) :] = False
    inverse = (0.5 / sizes[order]).astype(np.float32)
    query = _Query(sizes, index.error_bounds, active, inverse, _largest_by_node(tree, inverse))
    with stage(0.0, 0.0):
        walk_all(
            index.space, lambda walk, *span: _search(walk, query, partners, *span), len(tree.tiles)
        )


def _largest_by_node(tree: Tree, values: Floats32) -> Floats32:
    """Finds the largest under each node, of values in the tree's order."""
    first = len(tree.split_columns)
    nodes = np.full(2 * first, values[-1])
    nodes[first : first + len(tree.tiles)] = values.reshape(-1, LANES).max(axis=1)
    fold_upward(nodes, np.maximum)
    return nodes


@kernel
def _search(walk: Walk, query: _Query, partners: Partners, start: int, stop: int) -> int:
    """Walks each leaf outward as a packet. `walk.limits` bound its lanes' sums at a size of 1."""
    for own_leaf in range(start, stop):
        first, top = own_leaf * LANES, stack_outward(walk, own_leaf, False)
        lanes, inverse = _begin(walk, query, partners, own_leaf), query.half_inverse[first:]
        while lanes and top:
            most = query.max_half_inverse[walk.stack[top - 1]]
            for lane in range(LANES):
                walk.bounds[lane] = walk.limits[lane] * (inverse[lane] + most)
            leaf, active, top = visit(walk, walk.space.tree.tiles[own_leaf], lanes, top)
            while active:
                _scan_leaf(walk, query, partners, first + first_lane(active), leaf)
                active = without_first(active)
        if is_due_a_pause(walk):
            return own_leaf + 1
    return stop


@inline
def _begin(walk: Walk, query: _Query, partners: Partners, own_leaf: int) -> int:
    """Selects the lanes that have no partner yet, and lifts their limits."""
    space, limits, lanes = walk.space, walk.limits, 0
    for lane in range(LANES):
        position = own_leaf * LANES + lane
        if query.active[position]:
            partners.costs[space.tree.order[position]] = np.inf
            limits[lane] = _limit(space, query, position, np.inf)
            lanes |= 1 << lane
    return lanes


@inline
def _scan_leaf(walk: Walk, query: _Query, partners: Partners, position: int, leaf: int) -> None:
    """Measures one row against a leaf's other rows, and keeps the cheapest."""
    space, limits = walk.space, walk.limits
    row, lane = space.tree.order[position], position % LANES
    inverse = splat(query.half_inverse[position]) + load(query.half_inverse, leaf * LANES)
    left = space.tree.live[leaf] & ~(int(leaf == position // LANES) << lane)
    while True:
        if space.distance_bounds.precise:
            left &= rows_within(walk, lane, limits[lane] * largest(inverse))
        else:
            left &= at_most(
                load(walk.sums, lane * LANES), splat(np.float32(limits[lane])) * inverse
            )
        if not left:
            return
        other, left = space.tree.order[leaf * LANES + first_lane(left)], without_first(left)
        weight = math.sqrt(2 / (1 / query.sizes[row] + 1 / query.sizes[other]))
        farthest = partners.costs[row] / weight
        a, b = two_rows(walk, row, other)
        cost = weight * distance_up_to(space.formula, a, b, farthest)
        wins_tie = partners.rows[row] == UNKNOWN or row ^ other < row ^ partners.rows[row]
        if cost < partners.costs[row] or (cost == partners.costs[row] and wins_tie):
            partners.rows[row], partners.costs[row] = other, cost
            limits[lane] = _limit(space, query, position, cost)


@inline
def _limit(space: Space, query: _Query, position: int, cost: float) -> float:
    """Turns a cost into a bound on sums. It allows for the sizes, which later shrink the bound."""
    widening = math.sqrt(2 * query.sizes[space.tree.order[position]])
    cost = cost * (1 + 2.0**-20) + UNDERFLOW  # for the rounding of the sizes' inverses
    return outer_bound(space.distance_bounds, cost, query.error_bounds[position] * widening)
