"""Each row's nearest centre, kept up to date as the centres move.

These are Elkan's bounds (2003), kept for a *bundle* of consecutive tiles and not for each row. A
bundle's *bound gap* to a centre is the least by which any of its rows is nearer to its own centre
than to that one. The gaps shrink as centres move, and a centre is *due* to be measured again only
when its gap is gone. Rows that float32 cannot decide are measured in float64, so a label is always
the exact nearest centre, the first of equals.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.algorithms.centroids.layout import Layout
from nearkin.arrays import Cube32, Floats, Floats32, Ints, Ints32, Matrix, Matrix32, aligned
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
from nearkin.kernels.rows import read_row
from nearkin.kernels.transfer import prefetch
from nearkin.search.metrics import quick_squared_distance, squared_distance
from nearkin.search.norms import BLOCK, L2, UNBOUNDED, add_columns

MOST_CENTRES = 2**23  # twice a label must be exact in float32
_FAR = 1e30  # a move that closes every bound gap
_TRUSTED = np.float32(1e26)  # a sum beyond this may have been clamped
_MANY_DUE = 24  # from this many due centres, ruling out the far ones first is worth its cost


class RowState(NamedTuple):
    """Holds the rows, their labels and their bound gaps. Gaps are in the sketch's units."""

    words: Matrix32  # of the rows, for `read_row`
    layout: Layout
    relative_error: float
    labels: Ints32
    tile_labels: Matrix32  # the labels again, tile by tile
    bound_gaps: Matrix32  # a row a bundle, padded to whole vectors
    bundle: int  # tiles in a bundle


class CentreState(NamedTuple):
    """Holds the centres of one step, in each layout that the kernel reads."""

    centres: Matrix
    points: Matrix32  # their sketches
    tiles: Cube32  # the sketches again, as tiles
    moves: Floats32  # how far each has moved since the last step
    horizon: float = 0.0  # every centre with a bound gap up to this is measured


class Scratch(NamedTuple):
    """Holds the working arrays of one thread."""

    sums: Matrix32  # from each due centre to the rows of one tile
    cutoff: Floats32  # by lane: no centre with a larger sum is the nearest
    candidates: Floats32
    due: Ints
    changes: Ints
    spare: Floats  # room to read a row


