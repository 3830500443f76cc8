"""The rows of each cluster, and for each pair of clusters the row that is cheapest to move.

A weighted row may be split between clusters, so a cluster holds pieces of rows. Few edges are ever
used, so an edge gets a heap of its cheapest rows only on first use, and fills it again when it runs
out. The cost of any other edge is a lower bound.
"""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, IntMatrix, Ints, Matrix
from nearkin.kernels.jit import inline, subroutine
from nearkin.search.metrics import quick_squared_distance

NONE = -1
_HEAPS_EACH, _FIRST_FILL = 16, 8
_SPARE_EACH = 16


class Pieces(NamedTuple):
    """Holds the pieces of rows, in a linked list for each row and one for each cluster."""

    rows: Ints
    labels: Ints  # NONE for a spare piece
    amounts: Floats
    first: Ints  # of each row
    sibling: Ints
    heads: Ints  # of each cluster
    before: Ints
    after: Ints
    spare: Ints  # a stack
    spare_count: Ints

    @classmethod
    def of(cls, rows: int, count: int) -> "Pieces":
        """Allocates for this many rows and clusters."""
        size = rows + _SPARE_EACH * count
        of_rows, labels, sibling, before, after, spare = np.empty((6, size), np.int64)
        first, heads, spare_count = (np.empty(length, np.int64) for length in (rows, count, 1))
        amounts = np.empty(size)
        return cls(
            of_rows, labels, amounts, first, sibling, heads, before, after, spare, spare_count
        )

    def reset(self) -> None:
        """Empties the clusters. The first pieces are for the rows, and the rest are spare."""
        spare = np.arange(len(self.first), len(self.labels))
        self.heads[:] = self.labels[spare] = NONE
        self.spare[: len(spare)], self.spare_count[0] = spare, len(spare)


class Edges(NamedTuple):
    """Holds the edges' costs, and a pool of heaps. One may still list a row that has left."""

    costs: Matrix  # the least that a row of one cluster is farther from another, squared
    heap_of: IntMatrix  # by edge; it holds only if `owners` agrees
    owners: Ints  # each heap's edge
    turn: Ints  # how many heaps have been given out
    keys: Matrix
    entries: IntMatrix
    sizes: Ints
    fills: Ints  # the rows that the next filling takes
    bounds: Floats  # no row outside a heap is cheaper

    @classmethod
    def of(cls, rows: int, count: int) -> "Edges":
        """Allocates for this many rows and clusters."""
        heaps, room = _pool(rows, count)
        owners, sizes, fills = np.zeros((3, heaps), np.int64)
        by_edge = np.empty((count, count)), np.zeros((count, count), np.int64)
        contents = np.empty((heaps, room)), np.empty((heaps, room), np.int64)
        return cls(
            *by_edge, owners, np.zeros(1, np.int64), *contents, sizes, fills, np.empty(heaps)
        )

    def reset(self) -> None:
        """Forgets every edge."""
        self.costs[:], self.owners[:], self.turn[0] = np.inf, NONE, 0


def edges_memory(rows: int, count: int) -> int:
    """Estimates the bytes of `Pieces` and `Edges`."""
    heaps, room = _pool(rows, count)
    return 64 * (rows + _SPARE_EACH * count) + 16 * count**2 + 16 * heaps * (room + 2)


def _pool(rows: int, count: int) -> tuple[int, int]:
    """Gives the number of heaps, and the entries of each."""
    return count * min(count, _HEAPS_EACH), 2 * _FIRST_FILL + rows // (count * _HEAPS_EACH)


@inline
def link(pieces: Pieces, piece: int, label: int) -> None:
    """Puts a piece in a cluster."""
    head = pieces.heads[label]
    pieces.labels[piece], pieces.before[piece], pieces.after[piece] = label, NONE, head
    pieces.heads[label] = piece
    if head != NONE:
        pieces.before[head] = piece


@inline
def piece_of(pieces: Pieces, row: int, label: int) -> int:
    """Finds the row's piece in a cluster, or gives NONE."""
    piece: int = pieces.first[row]
    while piece != NONE and pieces.labels[piece] != label:
        piece = pieces.sibling[piece]
    return piece


