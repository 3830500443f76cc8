"""Exact neighbours among wide rows with no index, for queries too few to repay building one.

Every row's 8-bit code meets every query's. The queries lie in a tile, which stays in the cache, and
the rows pass by as they lie, so nothing is learnt, sorted or transposed.
"""

import math

import numpy as np

from nearkin.arrays import AnyMatrix, Ints, Matrix, Matrix32
from nearkin.kernels.byte_products import TOGETHER, byte_products
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import (
    LANES,
    at_most,
    from_int32,
    load,
    load_rounded,
    multiply_add,
    splat,
    square_root,
    store,
)
from nearkin.kernels.masks import first_lane, lanes_below, without_first
from nearkin.kernels.rows import words_of
from nearkin.kernels.transfer import prefetch
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.threads import thread_count
from nearkin.search.candidates import BOUNDED, Candidates, add, new_candidates
from nearkin.search.embedding import embed
from nearkin.search.metrics import Metric
from nearkin.search.nearest import Neighbours, Search, begin_packet, end_packet, make_room
from nearkin.search.projection import probe_distances, spaced_sample
from nearkin.search.quantisation import (
    BYTES,
    ERROR,
    FIRST_CODE,
    PCA_PREFIX,
    SQUARED,
    UNIT,
    WIDE,
    farthest_apart,
)
from nearkin.search.sketch import Sketcher, distance_ceiling
from nearkin.search.tree import build_tree
from nearkin.search.walk import Space, Walk, walk_all

_FEWEST_ROWS, _MOST_SOUGHT = 1024, 64
_RADII, _SQUARES = TOGETHER, TOGETHER + 1  # rows of `walk.sums`, after those of the products
_EXACT_COST = 12  # of measuring a row exactly, over that of listing it


class _TooClose(Exception):
    """Says that the codes cannot tell a query's near rows from the rest."""


def scan(rows: AnyMatrix, metric: Metric, queries: Matrix, count: int) -> Neighbours | None:
    """Finds each query's `count` nearest rows, or gives None where an index would be quicker."""
    if not _pays(rows, metric, len(queries), count):
        return None
    with scratch():
        reserve(_memory(*rows.shape), "Searching the rows")
        sketcher = Sketcher.learn(metric, rows, project=False).made_quantised()
        points, terms = sketcher.sketch(rows).points, sketcher.distance_bounds
        unused = build_tree(points[:1], PCA_PREFIX)  # it gives a walk the shape of its packet
        space = Space(metric.formula, words_of(rows), terms, unused, np.empty(0, np.int64))
        shape = len(queries), count
        found = Neighbours(np.empty(shape, np.int64), np.empty(shape))
        search = Search(queries, sketcher.sketch(queries), math.inf, found)
        # Shuffled, since in a sorted table each row might be nearer than all before it.
        firsts = np.random.default_rng(0).permutation(np.arange(0, len(rows), TOGETHER))

        def scan_packet(walk: Walk, packet: int, _: int) -> int:
            members = np.arange(packet * LANES, min((packet + 1) * LANES, len(queries)))
            if not _scan(walk, new_candidates(terms, count), search, points, firsts, members):
                raise _TooClose
            return packet + 1

        try:
            walk_all(space, scan_packet, -(-len(queries) // LANES))
        except _TooClose:
            return None
    return found


def _memory(rows: int, columns: int) -> int:
    """Estimates a scan's peak bytes: the codes, the sketcher's sample, and each thread's chunk."""
    chunks = min(thread_count() * (2**18 + 16 * columns), rows * columns)
    return rows * (columns * 9 // 8 + 200) + 2100 * columns + 14 * chunks + 2**22


def _pays(rows: AnyMatrix, metric: Metric, queries: int, count: int) -> bool:
    """Tells whether an index would take longer to build than it would save these queries."""
    if not (metric.formula.code in BOUNDED and rows.shape[1] in WIDE):
        return False
    if len(rows) < _FEWEST_ROWS or count > _MOST_SOUGHT:
        return False
    building = 350 + 5e6 / len(rows)  # the queries that a scan serves in that time
    if queries <= building:
        return True
    # An index prunes well where a row's nearest neighbour is much closer than a typical row.
    sample = embed(metric, spaced_sample(rows, 256))
    squared = probe_distances(sample - sample[0])
    nearest, usual = np.median(squared.min(axis=1)), np.median(squared)
    return bool(usual > 0 and queries * max(1 - 1.5 * nearest / usual, 0.15) <= building)


@kernel
def _scan(
    walk: Walk, waiting: Candidates, search: Search, points: Matrix32, firsts: Ints, members: Ints
) -> bool:
    """Finds the neighbours of one packet of queries, unless far too many rows come close.

    It takes four rows from each of `firsts`. A row is listed unless its code proves it too far.
    """
    begin_packet(walk, waiting, search, members)
    mine = walk.packet[FIRST_CODE:]
    dots, radii, squares = walk.sums[:TOGETHER], walk.sums[_RADII], walk.sums[_SQUARES]
    store(radii, 0, square_root(load_rounded(walk.bounds)))
    size, words, lanes = points.shape[1], walk.space.distance_bounds.codes.whole, len(members)
    last = (len(points) - 1) * size + FIRST_CODE + BYTES
    # How many rows may be listed: several times the usual number, yet cheaper than the scan itself.
    budget = lanes * (80 * waiting.ceilings.shape[1] + 400 + len(points) // 64)
    for position, first in enumerate(firsts):
        soon = firsts[min(position + 3, len(firsts) - 1)]
        at = first * size + FIRST_CODE + BYTES
        four = at, min(at + size, last), min(at + 2 * size, last), min(at + 3 * size, last)
        byte_products(mine[BYTES:], words, points, four, 1, 0, dots)
        for row in range(first, min(first + TOGETHER, len(points))):
            code = points[row, FIRST_CODE:]
            for line in range(FIRST_CODE, size + 15, 16):
                prefetch(points, (soon + row - first) * size + line)
            scaled = from_int32(load(dots, (row - first) * LANES)) * load(mine, UNIT * LANES)
            lengths = load(mine, SQUARED * LANES) + splat(code[SQUARED])
            squared = multiply_add(scaled, splat(np.float32(-2) * code[UNIT]), lengths)
            reach = load(radii, 0) + splat(code[ERROR])
            near = at_most(squared, reach * reach) & lanes_below(lanes)
            if near:
                store(squares, 0, squared)
                budget -= _list(walk, waiting, search, points, row, near, members)
        if budget < 0:
            return False
    end_packet(walk, waiting, search, members)
    return True


@inline
def _list(
    walk: Walk,
    waiting: Candidates,
    search: Search,
    points: Matrix32,
    row: int,
    near: int,
    members: Ints,
) -> int:
    """Lists a row as a candidate of the lanes in `near`, and returns what that has cost."""
    terms, radii, squared = walk.space.distance_bounds, walk.sums[_RADII], walk.sums[_SQUARES]
    point, cost = points[row], 0
    while near:
        lane, near = first_lane(near), without_first(near)
        least = max(math.sqrt(max(squared[lane], 0.0)) - point[PCA_PREFIX], 0.0)
        total = np.float32(least * least)
        apart = farthest_apart(terms.codes, point, walk.packet[:, lane], np.float64(total))
        add(waiting, lane, row, total, distance_ceiling(terms, apart))
        cost += 1 + _EXACT_COST * make_room(walk, waiting, search, lane, members[lane])
        radii[lane] = math.sqrt(walk.bounds[lane])
    return cost
