"""The lowest eigenvectors of a graph's normalised Laplacian.

They are found on a much coarser graph and refined level by level, as a block, by Chebyshev filters
(Zhou and Saad 2007). Lanczos crawls on long thin clusters and misses repeated eigenvalues, and a
factorisation fills in beyond a few dimensions; this does neither, and can be cancelled.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix, aligned
from nearkin.base.graph import Graph
from nearkin.kernels.jit import kernel
from nearkin.kernels.lanes import LANES64, load, multiply_add, splat, store
from nearkin.runtime.linalg import eigh, product
from nearkin.runtime.tasks import checkpoint, stage
from nearkin.runtime.threads import map_chunks

_GAIN = 5.0  # the log of how much one filter may favour the lowest eigenvector
_DEGREE = 16  # of a filter, at most
_PASSES = 12  # of filters on the finest level, at most
_SETTLED = 0.01  # the change of an eigenvalue in one pass, as a share of the highest wanted


class Eigenpairs(NamedTuple):
    """Holds the lowest eigenvalues of a Laplacian, and their eigenvectors."""

    values: Floats  # rising from 0, which occurs once for each connected component
    vectors: Matrix  # of the random walk, one a column


class _Edges(NamedTuple):
    starts: Ints
    ends: Ints
    weights: Floats
    degrees: Floats


def block_width(count: int) -> int:
    """Chooses how many vectors to iterate for `count` wanted; spare ones speed convergence."""
    return -(-(count + 4 + count // 8) // LANES64) * LANES64


def coarsest_size(count: int) -> int:
    """Gives the number of nodes up to which a graph is solved as a dense matrix."""
    return 64 + 3 * block_width(count)


def lowest_eigenpairs(graph: Graph, count: int, passes: int = _PASSES) -> Eigenpairs:
    """Computes at least the `count` lowest eigenpairs, unless the graph has fewer nodes."""
    width, size = block_width(count), graph.shape[0]
    starts, ends = (np.asarray(array, np.int64) for array in (graph.indptr, graph.indices))
    edges = _Edges(starts, ends, graph.data, graph.sum(axis=1))
    if size <= coarsest_size(count):
        return _solve(graph, edges.degrees, width)
    with stage(0.0, 0.3):
        coarse, groups = _coarsen(graph, edges)
        values, vectors = lowest_eigenpairs(coarse, count, 1)
    block = aligned(size, width, dtype=np.float64)
    block[:, : len(values)] = vectors[groups]
    block[:, len(values) :] = np.random.default_rng(0).normal(size=(size, width - len(values)))
    del coarse, vectors
    for done in range(passes):
        before, (values, block) = values, _refine(edges, block, values[-1])
        checkpoint(1 - 0.7 ** (done + 2))
        if done and (before - values <= _SETTLED * values[count - 1] + 1e-12)[:count].all():
            break
    return Eigenpairs(values, block)


def _solve(graph: Graph, degrees: Floats, width: int) -> Eigenpairs:
    shrink = 1 / np.sqrt(degrees)[:, None]
    values, vectors = eigh(-graph.toarray() * shrink * shrink.T)
    return Eigenpairs(1 + values[:width], vectors[:, :width] * shrink)


def _coarsen(graph: Graph, edges: _Edges) -> tuple[Graph, Ints]:
    """Merges nodes into small groups. Returns the graph of the groups, and each node's group."""
    from scipy.sparse import csr_array

    size = graph.shape[0]
    groups = np.full(size, -1)
    count = _pair_up(edges, groups)
    members = csr_array((np.ones(size), groups, np.arange(size + 1)), (size, count))
    checkpoint()
    return members.T.tocsr() @ (graph @ members), groups


def _refine(edges: _Edges, block: Matrix, highest: float) -> Eigenpairs:
    """Damps the eigenvectors above `highest`, and then separates the rest by Rayleigh-Ritz."""
    cutoff = min(max(highest, math.cosh(_GAIN / _DEGREE) - 1), 1.0)
    stretch, shift = 2 / (2 - cutoff), cutoff / (2 - cutoff)
    other = aligned(*block.shape, dtype=np.float64, zeros=True)
    _walk(edges, block, other, stretch, shift, 0.0)
    for _ in range(math.ceil(_GAIN / math.acosh(stretch + shift)) - 1):
        block, other = other, block
        _walk(edges, block, other, 2 * stretch, 2 * shift, -1.0)
    _walk(edges, other, block, -1.0, 1.0, 0.0)

    def project(start: int, stop: int) -> Matrix:
        weighted = other[start:stop].T * edges.degrees[start:stop]
        return np.stack([product(weighted, each[start:stop]) for each in (other, block)])

    rows = max(2**18 // block.shape[1], 8 * block.shape[1])
    overlaps, laplacian = sum(map_chunks(project, len(block), rows), np.zeros((2, 1, 1)))
    lengths, axes = eigh(overlaps)
    basis = axes / np.sqrt(np.maximum(lengths, lengths[-1] * 1e-14))
    values, rotation = eigh(product(product(basis.T, laplacian), basis))
    rotation = product(basis, rotation)
    map_chunks(lambda a, b: product(other[a:b], rotation, block[a:b]), len(block), rows)
    return Eigenpairs(values, block)


def _walk(edges: _Edges, block: Matrix, out: Matrix, step: float, stay: float, keep: float) -> None:
    factors = np.array([step, stay, keep])
    rows = 1 + 2**21 * len(block) // (len(edges.ends) * block.shape[1])
    map_chunks(partial(_walk_nodes, edges, block, out, factors), len(block), rows)


@kernel
def _walk_nodes(
    edges: _Edges, block: Matrix, out: Matrix, factors: Floats, start: int, stop: int
) -> None:
    """Sets `out` to step x the neighbours' mean of `block` + stay x `block` + keep x itself."""
    width, (step, stay, keep) = block.shape[1], factors
    for node in range(start, stop):
        for first in range(0, width, LANES64):
            total = splat(0.0)
            for edge in range(np.uint64(edges.starts[node]), np.uint64(edges.starts[node + 1])):
                values = load(block, edges.ends[edge] * width + first)
                total = multiply_add(splat(edges.weights[edge]), values, total)
            offset = node * width + first
            own = splat(stay) * load(block, offset) + splat(keep) * load(out, offset)
            store(out, offset, multiply_add(splat(step / edges.degrees[node]), total, own))


@kernel
def _pair_up(edges: _Edges, groups: Ints) -> int:
    """Puts each free node in a group with the neighbour it is most tied to. Returns their count."""
    count = 0
    for node in range(len(groups)):
        if groups[node] >= 0:
            continue
        mate, strongest = node, 0.0
        for edge in range(edges.starts[node], edges.starts[node + 1]):
            other = edges.ends[edge]
            strength = edges.weights[edge] / math.sqrt(edges.degrees[other])
            if other != node and strength > strongest:
                mate, strongest = other, strength
        if groups[mate] < 0:
            groups[mate] = count
            count += 1
        groups[node] = groups[mate]
    return count
