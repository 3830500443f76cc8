"""Hartigan's method for wide rows: each row moves, in turn, to where it adds least inertia.

Centres follow each move at once, and a row's pull on its own centre is allowed for, so it goes
lower than Lloyd's iteration, in fewer passes. It works on float32 sketches, and takes two short
cuts, so it only proposes a clustering:

- A row is measured only against its *rivals*, the few centres that were nearest to it lately.
- It keeps its gap to each rival, and is measured again once the centres' moves have *probably*
  closed one. Among many columns, a move is seldom straight towards the row.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.algorithms.centroids.products import Codes, nearest_centres
from nearkin.arrays import Floats, Floats32, IntMatrix32, Ints, Ints32, Matrix32, aligned
from nearkin.kernels.jit import inline, kernel, reordered
from nearkin.kernels.transfer import prefetch
from nearkin.runtime.tasks import checkpoint
from nearkin.runtime.threads import map_chunks

LEAST_MASS = 1.01  # times a row's weight, that its cluster needs for a sound mean once it has left
_RIVALS = 6
_CHUNK = 2**14  # rows between checkpoints
_CLOSING = 0.4  # the share of a centre's move that is taken to close a gap


class Points(NamedTuple):
    """Holds sketched rows."""

    rows: Matrix32
    codes: Codes
    weights: Floats
    curvature: float  # 1 over the squared radius of the sphere that they lie on, or else 0


class Clusters(NamedTuple):
    """Holds each cluster's mean, weight, and weighted sum of squared distances to the mean."""

    means: Matrix32
    masses: Floats
    errors: Floats

    @classmethod
    def empty(cls, count: int, width: int) -> "Clusters":
        """Makes clusters with no rows."""
        return cls(aligned(count, width, zeros=True), np.zeros(count), np.zeros(count))

    def take(self, chosen: Ints | Ints32) -> "Clusters":
        """Copies the chosen clusters."""
        means = self.means.take(chosen, 0, aligned(len(chosen), self.means.shape[1]), "clip")
        return Clusters(means, self.masses[chosen], self.errors[chosen])


class Members(NamedTuple):
    """Holds each row's cluster and its rivals."""

    labels: Ints32
    radii: Floats32  # the distance to its own centre, when last measured
    rivals: IntMatrix32
    gaps: Matrix32  # what a move to each would cost, for a unit of weight; below 0 if it is due


