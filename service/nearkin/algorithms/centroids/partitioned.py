"""A table as k-means sees it: one or more partitions, whose results are merged in order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from nearkin.algorithms.centroids.partition import FarthestPoints, PointPartition, WeightedSample
from nearkin.algorithms.centroids.totals import Totals
from nearkin.arrays import Floats, Matrix
from nearkin.search.copies import distinct_rows

Arrays = TypeVar("Arrays", WeightedSample, FarthestPoints)
Sampler = Callable[..., WeightedSample]


@dataclass(frozen=True)
class PartitionedPoints:
    """Computes k-means' statistics over all partitions, wherever they live.

    `each(function)` returns `function(partition, its number)` for every partition.
    """

    each: Callable[[Callable[[PointPartition, int], Any]], list[Any]]
    count: int
    width: int
    spherical: bool = False  # rows and centres are of unit length
    local: PointPartition | None = None  # the only partition, if this process holds it

    @classmethod
    def of(cls, partition: PointPartition, *, spherical: bool = False) -> "PartitionedPoints":
        """Wraps a single partition that this process holds."""
        count, width = partition.rows.shape
        return cls(lambda function: [function(partition, 0)], count, width, spherical, partition)

    def totals(self, centres: Matrix) -> Totals:
        """Sums the rows that are nearest to each centre."""
        totals: list[Totals] = self.each(lambda partition, _: partition.totals(centres))
        return reduce(Totals.plus, totals)

    def errors(self, centres: Matrix) -> Floats:
        """Computes each cluster's weighted sum of squared distances to its centre."""
        errors: Floats = reduce(np.add, self.each(lambda partition, _: partition.errors(centres)))
        return errors

    def variance(self, totals: Totals) -> float:
        """Computes the mean of the columns' variances, given the totals for any centres."""
        weight = totals.weights.sum()
        mean = (totals.high[:, :-1] + totals.low[:, :-1]).sum(axis=0) / weight
        scatter = sum(self.each(lambda partition, _: partition.scatter(mean)))
        return float(scatter / weight / self.width)

    def farthest_points(self, centres: Matrix, count: int) -> FarthestPoints:
        """Finds up to `count` distinct rows farthest from their centres, and none at its centre."""
        found = _joined(FarthestPoints, self.each(lambda p, _: p.farthest_points(centres, count)))
        order = np.argsort(-found.squared, kind="stable")
        order = order[distinct_rows(found.rows[order]).first[:count]]
        return FarthestPoints._make(values[order[found.squared[order] > 0]] for values in found)

    def at_random(self, count: int, rng: np.random.Generator) -> WeightedSample:
        """Samples about `count` rows uniformly, weighted to stand for all."""
        return self._sample(PointPartition.at_random, rng, count / self.count)

    def draw(
        self, centres: Matrix, per_error: float, per_weight: Floats, rng: np.random.Generator
    ) -> WeightedSample:
        """Samples rows by importance, as `PointPartition.draw` does."""
        return self._sample(PointPartition.draw, rng, centres, per_error, per_weight)

    def _sample(self, draw: Sampler, rng: np.random.Generator, *args: Any) -> WeightedSample:
        seed, seeded = int(rng.integers(2**63)), np.random.default_rng
        samples = self.each(lambda rows, number: draw(rows, *args, seeded([seed, number])))
        return _joined(WeightedSample, samples)


def _joined(kind: type[Arrays], results: list[Any]) -> Arrays:
    return kind(*map(np.concatenate, zip(*results, strict=True)))
