"""Finds a graph's communities at many resolutions, and the resolutions at which they are stable.

Where rows have no clusters, twice the resolution gives about twice the communities, with other
borders: the two partitions differ by log 2 or more in variation of information (Meilă 2007). So a
resolution is stable if halving and doubling it change the partition by less than that.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearkin.algorithms.leiden.communities import Network, aggregate, coverage, leiden
from nearkin.arrays import Ints, Ints32
from nearkin.base.clusters import renumbered
from nearkin.base.graph import Graph, component_labels
from nearkin.runtime.tasks import checkpoint
from nearkin.runtime.threads import map_items
from nearkin.scores.agreement import entropy

STABLE = math.exp(-1)  # the stability of a partition that changes by log 2

_LEAST_INFORMATION = 0.1  # about the entropy of setting a fiftieth of the rows apart
_MOST_LEVELS = 8
_BISECTIONS = 8


class Level(NamedTuple):
    """Describes the communities at one resolution."""

    resolution: float
    n_clusters: int
    stability: float  # from 0 to 1
    information: float  # what the partition tells about a node, times the stability
    coverage: float

    @property
    def score(self) -> float:
        """Discounts the information by the chance that a walk of three edges leaves its community.

        Communities no larger than a neighbourhood are stable too, but their borders cut many edges.
        """
        return self.information * self.coverage**3


class Partitions:
    """Gives the communities at any resolution. They depend on it, the graph and the seed alone.

    Each search starts from small communities that were found once, which saves most of its work.
    Neighbouring powers of 2 start from different ones, so that they do not agree for that reason.
    """

    def __init__(self, graph: Graph, seed: int) -> None:
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        # Puts neighbours close together in memory, which speeds up every walk over a large graph.
        order = reverse_cuthill_mckee(graph, symmetric_mode=True)
        self._positions, graph = np.argsort(order), graph[order]
        graph.indices, graph.has_sorted_indices = self._positions[graph.indices], False
        self._network, self._seed = Network.of(graph), seed
        self._n_components = int(component_labels(graph).max()) + 1
        self._finest = max(math.sqrt(len(order)) / 2, 32)
        self._starts = map_items(self._small_communities, (0, 1))
        self._known: dict[float, Ints32] = {}

    def at(self, resolution: float) -> Ints32:
        """Gives each node's community."""
        return self._search(resolution)[self._positions]

    def levels(self) -> list[Level]:
        """Rates the powers of 2, from where nothing more will merge up to the finest."""
        powers = [2.0 ** int(math.log2(self._finest))]
        nodes = len(self._network.degrees)
        while powers[0] * nodes > 1 and self._rough(powers[0]).max() >= self._n_components:
            powers.insert(0, powers[0] / 2)
        powers.insert(0, powers[0] / 2)  # the components are judged apart from their first split
        found = map_items(self._search, powers, report=True)
        self._known = dict(zip(powers, found, strict=True))
        changes = [0.0, *map_items(lambda pair: _variation(*pair), pairwise(found))]

        def rate(at: int) -> Level:
            stability = math.exp(-((sum(changes[at : at + 2]) / 2 / math.log(2)) ** 4))
            nats, count = _entropy(found[at]), int(found[at].max()) + 1
            # Past sqrt(n) communities, detail counts for a tenth. Single nodes tell nothing.
            detail = nats - 0.9 * max(nats - math.log(nodes) / 2, 0)
            information = stability * detail if 2 * count <= nodes else 0.0
            return Level(
                powers[at], count, stability, information, coverage(self._network, found[at])
            )

        return map_items(rate, range(len(found) - 1))

    def exactly(self, count: int) -> Ints32:
        """Gives `count` communities, or the components if those are more. It follows `levels`."""
        counts = {resolution: found.max() + 1 for resolution, found in self._known.items()}
        high = min((power for power in counts if counts[power] >= count), default=max(counts))
        while (communities := self._search(high)).max() + 1 < count:
            high *= 2
        low = high / 2
        for _ in range(_BISECTIONS):
            if communities.max() + 1 <= max(count, self._n_components):
                break
            middle = math.sqrt(low * high)
            if (tried := self._search(middle)).max() + 1 < count:
                low = middle
            else:
                high, communities = middle, tried
        return _merged(self._network, communities, high, count)[self._positions]

    def _search(self, resolution: float) -> Ints32:
        """Finds the communities of the network's nodes, which are in an order of its own."""
        if resolution in self._known:
            return self._known[resolution]
        rng = np.random.default_rng([self._seed, 2, math.frexp(resolution)[1] % 2])
        if resolution > self._finest:
            return leiden(self._network, resolution, rng, leiden(self._network, resolution, rng))
        return leiden(self._network, resolution, rng, self._rough(resolution))

    def _small_communities(self, side: int) -> tuple[Ints32, Network]:
        small = leiden(self._network, self._finest, np.random.default_rng([self._seed, 0, side]))
        return small, aggregate(self._network, small)

    def _rough(self, resolution: float) -> Ints32:
        """Finds communities that keep the small ones whole."""
        small, network = self._starts[math.frexp(resolution)[1] % 2]
        rng = np.random.default_rng([self._seed, 1])
        return leiden(network, resolution, rng, leiden(network, resolution, rng))[small]


def best_level(levels: list[Level]) -> Level | None:
    """Picks the level with the highest score, unless none tells anything to speak of."""
    telling = (level for level in levels if level.information >= _LEAST_INFORMATION)
    return max(telling, key=lambda level: level.score, default=None)


def stable_levels(levels: list[Level]) -> list[Level]:
    """Lists the best stable levels that differ in their counts, the coarsest first."""
    by_count: dict[int, Level] = {}
    for level in sorted(levels, key=lambda level: -level.score):
        if level.stability >= STABLE and level.information >= _LEAST_INFORMATION:
            by_count.setdefault(level.n_clusters, level)
    return sorted(list(by_count.values())[:_MOST_LEVELS])


def _variation(one: Ints32, other: Ints32) -> float:
    """Computes the variation of information between two partitions, in nats."""
    return 2 * _entropy(one * np.int64(len(one)) + other) - _entropy(one) - _entropy(other)


def _entropy(groups: Ints | Ints32) -> float:
    return entropy(np.unique_counts(groups).counts)


def _merged(network: Network, communities: Ints32, resolution: float, count: int) -> Ints32:
    """Merges the pair that costs least modularity, until `count` are left or none is linked."""
    penalty, network = resolution / network.degrees.sum(), aggregate(network, communities)
    merged = np.arange(len(network.degrees), dtype=np.int32)
    while len(network.degrees) > count and len(network.ends):
        checkpoint()
        groups = np.arange(len(network.degrees), dtype=np.int32)
        sources = np.repeat(groups, np.diff(network.starts))
        expected = penalty * network.degrees[sources] * network.degrees[network.ends]
        edge = np.argmax(network.weights - expected)
        groups[sources[edge]] = network.ends[edge]
        groups = renumbered(groups)
        network, merged = aggregate(network, groups), groups[merged]
    return merged[communities]
