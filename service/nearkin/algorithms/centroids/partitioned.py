"""A table as k-means sees it: one or more parts, whose answers are merged in order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from nearkin.algorithms.centroids.partition import Drawn, PointPartition, Strays
from nearkin.algorithms.centroids.totals import Totals
from nearkin.arrays import Floats, Matrix
from nearkin.search.copies import distinct_rows

Arrays = TypeVar("Arrays", Drawn, Strays)


@dataclass(frozen=True)
class PartitionedPoints:
    """`each(question)` returns `question(part, its number)` for every part, wherever it lives."""

    each: Callable[[Callable[[PointPartition, int], Any]], list[Any]]
    count: int
    width: int
    spherical: bool = False  # rows and centres are of unit length
    whole: PointPartition | None = None  # the only part, if this process holds it

    @classmethod
    def of(cls, part: PointPartition, *, spherical: bool = False) -> "PartitionedPoints":
        count, width = part.rows.shape
        return cls(lambda question: [question(part, 0)], count, width, spherical, part)

    def totals(self, centres: Matrix) -> Totals:
        totals: list[Totals] = self.each(lambda part, _: part.totals(centres))
        return reduce(Totals.plus, totals)

    def errors(self, centres: Matrix) -> Floats:
        errors: Floats = reduce(np.add, self.each(lambda part, _: part.errors(centres)))
        return errors

    def variance(self, totals: Totals) -> float:
        """The mean of the columns' variances."""
        weight = totals.weights.sum()
        mean = (totals.high[:, :-1] + totals.low[:, :-1]).sum(axis=0) / weight
        return float(sum(self.each(lambda part, _: part.scatter(mean))) / weight / self.width)

    def strays(self, centres: Matrix, count: int) -> Strays:
        """Up to `count` rows, none of them at its centre."""
        found = _joined(self.each(lambda part, _: part.strays(centres, count)))
        order = np.argsort(-found.squared, kind="stable")
        order = order[distinct_rows(found.rows[order]).first[:count]]
        return Strays(*(values[order[found.squared[order] > 0]] for values in found))

    def at_random(self, count: int, rng: np.random.Generator) -> Drawn:
        return self._sample(partial(PointPartition.at_random, share=count / self.count), rng)

    def draw(
        self, centres: Matrix, per_error: float, per_weight: Floats, rng: np.random.Generator
    ) -> Drawn:
        draw = partial(
            PointPartition.draw, centres=centres, per_error=per_error, per_weight=per_weight
        )
        return self._sample(draw, rng)

    def _sample(self, draw: Callable[..., Drawn], rng: np.random.Generator) -> Drawn:
        seed = int(rng.integers(2**63))
        pieces: list[Drawn] = self.each(
            lambda part, number: draw(part, rng=np.random.default_rng([seed, number]))
        )
        return _joined(pieces)


def _joined(pieces: list[Arrays]) -> Arrays:
    return type(pieces[0])(*map(np.concatenate, zip(*pieces, strict=True)))
