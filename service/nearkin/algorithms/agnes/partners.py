"""Finds each row's *partner*: the row of another group that is the cheapest to merge with.

A pair costs its distance over the root of the mean of their inverse sizes. That is Ward's cost for
centroids, and the plain distance for single rows.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Flags, Floats, Floats32, Ints
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import LANES, at_most, load, splat, store
from nearkin.kernels.masks import first_lane, without_first
from nearkin.runtime.threads import run_paced
from nearkin.search.index import Index
from nearkin.search.metrics import distance_up_to
from nearkin.search.sketch import outer_bound
from nearkin.search.tree import Tree, fold_upward
from nearkin.search.walk import Space, Walk, new_walk, stack_outward, visit

UNKNOWN = -1


class Partners(NamedTuple):
    """Holds each row's partner, and the cost of merging with it."""

    rows: Ints
    costs: Floats  # where the row is UNKNOWN, a lower bound


class _Query(NamedTuple):
    """Holds the inputs of one search for partners."""

    sizes: Floats
    to_beat: Floats  # by group: an upper bound on the cost of its cheapest merge
    pair_off: bool
    # These four are in the tree's order.
    error_bounds: Floats32
    active: Flags
    groups: Ints
    half_inverse: Floats32  # 0.5 / size
    # And these two are for each node.
    sole_group: Ints  # -1 if it holds several
    max_half_inverse: Floats32


def no_partners(count: int) -> Partners:
    """Makes the partners of `count` rows, all still UNKNOWN."""
    return Partners(np.full(count, UNKNOWN), np.zeros(count))


def find_partners(
    index: Index, groups: Ints, sizes: Floats, to_beat: Floats, partners: Partners, pair_off: bool
) -> None:
    """Fills in every UNKNOWN partner that would be the cheapest of its whole group.

    Nothing dearer than a group's cost `to_beat` is sought, and each find lowers that. A tie goes
    to the earlier row or, with `pair_off`, by a rank that lets rows of a grid choose each other.
    """
    tree = index.space.tree
    order = np.concatenate([tree.order, np.full(-len(tree.order) % LANES, tree.order[-1])])
    active, groups = partners.rows[order] == UNKNOWN, groups[order]
    active[len(tree.order) :] = False
    inverse = (0.5 / sizes[order]).astype(np.float32)
    lowest, highest = _over_nodes(tree, groups, np.minimum), _over_nodes(tree, groups, np.maximum)
    by_node = np.where(lowest == highest, lowest, -1), _over_nodes(tree, inverse, np.maximum)
    query = _Query(sizes, to_beat, pair_off, index.error_bounds, active, groups, inverse, *by_node)
    run_paced(lambda *span: _search(new_walk(index.space), query, partners, *span), len(tree.tiles))


def _over_nodes(tree: Tree, values: np.ndarray, fold: np.ufunc) -> np.ndarray:
    """Reduces values in the tree's order to one for each node."""
    first = len(tree.split_columns)
    nodes = np.full(2 * first, values[-1])
    nodes[first : first + len(tree.tiles)] = fold.reduce(values.reshape(-1, LANES), axis=1)
    fold_upward(nodes, fold)
    return nodes


@kernel
def _search(walk: Walk, query: _Query, partners: Partners, start: int, stop: int) -> None:
    """Walks each leaf outward as a packet. `walk.limits` bound its lanes' sums at a size of 1."""
    for own_leaf in range(start, stop):
        first, top = own_leaf * LANES, stack_outward(walk, own_leaf, False)
        lanes, inverse = _begin(walk, query, partners, own_leaf), load(query.half_inverse, first)
        while lanes and top:
            node, active = walk.stack[top - 1], lanes
            if query.sole_group[node] >= 0:
                active &= ~_lanes_of(query.groups[first:], query.sole_group[node])
            most = splat(query.max_half_inverse[node])
            store(walk.bounds, 0, load(walk.limits, 0) * (inverse + most))
            leaf, active, top = visit(walk, walk.space.tree.tiles[own_leaf], active, top)
            while active:
                _scan_leaf(walk, query, partners, first + first_lane(active), leaf)
                active = without_first(active)


@inline
def _begin(walk: Walk, query: _Query, partners: Partners, own_leaf: int) -> int:
    """Selects the lanes that might beat their group's upper bound, and makes it their cost."""
    space, limits, lanes = walk.space, walk.limits, 0
    for lane in range(LANES):
        position = own_leaf * LANES + lane
        if query.active[position]:
            row, cost = space.tree.order[position], query.to_beat[query.groups[position]]
            if partners.costs[row] <= cost:
                partners.costs[row], limits[lane] = cost, _limit(space, query, position, cost)
                lanes |= 1 << lane
    return lanes


@inline
def _scan_leaf(walk: Walk, query: _Query, partners: Partners, position: int, leaf: int) -> None:
    """Measures one row against a leaf's rows of other groups, and keeps the cheapest."""
    space, limits = walk.space, walk.limits
    row, group, lane = space.tree.order[position], query.groups[position], position % LANES
    inverse = splat(query.half_inverse[position]) + load(query.half_inverse, leaf * LANES)
    left = space.tree.live[leaf] & ~_lanes_of(query.groups[leaf * LANES :], group)
    salt = row if query.pair_off else 0
    while True:
        left &= at_most(load(walk.sums, lane * LANES), splat(limits[lane]) * inverse)
        if not left:
            return
        other, left = space.tree.order[leaf * LANES + first_lane(left)], without_first(left)
        weight = math.sqrt(2 / (1 / query.sizes[row] + 1 / query.sizes[other]))
        farthest = partners.costs[row] / weight
        cost = weight * distance_up_to(space.formula, space.rows[row], space.rows[other], farthest)
        wins_tie = partners.rows[row] == UNKNOWN or salt ^ other < salt ^ partners.rows[row]
        if cost < partners.costs[row] or (cost == partners.costs[row] and wins_tie):
            partners.rows[row], partners.costs[row] = other, cost
            limits[lane] = _limit(space, query, position, cost)
            if cost < query.to_beat[group]:
                query.to_beat[group] = cost  # safe in a race: any pair's cost will do


@inline
def _limit(space: Space, query: _Query, position: int, cost: float) -> float:
    """Turns a cost into a bound on sums. It allows for the sizes, which later shrink the bound."""
    widening = math.sqrt(2 * query.sizes[space.tree.order[position]])
    return outer_bound(space.distance_bounds, cost, query.error_bounds[position] * widening)


@inline
def _lanes_of(groups: Ints, group: int) -> int:
    lanes = 0
    for lane in range(LANES):
        lanes |= int(groups[lane] == group) << lane
    return lanes
