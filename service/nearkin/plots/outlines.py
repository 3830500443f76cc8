"""The outlines of clusters of places, as polygons that RFC 7946 allows.

An outline is its rows' convex hull on the sphere, widened by a thin margin. The margin gives one
row, or rows in a line, an area. It also makes room to round the coordinates, and to draw each edge
straight in longitude and latitude.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base.clusters import to_degrees
from nearkin.plots.hulls import CELL_CENTRES, cells_of, planar_hulls
from nearkin.search.embedding import embed
from nearkin.search.metrics import EARTH_RADIUS, Metric

Rings = list[Matrix]  # polygons without holes: closed, anticlockwise, and longitude first

_DECIMALS = 6  # about 10 cm
_MARGIN, _LEAST_MARGIN = 0.001, 1 / EARTH_RADIUS  # a share of a cluster's radius, and a metre
# Chords from a centre. Beyond the first a hull may swell to a pole; beyond 90° there is none.
_WIDE, _WIDEST = 2 * np.sin(np.radians([60, 88]) / 2)
_OCTAGON = np.exp(2j * np.pi * np.arange(8) / 8).view(float).reshape(8, 2)
_LAP = np.array([360, 0])  # once around the globe


def unit_vectors(places: Matrix) -> Matrix:
    """Converts latitudes and longitudes to points on the unit sphere."""
    return embed(Metric("haversine"), np.ascontiguousarray(places))


def outlines(vectors: Matrix, labels: Ints, centres: Matrix) -> dict[int, Rings]:
    """Outlines the unit vectors of each label. `centres` holds a unit vector for each label."""
    reaches = np.zeros(len(centres))
    np.maximum.at(reaches, labels, np.linalg.norm(vectors - centres[labels], axis=1))
    narrow = reaches[labels] < _WIDEST
    margins = np.maximum(_MARGIN * reaches, _LEAST_MARGIN)
    found = dict(_convex_on_sphere(vectors[narrow], labels[narrow], centres, margins))
    for label in np.flatnonzero(reaches > _WIDE).tolist():
        flat = _convex_on_map(vectors[labels == label])
        found[label] = min(flat, found.get(label, flat), key=_area)
    return found


def longitude_range(wests: Floats, easts: Floats) -> tuple[float, float]:
    """Finds the shortest range that covers these ranges. Across the date line, west is greater."""
    order = np.argsort(wests)
    starts, ends = wests[order], np.maximum.accumulate(easts[order])
    before = np.roll(ends, 1)
    gaps = starts - before
    gaps[0] += 360
    widest = gaps.argmax()
    return float(starts[widest]), float(before[widest])


def _convex_on_sphere(
    vectors: Matrix, labels: Ints, centres: Matrix, margins: Floats
) -> Iterator[tuple[int, Rings]]:
    """Outlines groups that each lie within the hemisphere about their centre."""
    widened = vectors[:, None] + margins[labels, None, None] * (_OCTAGON @ _tangents(vectors))
    # The gnomonic projection, in which great circles are straight.
    flat = widened @ _tangents(centres[labels]).mT / (widened @ centres[labels, :, None])
    corners = planar_hulls(flat.reshape(-1, 2), labels := np.repeat(labels, len(_OCTAGON)))
    points, labels = _densified(widened.reshape(-1, 3)[corners], labels[corners], margins)
    degrees, starts = to_degrees(points)[:, ::-1], np.flatnonzero(np.diff(labels, prepend=-1))
    degrees[:, 1] = degrees[:, 1].clip(-89.999999, 89.999999)  # a ring must not touch its own cap
    for start, ring in zip(starts, np.split(degrees, starts)[1:], strict=True):
        yield int(labels[start]), _cut(ring)


def _convex_on_map(vectors: Matrix) -> Rings:
    """Outlines rows of any extent by a hull, in longitude and latitude, of their cells."""
    parts = outlines(vectors, cells_of(vectors), unit_vectors(CELL_CENTRES))
    rings = [ring for part in parts.values() for ring in part]
    west, _ = longitude_range(*np.transpose([[r[:, 0].min(), r[:, 0].max()] for r in rings]))
    points = np.concatenate([ring + _LAP * (ring[:, 0].min() < west) for ring in rings])
    return _split(points[planar_hulls(points, np.zeros(len(points), np.int64))])


def _area(rings: Rings) -> float:
    return sum(float(np.trapezoid(ring[:, 0], ring[:, 1])) for ring in rings)


def _tangents(vectors: Matrix) -> Any:
    """Gives the directions east and north at each unit vector."""
    longitudes = np.arctan2(vectors[:, 1], vectors[:, 0])
    east = np.column_stack([-np.sin(longitudes), np.cos(longitudes), np.zeros(len(vectors))])
    return np.stack([east, np.cross(vectors, east)], axis=1)


def _densified(points: Matrix, labels: Ints, margins: Floats) -> tuple[Matrix, Ints]:
    """Halves the rings' edges until each, drawn straight on a map, strays little from its arc.

    It strays by at most a quarter of its length times its change of longitude, in radians.
    """
    while True:
        points = points / np.linalg.norm(points, axis=1, keepdims=True)
        ahead = np.arange(1, len(points) + 1)
        ahead[np.diff(labels, append=-1) != 0] = np.flatnonzero(np.diff(labels, prepend=-1))
        bearings = points[:, 0] + 1j * points[:, 1]
        turns = np.abs(np.angle(bearings[ahead] * bearings.conj()))
        long = np.flatnonzero(
            turns * np.linalg.norm(points[ahead] - points, axis=1) > margins[labels]
        )
        if not len(long):
            return points, labels
        points = np.insert(points, long + 1, points[long] + points[ahead[long]], axis=0)
        labels = np.insert(labels, long + 1, labels[long])


def _cut(ring: Matrix) -> Rings:
    """Turns a ring on the sphere into polygons on the map. One around a pole reaches up to it."""
    if np.ptp(ring[:, 0]) > 180:
        longitudes = np.unwrap(np.append(ring[:, 0], ring[0, 0]), period=360)
        ring = np.column_stack([longitudes[:-1], ring[:, 1]])
        if turn := round((longitudes[-1] - longitudes[0]) / 360):  # 1 in the north, -1 in the south
            edge = np.concatenate([ring + _LAP * turn * lap for lap in (-2, -1, 0, 1)])
            cap = np.vstack([edge, [edge[-1, 0], 90 * turn], [edge[0, 0], 90 * turn]])
            return [_clipped(cap.round(_DECIMALS))]
    return _split(ring)


def _split(ring: Matrix) -> Rings:
    """Cuts a ring at the date line. No meridian may pass through it twice."""
    west, east = ring[:, 0].min().round(_DECIMALS), ring[:, 0].max().round(_DECIMALS)
    laps = [lap for lap in (0, -1, 1) if west + 360 * lap < 180 and east + 360 * lap > -180]
    return [_clipped((ring + _LAP * lap).round(_DECIMALS)) for lap in laps]


def _clipped(ring: Matrix) -> Matrix:
    """Closes the part of a ring that lies from -180 to 180 (Sutherland and Hodgman 1974)."""
    for edge in (-180, 180):
        if (beyond := (ring[:, 0] - edge) * edge).max() > 0:
            ahead = np.roll(ring, -1, axis=0)
            crossing = np.flatnonzero(beyond * np.roll(beyond, -1) < 0)
            (x, y), (dx, dy) = ring[crossing].T, (ahead - ring)[crossing].T
            cuts = np.column_stack([np.full(len(x), edge), y + dy * (edge - x) / dx])
            ring = np.insert(ring, crossing + 1, cuts, axis=0)
            ring = ring[ring[:, 0] * np.sign(edge) <= 180]
    return np.concatenate([ring, ring[:1]])
