"""Assigns rows to centres at the least cost, with each cluster's weight between two limits.

This is a transportation problem, whose dual is a price for each cluster: a row goes where its
squared distance plus the price is least. One pass assigns all rows at the last prices, which are
nearly right after a step of Lloyd's. Successive shortest paths then settle the rest exactly.

The paths run on a graph of the clusters, whose edge from a to b is the row of a that b costs the
least extra. One further node, the sink, takes from each cluster an amount within the limits.
"""

from typing import NamedTuple

import numpy as np

from nearkin.algorithms.size_limits.edges import NONE, Edges, Pieces, cheapest, link, move, piece_of
from nearkin.arrays import Flags, Floats, Ints, Matrix
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import lesser
from nearkin.runtime.tasks import checkpoint
from nearkin.search.metrics import quick_squared_distance

ROUNDING = 1e-13  # of the total weight: a smaller amount counts as none
_CHUNK_COSTS = 2**15


class _Flow(NamedTuple):
    """Holds what is known of each node. The sink is the last."""

    low: float
    high: float
    tolerance: float
    prices: Floats
    taken: Floats  # by the sink
    excess: Floats  # what a node has beyond what it passes on
    distances: Floats
    parents: Ints
    settled: Flags
    path_costs: Floats  # of the edge from each node's parent, when the path was found
    path_rows: Ints  # the row that enters each node on a path


