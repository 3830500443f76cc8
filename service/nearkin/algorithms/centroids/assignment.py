"""Each row's nearest centre, kept up to date as the centres move.

These are Elkan's bounds (2003), kept for a *bundle* of tiles and not for each row. A bundle's
*lead* over a centre is the least by which any of its rows is nearer to its own centre than to that
one. Moves wear leads down, and a centre is measured again only when the lead over it is gone. Rows
that float32 cannot decide are measured in float64, so a label is always the exact nearest centre,
the first of equals.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.algorithms.centroids.layout import Layout
from nearkin.arrays import Cube32, Floats, Floats32, Ints, Ints32, Matrix, Matrix32
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import (
    LANES,
    Lanes,
    absolute,
    at_most,
    filled,
    largest,
    lesser,
    load,
    maximum,
    minimum,
    rough_inverse_root,
    smallest,
    splat,
    square_root,
    store,
    where_less,
)
from nearkin.kernels.masks import first_lane, lane_count, lanes_below, without_first
from nearkin.kernels.transfer import prefetch
from nearkin.search.metrics import quick_squared_distance, squared_distance
from nearkin.search.norms import BLOCK, L2, UNBOUNDED, add_gaps, aligned

MOST_CENTRES = 2**23  # twice a label must be exact in float32
_FAR = 1e30  # a move that ends every lead
_TRUSTED = np.float32(1e26)  # a sum beyond this may have been clamped
_CROWD = 24  # from this many due centres, ruling out the far ones first is worth its cost


class Assignment(NamedTuple):
    """The rows and their state. Leads and moves are in the sketch's units."""

    rows: Matrix
    layout: Layout
    margin: float
    labels: Ints32
    owners: Matrix32  # the labels again, tile by tile
    leads: Matrix32  # a row a bundle, padded to whole vectors
    bundle: int  # tiles


class Aim(NamedTuple):
    """The centres of one step."""

    centres: Matrix
    points: Matrix32  # their sketches
    tiles: Cube32  # and those again
    moves: Floats32


class Scratch(NamedTuple):
    sums: Matrix32  # from each due centre to the rows of one tile
    reach: Floats32  # by lane: no centre with a larger sum is the nearest
    claims: Floats32
    due: Ints
    changes: Ints


