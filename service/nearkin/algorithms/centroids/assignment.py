"""Each row's nearest centre, kept up to date as the centres move.

Hamerly's bounds (2010) let most rows keep their label unexamined. A cluster's *rivals* are the
centres within its horizon, just over twice its radius. No other can win one of its rows, so only
rivals are measured, and only their moves loosen its bounds. Rows that float32 cannot decide are
measured again in float64, so a label is always the exact nearest centre, the first of equals.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import Cube32, Floats32, IntMatrix, Ints, Ints32, Matrix, Matrix32
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import (
    LANES,
    at_most,
    lesser,
    load,
    minimum,
    splat,
    square_root,
    store,
)
from nearkin.kernels.masks import first_lane, lanes_below, without_first
from nearkin.kernels.memory import gather, prefetch, prefetch_row
from nearkin.search.metrics import squared_distance
from nearkin.search.norms import L2, UNBOUNDED, aligned, measure
from nearkin.search.sketch import Sketch

FAR = 1e30  # an upper bound that proves nothing
_HORIZON = 2.05
_TRUSTED = np.float32(1e13)  # a sketched distance beyond this may have been clamped


class Assignment(NamedTuple):
    """The rows and their state. Bounds are in the sketch's units, and padded to whole vectors."""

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
    block = aligned(LANES + 5 + width, LANES)
    block[-4:] = 0
    sums, bounds, ranking, packet = block[:LANES], block[LANES], block[-4:], block[LANES + 1 : -4]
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
    grow, shrink = np.float32(1 + state.margin), np.float32(1 - state.margin)
    changed = 0
    for first in range(0, waiting, LANES):
        members = scratch.queue[first : min(first + LANES, waiting)]
        gather(state.sketch.points, members, scratch.packet)
        for row in scratch.queue[first + LANES : min(first + 2 * LANES, waiting)]:
            prefetch_row(state.sketch.points, row)
        _rank_rivals(state, aim, members, scratch)
        moved = 0
        for lane in range(len(members)):
            row = np.uint64(members[lane])
            old, slack = np.uint32(state.labels[row]), state.sketch.slack[row]
            label = np.uint32(scratch.ranking[2, lane])
            upper = (scratch.ranking[0, lane] + slack) * grow
            lower = scratch.ranking[1, lane] * shrink - slack
            if not (upper < lower and upper < _TRUSTED):
                label, upper, lower = _decide_exactly(state, aim, row)
            beyond = aim.horizons[old] * shrink - state.upper[row]
            lower = lower if lower < beyond else beyond
            state.labels[row], state.upper[row] = label, upper
            state.lower[row] = lower if lower < _TRUSTED else _TRUSTED
            if upper > radii[label]:
                radii[label] = upper
            moved |= (label != old) << lane
            members[lane] |= np.int64(old) << 32
        while moved:
            scratch.doubtful[changed] = members[first_lane(moved)]
            changed, moved = changed + 1, without_first(moved)
    return changed


@inline
def _queue_doubtful(
    state: Assignment, aim: Aim, start: int, stop: int, radii: Floats32, scratch: Scratch
) -> int:
    """Loosens the bounds, and queues the rows that they no longer settle, cluster by cluster."""
    span = slice(start, stop)
    labels, upper, lower = state.labels[span], state.upper[span], state.lower[span]
    waiting = 0
    for first in range(0, len(labels), LANES):
        block = slice(first, first + LANES)
        doubtful = _loosen(aim, labels[block], upper[block], lower[block], radii, scratch.ranking)
        for line in range(0, LANES if doubtful else 0, 16):
            prefetch(state.sketch.slack, start + first + line)
        while doubtful:
            scratch.doubtful[np.uint64(waiting)] = start + first + first_lane(doubtful)
            waiting, doubtful = waiting + 1, without_first(doubtful)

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
    return waiting


@inline
def _loosen(
    aim: Aim, labels: Ints32, upper: Floats32, lower: Floats32, radii: Floats32, terms: Matrix32
) -> int:
    """Returns the mask of the rows, up to 64, whose bounds now cross."""
    for lane in range(len(labels)):
        label = np.uint32(labels[lane])
        terms[0, lane], terms[1, lane] = aim.moves[label], aim.rival_moves[label]
        terms[2, lane], terms[3, lane] = aim.horizons[label], radii[label]
    grow, shrink = splat(np.float32(1 + 2.0**-22)), splat(np.float32(1 - 2.0**-22))
    near = (load(upper, 0) + load(terms, 0)) * grow
    store(upper, 0, near)
    far = load(lower, 0) * shrink - load(terms, LANES)
    far = minimum(far, load(terms, 2 * LANES) * shrink - near)
    store(lower, 0, far)
    doubtful = at_most(far, near)
    outermost = ~(doubtful | at_most(near, load(terms, 3 * LANES))) & lanes_below(len(labels))
    while outermost:
        lane, outermost = first_lane(outermost), without_first(outermost)
        radii[labels[lane]] = max(radii[labels[lane]], upper[lane])
    return int(doubtful & lanes_below(len(labels)))


@inline
def _rank_rivals(state: Assignment, aim: Aim, members: Ints, scratch: Scratch) -> None:
    ranking = scratch.ranking
    store(ranking, 0, splat(np.float32(UNBOUNDED)))
    store(ranking, LANES, splat(np.float32(UNBOUNDED)))
    store(ranking, 2 * LANES, splat(np.float32(0)))
    for tile in range(len(aim.tiles)):
        rivals = 0
        for label in range(state.labels[members[0]], state.labels[members[-1]] + 1):
            rivals |= (
                aim.rivals[label, tile] if scratch.starts[label] < scratch.starts[label + 1] else 0
            )
        measure(L2, scratch.packet, aim.tiles[tile], rivals, scratch.bounds, scratch.sums)
        while rivals:
            lane, rivals = first_lane(rivals), without_first(rivals)
            _rank(scratch.sums[lane], np.float32(tile * LANES + lane), ranking)
    store(ranking, 0, square_root(load(ranking, 0)))
    store(ranking, LANES, square_root(load(ranking, LANES)))


@inline
def _rank(sums: Floats32, rival: Any, ranking: Matrix32) -> None:
    """A plain loop, which LLVM vectorises: three whole vectors would overflow the registers."""
    for lane in range(len(sums)):
        value, nearest = sums[lane], ranking[0, lane]
        ranking[2, lane] += (rival - ranking[2, lane]) * np.float32(value < nearest)
        ranking[1, lane] = lesser(value if value > nearest else nearest, ranking[1, lane])
        ranking[0, lane] = lesser(value, nearest)


@inline
def _decide_exactly(state: Assignment, aim: Aim, row: Any) -> tuple[Any, Any, Any]:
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
    lower = second * state.scale * (1 - state.margin)
    return np.uint32(winner), np.float32(upper if upper < FAR else FAR), np.float32(lower)