class Transport:
    """Solves the problem for one set of rows, again for each new set of centres."""

    def __init__(self, rows: Matrix, weights: Floats, count: int, low: float, high: float) -> None:
        """Takes rows whose weights are all above 0, and limits that their total can meet."""
        self.rows, self.weights, self.total = rows, weights, float(weights.sum())
        self.pieces, self.edges = Pieces.of(len(rows), count), Edges.of(len(rows), count)
        prices, taken, excess, distances, path_costs = np.zeros((5, count + 1))
        parents, path_rows = np.zeros((2, count + 1), np.int64)
        self._flow = _Flow(
            float(low), float(high), ROUNDING * self.total, prices, taken, excess, distances,
            parents, np.zeros(count + 1, bool), path_costs, path_rows,
        )  # fmt: skip

    def solve(self, centres: Matrix, prices: Floats) -> Floats:
        """Leaves the best assignment in `pieces`, and gives its prices. Any prices may start it.

        A price is above 0 only for a full cluster, and below 0 only for one at its least size.
        """
        flow, loads = self._flow, self._assign(centres, prices)
        free = loads.clip(flow.low, flow.high)
        flow.prices[:-1], flow.prices[-1] = prices, 0
        flow.taken[:-1] = np.where(prices > 0, flow.high, np.where(prices < 0, flow.low, free))
        flow.excess[:-1], flow.excess[-1] = loads - flow.taken[:-1], flow.taken.sum() - self.total
        rounds = 1 + 2**22 // (centres.size * 4 + len(centres) ** 2 + len(self.rows) // 16)
        while not _balance(flow, self.pieces, self.edges, self.rows, centres, rounds):
            checkpoint()
        at_limit = (flow.taken[:-1] <= flow.low) | (flow.taken[:-1] >= flow.high)
        return np.where(at_limit, flow.prices[:-1] - flow.prices[-1], 0.0)

    def totals(self, centres: Matrix) -> tuple[Matrix, float]:
        """Gives each cluster's mean, and the weighted sum of squared distances to `centres`."""
        sums, loads = np.zeros(centres.shape), np.zeros(len(centres))
        inertia = _add_up(self.pieces, self.rows, centres, sums, loads)
        means = np.divide(sums, loads[:, None], centres.copy(), where=loads[:, None] > 0)
        return means, inertia

    def labels(self) -> Ints:
        """Gives each row the cluster that has the most of it."""
        pieces = self.pieces
        labels = pieces.labels[pieces.first]
        for row in np.flatnonzero(pieces.sibling[pieces.first] != NONE).tolist():
            own = [pieces.first[row]]
            while pieces.sibling[own[-1]] != NONE:
                own.append(pieces.sibling[own[-1]])
            labels[row] = pieces.labels[own[pieces.amounts[own].argmax()]]
        return labels

    def without_ties(self, prices: Floats, margin: float) -> Floats:
        """Moves each border off the row on which it lies, by up to about `margin`."""
        costs = self.edges.costs + np.diag(np.full(len(prices), np.inf))
        for _ in range(24):
            slack = (costs + prices - prices[:, None]).clip(0, margin)
            prices = prices + (slack.min(axis=1) - slack.min(axis=0)) / 4
        return prices

    def _assign(self, centres: Matrix, prices: Floats) -> Floats:
        """Gives each row whole to its cheapest cluster, and returns the clusters' weights."""
        self.pieces.reset()
        self.edges.reset()
        loads, doubled = np.zeros(len(centres)), np.ascontiguousarray(-2 * centres.T)
        offsets = np.einsum("ij,ij->i", centres, centres) + prices
        size = max(_CHUNK_COSTS // len(centres), 64)
        for start in range(0, len(self.rows), size):
            checkpoint()
            costs = self.rows[start : start + size] @ doubled
            _to_cheapest(costs, offsets, self.weights, start, self.pieces, self.edges.costs, loads)
        self.edges.costs[:] += prices[:, None] - prices
        return loads


@kernel
def _to_cheapest(
    costs: Matrix,
    offsets: Floats,
    weights: Floats,
    start: int,
    pieces: Pieces,
    extra: Matrix,
    loads: Floats,
) -> None:
    """Assigns the rows from `start`, and lowers `extra` to what another cluster would cost more."""
    for at in range(len(costs)):
        own, row, label, least = costs[at], start + at, 0, np.inf
        for other in range(len(own)):
            cost = own[other] + offsets[other]
            label, least = (other, cost) if cost < least else (label, least)
        bounds = extra[label]
        for other in range(len(own)):
            bounds[other] = lesser(bounds[other], own[other] + offsets[other] - least)
        pieces.first[row], pieces.sibling[row], pieces.rows[row] = row, NONE, row
        pieces.amounts[row] = weights[row]
        link(pieces, row, label)
        loads[label] += weights[row]


@kernel
def _balance(
    flow: _Flow, pieces: Pieces, edges: Edges, rows: Matrix, centres: Matrix, rounds: int
) -> bool:
    """Sends excess along shortest paths for some rounds, and tells whether none is left."""
    for _ in range(rounds):
        # Only copies of rows can be split so often that no piece is spare. Rounding copes.
        if pieces.spare_count[0] <= len(centres) or not _reprice(flow, edges.costs):
            return True
        for node in range(len(flow.excess)):
            if flow.excess[node] < -flow.tolerance and pieces.spare_count[0] > len(centres):
                _augment(flow, pieces, edges, rows, centres, node)
    return False


@inline
def _reprice(flow: _Flow, costs: Matrix) -> bool:
    """Finds the shortest paths from the nodes with excess (Dijkstra), and prices them at 0.

    Tells whether any node that lacks weight was reached.
    """
    prices, distances, parents, settled = flow.prices, flow.distances, flow.parents, flow.settled
    sink, lacking, reached, farthest = len(costs), 0, 0, 0.0
    for node in range(sink + 1):
        distances[node] = 0.0 if flow.excess[node] > flow.tolerance else np.inf
        parents[node], settled[node] = NONE, False
        lacking += flow.excess[node] < -flow.tolerance
    while reached < lacking:
        node, least = NONE, np.inf
        for other in range(sink + 1):
            if not settled[other] and distances[other] < least:
                node, least = other, distances[other]
        if node == NONE:
            break
        settled[node], farthest = True, least
        reached += flow.excess[node] < -flow.tolerance
        for other in range(sink + 1):
            if node != sink and other != sink:
                cost = costs[node, other]
            else:
                cost = 0.0 if _room(flow, node, other) > 0 else np.inf
            distance = least + max(cost + prices[other] - prices[node], 0.0)
            if distance < distances[other]:
                distances[other], parents[other], flow.path_costs[other] = distance, node, cost
    for node in range(sink + 1):
        if settled[node]:
            prices[node] += farthest - distances[node]
    return reached > 0


@inline
def _room(flow: _Flow, source: int, target: int) -> float:
    """Gives how much can pass on an edge to or from the sink."""
    if target == len(flow.taken) - 1:
        return float(flow.high - flow.taken[source])
    return float(flow.taken[target] - flow.low)


@inline
def _augment(
    flow: _Flow, pieces: Pieces, edges: Edges, rows: Matrix, centres: Matrix, end: int
) -> None:
    """Sends what it can along the path to `end`, unless an edge proves dearer than was known."""
    sink, amount, node = len(centres), -flow.excess[end], end
    while flow.parents[node] != NONE:
        source = flow.parents[node]
        if source == sink or node == sink:
            amount = min(amount, _room(flow, source, node))
        else:
            flow.path_rows[node] = row = cheapest(edges, pieces, rows, centres, source, node)
            if row == NONE or edges.costs[source, node] > flow.path_costs[node]:
                amount = 0.0
            else:
                amount = min(amount, pieces.amounts[piece_of(pieces, row, source)])
        node = source
    amount = min(amount, flow.excess[node])
    if amount <= 0:
        return
    flow.excess[node] -= amount
    flow.excess[end] += amount
    node = end
    while flow.parents[node] != NONE:
        source = flow.parents[node]
        if node == sink:
            full = amount >= _room(flow, source, node)
            flow.taken[source] = flow.high if full else flow.taken[source] + amount
        elif source == sink:
            empty = amount >= _room(flow, source, node)
            flow.taken[node] = flow.low if empty else flow.taken[node] - amount
        else:
            move(edges, pieces, rows, centres, flow.path_rows[node], source, node, amount)
            cheapest(edges, pieces, rows, centres, source, node)
        node = source


@kernel
def _add_up(pieces: Pieces, rows: Matrix, centres: Matrix, sums: Matrix, loads: Floats) -> float:
    inertia = 0.0
    for piece in range(len(pieces.labels)):
        label = pieces.labels[piece]
        if label != NONE:
            amount, row, total = pieces.amounts[piece], rows[pieces.rows[piece]], sums[label]
            loads[label] += amount
            inertia += amount * quick_squared_distance(row, centres[label])
            for column in range(len(row)):
                total[column] += amount * row[column]
    return inertia
