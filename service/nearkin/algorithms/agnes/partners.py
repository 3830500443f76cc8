"""For each row, the row of another group that is the cheapest to merge with.

A pair costs its distance over the root of their mean lightness. Lightness is 1 / size, which gives
Ward's cost for centroids and the plain distance for single rows.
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
from nearkin.search.nearest import Scratch, Space, new_scratch
from nearkin.search.sketch import measure_tile, outer_bound
from nearkin.search.tree import Tree, push_children, reaching_node

UNKNOWN = -1


class Partners(NamedTuple):
    rows: Ints
    costs: Floats  # where the row is UNKNOWN, a lower bound


class _Quest(NamedTuple):
    sizes: Floats
    ceilings: Floats
    pair_off: bool
    # These four are in the tree's order.
    slack: Floats32
    asking: Flags
    groups: Ints
    half_lightness: Floats32
    # And these two are for each node.
    sole_group: Ints  # -1 if it holds several
    most_half_lightness: Floats32


def no_partners(count: int) -> Partners:
    return Partners(np.full(count, UNKNOWN), np.zeros(count))


def find_partners(
    index: Index, groups: Ints, sizes: Floats, ceilings: Floats, partners: Partners, pair_off: bool
) -> None:
    """Fills in every UNKNOWN partner that would be the cheapest of its whole group.

    Nothing dearer than a group's ceiling is sought, and each find lowers that ceiling. A tie goes
    to the earlier row or, with `pair_off`, by a rank that lets rows of a grid choose each other.
    """
    tree = index.space.tree
    order = np.concatenate([tree.order, np.full(-len(tree.order) % LANES, tree.order[-1])])
    asking, groups = partners.rows[order] == UNKNOWN, groups[order]
    asking[len(tree.order) :] = False
    lightness = (0.5 / sizes[order]).astype(np.float32)
    lowest, highest = _over_nodes(tree, groups, np.minimum), _over_nodes(tree, groups, np.maximum)
    by_node = np.where(lowest == highest, lowest, -1), _over_nodes(tree, lightness, np.maximum)
    quest = _Quest(sizes, ceilings, pair_off, index.slack, asking, groups, lightness, *by_node)

    def search_leaves(start: int, stop: int) -> None:
        limits = np.zeros(LANES, np.float32)
        _search(index.space, quest, new_scratch(tree), limits, start, stop, partners)

    run_paced(search_leaves, len(tree.tiles))


def _over_nodes(tree: Tree, values: np.ndarray, fold: np.ufunc) -> np.ndarray:
    first = len(tree.split_columns)
    nodes = np.full(2 * first, values[-1])
    nodes[first : first + len(tree.tiles)] = fold.reduce(values.reshape(-1, LANES), axis=1)
    while first > 1:
        level = nodes[first : 2 * first]
        nodes[first // 2 : first] = fold(level[::2], level[1::2])
        first //= 2
    return nodes


@kernel
def _search(
    space: Space,
    quest: _Quest,
    scratch: Scratch,
    limits: Floats32,
    start: int,
    stop: int,
    partners: Partners,
) -> None:
    """Each leaf walks outward as a packet. `limits` bound its lanes' sums at a lightness of 1."""
    tree, norm = space.tree, space.gauge.norm
    sums, bounds, stack = scratch.sums, scratch.bounds, scratch.stack
    for home in range(start, stop):
        lanes = _begin(space, quest, home, limits, partners)
        packet, lightness = tree.tiles[home], load(quest.half_lightness, home * LANES)
        ancestor = stack[0] = len(tree.split_columns) + home
        top = 1
        while lanes and (top or ancestor > 1):
            if not top:
                stack[0], top, ancestor = ancestor ^ 1, 1, ancestor >> 1
            top -= 1
            node = stack[top]
            asking = lanes
            if quest.sole_group[node] >= 0:
                asking &= ~_lanes_of(quest.groups[home * LANES :], quest.sole_group[node])
            if asking:
                most = splat(quest.most_half_lightness[node])
                store(bounds, 0, load(limits, 0) * (lightness + most))
                asking &= reaching_node(norm, tree, node, packet, bounds)
            leaf = node - len(tree.split_columns)
            if asking and leaf < 0:
                top = push_children(tree, node, packet, asking, stack, top)
            elif asking:
                asking = measure_tile(space.gauge, tree.tiles[leaf], packet, asking, bounds, sums)
                while asking:
                    lane, asking = first_lane(asking), without_first(asking)
                    _offer(space, quest, home * LANES + lane, leaf, sums[lane], limits, partners)


@inline
def _begin(space: Space, quest: _Quest, home: int, limits: Floats32, partners: Partners) -> int:
    """The lanes that might beat their group's ceiling, which becomes their cost to beat."""
    lanes = 0
    for lane in range(LANES):
        place = home * LANES + lane
        if quest.asking[place]:
            row, ceiling = space.tree.order[place], quest.ceilings[quest.groups[place]]
            if partners.costs[row] <= ceiling:
                partners.costs[row], limits[lane] = ceiling, _limit(space, quest, place, ceiling)
                lanes |= 1 << lane
    return lanes


@inline
def _offer(
    space: Space,
    quest: _Quest,
    place: int,
    leaf: int,
    sums: Floats32,
    limits: Floats32,
    partners: Partners,
) -> None:
    row, group, lane = space.tree.order[place], quest.groups[place], place % LANES
    lightness = splat(quest.half_lightness[place]) + load(quest.half_lightness, leaf * LANES)
    left = space.tree.live[leaf] & ~_lanes_of(quest.groups[leaf * LANES :], group)
    salt = row if quest.pair_off else 0
    while True:
        left &= at_most(load(sums, 0), splat(limits[lane]) * lightness)
        if not left:
            return
        other, left = space.tree.order[leaf * LANES + first_lane(left)], without_first(left)
        weight = math.sqrt(2 / (1 / quest.sizes[row] + 1 / quest.sizes[other]))
        farthest = partners.costs[row] / weight
        cost = weight * distance_up_to(space.formula, space.rows[row], space.rows[other], farthest)
        wins_tie = partners.rows[row] == UNKNOWN or salt ^ other < salt ^ partners.rows[row]
        if cost < partners.costs[row] or (cost == partners.costs[row] and wins_tie):
            partners.rows[row], partners.costs[row] = other, cost
            limits[lane] = _limit(space, quest, place, cost)
            if cost < quest.ceilings[group]:
                quest.ceilings[group] = cost  # safe in a race: any pair's cost will do


@inline
def _limit(space: Space, quest: _Quest, place: int, cost: float) -> float:
    """The slack is stretched by as much as a mean lightness may later shrink it."""
    size = quest.sizes[space.tree.order[place]]
    return outer_bound(space.gauge, cost, quest.slack[place] * math.sqrt(2 * size))


@inline
def _lanes_of(groups: Ints, group: int) -> int:
    lanes = 0
    for lane in range(LANES):
        lanes |= int(groups[lane] == group) << lane
    return lanes
