"""Chooses the starting centres, and the coreset on which that is done for a large table."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.algorithms.centroids.assignment import measure_points
from nearkin.algorithms.centroids.layout import lay_out
from nearkin.algorithms.centroids.lloyd import lloyd
from nearkin.algorithms.centroids.partition import PointPartition
from nearkin.algorithms.centroids.partitioned import PartitionedPoints
from nearkin.arrays import Cube32, Floats, Floats32, Ints, Matrix, Matrix32, aligned, widened
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import LANES, load, minimum, store, summed
from nearkin.runtime.tasks import checkpoint
from nearkin.search.metrics import total_of


class _Seeding(NamedTuple):
    """Holds the rows and the working arrays of k-means++."""

    points: Matrix32
    tiles: Cube32
    weights: Floats32
    costs: Matrix32  # of the rows, under each trial, and last under the centres so far
    tile_costs: Matrix  # the same, added up by tile
    sums: Matrix32
    drawn: Ints  # each trial's row


def coreset_size(rows: int, width: int, clusters: int) -> int:
    """Chooses the coreset's size. Wider rows need more before chance stops misleading the start."""
    size = max(min(rows // 5, 400 * clusters + 512 * min(width - 2, 14)), 32 * clusters, 4096)
    return size if rows > 2 * size else rows


def build_coreset(
    data: PartitionedPoints, clusters: int, rng: np.random.Generator
) -> PointPartition:
    """Builds a coreset: some weighted rows that stand for all."""
    size = coreset_size(data.count, data.width, clusters)
    if size >= data.count and data.local:
        return data.local
    sample = PointPartition(*data.at_random(size, rng))
    if size >= data.count:
        return sample
    return weighted_sample(data, plus_plus(sample, clusters, rng), size, rng)


def weighted_sample(
    data: PartitionedPoints, rough: Matrix, size: int, rng: np.random.Generator
) -> PointPartition:
    """Draws about `size` rows by importance sampling (Bachem, Lucic and Krause 2017).

    Rough centres show which rows matter: those far from any, and those of small clusters. A sample
    at random would miss them.
    """
    weights, error = data.totals(rough).weights, data.errors(rough).sum()
    per_weight = 0.3 / weights.sum() + 0.2 / len(rough) / np.where(weights > 0, weights, np.inf)
    per_error = size * 0.5 / error if error else 0.0
    return PointPartition(*data.draw(rough, per_error, size * per_weight, rng))


def at_random(partition: PointPartition, count: int, rng: np.random.Generator) -> Matrix:
    """Picks `count` rows as centres, with chances in proportion to their weights."""
    chances = partition.weights / partition.weights.sum() if len(partition.weights) else None
    rows = partition.rows
    return widened(rows[rng.choice(len(rows), count, replace=count > len(rows), p=chances)])


def plus_plus(partition: PointPartition, count: int, rng: np.random.Generator) -> Matrix:
    """Picks centres by greedy k-means++ (Arthur and Vassilvitskii 2007)."""
    return plus_plus_many(partition, count, 1, rng)[0]


def plus_plus_many(
    partition: PointPartition, count: int, starts: int, rng: np.random.Generator
) -> list[Matrix]:
    """Makes several k-means++ starts, which share the work of laying out the rows."""
    rows, sketch = len(partition.rows), partition.sketch
    tiles, trials = lay_out(sketch).tiles, 2 + int(math.log(count))
    weights = np.zeros(len(tiles) * LANES, np.float32)
    weights[:rows] = partition.weights / partition.weights.max() if len(partition.weights) else 1
    costs, tile_costs = aligned(trials + 1, len(weights)), np.empty((trials + 1, len(tiles)))
    scratch = aligned(trials, LANES), np.empty(trials, np.int64)
    seeding = _Seeding(sketch.points, tiles, weights, costs, tile_costs, *scratch)
    chosen, batch = np.empty((starts, count), np.int64), 1 + 2**25 // sketch.points.size
    for picks in chosen:
        costs[-1], uniforms = weights, rng.random((count, trials))
        for first in range(0, count, batch):
            checkpoint()
            _seed(seeding, uniforms, picks, first, min(first + batch, count))
    return list(widened(partition.rows[chosen]))


def parallel(data: PartitionedPoints, count: int, rng: np.random.Generator) -> Matrix:
    """Picks centres by k-means|| (Bahmani et al. 2012), in five passes over the rows."""
    candidates = at_random(PointPartition(*data.at_random(64, rng)), 1, rng)
    for _ in range(5):
        if error := data.errors(candidates).sum():
            drawn = data.draw(candidates, 2 * count / error, np.zeros(len(candidates)), rng)
            candidates = np.concatenate([candidates, drawn.rows])
    weights = data.totals(candidates).weights
    coreset = PointPartition(candidates[weights > 0], weights[weights > 0])
    if len(coreset.rows) <= count:  # Lloyd's step moves the repeats onto rows of their own
        return np.resize(widened(coreset.rows), (count, data.width))
    centres = plus_plus(coreset, count, rng)
    return lloyd(PartitionedPoints.of(coreset, spherical=data.spherical), centres, 30, 0.0).centres


@kernel
def _seed(seeding: _Seeding, uniforms: Matrix, chosen: Ints, start: int, stop: int) -> None:
    """Chooses the centres from `start` to `stop`, each as the best of a few trial draws."""
    points, tiles, weights, costs, tile_costs, sums, drawn = seeding
    current, by_tile = costs[-1], tile_costs[-1]
    for tile in range(len(tiles)):
        by_tile[tile] = summed(load(current, tile * LANES))
    for centre in range(start, stop):
        trials = len(drawn) if centre else 1
        for trial in range(trials):
            drawn[trial] = min(_pick(current, by_tile, uniforms[centre, trial]), len(points) - 1)
        for tile in range(len(tiles)):
            measure_points(tiles[tile], points, drawn[:trials], sums)
            for trial in range(trials):
                cost = load(sums, trial * LANES) * load(weights, tile * LANES)
                if centre:
                    cost = minimum(cost, load(current, tile * LANES))
                store(costs[trial], tile * LANES, cost)
                tile_costs[trial, tile] = summed(cost)
        best = 0
        for trial in range(1, trials):
            if total_of(tile_costs[trial]) < total_of(tile_costs[best]):
                best = trial
        chosen[centre] = drawn[best]
        for tile in range(len(tiles)):
            store(current, tile * LANES, load(costs[best], tile * LANES))
            by_tile[tile] = tile_costs[best, tile]


@inline
def _pick(costs: Floats32, by_tile: Floats, uniform: float) -> int:
    """Picks a row with a chance in proportion to its cost, given a number from 0 to 1."""
    left, tile = uniform * total_of(by_tile), 0
    while tile < len(by_tile) - 1 and left >= by_tile[tile]:
        left, tile = left - by_tile[tile], tile + 1
    row = tile * LANES
    while row < (tile + 1) * LANES - 1 and left >= costs[row]:
        left, row = left - costs[row], row + 1
    return row