def new_centre_state(centres: Matrix) -> CentreState:
    """Allocates the state of these centres. Spare lanes stay 0."""
    count, width = centres.shape
    tiles = aligned(-(-count // LANES), width, LANES, zeros=True)
    points, moves = np.empty((count, width), np.float32), np.zeros(len(tiles) * LANES, np.float32)
    return CentreState(centres, points, tiles, moves)


def new_scratch(rows: int, centres: int, width: int) -> Scratch:
    """Allocates one thread's working arrays, for up to `rows` rows in a call."""
    block = aligned(centres + 2, LANES)
    due, changes = np.empty(centres, np.int64), np.empty(rows, np.int64)
    return Scratch(block[2:], block[0], block[1], due, changes, np.empty(width))


@kernel
def update_centre_state(before: Matrix, scale: float, step: CentreState) -> None:
    """Records how far each centre has moved from `before`, and copies the sketches to the tiles."""
    for centre in range(len(step.centres)):
        move = math.sqrt(quick_squared_distance(before[centre], step.centres[centre])) * scale
        step.moves[centre] = move if move < _FAR else _FAR
        for column in range(step.points.shape[1]):
            step.tiles[centre // LANES, column, centre % LANES] = step.points[centre, column]


@kernel
def reassign(
    state: RowState, step: CentreState, start: int, stop: int, margins: Matrix32, scratch: Scratch
) -> tuple[int, int, int]:
    """Updates the labels of the bundles from `start` to `stop`.

    Returns the counts of rows that changed, tiles visited and centres measured. `scratch.changes`
    lists those rows, each packed as `old_label << 32 | row`. Unless `margins` is empty, it gets
    each row's squared distance to the second nearest measured centre, less that to the nearest.
    """
    changed = visited = measured = 0
    limit = np.float32(step.horizon)
    for bundle in range(start, stop):
        gaps, first = state.bound_gaps[bundle], bundle * state.bundle
        last = min(first + state.bundle, len(state.tile_labels))
        count = _shrink_gaps(step, gaps, limit)
        if count < 2:
            continue
        if count >= _MANY_DUE:
            _rule_out_far(state, step, first, last, gaps)
        due = scratch.due[: _list_due(gaps, limit, scratch.due)]
        for tile in range(first, last):
            measure_points(state.layout.tiles[tile], step.points, due, scratch.sums)
            if len(margins):
                _note_margins(scratch.sums[: len(due)], margins[tile])
            _renew_gaps(state, step, tile, due, gaps, scratch)
            changed = _relabel(state, step, tile, due, changed, scratch)
        visited, measured = visited + last - first, measured + (last - first) * len(due)
    return changed, visited, measured


@inline
def _shrink_gaps(step: CentreState, gaps: Floats32, limit: np.float32) -> int:
    """Shrinks the bound gaps by the centres' moves, and returns how many centres are due.

    A centre that has a row in the bundle has no gap, so it always is.
    """
    own_move, due = np.float32(0), 0
    for first in range(0, len(gaps), LANES):
        zero = splat(np.float32(0))
        own_moves = where_less(zero, load(gaps, first), zero, load(step.moves, first))
        own_move = max(own_move, largest(own_moves))
    for first in range(0, len(gaps), LANES):
        kept = load(gaps, first) * splat(np.float32(1 - 2.0**-22))
        kept = kept - (load(step.moves, first) + splat(own_move))
        store(gaps, first, kept)
        due += lane_count(at_most(kept, splat(limit)))
    return due


@inline
def _rule_out_far(
    state: RowState, step: CentreState, first: int, last: int, gaps: Floats32
) -> None:
    """Widens bound gaps by the triangle inequality, around the centre of the bundle's first row."""
    pivot = step.points[int(state.tile_labels[first, 0])]
    radius, zero = np.float32(0), splat(np.float32(0))
    for tile in range(first, last):
        sums = add_columns(L2, zero, state.layout.tiles[tile], pivot)
        radius = max(radius, largest(_widened(state, tile, sums)))
    for tile in range(len(step.tiles)):
        apart = square_root(add_columns(L2, zero, step.tiles[tile], pivot))
        gap = apart * splat(np.float32(1 - state.relative_error)) - splat(radius + radius)
        store(gaps, tile * LANES, maximum(load(gaps, tile * LANES), gap))


@inline
def _widened(state: RowState, tile: int, sums: Lanes) -> Lanes:
    """Turns sums into distances, with room for the rounding of these and of any rival sums."""
    error = load(state.layout.error_bounds, tile * LANES)
    wide = (square_root(sums) + error + error) * splat(np.float32(1 + 3 * state.relative_error))
    return where_less(sums, splat(_TRUSTED), wide, splat(np.float32(np.inf)))


@inline
def _list_due(gaps: Floats32, limit: np.float32, due: Ints) -> int:
    """Lists and counts the due centres, and resets their gaps for the tiles to bring down."""
    count = 0
    for first in range(0, len(gaps), LANES):
        lanes = at_most(load(gaps, first), splat(limit))
        while lanes:
            centre, lanes = np.uint64(first + first_lane(lanes)), without_first(lanes)
            due[np.uint64(count)], gaps[centre] = centre, UNBOUNDED
            count += 1
    return count


@inline
def measure_points(tile: Matrix32, points: Matrix32, due: Ints, sums: Matrix32) -> None:
    """Measures the `due` points against a tile. Prefetches the next block, a slice per point."""
    for start in range(0, len(tile), BLOCK):
        block = tile[start : start + BLOCK]
        lines = block.size // (16 * len(due)) + 1
        for slot in range(len(due)):
            for line in range(slot * lines, (slot + 1) * lines if len(tile) > 4 else 0):
                prefetch(block, block.size + 16 * line)
            partial = load(sums, slot * LANES) if start else splat(np.float32(0))
            point = points[np.uint64(due[slot]), start:]
            store(sums, slot * LANES, add_columns(L2, partial, block, point))


@inline
def _note_margins(sums: Matrix32, margins: Floats32) -> None:
    nearest = second = splat(np.float32(UNBOUNDED))
    for slot in range(len(sums)):
        new = load(sums, slot * LANES)
        nearest, second = minimum(new, nearest), minimum(maximum(new, nearest), second)
    store(margins, 0, second - nearest)


@inline
def _renew_gaps(
    state: RowState, step: CentreState, tile: int, due: Ints, gaps: Floats32, scratch: Scratch
) -> None:
    """Lowers the bound gaps to what this tile allows, and fills `scratch.candidates`.

    Each centre that may be nearest to a row adds its number plus the count of centres to that row's
    lane. So a lane below twice the count has one candidate, and names it.
    """
    nearest, zero = load(scratch.sums, 0), splat(np.float32(0))
    for slot in range(1, len(due)):
        nearest = minimum(nearest, load(scratch.sums, slot * LANES))
    cutoff = _widened(state, tile, nearest)
    store(scratch.cutoff, 0, cutoff * cutoff)
    store(scratch.candidates, 0, zero)
    for slot in range(len(due)):
        centre, sums = np.uint64(due[slot]), load(scratch.sums, slot * LANES)
        # For a > b, a - b is at least (a * a - b * b) / 2a, which needs no slow square root.
        excess = sums - load(scratch.cutoff, 0)
        gap = smallest(excess * rough_inverse_root(sums)) * np.float32(0.48)
        gaps[centre] = lesser(gaps[centre], gap)
        if gap <= 0:
            code = splat(np.float32(due[slot] + len(step.points)))
            code = where_less(load(scratch.cutoff, 0), load(scratch.sums, slot * LANES), zero, code)
            store(scratch.candidates, 0, load(scratch.candidates, 0) + code)


@inline
def _relabel(
    state: RowState, step: CentreState, tile: int, due: Ints, changed: int, scratch: Scratch
) -> int:
    """Adds to `scratch.changes`, which holds `changed` rows, and returns the new count."""
    members = state.layout.order[tile * LANES : (tile + 1) * LANES]
    tile_labels, count = state.tile_labels[tile], len(step.points)
    shift = load(scratch.candidates, 0) - splat(np.float32(count)) - load(tile_labels, 0)
    lanes = ~at_most(absolute(shift), filled(shift, 0)) & lanes_below(len(members))
    while lanes:
        lane, lanes = np.uint64(first_lane(lanes)), without_first(lanes)
        row, old, new = members[lane], int(tile_labels[lane]), int(scratch.candidates[lane]) - count
        if new >= count:
            values = read_row(state.words, scratch.spare, row)
            new = _decide_exactly(values, step.centres, due, lane, scratch)
        tile_labels[lane] = state.labels[np.uint64(row)] = new
        scratch.changes[np.uint64(changed)] = old << 32 | row
        changed += new != old
    return changed


@inline
def _decide_exactly(row: Floats, centres: Matrix, due: Ints, lane: Any, scratch: Scratch) -> int:
    """Finds a row's nearest centre in float64, among those that float32 left in doubt."""
    winner, nearest = 0, np.inf
    for slot, centre in enumerate(due):
        if scratch.sums[slot, lane] <= scratch.cutoff[lane]:
            dist = math.sqrt(squared_distance(row, centres[centre]))
            if dist < nearest:
                winner, nearest = centre, dist
    return winner
