"""The Leiden algorithm (Traag, Waltman and van Eck 2019), for modularity at any resolution.

Nodes move to the community that gains most, each community is refined into well-connected parts,
and the parts become the nodes of a smaller network. Refinement takes the best merge where the paper
draws one at random. A part only ever grows along an edge, so every community is connected.
"""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Flags, Floats, Ints, Ints32
from nearkin.base.clusters import renumbered
from nearkin.base.graph import Graph
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.transfer import prefetch
from nearkin.runtime.tasks import checkpoint

_STEP = 2**15  # nodes between two checkpoints
_ROUNDING = 1e-12  # of a node's degree; a smaller gain could send it back and forth for ever


class Network(NamedTuple):
    """Holds a graph in compressed rows. Edges within a node count in its degree alone."""

    starts: Ints
    ends: Ints32
    weights: Floats  # all positive
    degrees: Floats

    @classmethod
    def of(cls, graph: Graph) -> "Network":
        """Converts a graph that has no loops."""
        ends = graph.indices.astype(np.int32, copy=False)
        return cls(graph.indptr.astype(np.int64), ends, graph.data, graph.sum(axis=1))


class Links(NamedTuple):
    """Adds up a node's edges by the group at their other end. It is all 0 between nodes."""

    weights: Floats  # by group
    groups: Ints32  # those that have a weight

    @classmethod
    def among(cls, count: int) -> "Links":
        """Allocates the sums for this many groups."""
        return cls(np.zeros(count), np.empty(count + 1, np.int32))


class Queue(NamedTuple):
    """Holds the nodes that may gain by moving, in a ring, and the unused community numbers."""

    nodes: Ints32
    is_waiting: Flags
    unused: Ints32
    state: Ints  # the ring's head, its length, and the length of `unused`


class Parts(NamedTuple):
    """Holds a refinement. A part has the number of the node that it began with."""

    of_node: Ints32
    totals: Floats  # of its degrees
    cuts: Floats  # the weight of its edges to the rest of its community
    is_single: Flags


def leiden(
    network: Network, resolution: float, rng: np.random.Generator, start: Ints32 | None = None
) -> Ints32:
    """Runs one iteration, from `start` or from single nodes. Communities are numbered from 0."""
    penalty = resolution / network.degrees.sum()
    nodes = np.arange(len(network.degrees), dtype=np.int32)
    communities = nodes.copy() if start is None else start.copy()
    while True:
        order = _shuffled(len(communities), rng)
        _move_nodes(network, penalty, order, communities)
        parts = renumbered(_refine(network, penalty, order, communities))
        if parts.max() + 1 == len(parts):
            return nodes
        network, nodes = aggregate(network, parts), parts[nodes]
        inherited = np.empty(len(network.degrees), np.int32)
        inherited[parts] = renumbered(communities)
        communities = inherited


def coverage(network: Network, communities: Ints32) -> float:
    """Gives the share of the edges' weight that lies within communities."""
    inner = np.empty(len(communities))
    _sum_inner_edges(network, communities, inner)
    return float(inner.sum() / network.degrees.sum())


def aggregate(network: Network, groups: Ints32) -> Network:
    """Builds the network that has a node for each group."""
    degrees = _totals(network, groups)
    size = min(len(network.ends), len(degrees) ** 2)
    starts, links = np.zeros(len(degrees) + 1, np.int64), Links.among(len(degrees))
    merged = Network(starts, np.empty(size, np.int32), np.empty(size), degrees)
    first, following = np.full(len(degrees), -1, np.int32), np.empty_like(groups)
    _chain(groups, first, following)
    done = 0
    while done < len(degrees):
        checkpoint()
        done = _merge_edges(network, groups, first, following, done, links, merged)
    return merged._replace(ends=merged.ends[: starts[-1]], weights=merged.weights[: starts[-1]])


def _totals(network: Network, groups: Ints32, count: int = 0) -> Floats:
    """Adds up the degrees in each group, for at least `count` groups."""
    return np.asarray(np.bincount(groups, network.degrees, count), float)


def _shuffled(count: int, rng: np.random.Generator) -> Ints32:
    """Orders the nodes at random, in short runs whose edges lie together in memory."""
    run = 1 + count // 2048
    firsts = rng.permutation(np.arange(0, count, run, dtype=np.int32))
    order: Ints32 = (firsts[:, None] + np.arange(run, dtype=np.int32)).ravel()
    return order[order < count]


def _move_nodes(network: Network, penalty: float, order: Ints32, communities: Ints32) -> None:
    """Moves nodes between `communities` until none that saw a neighbour move can gain."""
    count = len(order)
    totals, links = _totals(network, communities, count), Links.among(count)
    sizes = np.bincount(communities, minlength=count)
    unused = np.argsort(sizes > 0, kind="stable").astype(np.int32)
    state = np.array([0, count, count - np.count_nonzero(sizes)])
    queue = Queue(order.copy(), np.ones(count, bool), unused, state)
    while state[1]:
        checkpoint()
        _move_some(network, penalty, queue, links, totals, sizes, communities)


def _refine(network: Network, penalty: float, order: Ints32, communities: Ints32) -> Ints32:
    """Splits each community into parts that are well connected, within and to the rest of it."""
    count = len(order)
    totals, links = _totals(network, communities), Links.among(count)
    parts = Parts(
        np.arange(count, dtype=np.int32),
        network.degrees.copy(),
        np.empty(count),
        np.ones(count, bool),
    )
    _sum_inner_edges(network, communities, parts.cuts)
    for start in range(0, count, _STEP):
        checkpoint()
        _merge_some(network, penalty, order[start:][:_STEP], communities, totals, links, parts)
    return parts.of_node


