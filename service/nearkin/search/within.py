"""Questions about the rows within a radius of each row, answered leaf against leaf.

No list of neighbours is ever kept, so memory is linear in the rows however dense they are.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Flags, Floats32, Ints
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import LANES, at_most, load, splat
from nearkin.kernels.masks import first_lane, lane_count, without_first
from nearkin.kernels.union_find import find, flatten, join
from nearkin.runtime.threads import run_paced
from nearkin.search.index import Index
from nearkin.search.metrics import distance_up_to
from nearkin.search.nearest import Scratch, Space, new_scratch
from nearkin.search.sketch import inner_bound, measure_tile, outer_bound
from nearkin.search.tree import push_children, reaching_node

_UNKNOWN, _EMPTY = -1, -2


class _Reach(NamedTuple):
    radius: float
    slack: Floats32  # by place
    inner: Floats32  # by lane of the current packet: a sum up to this proves a neighbour


class _Sets(NamedTuple):
    """Components so far, over places in the tree's order."""

    parents: Ints
    mates: Ints  # the lanes that a place is connected with inside its own leaf
    joined: Ints  # by node: a place in the component that holds all its rows, if that is known


def count_within(index: Index, radius: float, enough: int) -> Ints:
    """How many rows are within `radius` of each row, itself too. Counting may stop at `enough`."""
    space, counts = index.space, np.zeros(len(index.rows), np.int64)

    def count_chunk(start: int, stop: int) -> None:
        tally = np.empty(LANES, np.int64)
        _count(space, *_tools(index, radius), start, stop, enough, tally, counts)

    run_paced(count_chunk, len(space.tree.tiles), report=True)
    return index.share_with_copies(counts)


def components(index: Index, radius: float, chosen: Flags) -> Ints:
    """Connects chosen rows that are within `radius`. Copies of a row must be chosen alike.

    Each chosen row gets a number below the row count that names its component; the rest get -1.
    """
    space = index.among(chosen)
    places, leaves = len(space.tree.order), len(space.tree.tiles)
    sets = _Sets(
        np.arange(places), np.empty(places, np.int64), np.full(len(space.tree.low), _EMPTY)
    )
    sets.joined[: len(space.tree.split_columns)] = _UNKNOWN

    def join_chunk(step: Callable[..., None], start: int, stop: int) -> None:
        step(space, *_tools(index, radius), start, stop, sets)

    run_paced(partial(join_chunk, _join_inside), leaves)
    run_paced(partial(join_chunk, _join_across), leaves, report=True)
    flatten(sets.parents)
    groups = np.empty(len(index.rows), np.int64)
    groups[space.tree.order] = sets.parents
    return np.where(chosen, index.share_with_copies(groups), -1)


def _tools(index: Index, radius: float) -> tuple[_Reach, Scratch]:
    reach = _Reach(float(radius), index.slack, np.empty(LANES, np.float32))
    return reach, new_scratch(index.space.tree)


@kernel
def _count(
    space: Space,
    reach: _Reach,
    scratch: Scratch,
    start: int,
    stop: int,
    enough: int,
    tally: Ints,
    counts: Ints,
) -> None:
    """Looks outward from each leaf, and drops a lane as soon as it has enough."""
    tree, norm = space.tree, space.gauge.norm
    sums, bounds, stack = scratch.sums, scratch.bounds, scratch.stack
    for home in range(start, stop):
        packet, short = tree.tiles[home], tree.live[home]
        _set_bounds(space, reach, home, bounds)
        for lane in range(LANES):
            tally[lane] = 0
        ancestor = len(tree.split_columns) + home
        stack[0], top = ancestor, 1
        while short and (top or ancestor > 1):
            if not top:
                stack[0], top, ancestor = ancestor ^ 1, 1, ancestor >> 1
            top -= 1
            node = stack[top]
            asking = short & reaching_node(norm, tree, node, packet, bounds)
            leaf = node - len(tree.split_columns)
            if asking and leaf < 0:
                top = push_children(tree, node, packet, asking, stack, top)
            elif asking:
                asking = measure_tile(space.gauge, tree.tiles[leaf], packet, asking, bounds, sums)
                while asking:
                    lane, asking = first_lane(asking), without_first(asking)
                    wanted = enough - tally[lane]
                    near = _near(space, reach, scratch, home, lane, leaf, tree.live[leaf], wanted)
                    tally[lane] += _rows_in(space, leaf, near, wanted)
                    short &= ~((tally[lane] >= enough) << lane)
        for lane in range(lane_count(tree.live[home])):
            counts[tree.order[home * LANES + lane]] = tally[lane]


@kernel
def _join_inside(
    space: Space, reach: _Reach, scratch: Scratch, start: int, stop: int, sets: _Sets
) -> None:
    """Finds the components inside each leaf, breadth first."""
    tree = space.tree
    for leaf in range(start, stop):
        tile, free = tree.tiles[leaf], tree.live[leaf]
        if free:
            sets.joined[len(tree.split_columns) + leaf] = _UNKNOWN
            _set_bounds(space, reach, leaf, scratch.bounds)
        while free:
            seed = first_lane(free)
            members = frontier = 1 << seed
            free &= ~members
            while frontier and free:
                lane = first_lane(frontier)
                measure_tile(space.gauge, tile, tile, 1 << lane, scratch.bounds, scratch.sums)
                near = _near(space, reach, scratch, leaf, lane, leaf, free, LANES)
                frontier = without_first(frontier) | near
                members, free = members | near, free & ~near
            pending = members
            while pending:
                place, pending = leaf * LANES + first_lane(pending), without_first(pending)
                sets.parents[place], sets.mates[place] = leaf * LANES + seed, members