@subroutine
def cheapest(
    edges: Edges, pieces: Pieces, rows: Matrix, centres: Matrix, source: int, target: int
) -> int:
    """Finds the row that is cheapest to move along an edge, or NONE, and makes its cost exact."""
    edge, heap = source * len(centres) + target, edges.heap_of[source, target]
    if edges.owners[heap] != edge:
        edges.heap_of[source, target] = heap = edges.turn[0] % len(edges.owners)
        edges.owners[heap], edges.sizes[heap] = edge, 0
        edges.fills[heap] = _FIRST_FILL + edges.keys.shape[1] // 16
        edges.turn[0] += 1
    keys, entries, size = edges.keys[heap], edges.entries[heap], edges.sizes[heap]
    while size and piece_of(pieces, entries[0], source) == NONE:
        size -= 1
        _sift_down(keys, entries, size, keys[size], entries[size])
    if not size:
        size = _fill(edges, pieces, rows, centres, source, target)
    edges.sizes[heap] = size
    edges.costs[source, target] = keys[0] if size else np.inf
    return int(entries[0]) if size else NONE


@inline
def move(
    edges: Edges,
    pieces: Pieces,
    rows: Matrix,
    centres: Matrix,
    row: int,
    source: int,
    target: int,
    amount: float,
) -> None:
    """Moves some of a row's weight, or all, from one cluster to another."""
    piece = piece_of(pieces, row, source)
    pieces.amounts[piece] -= amount
    if pieces.amounts[piece] <= 0:
        _release(pieces, piece)
    piece = piece_of(pieces, row, target)
    if piece != NONE:
        pieces.amounts[piece] += amount
        return
    pieces.spare_count[0] -= 1
    piece = pieces.spare[pieces.spare_count[0]]
    pieces.rows[piece], pieces.amounts[piece] = row, amount
    pieces.sibling[piece], pieces.first[row] = pieces.first[row], piece
    link(pieces, piece, target)
    own = quick_squared_distance(rows[row], centres[target])
    for other in range(len(centres)):
        key = quick_squared_distance(rows[row], centres[other]) - own
        edges.costs[target, other] = min(edges.costs[target, other], key)
        heap = edges.heap_of[target, other]
        if edges.owners[heap] == target * len(centres) + other and key < edges.bounds[heap]:
            if edges.sizes[heap] == edges.keys.shape[1]:  # it is filled anew on its next use
                edges.sizes[heap], edges.bounds[heap] = 0, -np.inf
            else:
                _sift_up(edges.keys[heap], edges.entries[heap], edges.sizes[heap], key, row)
                edges.sizes[heap] += 1


@inline
def _release(pieces: Pieces, piece: int) -> None:
    """Takes a piece out of its cluster and its row, and makes it spare."""
    before, after, row = pieces.before[piece], pieces.after[piece], pieces.rows[piece]
    if before == NONE:
        pieces.heads[pieces.labels[piece]] = after
    else:
        pieces.after[before] = after
    if after != NONE:
        pieces.before[after] = before
    elder = pieces.first[row]
    if elder == piece:
        pieces.first[row] = pieces.sibling[piece]
    else:
        while pieces.sibling[elder] != piece:
            elder = pieces.sibling[elder]
        pieces.sibling[elder] = pieces.sibling[piece]
    pieces.labels[piece], pieces.spare[pieces.spare_count[0]] = NONE, piece
    pieces.spare_count[0] += 1


@inline
def _fill(
    edges: Edges, pieces: Pieces, rows: Matrix, centres: Matrix, source: int, target: int
) -> int:
    """Fills an edge's heap with its cheapest rows, more each time, and gives their count."""
    heap = edges.heap_of[source, target]
    keys, entries, most = edges.keys[heap], edges.entries[heap], edges.fills[heap]
    size, piece = 0, pieces.heads[source]
    while piece != NONE:  # the keys are negated, so that the dearest row is on top
        row, piece = pieces.rows[piece], pieces.after[piece]
        own = quick_squared_distance(rows[row], centres[source])
        key = own - quick_squared_distance(rows[row], centres[target])
        if size < most:
            _sift_up(keys, entries, size, key, row)
            size += 1
        elif key > keys[0]:
            _sift_down(keys, entries, size, key, row)
    edges.bounds[heap] = -keys[0] if size == most else np.inf
    edges.fills[heap] = min(4 * most, 3 * len(keys) // 4)
    for at in range(size):
        _sift_up(keys, entries, at, -keys[at], entries[at])
    return size


@inline
def _sift_up(keys: Floats, entries: Ints, at: int, key: float, entry: int) -> None:
    """Adds an entry to a heap that has `at` of them."""
    while at and key < keys[(at - 1) // 2]:
        parent = (at - 1) // 2
        keys[at], entries[at], at = keys[parent], entries[parent], parent
    keys[at], entries[at] = key, entry


@inline
def _sift_down(keys: Floats, entries: Ints, size: int, key: float, entry: int) -> None:
    """Puts an entry in the place of a heap's top."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and keys[child + 1] < keys[child]:
            child += 1
        if key <= keys[child]:
            break
        keys[at], entries[at], at = keys[child], entries[child], child
    keys[at], entries[at] = key, entry
