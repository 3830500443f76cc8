"""Brings clusters of whole weighted rows within their limits, by exchanges along a chain of them.

The transportation problem splits at most one row for each cluster. Giving each such row to one
side leaves some clusters a little too heavy or too light. To mend that is bin packing, so this is
a heuristic; a small table that defeats it goes to an exact solver.
"""

import heapq
import math
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from nearkin.algorithms.size_limits.limits import Limits
from nearkin.arrays import Floats, Ints, Matrix
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint
from nearkin.search.metrics import Metric

_NO_ROW = -1
_REACHES = (8, 24), (32, 160)  # the neighbouring clusters that are asked, and the rows each offers
_SHARES = 1.0, 0.4, 1e-3  # of a cluster's fault, which one chain must mend
_MOST_EXACT, _MOST_NODES = 4000, 2000  # rows times clusters, and nodes of branch and bound


class _Exchange(NamedTuple):
    """Moves one row from a cluster to another, one row back, or both."""

    cost: float
    source: int
    target: int
    given: int
    taken: int
    weight: float  # that the target gains


class Packing:
    """Holds an assignment of whole rows, and changes `labels` in place."""

    def __init__(
        self, rows: Matrix, weights: Floats, labels: Ints, limits: Limits, size: int
    ) -> None:
        """Takes the rows' labels among `size` clusters."""
        self.rows, self.weights, self.labels, self.limits = rows, weights, labels, limits
        self.loads = np.bincount(labels, weights, size)
        ends = np.cumsum(np.bincount(labels, minlength=size))[:-1]
        self._members = np.split(np.argsort(labels, kind="stable"), ends)
        self._weights = np.append(weights, 0.0)  # the last is that of no row

    def repair(self, centres: Matrix, prices: Floats) -> bool:
        """Mends the worst cluster until all are within the limits, and tells whether they are."""
        self._set_centres(centres, prices)
        for _ in range(64 * len(centres)):
            if not (faults := self.limits.beyond(self.loads)).any():
                return True
            worst = int(np.abs(faults).argmax())
            chains = (self._chain(worst, share, reach) for reach in _REACHES for share in _SHARES)
            if not (chain := next(filter(None, chains), None)):
                break
            for exchange in chain:
                self._apply(exchange)
        return False

    def improve(self, centres: Matrix) -> bool:
        """Makes each exchange between neighbours that lowers the inertia within the limits."""
        self._set_centres(centres, np.zeros(len(centres)))
        neighbours, offered = _REACHES[0]
        low, high = self.limits.low, self.limits.high
        changed = False
        for source in range(len(centres)):
            checkpoint()
            for target in self._neighbours(source, neighbours):
                own, other = self.loads[source], self.loads[target]
                least, most = max(own - high, low - other), min(own - low, high - other)
                for exchange in self._exchanges(source, target, offered, _NO_ROW, (least, most)):
                    if exchange.cost < 0:
                        self._apply(exchange)
                        changed = True
        return changed

    def _set_centres(self, centres: Matrix, prices: Floats) -> None:
        """Sets what exchanges are costed by, and forgets the offers made under the last."""
        self._centres, self._prices = centres, prices
        self._offers: list[dict[tuple[int, int], tuple[Ints, Floats]]] = [{} for _ in centres]

    def _chain(self, start: int, share: float, reach: tuple[int, int]) -> tuple[_Exchange, ...]:
        """Finds cheap exchanges that mend a share of one cluster's fault and add to no other's."""
        lows = np.minimum(self.loads, self.limits.low)
        highs = np.maximum(self.loads, self.limits.high)
        lows[start] += share * (self.limits.low - lows[start])
        highs[start] += share * (self.limits.high - highs[start])
        queue: list[tuple[float, int, bool, tuple[_Exchange, ...]]] = [(0.0, 0, False, ())]
        order, visited = count(1), set()
        while queue:
            cost, _, is_whole, chain = heapq.heappop(queue)
            if is_whole:
                return chain
            source, arrived, gone = start, 0.0, _NO_ROW
            if chain:
                source, arrived, gone = chain[-1].target, chain[-1].weight, chain[-1].taken
            if source in visited:
                continue
            checkpoint()
            visited.add(source)
            least, most = self.loads[source] + arrived - (highs[source], lows[source])
            for target in set(self._neighbours(source, reach[0])) - visited:
                first, last = (lows[target], highs[target]) - self.loads[target]
                ending = max(least, first), min(most, last)
                for step in self._exchanges(source, target, reach[1], gone, ending, (least, most)):
                    ends = self._is_within(step.weight, first, last)
                    heapq.heappush(queue, (cost + step.cost, next(order), ends, (*chain, step)))
        return ()

    def _exchanges(
        self, source: int, target: int, offered: int, gone: int, *spans: tuple[float, float]
    ) -> Iterator[_Exchange]:
        """Yields the cheapest exchange for each span of the weight that the target may gain."""
        given, giving = self._offer(source, target, offered)
        taken, taking = self._offer(target, source, offered)
        costs = giving[:, None] + taking
        costs[-1, -1] = costs[:-1][given[:-1] == gone] = math.inf
        gains = self._weights[given][:, None] - self._weights[taken]
        for least, most in spans:
            allowed = np.where(self._is_within(gains, least, most), costs, math.inf)
            a, b = divmod(int(allowed.argmin()), len(taken))
            if allowed[a, b] < math.inf:
                yield _Exchange(allowed[a, b], source, target, given[a], taken[b], gains[a, b])

    def _is_within(self, weights: Any, least: float, most: float) -> Any:
        slack = self.limits.tolerance / 2
        return (weights >= least - slack) & (weights <= most + slack)

    def _offer(self, source: int, target: int, size: int) -> tuple[Ints, Floats]:
        """Gives the rows that are cheapest to move, and last no row, with their costs."""
        if (target, size) not in self._offers[source]:
            rows, own, other = self._members[source], self._centres[source], self._centres[target]
            offset = other @ other - own @ own + self._prices[target] - self._prices[source]
            costs = (self.rows[rows] @ (2 * (own - other)) + offset) * self.weights[rows]
            best = np.argpartition(costs, size)[:size] if size < len(rows) else slice(None)
            self._offers[source][target, size] = (
                np.append(rows[best], _NO_ROW),
                np.append(costs[best], 0),
            )
        return self._offers[source][target, size]

    def _neighbours(self, cluster: int, size: int) -> list[int]:
        distances = np.square(self._centres - self._centres[cluster]).sum(axis=1)
        nearest = np.argsort(distances, kind="stable")[: size + 1].tolist()
        return [other for other in nearest if other != cluster]

    def _apply(self, exchange: _Exchange) -> None:
        _, source, target, given, taken, _ = exchange
        for row, old, new in (given, source, target), (taken, target, source):
            if row != _NO_ROW:
                self.labels[row] = new
                self._members[old] = self._members[old][self._members[old] != row]
                self._members[new] = np.append(self._members[new], row)
        for cluster in source, target:
            self.loads[cluster] = self.weights[self._members[cluster]].sum()
            self._offers[cluster] = {}