@kernel
def _join_across(
    space: Space, reach: _Reach, scratch: Scratch, start: int, stop: int, sets: _Sets
) -> None:
    """Joins each leaf with the leaves to its right, and skips every node that it is joined with."""
    tree, norm = space.tree, space.gauge.norm
    sums, bounds, stack = scratch.sums, scratch.bounds, scratch.stack
    for home in range(start, stop):
        packet, ancestor, top = tree.tiles[home], len(tree.split_columns) + home, 0
        _set_bounds(space, reach, home, bounds)
        while tree.live[home] and (top or ancestor > 1):
            if not top:
                stack[0], top, ancestor = ancestor + 1, 1 - (ancestor & 1), ancestor >> 1
                continue
            top -= 1
            node = stack[top]
            asking = _apart(sets, home, tree.live[home], _witness(space, sets, node))
            if asking:
                asking &= reaching_node(norm, tree, node, packet, bounds)
            leaf = node - len(tree.split_columns)
            if asking and leaf < 0:
                top = push_children(tree, node, packet, asking, stack, top)
            elif asking:
                asking = measure_tile(space.gauge, tree.tiles[leaf], packet, asking, bounds, sums)
                while asking:
                    _join_lane(space, reach, scratch, sets, home, first_lane(asking), leaf)
                    asking = _apart(sets, home, without_first(asking), sets.joined[node])


@inline
def _join_lane(
    space: Space, reach: _Reach, scratch: Scratch, sets: _Sets, home: int, lane: int, leaf: int
) -> None:
    place = home * LANES + lane
    close = at_most(load(scratch.sums, lane * LANES), splat(scratch.bounds[lane]))
    pending = space.tree.live[leaf] & close
    while pending:
        other = leaf * LANES + first_lane(pending)
        mates = sets.mates[other]
        pending &= ~mates
        apart = find(sets.parents, place) != find(sets.parents, other)
        if apart and _near(space, reach, scratch, home, lane, leaf, mates, 1):
            join(sets.parents, place, other)


@inline
def _witness(space: Space, sets: _Sets, node: int) -> int:
    """`joined[node]`, brought up to date. Components only grow, so a stale value is still true."""
    leaf = node - len(space.tree.split_columns)
    if sets.joined[node] != _UNKNOWN:
        return int(sets.joined[node])
    if leaf >= 0:
        place = leaf * LANES + first_lane(space.tree.live[leaf])
        whole = not _apart(sets, leaf, space.tree.live[leaf], place)
    else:
        left, right = sets.joined[2 * node], sets.joined[2 * node + 1]
        place, other = max(left, right), min(left, right)
        whole = other == _EMPTY or (
            other >= 0 and find(sets.parents, place) == find(sets.parents, other)
        )
    if whole:
        sets.joined[node] = place
    return place if whole else _UNKNOWN


@inline
def _apart(sets: _Sets, leaf: int, lanes: int, witness: int) -> int:
    """Those of a leaf's lanes that are not known to be in the witness's component."""
    if witness < 0:
        return lanes if witness == _UNKNOWN else 0
    root, pending = find(sets.parents, witness), lanes
    while pending:
        place = leaf * LANES + first_lane(pending)
        pending &= ~sets.mates[place]
        if find(sets.parents, place) == root:
            lanes &= ~sets.mates[place]
    return lanes


@inline
def _set_bounds(space: Space, reach: _Reach, leaf: int, bounds: Floats32) -> None:
    slack = reach.slack[leaf * LANES : (leaf + 1) * LANES]
    for lane in range(len(slack)):
        bounds[lane] = outer_bound(space.gauge, reach.radius, slack[lane])
        reach.inner[lane] = inner_bound(space.gauge, reach.radius, slack[lane])


@inline
def _near(
    space: Space,
    reach: _Reach,
    scratch: Scratch,
    home: int,
    lane: int,
    leaf: int,
    among: int,
    wanted: int,
) -> int:
    """The lanes of `leaf` within the radius of a measured lane of `home`; `wanted` is enough."""
    sums = load(scratch.sums, lane * LANES)
    near = among & at_most(sums, splat(reach.inner[lane]))
    doubtful = among & ~near & at_most(sums, splat(scratch.bounds[lane]))
    while doubtful and lane_count(near) < wanted:
        other, doubtful = first_lane(doubtful), without_first(doubtful)
        a, b = space.tree.order[home * LANES + lane], space.tree.order[leaf * LANES + other]
        gap = distance_up_to(space.formula, space.rows[a], space.rows[b], reach.radius)
        near |= (gap <= reach.radius) << other
    return int(near)


@inline
def _rows_in(space: Space, leaf: int, lanes: int, wanted: int) -> int:
    """How many rows these lanes stand for, with their copies; `wanted` is enough."""
    count = lane_count(lanes)
    while lanes and len(space.next_copy):
        copy = space.next_copy[space.tree.order[leaf * LANES + first_lane(lanes)]]
        lanes = without_first(lanes)
        while copy >= 0 and count < wanted:
            copy, count = space.next_copy[copy], count + 1
    return int(count)