def new_aim(centres: Matrix) -> Aim:
    """Spare lanes stay 0."""
    count, width = centres.shape
    tiles = aligned(-(-count // LANES), width, LANES)
    tiles[:] = 0
    points, moves = np.empty((count, width), np.float32), np.zeros(len(tiles) * LANES, np.float32)
    return Aim(centres, points, tiles, moves)


def new_scratch(rows: int, centres: int) -> Scratch:
    block = aligned(centres + 2, LANES)
    due, changes = np.empty(centres, np.int64), np.empty(rows, np.int64)
    return Scratch(block[2:], block[0], block[1], due, changes)


@kernel
def take_aim(before: Matrix, scale: float, aim: Aim) -> None:
    """Fills in the moves and the tiles."""
    for centre in range(len(aim.centres)):
        move = math.sqrt(quick_squared_distance(before[centre], aim.centres[centre])) * scale
        aim.moves[centre] = move if move < _FAR else _FAR
        for column in range(aim.points.shape[1]):
            aim.tiles[centre // LANES, column, centre % LANES] = aim.points[centre, column]


@kernel
def reassign(
    state: Assignment,
    aim: Aim,
    start: int,
    stop: int,
    horizon: float,
    gaps: Matrix32,
    scratch: Scratch,
) -> tuple[int, int, int]:
    """Updates these bundles. Counts the rows that changed, the tiles met and the centres measured.

    `scratch.changes` lists those rows, each as its old label above its number. Every centre with a
    lead up to `horizon` is measured. Unless `gaps` is empty, it gets each row's squared distance to
    the second of them, less that to the first.
    """
    changed = met = measured = 0
    limit = np.float32(horizon)
    for bundle in range(start, stop):
        leads, first = state.leads[bundle], bundle * state.bundle
        last = min(first + state.bundle, len(state.owners))
        count = _wear_down(aim, leads, limit)
        if count < 2:
            continue
        if count >= _CROWD:
            _rule_out_far(state, aim, first, last, leads)
        due = scratch.due[: _list_due(leads, limit, scratch.due)]
        for tile in range(first, last):
            _measure(state.layout.tiles[tile], aim.points, due, scratch.sums)
            if len(gaps):
                _note_gaps(scratch.sums[: len(due)], gaps[tile])
            _renew_leads(state, aim, tile, due, leads, scratch)
            changed = _relabel(state, aim, tile, due, changed, scratch)
        met, measured = met + last - first, measured + (last - first) * len(due)
    return changed, met, measured


@inline
def _wear_down(aim: Aim, leads: Floats32, limit: np.float32) -> int:
    """Returns how many centres are due. Those that own a row have no lead, so they always are."""
    retreat, due = np.float32(0), 0
    for first in range(0, len(leads), LANES):
        zero = splat(np.float32(0))
        owners = where_less(zero, load(leads, first), zero, load(aim.moves, first))
        retreat = max(retreat, largest(owners))
    for first in range(0, len(leads), LANES):
        kept = load(leads, first) * splat(np.float32(1 - 2.0**-22))
        kept = kept - (load(aim.moves, first) + splat(retreat))
        store(leads, first, kept)
        due += lane_count(at_most(kept, splat(limit)))
    return due


@inline
def _rule_out_far(state: Assignment, aim: Aim, first: int, last: int, leads: Floats32) -> None:
    """Raises leads by the triangle inequality, around the centre of the bundle's first row."""
    pivot = aim.points[int(state.owners[first, 0])]
    radius, zero = np.float32(0), splat(np.float32(0))
    for tile in range(first, last):
        sums = add_gaps(L2, zero, state.layout.tiles[tile], pivot)
        radius = max(radius, largest(_widened(state, tile, sums)))
    for tile in range(len(aim.tiles)):
        apart = square_root(add_gaps(L2, zero, aim.tiles[tile], pivot))
        lead = apart * splat(np.float32(1 - state.margin)) - splat(radius + radius)
        store(leads, tile * LANES, maximum(load(leads, tile * LANES), lead))


@inline
def _widened(state: Assignment, tile: int, sums: Lanes) -> Lanes:
    """Distances, with room for the rounding of both these sums and any that they are to beat."""
    slack = load(state.layout.slack, tile * LANES)
    wide = (square_root(sums) + slack + slack) * splat(np.float32(1 + 3 * state.margin))
    return where_less(sums, splat(_TRUSTED), wide, splat(np.float32(np.inf)))


@inline
def _list_due(leads: Floats32, limit: np.float32, due: Ints) -> int:
    """Also clears the leads over these centres, for the bundle's tiles to bring down."""
    count = 0
    for first in range(0, len(leads), LANES):
        lanes = at_most(load(leads, first), splat(limit))
        while lanes:
            centre, lanes = np.uint64(first + first_lane(lanes)), without_first(lanes)
            due[np.uint64(count)], leads[centre] = centre, UNBOUNDED
            count += 1
    return count


@inline
def _measure(tile: Matrix32, points: Matrix32, due: Ints, sums: Matrix32) -> None:
    """Each centre takes a share in fetching the block that comes next in memory."""
    for start in range(0, len(tile), BLOCK):
        block = tile[start : start + BLOCK]
        share = block.size // (16 * len(due)) + 1
        for slot in range(len(due)):
            for line in range(slot * share, (slot + 1) * share if len(tile) > 4 else 0):
                prefetch(block, block.size + 16 * line)
            partial = load(sums, slot * LANES) if start else splat(np.float32(0))
            point = points[np.uint64(due[slot]), start:]
            store(sums, slot * LANES, add_gaps(L2, partial, block, point))


@inline
def _note_gaps(sums: Matrix32, gaps: Floats32) -> None:
    nearest = second = splat(np.float32(UNBOUNDED))
    for slot in range(len(sums)):
        new = load(sums, slot * LANES)
        nearest, second = minimum(new, nearest), minimum(maximum(new, nearest), second)
    store(gaps, 0, second - nearest)


@inline
def _renew_leads(
    state: Assignment, aim: Aim, tile: int, due: Ints, leads: Floats32, scratch: Scratch
) -> None:
    """Also fills `claims`: each centre that may be nearest to a row adds `count` + its number."""
    nearest, zero = load(scratch.sums, 0), splat(np.float32(0))
    for slot in range(1, len(due)):
        nearest = minimum(nearest, load(scratch.sums, slot * LANES))
    reach = _widened(state, tile, nearest)
    store(scratch.reach, 0, reach * reach)
    store(scratch.claims, 0, zero)
    for slot in range(len(due)):
        centre, sums = np.uint64(due[slot]), load(scratch.sums, slot * LANES)
        # For a > b, a - b is at least (a * a - b * b) / 2a, which needs no slow square root.
        excess = sums - load(scratch.reach, 0)
        lead = smallest(excess * rough_inverse_root(sums)) * np.float32(0.48)
        leads[centre] = lesser(leads[centre], lead)
        if lead <= 0:
            _claim(scratch, slot, np.float32(due[slot] + len(aim.points)))


@inline
def _claim(scratch: Scratch, slot: int, claim: np.float32) -> None:
    sums, reach = load(scratch.sums, slot * LANES), load(scratch.reach, 0)
    claims = where_less(reach, sums, splat(np.float32(0)), splat(claim))
    store(scratch.claims, 0, load(scratch.claims, 0) + claims)


@inline
def _relabel(
    state: Assignment, aim: Aim, tile: int, due: Ints, changed: int, scratch: Scratch
) -> int:
    """Adds to `scratch.changes`, which holds `changed` rows, and returns the new count."""
    members, owners = state.layout.order[tile * LANES : (tile + 1) * LANES], state.owners[tile]
    count = len(aim.points)
    shift = load(scratch.claims, 0) - splat(np.float32(count)) - load(owners, 0)
    lanes = ~at_most(absolute(shift), filled(shift, 0)) & lanes_below(len(members))
    while lanes:
        lane, lanes = np.uint64(first_lane(lanes)), without_first(lanes)
        row, old, new = members[lane], int(owners[lane]), int(scratch.claims[lane]) - count
        if new >= count:
            new = _decide_exactly(state.rows[row], aim.centres, due, lane, scratch)
        owners[lane] = state.labels[np.uint64(row)] = new
        scratch.changes[np.uint64(changed)] = old << 32 | row
        changed += new != old
    return changed


@inline
def _decide_exactly(row: Floats, centres: Matrix, due: Ints, lane: Any, scratch: Scratch) -> int:
    winner, nearest = 0, np.inf
    for slot, centre in enumerate(due):
        if scratch.sums[slot, lane] <= scratch.reach[lane]:
            gap = math.sqrt(squared_distance(row, centres[centre]))
            if gap < nearest:
                winner, nearest = centre, gap
    return winner
