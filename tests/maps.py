"""Checks GeoJSON against RFC 7946, with shapely as the judge of the geometry."""

import json

import numpy as np
import shapely

GEO = {"Accept": "application/geo+json"}


def positions(places):
    """Longitude first, and from -180 to 180."""
    north, east = np.transpose(places)
    return np.column_stack([np.where(abs(east) > 180, east - np.copysign(360, east), east), north])


def check_outline(outline, places):
    assert outline.is_valid, shapely.is_valid_reason(outline)
    assert all(part.exterior.is_ccw for part in shapely.get_parts(outline))
    assert shapely.box(-180, -90, 180, 90).covers(outline)
    assert shapely.covers(outline, shapely.points(positions(places))).all()


def is_in_box(box, geometry):
    west, south, east, north = box
    x, y = shapely.get_coordinates(geometry).T
    across = (x >= west) & (x <= east) if west <= east else (x >= west) | (x <= east)
    return bool((across & (y >= south) & (y <= north)).all())


def collection(response):
    assert response.status_code == 200, response.text
    assert response.headers["content-type"] == GEO["Accept"]
    found = response.json()
    assert found["type"] == "FeatureCollection"
    assert found.keys() <= {"type", "bbox", "features", "model"}
    for feature in found["features"]:
        assert feature["type"] == "Feature"
        if feature["geometry"]:
            geometry = shapely.from_geojson(json.dumps(feature))  # which refuses an open ring
            assert is_in_box(found["bbox"], geometry)
            assert is_in_box(feature.get("bbox", found["bbox"]), geometry)
    return found


def of_kind(found, kind):
    return [feature for feature in found["features"] if feature["properties"]["kind"] == kind]


def check_map(found, places, labels):
    """Each cluster has one outline, which holds all its rows, and one centre with its count."""
    labels = np.asarray(labels)
    numbers, sizes = np.unique(labels[labels >= 0], return_counts=True)
    for kind in ("outline", "center"):
        counts = [
            (f["properties"]["cluster"], f["properties"]["size"]) for f in of_kind(found, kind)
        ]
        assert counts == list(zip(numbers, sizes, strict=True))
    for number, feature in zip(numbers, of_kind(found, "outline"), strict=True):
        check_outline(shapely.geometry.shape(feature["geometry"]), places[labels == number])