@inline
def _add_edges(network: Network, node: int, groups: Ints32, links: Links, count: int) -> int:
    """Adds a node's edges to `links`, which has `count` groups, and returns their new count."""
    for edge in range(network.starts[node], network.starts[node + 1]):
        at = np.uint64(edge)
        group = np.uint32(groups[np.uint32(network.ends[at])])
        links.groups[np.uint64(count)] = group
        count += int(links.weights[group] == 0)
        links.weights[group] += network.weights[at]
    return count


@inline
def _prefetch_edges(network: Network, node: int) -> None:
    first = network.starts[node]
    prefetch(network.ends, first)
    for line in range(3):
        prefetch(network.weights, first + 8 * line)


@kernel
def _move_some(
    network: Network,
    penalty: float,
    queue: Queue,
    links: Links,
    totals: Floats,
    sizes: Ints,
    communities: Ints32,
) -> None:
    head, waiting, n_unused = queue.state[0], queue.state[1], queue.state[2]
    for _ in range(_STEP):
        if not waiting:
            break
        node = queue.nodes[head]
        _prefetch_edges(network, queue.nodes[min(head + 4, len(sizes) - 1)])
        head, waiting = head + 1 if head + 1 < len(sizes) else 0, waiting - 1
        queue.is_waiting[node] = False
        own, degree = communities[node], network.degrees[node]
        count = _add_edges(network, node, communities, links, 0)
        sizes[own] -= 1
        totals[own] = totals[own] - degree if sizes[own] else 0.0
        best, most = own, links.weights[own] - penalty * degree * totals[own] + _ROUNDING * degree
        if most < 0:  # it is better off alone
            best, most = queue.unused[n_unused - 1], 0.0
        for other in links.groups[:count]:
            gain = links.weights[other] - penalty * degree * totals[other]
            links.weights[other] = 0.0
            if gain > most:
                best, most = other, gain
        if best != own:
            n_unused -= sizes[best] == 0
            if not sizes[own]:
                queue.unused[n_unused] = own
                n_unused += 1
            for neighbour in network.ends[network.starts[node] : network.starts[node + 1]]:
                if (communities[neighbour] != best) & ~queue.is_waiting[neighbour]:
                    queue.nodes[(head + waiting) % len(sizes)] = neighbour
                    queue.is_waiting[neighbour] = True
                    waiting += 1
        communities[node] = best
        totals[best] += degree
        sizes[best] += 1
    queue.state[0], queue.state[1], queue.state[2] = head, waiting, n_unused


@kernel
def _sum_inner_edges(network: Network, communities: Ints32, sums: Floats) -> None:
    for node, own in enumerate(communities):
        total = 0.0
        for edge in range(network.starts[node], network.starts[node + 1]):
            total += network.weights[edge] * (communities[np.uint32(network.ends[edge])] == own)
        sums[node] = total


@kernel
def _merge_some(
    network: Network,
    penalty: float,
    nodes: Ints32,
    communities: Ints32,
    totals: Floats,
    links: Links,
    parts: Parts,
) -> None:
    """Merges each of `nodes` that is still single into the best part of its community."""
    for position, node in enumerate(nodes):
        _prefetch_edges(network, nodes[min(position + 4, len(nodes) - 1)])
        own, degree = communities[node], network.degrees[node]
        if not (parts.is_single[node] and _is_well_connected(parts, node, totals[own], penalty)):
            continue
        best, most, shared = node, 0.0, 0.0
        for part in links.groups[: _add_edges(network, node, parts.of_node, links, 0)]:
            weight, links.weights[part] = links.weights[part], 0.0
            gain = weight - penalty * degree * parts.totals[part]
            is_better = gain > most and communities[part] == own
            if is_better and _is_well_connected(parts, part, totals[own], penalty):
                best, most, shared = part, gain, weight
        if best != node:
            parts.of_node[node], parts.is_single[best] = best, False
            parts.totals[best] += degree
            parts.cuts[best] += parts.cuts[node] - 2 * shared


@inline
def _is_well_connected(parts: Parts, part: int, community_total: float, penalty: float) -> bool:
    total = parts.totals[part]
    return bool(parts.cuts[part] >= penalty * total * (community_total - total))


@kernel
def _chain(groups: Ints32, first: Ints32, following: Ints32) -> None:
    """Links each group's nodes into a list, which ends in -1."""
    for node in range(len(groups) - 1, -1, -1):
        following[node], first[groups[node]] = first[groups[node]], node


@kernel
def _merge_edges(
    network: Network,
    groups: Ints32,
    first: Ints32,
    following: Ints32,
    group: int,
    links: Links,
    merged: Network,
) -> int:
    """Writes the edges of some groups, from `group` on, and returns the next one to do."""
    visited = 0
    while group < len(first) and visited < _STEP:
        node, count, edge = first[group], 0, merged.starts[group]
        while node >= 0:
            _prefetch_edges(network, following[node])
            count = _add_edges(network, node, groups, links, count)
            node, visited = following[node], visited + 1
        for other in links.groups[:count]:
            if other != group:
                merged.ends[edge], merged.weights[edge] = other, links.weights[other]
                edge += 1
            links.weights[other] = 0.0
        group += 1
        merged.starts[group] = edge
    return group
