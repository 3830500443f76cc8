"""Radius searches from every row at once, answered leaf against leaf.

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
from nearkin.search.tree import lanes_near_node, push_children

_UNKNOWN, _EMPTY = -1, -2


class _Radius(NamedTuple):
    """Holds a search radius, and what is needed to compare sums of sketches with it."""

    value: float
    error_bounds: Floats32  # by position in the tree
    inner: Floats32  # by lane of the current packet: a sum up to this proves a neighbour


class _Sets(NamedTuple):
    """Holds the components so far, as disjoint sets of positions in the tree's order."""

    parents: Ints
    connected: Ints  # the lanes that a position is connected with inside its own leaf
    joined: Ints  # by node: a position in the component that holds all its rows, if that is known


def count_within(index: Index, radius: float, enough: int) -> Ints:
    """Counts the rows within `radius` of each row, itself too. Counting may stop at `enough`."""
    space, counts = index.space, np.zeros(len(index.rows), np.int64)

    def count_chunk(start: int, stop: int) -> None:
        tally = np.empty(LANES, np.int64)
        _count(space, *_search_state(index, radius), start, stop, enough, tally, counts)

    run_paced(count_chunk, len(space.tree.tiles), report=True)
    return index.share_with_copies(counts)


def components(index: Index, radius: float, chosen: Flags) -> Ints:
    """Finds the connected components of the chosen rows, where rows within `radius` are linked.

    Copies of a row must be chosen alike. Each chosen row gets a number below the row count that
    names its component; the rest get -1.
    """
    space = index.among(chosen)
    positions, leaves = len(space.tree.order), len(space.tree.tiles)
    sets = _Sets(
        np.arange(positions), np.empty(positions, np.int64), np.full(len(space.tree.low), _EMPTY)
    )
    sets.joined[: len(space.tree.split_columns)] = _UNKNOWN

    def join_chunk(step: Callable[..., None], start: int, stop: int) -> None:
        step(space, *_search_state(index, radius), start, stop, sets)

    run_paced(partial(join_chunk, _join_inside), leaves)
    run_paced(partial(join_chunk, _join_across), leaves, report=True)
    flatten(sets.parents)
    groups = np.empty(len(index.rows), np.int64)
    groups[space.tree.order] = sets.parents
    return np.where(chosen, index.share_with_copies(groups), -1)


def _search_state(index: Index, radius: float) -> tuple[_Radius, Scratch]:
    inner = np.empty(LANES, np.float32)
    return _Radius(float(radius), index.error_bounds, inner), new_scratch(index.space.tree)


@kernel
def _count(
    space: Space,
    radius: _Radius,
    scratch: Scratch,
    start: int,
    stop: int,
    enough: int,
    tally: Ints,
    counts: Ints,
) -> None:
    """Counts neighbours outward from each leaf, and drops a lane as soon as it has enough."""
    tree, norm = space.tree, space.distance_bounds.norm
    sums, bounds, stack = scratch.sums, scratch.bounds, scratch.stack
    for own_leaf in range(start, stop):
        packet, unfinished = tree.tiles[own_leaf], tree.live[own_leaf]
        _set_bounds(space, radius, own_leaf, bounds)
        for lane in range(LANES):
            tally[lane] = 0
        ancestor = len(tree.split_columns) + own_leaf
        stack[0], top = ancestor, 1
        while unfinished and (top or ancestor > 1):
            if not top:
                stack[0], top, ancestor = ancestor ^ 1, 1, ancestor >> 1
            top -= 1
            node = stack[top]
            active = unfinished & lanes_near_node(norm, tree, node, packet, bounds)
            leaf = node - len(tree.split_columns)
            if active and leaf < 0:
                top = push_children(tree, node, packet, active, stack, top)
            elif active:
                active = measure_tile(
                    space.distance_bounds, tree.tiles[leaf], packet, active, bounds, sums
                )
                while active:
                    lane, active = first_lane(active), without_first(active)
                    wanted = enough - tally[lane]
                    near = _near(
                        space, radius, scratch, own_leaf, lane, leaf, tree.live[leaf], wanted
                    )
                    tally[lane] += _rows_in(space, leaf, near, wanted)
                    unfinished &= ~((tally[lane] >= enough) << lane)
        for lane in range(lane_count(tree.live[own_leaf])):
            counts[tree.order[own_leaf * LANES + lane]] = tally[lane]


@kernel
def _join_inside(
    space: Space, radius: _Radius, scratch: Scratch, start: int, stop: int, sets: _Sets
) -> None:
    """Finds the components inside each leaf, breadth first."""
    tree = space.tree
    for leaf in range(start, stop):
        tile, free = tree.tiles[leaf], tree.live[leaf]
        if free:
            sets.joined[len(tree.split_columns) + leaf] = _UNKNOWN
            _set_bounds(space, radius, leaf, scratch.bounds)
        while free:
            seed = first_lane(free)
            members = frontier = 1 << seed
            free &= ~members
            while frontier and free:
                lane = first_lane(frontier)
                measure_tile(
                    space.distance_bounds, tile, tile, 1 << lane, scratch.bounds, scratch.sums
                )
                near = _near(space, radius, scratch, leaf, lane, leaf, free, LANES)
                frontier = without_first(frontier) | near
                members, free = members | near, free & ~near
            pending = members
            while pending:
                position, pending = leaf * LANES + first_lane(pending), without_first(pending)
                sets.parents[position], sets.connected[position] = leaf * LANES + seed, members


