"""Radius searches from every row at once, answered leaf against leaf.

No list of neighbours is ever kept, so memory is linear in the rows however dense they are.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import Flags, Floats32, Ints
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import LANES
from nearkin.kernels.masks import first_lane, lane_count, without_first
from nearkin.kernels.union_find import find, flatten, join
from nearkin.runtime.tasks import stage
from nearkin.search.index import Index
from nearkin.search.metrics import distance_up_to
from nearkin.search.sketch import inner_bound, outer_bound
from nearkin.search.walk import (
    Space,
    Walk,
    is_due_a_pause,
    measure_leaf,
    rows_within,
    stack_outward,
    two_rows,
    visit,
    walk_all,
)

_UNKNOWN, _EMPTY = -1, -2


class _Radius(NamedTuple):
    """Holds a search radius, and what is needed to compare sums of sketches with it."""

    value: float
    error_bounds: Floats32  # by position in the tree


class _Sets(NamedTuple):
    """Holds the components so far, as disjoint sets of positions in the tree's order."""

    parents: Ints
    connected: Ints  # the lanes that a position is connected with inside its own leaf
    joined: Ints  # by node: a position in the component that holds all its rows, if that is known


def count_within(index: Index, radius: float, enough: int) -> Ints:
    """Counts the rows within `radius` of each row, itself too. Counting may stop at `enough`."""
    counts = np.zeros(len(index.space.tree.tiles) * LANES, np.int64)
    _over_leaves(_count, index, index.space, radius, enough, counts)
    return index.by_row(counts)


def components(index: Index, radius: float, chosen: Flags) -> Ints:
    """Finds the connected components of the chosen rows, where rows within `radius` are linked.

    Copies of a row must be chosen alike. Each chosen row gets a number below the row count that
    names its component; the rest get -1.
    """
    space, positions = index.among(chosen), len(index.space.tree.order)
    joined = np.repeat([_UNKNOWN, _EMPTY], len(space.tree.split_columns))  # inner nodes, and leaves
    sets = _Sets(np.arange(positions), np.empty(positions, np.int64), joined)
    with stage(0.0, 0.0):
        _over_leaves(_join_inside, index, space, radius, sets)
    _over_leaves(_join_across, index, space, radius, sets)
    flatten(sets.parents)
    return np.where(chosen, index.by_row(sets.parents), -1)


def _over_leaves(step: Any, index: Index, space: Space, radius: float, *state: Any) -> None:
    """Runs one of the kernels below on all leaves, as this stage's progress."""
    within, leaves = _Radius(float(radius), index.error_bounds), len(space.tree.tiles)
    walk_all(space, lambda walk, *span: step(walk, within, *span, *state), leaves)


@kernel
def _count(walk: Walk, radius: _Radius, start: int, stop: int, enough: int, counts: Ints) -> int:
    """Counts neighbours outward from each leaf, and drops a lane as soon as it has enough."""
    tree = walk.space.tree
    for own_leaf in range(start, stop):
        _set_bounds(walk, radius, own_leaf)
        unfinished, top = tree.live[own_leaf], stack_outward(walk, own_leaf, False)
        while unfinished and top:
            leaf, active, top = visit(walk, tree.tiles[own_leaf], unfinished, top)
            while active:
                lane, active = first_lane(active), without_first(active)
                position = own_leaf * LANES + lane
                wanted = enough - counts[position]
                near = _near(walk, radius, position, leaf, tree.live[leaf], wanted)
                counts[position] += _rows_in(walk.space, leaf, near, wanted)
                unfinished &= ~((counts[position] >= enough) << lane)
        if is_due_a_pause(walk):
            return own_leaf + 1
    return stop


@kernel
def _join_inside(walk: Walk, radius: _Radius, start: int, stop: int, sets: _Sets) -> int:
    """Finds the components inside each leaf, breadth first."""
    tree = walk.space.tree
    for leaf in range(start, stop):
        free = tree.live[leaf]
        if free:
            sets.joined[len(tree.split_columns) + leaf] = _UNKNOWN
            _set_bounds(walk, radius, leaf)
        while free:
            seed = first_lane(free)
            members = frontier = 1 << seed
            free &= ~members
            while frontier and free:
                lane = first_lane(frontier)
                measure_leaf(walk, leaf, tree.tiles[leaf], 1 << lane, 0)
                near = _near(walk, radius, leaf * LANES + lane, leaf, free, LANES)
                frontier = without_first(frontier) | near
                members, free = members | near, free & ~near
            pending = members
            while pending:
                position, pending = leaf * LANES + first_lane(pending), without_first(pending)
                sets.parents[position], sets.connected[position] = leaf * LANES + seed, members
    return stop


@kernel
def _join_across(walk: Walk, radius: _Radius, start: int, stop: int, sets: _Sets) -> int:
    """Joins each leaf with the leaves to its right, and skips every node that it is joined with."""
    tree = walk.space.tree
    for own_leaf in range(start, stop):
        _set_bounds(walk, radius, own_leaf)
        top = stack_outward(walk, own_leaf, True)
        while tree.live[own_leaf] and top:
            node = walk.stack[top - 1]
            active = _apart(sets, own_leaf, tree.live[own_leaf], _witness(walk.space, sets, node))
            leaf, active, top = visit(walk, tree.tiles[own_leaf], active, top)
            while active:
                _join_row(walk, radius, sets, own_leaf * LANES + first_lane(active), leaf)
                active = _apart(sets, own_leaf, without_first(active), sets.joined[node])
        if is_due_a_pause(walk):
            return own_leaf + 1
    return stop


@inline
def _join_row(walk: Walk, radius: _Radius, sets: _Sets, position: int, leaf: int) -> None:
    """Joins the row at this position with each of a leaf's components that is near it."""
    lane = position % LANES
    pending = walk.space.tree.live[leaf] & rows_within(walk, lane, walk.bounds[lane])
    while pending:
        other = leaf * LANES + first_lane(pending)
        pending &= ~sets.connected[other]
        apart = find(sets.parents, position) != find(sets.parents, other)
        if apart and _near(walk, radius, position, leaf, sets.connected[other], 1):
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
def _set_bounds(walk: Walk, radius: _Radius, leaf: int) -> None:
    """Sets the bounds of a leaf's lanes. A sum up to one of the `limits` proves a neighbour."""
    for lane, error_bound in enumerate(radius.error_bounds[leaf * LANES : (leaf + 1) * LANES]):
        walk.bounds[lane] = outer_bound(walk.space.distance_bounds, radius.value, error_bound)
        walk.limits[lane] = inner_bound(walk.space.distance_bounds, radius.value, error_bound)


@inline
def _near(walk: Walk, radius: _Radius, position: int, leaf: int, among: int, wanted: int) -> int:
    """Selects the lanes of `leaf` within the radius of the row at `position`, up to `wanted`."""
    space, lane = walk.space, position % LANES
    near = among & rows_within(walk, lane, walk.limits[lane])
    doubtful = among & ~near & rows_within(walk, lane, walk.bounds[lane])
    while doubtful and lane_count(near) < wanted:
        other, doubtful = first_lane(doubtful), without_first(doubtful)
        a, b = two_rows(walk, space.tree.order[position], space.tree.order[leaf * LANES + other])
        dist = distance_up_to(space.formula, a, b, radius.value)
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
