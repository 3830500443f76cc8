"""Each row's nearest centre, kept up to date as the centres move.

Hamerly's bounds (2010) let most rows keep their label unexamined. A cluster's *rivals* are the
centres within its horizon, 2.5 times its radius. No other can win one of its rows, so only rivals
are measured, and only their moves loosen its bounds. Rows that float32 cannot decide are measured
again in float64, so a label is always the exact nearest centre, the first of equals.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Cube32, Floats32, IntMatrix, Ints, Ints32, Matrix, Matrix32
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import (
    LANES,
    at_most,
    load,
    maximum,
    minimum,
    splat,
    square_root,
    store,
    where_less,
)
from nearkin.kernels.masks import first_lane, lanes_below, without_first
from nearkin.kernels.memory import gather, prefetch, prefetch_row
from nearkin.search.metrics import squared_distance
from nearkin.search.norms import L2, UNBOUNDED, aligned, measure
from nearkin.search.sketch import Sketch

FAR = 1e30  # an upper bound that proves nothing
_HORIZON = 2.5
_TRUSTED = 1e13  # a sketched distance beyond this may have been clamped


class Assignment(NamedTuple):
    """The rows and their state. Bounds are in the sketch's units."""

    rows: Matrix
    sketch: Sketch
    scale: float
    margin: float
    labels: Ints32
    upper: Floats32  # on the distance to the row's own centre
    lower: Floats32  # on the distance to any other


class Aim(NamedTuple):
    """The centres of one step, and for each what its rows need to know."""

    centres: Matrix
    tiles: Cube32
    moves: Floats32
    rival_moves: Floats32  # the largest move among its rivals
    horizons: Floats32
    rivals: IntMatrix  # a mask for each tile of centres


class Scratch(NamedTuple):
    packet: Matrix32
    sums: Matrix32
    bounds: Floats32
    ranking: Matrix32  # by lane: the nearest distance, the second, and the nearest centre
    starts: Ints
    doubtful: Ints
    queue: Ints


