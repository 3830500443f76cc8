"""Which column is the latitude."""

import pytest

from tests.preprocessing.helpers import distances, fit, noted, predict, split

EAST, NORTH = [-73.93, -74.0], [40.7, 40.76]


@pytest.mark.parametrize(
    ("east", "north", "fields"),
    [
        ("X", "Y", {}),
        ("POINT_X", "POINT_Y", {"features": ["POINT_X", "POINT_Y"]}),
        ("lng", "Latitude", {}),
        ("a", "b", {"column_types": {"b": "latitude"}}),
        ("a", "b", {"features": ["b", "a"]}),
    ],
)
def test_the_longitude_may_come_first(client, east, north, fields):
    data, query = split(**{east: EAST, north: NORTH}), [{east: -74.0, north: 40.7}]
    found = distances(client, data, query, metric="haversine", **fields)
    assert found.tolist() == pytest.approx([5901.06, 6671.70], abs=0.01)


def test_values_settle_what_names_do_not_and_else_the_caller_is_asked(client):
    assert fit(client, split(a=[151, 152], b=NORTH), metric="haversine")["features"] == ["b", "a"]
    assert fit(client, split(a=EAST, b=NORTH), metric="haversine")["code"] == "coordinates_unclear"
    assert fit(client, [[1, 2]], metric="haversine")["features"] == ["x0", "x1"]


def test_coordinates_are_picked_by_name_and_need_a_metric(client):
    data = split(Longitude=[179.5, 0], height=[5, 6], lat=[0, 50])
    reply = predict(client, data, [{"lat": 0, "longitude": -179.5}], metric="haversine")
    assert reply["neighbors"]["distances"] == [[pytest.approx(111_195.08, abs=0.01)]]
    assert "haversine" in noted(fit(client, data))
    assert fit(client, data, exclude=["height"])["code"] == "metric_needed"
    assert "haversine" in fit(client, data, metric="haversine", scale="minmax")["detail"]
