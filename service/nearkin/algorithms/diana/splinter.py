"""One step of DIANA: a splinter group leaves a cluster. Distances are measured, never kept.

A half inherits its rows' summed distances, and the triangle inequality spares most rows the search
for its diameter. So peeling off an outlier takes linear time.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints
from nearkin.base.unique_rows import UniqueRows
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import (
    LANES64,
    at_most,
    largest,
    load,
    maximum,
    multiply_add,
    splat,
    store,
    summed,
)
from nearkin.kernels.masks import first_lane
from nearkin.runtime.tasks import checkpoint
from nearkin.runtime.threads import map_chunks
from nearkin.search.metrics import Metric
from nearkin.search.pairs import Pairs, fill_distances, padded, pairs_of

_TIE = 1e-11  # of a diameter: means that differ by less do so by rounding
_WORK = 2**23  # values read by one call of a kernel


@dataclass(frozen=True, slots=True)
class Cluster:
    """Holds a cluster's members, with the distances that its split will need."""

    members: Ints  # positions among the unique rows, in order
    diameter: float
    sums: Floats  # each member's distances to all the cluster's rows
    measured_sum: float  # the largest of them when they were last measured, not inherited

    def __lt__(self, other: "Cluster") -> bool:
        """Orders the widest first, and of equals the one with the earlier row."""
        return (other.diameter, self.members[0]) < (self.diameter, other.members[0])


class _Table(NamedTuple):
    """Holds a cluster's rows as kernels take them. Spare lanes have a count of 0."""

    pairs: Pairs
    counts: Floats


class _Split(NamedTuple):
    sums: Floats  # as in `Cluster`, but -inf for a spare lane and for a member that has left
    to_splinter: Floats
    distances: Floats  # scratch
    sizes: Floats  # of the rest and of the splinter group


class Divider:
    """Splits clusters of the unique rows under one metric."""

    def __init__(self, unique: UniqueRows, metric: Metric) -> None:
        self.unique, self.metric = unique, metric
        # No two rows within r of a third are more than this many r apart.
        self.stretch = (4 if metric.name in ("cosine", "correlation") else 2) * (1 + 1e-9)

    def split(self, cluster: Cluster) -> tuple[Cluster, Cluster]:
        """Splits a cluster of two or more members into its splinter group and the rest."""
        members, count = cluster.members, len(cluster.members)
        if count == 2:
            return self.measured(members[:1], 0.0), self.measured(members[1:], 0.0)
        table = self._table(members)
        sizes = np.array([table.counts.sum(), 0.0])
        to_splinter, distances = np.zeros((2, len(table.counts)))
        split = _Split(padded(cluster.sums, -np.inf), to_splinter, distances, sizes)
        moves = 1 + _WORK // table.pairs.tiles.size
        while _move(table, split, _TIE * cluster.diameter, moves):
            checkpoint(sizes[1] / sizes.sum())
        left, to_splinter = np.isinf(split.sums[:count]), to_splinter[:count]
        splinter = self._half(cluster, members[left], to_splinter[left])
        return splinter, self._half(cluster, members[~left], (cluster.sums - to_splinter)[~left])

    def _half(self, parent: Cluster, members: Ints, sums: Floats) -> Cluster:
        # Small halves are cheap to measure, and sums that shrank much have lost their precision.
        if len(members) <= 256 or sums.max() < parent.measured_sum / 1000:
            return self.measured(members, parent.diameter)
        diameter = self._diameter(members, int(sums.argmin()), parent.diameter)
        return Cluster(members, diameter, sums, parent.measured_sum)

    def measured(self, members: Ints, upper_bound: float) -> Cluster:
        """Makes a cluster of these members, whose diameter is at most `upper_bound`."""
        if len(members) == 1:
            return Cluster(members, -1.0, np.zeros(1), 0.0)  # below any that can still be split
        sums, diameter = _sums_and_diameter(self._table(members), np.arange(len(members)))
        return Cluster(members, min(diameter, upper_bound), sums, sums.max())

    def _diameter(self, members: Ints, middle: int, upper_bound: float) -> float:
        """Measures from the rows farthest from the middle one, until no other pair can be wider."""
        rows, table = self.unique.rows, self._table(members)
        radii = self.metric.between(rows[members[middle], None], rows[members])[0]
        outermost, diameter, done = np.argsort(-radii), 0.0, 0
        limits = np.minimum(self.stretch * radii[outermost], upper_bound)
        while done < len(members) and diameter < limits[done]:
            diameter = max(diameter, _sums_and_diameter(table, outermost[done : 2 * done + 4])[1])
            done = 2 * done + 4
        return min(diameter, upper_bound)

    def _table(self, members: Ints) -> _Table:
        rows, counts, _ = self.unique
        return _Table(pairs_of(self.metric, rows.take(members, axis=0)), padded(counts[members], 0))