def new_aim(centres: Matrix) -> Aim:
    count, tiles = len(centres), -(-len(centres) // LANES)
    moves, rival_moves, horizons = np.empty((3, count), np.float32)
    rivals = np.empty((count, tiles), np.int64)
    return Aim(
        centres, aligned(tiles, centres.shape[1], LANES), moves, rival_moves, horizons, rivals
    )


def new_scratch(rows: int, centres: Matrix) -> Scratch:
    count, width = centres.shape
    block = aligned(LANES + 4 + width, LANES)
    sums, bounds, ranking, packet = block[:LANES], block[LANES], block[-3:], block[LANES + 1 : -3]
    doubtful, queue = np.empty((2, max(rows, count)), np.int64)
    return Scratch(packet, sums, bounds, ranking, np.empty(count + 2, np.int64), doubtful, queue)


@kernel
def take_aim(
    state: Assignment, before: Matrix, radii: Floats32, sketch: Sketch, aim: Aim, scratch: Scratch
) -> None:
    """Fills in `aim`, from where the centres were and from the radii of their clusters there."""
    count, grow = len(aim.centres), 1 + state.margin
    for centre in range(count):
        move = math.sqrt(squared_distance(before[centre], aim.centres[centre])) * state.scale * grow
        aim.moves[centre] = move if move < FAR else FAR
        aim.horizons[centre] = _HORIZON * (radii[centre] + aim.moves[centre])
        aim.rival_moves[centre] = 0
        scratch.queue[centre] = centre
    for tile in range(len(aim.tiles)):
        members = scratch.queue[tile * LANES : min((tile + 1) * LANES, count)]
        gather(sketch.points, members, aim.tiles[tile])

    for own in range(len(aim.tiles)):
        first, present = own * LANES, min(count - own * LANES, LANES)
        for lane in range(present):
            reach = (aim.horizons[first + lane] + sketch.slack[first + lane]) * grow
            scratch.bounds[lane] = reach * reach if reach < 1e18 else UNBOUNDED
        for tile in range(len(aim.tiles)):
            asking = lanes_below(present)
            measure(L2, aim.tiles[tile], aim.tiles[own], asking, scratch.bounds, scratch.sums)
            for lane in range(present):
                rivals = at_most(load(scratch.sums, lane * LANES), splat(scratch.bounds[lane]))
                rivals &= lanes_below(count - tile * LANES)
                aim.rivals[first + lane, tile] = rivals
                while rivals:
                    rival, rivals = tile * LANES + first_lane(rivals), without_first(rivals)
                    if rival != first + lane and aim.moves[rival] > aim.rival_moves[first + lane]:
                        aim.rival_moves[first + lane] = aim.moves[rival]


@kernel
def reassign(
    state: Assignment, aim: Aim, start: int, stop: int, radii: Floats32, scratch: Scratch
) -> int:
    """Updates these rows, and raises `radii` to cover them.

    Returns how many changed label. `scratch.doubtful` lists those, each as its old label above
    its row number.
    """
    waiting = _queue_doubtful(state, aim, start, stop, radii, scratch)
    for lane in range(LANES):
        scratch.bounds[lane] = UNBOUNDED
    changed = 0
    for first in range(0, waiting, LANES):
        members = scratch.queue[first : min(first + LANES, waiting)]
        gather(state.sketch.points, members, scratch.packet)
        for row in scratch.queue[first + LANES : min(first + 2 * LANES, waiting)]:
            prefetch_row(state.sketch.points, row)
            prefetch(state.sketch.slack, row)
        _rank_rivals(state, aim, members, scratch)
        for lane in range(len(members)):
            row = np.uint64(members[lane])
            old, slack = np.uint32(state.labels[row]), state.sketch.slack[row]
            label = int(scratch.ranking[2, lane])
            upper = (scratch.ranking[0, lane] + slack) * (1 + state.margin)
            lower = scratch.ranking[1, lane] * (1 - state.margin) - slack
            if not (upper < lower and upper < _TRUSTED):
                label, upper, lower = _decide_exactly(state, aim, row)
            beyond = aim.horizons[old] * (1 - state.margin) - state.upper[row]
            lower = lower if lower < beyond else beyond
            state.labels[row], state.upper[row] = label, upper
            state.lower[row] = lower if lower < _TRUSTED else _TRUSTED
            radii[label] = upper if upper > radii[label] else radii[label]
            scratch.doubtful[changed] = np.int64(old) << 32 | members[lane]
            changed += label != old
    return changed


@inline
def _queue_doubtful(
    state: Assignment, aim: Aim, start: int, stop: int, radii: Floats32, scratch: Scratch
) -> int:
    """Loosens the bounds, and queues the rows that they no longer settle, cluster by cluster."""
    grow, shrink = np.float32(1 + 2.0**-22), np.float32(1 - 2.0**-22)
    waiting = np.uint64(0)
    for row in range(np.uint64(start), np.uint64(stop)):
        label = np.uint32(state.labels[row])
        upper = (state.upper[row] + aim.moves[label]) * grow
        lower = state.lower[row] * shrink - aim.rival_moves[label]
        beyond = aim.horizons[label] * shrink - upper
        lower = lower if lower < beyond else beyond
        state.upper[row], state.lower[row] = upper, lower
        scratch.doubtful[waiting] = row
        waiting += np.uint64(not upper < lower)
        if upper * np.float32(upper < lower) > radii[label]:  # no branch on what is unpredictable
            radii[label] = upper

    starts = scratch.starts  # counted one place up, so that each ends as its cluster's start
    for label in range(len(starts)):
        starts[label] = 0
    for row in scratch.doubtful[:waiting]:
        starts[np.uint32(state.labels[np.uint64(row)] + 2)] += 1
    for label in range(1, len(starts)):
        starts[label] += starts[label - 1]
    for row in scratch.doubtful[:waiting]:
        place = np.uint32(state.labels[np.uint64(row)] + 1)
        scratch.queue[np.uint64(starts[place])] = row
        starts[place] += 1
    return int(np.int64(waiting))


@inline
def _rank_rivals(state: Assignment, aim: Aim, members: Ints, scratch: Scratch) -> None:
    nearest = second = winner = splat(np.float32(UNBOUNDED))
    for tile in range(len(aim.tiles)):
        rivals = 0
        for label in range(state.labels[members[0]], state.labels[members[-1]] + 1):
            rivals |= (
                aim.rivals[label, tile] if scratch.starts[label] < scratch.starts[label + 1] else 0
            )
        measure(L2, scratch.packet, aim.tiles[tile], rivals, scratch.bounds, scratch.sums)
        while rivals:
            lane, rivals = first_lane(rivals), without_first(rivals)
            sums = load(scratch.sums, lane * LANES)
            winner = where_less(sums, nearest, splat(np.float32(tile * LANES + lane)), winner)
            second = minimum(second, maximum(sums, nearest))
            nearest = minimum(sums, nearest)
    store(scratch.ranking, 0, square_root(nearest))
    store(scratch.ranking, LANES, square_root(second))
    store(scratch.ranking, 2 * LANES, winner)


@inline
def _decide_exactly(state: Assignment, aim: Aim, row: int) -> tuple[int, float, float]:
    """The row's label, and its upper and lower bounds among its cluster's rivals."""
    winner, nearest, second = 0, np.inf, np.inf
    for tile in range(len(aim.tiles)):
        rivals = aim.rivals[state.labels[row], tile]
        while rivals:
            rival, rivals = tile * LANES + first_lane(rivals), without_first(rivals)
            gap = math.sqrt(squared_distance(state.rows[row], aim.centres[rival]))
            if gap < nearest:
                winner, nearest, second = rival, gap, nearest
            elif gap < second:
                second = gap
    upper = nearest * state.scale * (1 + state.margin) + 1e-30
    return winner, upper if upper < FAR else FAR, second * state.scale * (1 - state.margin)