@kernel
def _join_across(
    space: Space, radius: _Radius, scratch: Scratch, start: int, stop: int, sets: _Sets
) -> None:
    """Joins each leaf with the leaves to its right, and skips every node that it is joined with."""
    tree, norm = space.tree, space.distance_bounds.norm
    sums, bounds, stack = scratch.sums, scratch.bounds, scratch.stack
    for own_leaf in range(start, stop):
        packet, ancestor, top = tree.tiles[own_leaf], len(tree.split_columns) + own_leaf, 0
        _set_bounds(space, radius, own_leaf, bounds)
        while tree.live[own_leaf] and (top or ancestor > 1):
            if not top:
                stack[0], top, ancestor = ancestor + 1, 1 - (ancestor & 1), ancestor >> 1
                continue
            top -= 1
            node = stack[top]
            active = _apart(sets, own_leaf, tree.live[own_leaf], _witness(space, sets, node))
            if active:
                active &= lanes_near_node(norm, tree, node, packet, bounds)
            leaf = node - len(tree.split_columns)
            if active and leaf < 0:
                top = push_children(tree, node, packet, active, stack, top)
            elif active:
                active = measure_tile(
                    space.distance_bounds, tree.tiles[leaf], packet, active, bounds, sums
                )
                while active:
                    _join_lane(space, radius, scratch, sets, own_leaf, first_lane(active), leaf)
                    active = _apart(sets, own_leaf, without_first(active), sets.joined[node])


@inline
def _join_lane(
    space: Space,
    radius: _Radius,
    scratch: Scratch,
    sets: _Sets,
    own_leaf: int,
    lane: int,
    leaf: int,
) -> None:
    position = own_leaf * LANES + lane
    close = at_most(load(scratch.sums, lane * LANES), splat(scratch.bounds[lane]))
    pending = space.tree.live[leaf] & close
    while pending:
        other = leaf * LANES + first_lane(pending)
        connected = sets.connected[other]
        pending &= ~connected
        apart = find(sets.parents, position) != find(sets.parents, other)
        if apart and _near(space, radius, scratch, own_leaf, lane, leaf, connected, 1):
            join(sets.parents, position, other)


@inline
def _witness(space: Space, sets: _Sets, node: int) -> int:
    """Updates and returns `joined[node]`. Components only grow, so a stale value is still true."""
    leaf = node - len(space.tree.split_columns)
    if sets.joined[node] != _UNKNOWN:
        return int(sets.joined[node])
    if leaf >= 0:
        position = leaf * LANES + first_lane(space.tree.live[leaf])
        whole = not _apart(sets, leaf, space.tree.live[leaf], position)
    else:
        left, right = sets.joined[2 * node], sets.joined[2 * node + 1]
        position, other = max(left, right), min(left, right)
        whole = other == _EMPTY or (
            other >= 0 and find(sets.parents, position) == find(sets.parents, other)
        )
    if whole:
        sets.joined[node] = position
    return position if whole else _UNKNOWN


@inline
def _apart(sets: _Sets, leaf: int, lanes: int, witness: int) -> int:
    """Selects those of a leaf's lanes that are not known to be in the witness's component."""
    if witness < 0:
        return lanes if witness == _UNKNOWN else 0
    root, pending = find(sets.parents, witness), lanes
    while pending:
        position = leaf * LANES + first_lane(pending)
        pending &= ~sets.connected[position]
        if find(sets.parents, position) == root:
            lanes &= ~sets.connected[position]
    return lanes


@inline
def _set_bounds(space: Space, radius: _Radius, leaf: int, bounds: Floats32) -> None:
    error_bounds = radius.error_bounds[leaf * LANES : (leaf + 1) * LANES]
    for lane in range(len(error_bounds)):
        bounds[lane] = outer_bound(space.distance_bounds, radius.value, error_bounds[lane])
        radius.inner[lane] = inner_bound(space.distance_bounds, radius.value, error_bounds[lane])


@inline
def _near(
    space: Space,
    radius: _Radius,
    scratch: Scratch,
    own_leaf: int,
    lane: int,
    leaf: int,
    among: int,
    wanted: int,
) -> int:
    """Selects the lanes of `leaf` within the radius of one lane of `own_leaf`, up to `wanted`."""
    sums = load(scratch.sums, lane * LANES)
    near = among & at_most(sums, splat(radius.inner[lane]))
    doubtful = among & ~near & at_most(sums, splat(scratch.bounds[lane]))
    while doubtful and lane_count(near) < wanted:
        other, doubtful = first_lane(doubtful), without_first(doubtful)
        a, b = space.tree.order[own_leaf * LANES + lane], space.tree.order[leaf * LANES + other]
        dist = distance_up_to(space.formula, space.rows[a], space.rows[b], radius.value)
        near |= (dist <= radius.value) << other
    return int(near)


@inline
def _rows_in(space: Space, leaf: int, lanes: int, wanted: int) -> int:
    """Counts the rows in these lanes with their copies. Counting may stop at `wanted`."""
    count = lane_count(lanes)
    while lanes and len(space.next_copy):
        copy = space.next_copy[space.tree.order[leaf * LANES + first_lane(lanes)]]
        lanes = without_first(lanes)
        while copy >= 0 and count < wanted:
            copy, count = space.next_copy[copy], count + 1
    return int(count)
