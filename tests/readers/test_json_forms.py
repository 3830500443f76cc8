"""Tables in JSON, as a field of the body and as a file."""

import json

import pandas as pd
import pytest

from tests.readers.files import as_split, described, upload

FRAME = pd.DataFrame({"a": [1.5, None, 3], "b": [4, 5, 6], "kind": ["x", "y", "x"]})


@pytest.mark.parametrize("orient", ["columns", "index", "records", "split", "table"])
@pytest.mark.parametrize(
    "frame", [FRAME, FRAME[["a", "b"]], FRAME[:1]], ids=["mixed", "numbers", "one row"]
)
def test_every_form_that_pandas_writes(client, frame, orient):
    expected = upload(client, "a.csv", frame.to_csv(index=False)).json()
    text = frame.to_json(orient=orient)
    assert described(client, json.loads(text)) == expected
    for name in "a.json", "blob":
        assert upload(client, name, text).json() == expected


@pytest.mark.parametrize("orient", ["columns", "index"])
def test_named_rows_are_told_from_columns_by_their_types_or_refused(client, orient):
    frame = FRAME.set_axis(["p", "q", "r"])
    expected = upload(client, "a.csv", frame.to_csv()).json()
    assert upload(client, "a.json", frame.to_json(orient=orient)).json() == expected
    alike = frame[["a", "b"]].astype(float).to_json(orient=orient)
    assert upload(client, "a.json", alike).json()["code"] == "ambiguous_file"


def test_an_object_of_lists_is_columns(client):
    expected = as_split(client, ["a", "v"], [[1, [1, 2]], [2, [3, 4]]])
    assert described(client, {"a": [1, 2], "v": [[1, 2], [3, 4]]}) == expected
    assert described(client, {"rows": [{"a": 1, "v": [1, 2]}, {"a": 2, "v": [3, 4]}]}) == expected
    uneven = client.post("/datasets", json={"data": {"a": [1, 2], "b": [3]}})
    assert 'Column "b" has 1 value' in uneven.json()["detail"]


def test_lists_of_many_lengths_are_text(client):
    assert described(client, {"tokens": [[1], [1, 2], [1, 2, 3]]})["kinds"] == {"tokens": "text"}


@pytest.mark.parametrize("name", ["a.jsonl", "a.ndjson", "a.json", "blob"])
def test_json_lines(client, name):
    lines = FRAME.to_json(orient="records", lines=True)
    expected = upload(client, "a.csv", FRAME.to_csv(index=False)).json()
    assert upload(client, name, lines).json() == expected
    assert upload(client, name, "\ufeff" + lines.replace("\n", "\r\n\r\n")).json() == expected
    assert upload(client, name, FRAME.to_json(orient="records", indent=1)).json() == expected
    assert "line 3" in upload(client, name, lines[:-5]).json()["detail"]


def test_json_lines_as_the_body_name_a_bad_cell_by_its_line(client):
    lines = '{"a": 1}\n\n{"a": "oops"}\n{"a": 3}\n{"a": 4}\n'
    reply = client.post("/knn/fit", content=lines, headers={"Content-Type": "application/x-ndjson"})
    assert "row 1 (line 3)" in reply.json()["detail"]


def feature(geometry, **properties):
    return {"type": "Feature", "properties": properties or None, "geometry": geometry}


def point(*coordinates):
    return {"type": "Point", "coordinates": coordinates}


def test_geojson_points_give_their_properties_and_coordinates(client):
    features = [
        feature(point(10.5, 50, 120), mag=2, Latitude=0),
        feature(point(-3, 40)),
        feature(None, mag=1),
    ]
    rows = [[2, 10.5, 50], [None, -3, 40], [1, None, None]]
    expected = as_split(client, ["mag", "longitude", "latitude"], rows)
    collection = {"type": "FeatureCollection", "features": features}
    text = json.dumps(collection, indent=1)
    assert described(client, collection) == expected
    assert upload(client, "a.geojson", text).json() == expected
    assert upload(client, "a.jsonl", "\n".join(map(json.dumps, features))).json() == expected
    headers = {"Content-Type": "application/geo+json"}
    assert client.post("/datasets", content=text, headers=headers).json() == expected


@pytest.mark.parametrize(
    ("geometry", "said"),
    [
        ({"type": "Polygon", "coordinates": [[[0, 0]]]}, "only points"),
        (point(500_000, 4_000_000), "WGS 84"),
        (point("1", 2), "no GeoJSON point"),
    ],
)
def test_geojson_that_is_no_points_on_the_globe_is_refused(client, geometry, said):
    collection = {"type": "FeatureCollection", "features": [feature(geometry)]}
    assert said in client.post("/datasets", json={"data": collection}).json()["detail"]