class Solution:
    """Holds a clustering of some points, and improves it by moving rows."""

    def __init__(self, points: Points, centres: Matrix32) -> None:
        """Gives each point to its nearest centre, and drops the centres that get none."""
        self.points = points
        rivals, squares, _ = nearest_centres(points.codes, centres, _RIVALS)
        used = np.bincount(rivals[:, 0], minlength=len(centres)) > 0
        if not used.all():
            rivals = np.maximum(used.cumsum(dtype=np.int32) - 1, 0)[rivals]
        self.clusters = Clusters.empty(int(used.sum()), centres.shape[1])
        unplaced = np.full(len(rivals), -1, np.int32)
        self.members = Members(unplaced, np.empty(len(rivals), np.float32), rivals, squares)
        self.transfer(np.arange(len(rivals)), rivals[:, 0].copy())
        self._note_gaps(centres[used])

    @property
    def inertia(self) -> float:
        """Computes the inertia, in the sketches' units."""
        return float(np.sum(2 * self.clusters.errors / (1 + self._heights())))

    def _heights(self) -> Floats:
        """Computes each mean's length as a share of the sphere's radius, or 1 with no sphere."""
        _, masses, errors = self.clusters
        heights: Floats = np.sqrt(np.maximum(1 - self.points.curvature * errors / masses, 1e-4))
        return heights

    def transfer(self, rows: Ints, targets: Ints32) -> None:
        """Moves these rows to these clusters. No cluster may lose all its weight."""
        for start in range(0, len(rows), _CHUNK):
            checkpoint()
            span = slice(start, start + _CHUNK)
            _transfer(self.points, self.clusters, self.members.labels, rows[span], targets[span])

    def find_rivals(self) -> None:
        """Measures every row against every centre, for new rivals and gaps."""
        (_, codes, weights, _), (means, masses, _) = self.points, self.clusters
        factors = np.maximum(masses / (masses + weights.mean()), 0.5).astype(np.float32)
        rivals, squares, _ = nearest_centres(codes, means, _RIVALS, factors)
        self.members = self.members._replace(rivals=rivals, gaps=squares)
        self._note_gaps(means.copy())

    def _note_gaps(self, centres: Matrix32) -> None:
        """Turns the distances that were just measured to these centres into gaps."""
        open_gaps = partial(_open_gaps, self.points, self.clusters, self.members)
        map_chunks(open_gaps, len(self.members.labels), _CHUNK // 2)
        self._measured_at = centres

    def set_rivals(self, rivals: IntMatrix32) -> None:
        """Replaces the rivals, and makes all of them due."""
        gaps = np.full(rivals.shape, -1, np.float32)
        self.members = self.members._replace(rivals=rivals, gaps=gaps)
        self._measured_at = self.clusters.means.copy()

    def move_due_rows(self) -> None:
        """Visits, in order, the rows that have a rival due, and moves those that gain by it."""
        count, still = len(self.members.labels), np.zeros(len(self.clusters.masses), np.float32)
        for start in range(0, count, _CHUNK):
            checkpoint()
            self._sweep(still, True, start, min(start + _CHUNK, count))

    def _sweep(self, moves: Floats32, moving: bool, start: int, stop: int) -> None:
        due = np.empty(stop - start, np.int64)
        _sweep(self.points, self.clusters, self.members, moves, moving, start, due)

    def settle(self, sweeps: int, least_gain: float = 0.0) -> None:
        """Sweeps over the rows, until a sweep lowers the inertia by at most that share."""
        means, count, inertia = self.clusters.means, len(self.members.labels), self.inertia
        for _ in range(sweeps):
            self._measured_at -= means
            moves = np.sqrt(np.vecdot(self._measured_at, self._measured_at)) * (2 * _CLOSING)
            moves /= self._heights()  # a centre on the sphere moves farther than its mean
            self._measured_at[:] = means
            # Only one thread can move rows, so all of them first rule out what they can.
            map_chunks(partial(self._sweep, moves, False), count, _CHUNK // 4)
            self.move_due_rows()
            before, inertia = inertia, self.inertia
            if before - inertia <= least_gain * inertia:
                break


@reordered
@inline
def squared_between(a: Floats32, b: Floats32) -> float:
    """Computes the squared distance of two sketches, in float32."""
    total = np.float32(0)
    for column in range(len(a)):
        total += (a[column] - b[column]) * (a[column] - b[column])
    return np.float64(total)


@inline
def inertia_of(curvature: float, mass: float, error: float) -> float:
    """Computes a cluster's inertia. On a sphere, its centre is above its mean, which adds some."""
    return 2 * error / (1 + math.sqrt(max(1 - curvature * error / mass, 0.0)))


@inline
def _cost(curvature: float, mass: float, error: float, weight: float, squared: float) -> float:
    """Computes what a row adds to a cluster's inertia, for a unit of its weight.

    With a negative weight, that is what the cluster saves when the row leaves.
    """
    cost = squared * mass / (mass + weight)
    if not curvature:
        return cost
    after = inertia_of(curvature, mass + weight, error + weight * cost)
    return (after - inertia_of(curvature, mass, error)) / weight


@inline
def _add(clusters: Clusters, cluster: int, row: Floats32, weight: float) -> None:
    """Adds a row to a cluster, by Welford's update. A negative weight takes the row away."""
    mean, mass = clusters.means[cluster], clusters.masses[cluster]
    pull = weight / (mass + weight)
    clusters.errors[cluster] += squared_between(row, mean) * mass * pull
    clusters.masses[cluster] = mass + weight
    for column in range(len(row)):
        mean[column] += (row[column] - mean[column]) * np.float32(pull)


@kernel
def _transfer(
    points: Points, clusters: Clusters, labels: Ints32, rows: Ints, targets: Ints32
) -> None:
    for position, row in enumerate(rows):
        if labels[row] >= 0:
            _add(clusters, labels[row], points.rows[row], -points.weights[row])
        labels[row] = targets[position]
        _add(clusters, labels[row], points.rows[row], points.weights[row])


@kernel
def _open_gaps(points: Points, clusters: Clusters, members: Members, start: int, stop: int) -> None:
    """Turns the squared distances to the rivals, which `members.gaps` holds, into gaps."""
    (means, masses, errors), (labels, radii, rivals, gaps) = clusters, members
    for row in range(np.uint64(start), np.uint64(stop)):
        own, weight, squared = labels[row], points.weights[row], -1.0
        for place in range(rivals.shape[1]):
            squared = max(gaps[row, place], 0.0) if rivals[row, place] == own else squared
        if squared < 0:
            squared = squared_between(points.rows[row], means[own])
        radii[row], saving = math.sqrt(squared), 0.0
        if masses[own] > LEAST_MASS * weight:
            saving = _cost(points.curvature, masses[own], errors[own], -weight, squared)
        for place in range(rivals.shape[1]):
            other = np.uint32(rivals[row, place])
            cost = _cost(points.curvature, masses[other], errors[other], weight, gaps[row, place])
            gaps[row, place] = np.inf if other == own else cost - saving


@kernel
def _sweep(
    points: Points,
    clusters: Clusters,
    members: Members,
    moves: Floats32,
    moving: bool,
    start: int,
    due: Ints,
) -> None:
    """Shrinks the gaps of `len(due)` rows from `start`, and visits those with a gap closed."""
    labels, radii, rivals, gaps = members
    count, width = 0, points.rows.shape[1]
    for row in range(np.uint64(start), np.uint64(start + len(due))):
        own_move, least = moves[np.uint32(labels[row])], np.float32(0)
        for place in range(rivals.shape[1]):
            gaps[row, place] -= radii[row] * (own_move + moves[np.uint32(rivals[row, place])])
            least = min(least, gaps[row, place])
        due[np.uint64(count)] = row
        count += least < 0  # type: ignore[assignment]
    for position in range(count):
        ahead = due[min(position + 2, count - 1)] * width
        for column in range(0, width, 16):
            prefetch(points.rows, ahead + column)
        _visit(points, clusters, members, due[position], moving)


@inline
def _visit(points: Points, clusters: Clusters, members: Members, row: int, moving: bool) -> None:
    """Measures a row against its due rivals. If `moving`, it goes to the best, given a gain."""
    (means, masses, errors), rivals, gaps = clusters, members.rivals[row], members.gaps[row]
    values, weight, own = points.rows[row], points.weights[row], members.labels[row]
    if masses[own] <= LEAST_MASS * weight:
        return
    squared = squared_between(values, means[own])
    members.radii[row] = math.sqrt(squared)
    saving = _cost(points.curvature, masses[own], errors[own], -weight, squared)
    best, least = -1, 0.0
    for place in range(len(rivals)):
        other = np.uint32(rivals[place])
        if other == own:
            gaps[place] = np.inf
        elif gaps[place] < 0:
            squared = squared_between(values, means[other])
            gap = _cost(points.curvature, masses[other], errors[other], weight, squared) - saving
            gaps[place] = gap
            if gap < least:
                best, least = place, gap
    if moving and best >= 0:
        _add(clusters, own, values, -weight)
        _add(clusters, rivals[best], values, weight)
        members.labels[row], rivals[best], gaps[best] = rivals[best], own, -least
