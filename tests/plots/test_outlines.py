import numpy as np
import pytest
import shapely

from nearkin.base.clusters import to_degrees
from nearkin.plots.hulls import planar_hulls, spanning_points
from nearkin.plots.outlines import outlines, unit_vectors
from tests.maps import check_outline

RANDOM = np.random.default_rng(0)


def outline(places):
    vectors, labels = unit_vectors(np.array(places, float)), np.zeros(len(places), np.int64)
    centres = unit_vectors(to_degrees(vectors.mean(axis=0, keepdims=True)))
    kept = spanning_points(vectors, labels)
    rings = outlines(vectors[kept], labels[kept], centres)[0]
    found = shapely.MultiPolygon([shapely.Polygon(ring) for ring in rings])
    check_outline(found, places)
    return found


def box(south, north, west, east):
    return RANDOM.uniform([south, west], [north, east], (2000, 2))


def test_planar_hulls_are_shapelys():
    points, groups = RANDOM.integers(0, 9, (600, 2)).astype(float), RANDOM.integers(0, 30, 600)
    corners = planar_hulls(points, groups)
    for group in range(30):
        found = shapely.Polygon(points[corners[groups[corners] == group]])
        assert found.equals(shapely.MultiPoint(points[groups == group]).convex_hull)
        assert found.exterior.is_ccw


@pytest.mark.parametrize(
    ("places", "parts", "largest"),
    [
        ([[48.1, 11.5]], 1, 1e-9),
        ([[48.1, 11.5]] * 3, 1, 1e-9),
        ([[0, 180]], 2, 1e-9),
        ([[90, 0]], 1, 0.01),
        ([[10, 20], [11, 20], [12, 20]], 1, 0.01),
        ([[-20, 179], [-21, -179]], 2, 0.01),
        ([[80, 0], [80, 180]], 1, 25),
        (box(40, 41, -74, -73), 1, 1.01),
        (box(-25, -15, 175, 185), 2, 102),
        (box(70, 90, -180, 180), 1, 360 * 20.1),
        (box(-80, -70, 0, 360), 1, 360 * 20.1),
        (box(-5, 5, -180, 180), 2, 360 * 11),
        (box(-5, 5, 60, 300), 2, 241 * 11),
        (box(-50, 50, -85, 85), 1, 171 * 101),
        (box(-90, 90, -180, 180), 1, 360 * 180),
    ],
)
def test_an_outline_is_valid_and_little_larger_than_its_rows(places, parts, largest):
    found = outline(places)
    assert len(found.geoms) == parts
    assert found.area <= largest


def test_random_clusters_of_every_size_at_awkward_places():
    for seed in range(400):
        random = np.random.default_rng(seed)
        north = random.choice([90, -90, 89.99999, 0, *random.uniform(-90, 90, 2)])
        east = random.choice([180, -180, 179.999991, 45, random.uniform(-180, 180)])
        shape = random.choice([1, 2, 3, 30, 300]), random.choice([1, 3])  # a line, or a cloud
        spread = 10 ** random.uniform(random.choice([-8, -1]), 0.5)
        offsets = random.normal(size=shape) @ random.normal(0, spread, (shape[1], 3))
        places = to_degrees(unit_vectors(np.array([[north, east]])) + offsets)
        outline(places.round(random.choice([0, 6, 15])))