def _sums_and_diameter(table: _Table, chosen: Ints) -> tuple[Floats, float]:
    """Computes the chosen members' summed distances, and the largest distance from any of them."""
    sums = np.zeros(len(chosen))
    span = LANES64 * (1 + 128 // table.pairs.points.shape[1])

    def survey_chunk(start: int, stop: int) -> float:
        return _sum_distances(table, chosen[start:stop], np.zeros(span), sums[start:stop])

    size = 4 + _WORK // table.pairs.tiles.size
    return sums, max(map_chunks(survey_chunk, len(chosen), size, report=len(sums) > 1024))


@kernel
def _sum_distances(table: _Table, chosen: Ints, distances: Floats, sums: Floats) -> float:
    """Sums distances to as many rows at a time as `distances` holds, to stay in the cache."""
    pairs, counts = table
    widest = splat(0.0)
    for start in range(0, len(pairs.points), len(distances)):
        count = min(len(distances), len(pairs.points) - start)
        for position in range(len(chosen)):
            fill_distances(pairs, chosen[position], start, start + count, distances)
            distances[count : count + -count % LANES64].fill(0)
            total = splat(0.0)
            for first in range(0, count, LANES64):
                total = multiply_add(load(distances, first), load(counts, start + first), total)
                widest = maximum(widest, load(distances, first))
            sums[position] += summed(total)
    return float(largest(widest))


@kernel
def _move(table: _Table, split: _Split, tie: float, moves: int) -> bool:
    """Moves up to `moves` members to the splinter group. Returns whether more may follow.

    Copies go together: once one has left, none gains more by leaving than the next.
    """
    pairs, counts = table
    sums, to_splinter, distances, sizes = split
    for _ in range(moves):
        member = _next_to_leave(split, tie) if sizes[0] > 1 else -1
        if member < 0 or counts[member] == sizes[0]:
            return False
        sums[member] = -np.inf
        sizes[0] -= counts[member]
        sizes[1] += counts[member]
        fill_distances(pairs, member, 0, len(pairs.points), distances)
        distances[len(pairs.points) :].fill(0)
        for first in range(0, len(counts), LANES64):
            added = load(distances, first) * splat(counts[member])
            store(to_splinter, first, load(to_splinter, first) + added)
    return True


@inline
def _next_to_leave(split: _Split, tie: float) -> int:
    """Finds the first member that gains the most by leaving, or -1 if none gains.

    The gain is the mean distance to the others that stay, less that to the splinter group.
    """
    sums, to_splinter, gains, sizes = split
    of_rest = 1 / (sizes[0] - 1)
    of_splinter = of_rest + (1 / sizes[1] if sizes[1] else 0.0)
    most = splat(-np.inf)
    for first in range(0, len(sums), LANES64):
        gain = load(sums, first) * splat(of_rest) - load(to_splinter, first) * splat(of_splinter)
        store(gains, first, gain)
        most = maximum(most, gain)
    if sizes[1] and largest(most) <= tie:
        return -1
    enough, first = splat(largest(most) - tie), 0
    while not at_most(enough, load(gains, first)):
        first += LANES64
    return int(first + first_lane(at_most(enough, load(gains, first))))