def packed_exactly(rows: Matrix, weights: Floats, centres: Matrix, limits: Limits) -> Ints | None:
    """Assigns a small table's rows by branch and bound, or gives None if that finds no way."""
    from scipy.optimize import Bounds, LinearConstraint, milp  # it is slow to import
    from scipy.sparse import eye, kron

    if len(rows) * len(centres) > _MOST_EXACT:
        return None
    reserve(2**26, "Sharing out the rows")
    checkpoint()
    costs = weights[:, None] * Metric().between(rows, centres) ** 2
    unit = limits.step or limits.high / 1e4  # the solver's tolerances are absolute
    whole = LinearConstraint(kron(eye(len(rows)), np.ones((1, len(centres)))), 1, 1)
    sizes = LinearConstraint(
        kron(weights / unit, eye(len(centres))), limits.low / unit, limits.high / unit
    )
    found = milp(
        costs.ravel() / (costs.max() or 1),
        integrality=1,
        bounds=Bounds(0, 1),
        constraints=[whole, sizes],
        options={"node_limit": _MOST_NODES, "mip_rel_gap": 0.2, "time_limit": 10},
    )
    if found.x is None:
        return None
    labels: Ints = found.x.reshape(costs.shape).argmax(axis=1)
    return None if limits.beyond(np.bincount(labels, weights, len(centres))).any() else labels
