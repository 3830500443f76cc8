from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import shapely

from nearkin.services.models import named_model
from nearkin.store.models import save_model
from tests.helpers import ok, outcome, post, problem
from tests.maps import GEO, check_map, collection, of_kind, positions

RANDOM = np.random.default_rng(0)
TOWNS = np.array([[-20.0, 180], [-17, 168], [-30, 186]])
PLACES = np.repeat(TOWNS, [90, 60, 30], axis=0) + RANDOM.normal(0, 0.5, (180, 2))


def body(places=PLACES, **fields):
    data = {"columns": ["lat", "lon"], "data": places.tolist()}
    return {"data": data, "metric": "haversine", **fields}


def mapped(client, name, fields):
    return collection(client.post(f"/{name}/fit", json=fields, headers=GEO))


@pytest.mark.parametrize("store", [True, False])
@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("kmeans", {"n_clusters": 3}),
        ("dbscan", {"eps": 30_000, "min_samples": 5}),
        ("canopy", {}),
        ("auto", {"metric": "auto"}),
    ],
)
def test_a_fit_across_the_date_line(client, name, fields, store):
    sent = body(**fields, store=store)
    found, plain = mapped(client, name, sent), post(client, f"/{name}/fit", **sent)
    check_map(found, PLACES, plain.pop("labels"))
    centres = [feature["geometry"]["coordinates"] for feature in of_kind(found, "center")]
    assert centres == pytest.approx(positions(plain["centers"]))
    assert found["model"] | {"cached": True} == plain | {"cached": True}
    assert "MultiPolygon" in {feature["geometry"]["type"] for feature in found["features"]}
    assert 160 < found["bbox"][0] < 170
    assert -175 < found["bbox"][2] < -170
    assert not of_kind(found, "row")


def test_a_stored_model_outlines_all_rows_and_not_its_sample(serve):
    places = RANDOM.normal([48, 11], 0.1, (70_000, 2))
    fit = post(serve(), "/kmeans/fit", **body(places, n_clusters=3))
    found = collection(serve().get(f"/models/{fit['model_id']}", headers=GEO))
    check_map(found, places, fit["labels"])


def test_k_means_outlines_on_the_globe_hardly_overlap(client):
    places = RANDOM.uniform([-90, -180], [90, 180], (3000, 2))
    fit = post(client, "/kmeans/fit", **body(places, n_clusters=9))
    found = collection(client.get(f"/models/{fit['model_id']}", headers=GEO))
    check_map(found, places, fit["labels"])
    shapes = [shapely.geometry.shape(feature["geometry"]) for feature in of_kind(found, "outline")]
    assert sum((one & other).area for one, other in combinations(shapes, 2)) < 0.001 * 360 * 180


def test_points_have_their_ids_and_kept_columns_with_noise_and_dropped_rows(client):
    rows = [["a", 1, 181.62, "<b>"], ["b", None, 5, "x"], ["c", 1, 181.6, "y"], ["d", 50, 9, None]]
    sent = {"data": {"columns": ["stop %s", "lat", "lon", "kind"], "data": rows}, "ids": "stop %s"}
    sent |= {"metric": "haversine", "eps": 5000, "min_samples": 2, "missing": "drop"}
    found = mapped(client, "dbscan", sent | {"return_points": True, "keep": ["kind"]})
    points = of_kind(found, "row")
    assert [point["properties"] for point in points] == [
        {"kind": "row", "stop %s": stop, "input_kind": kind, "cluster": cluster}
        for (stop, *_, kind), cluster in zip(rows, [0, None, 0, -1], strict=True)
    ]
    geometries = [point["geometry"] and point["geometry"]["coordinates"] for point in points]
    assert geometries == [[-178.38, 1], None, [-178.4, 1], [9, 50]]
    assert of_kind(found, "outline")[0]["properties"]["share"] == pytest.approx(2 / 3)
    url = f"/models/{found['model']['model_id']}?return_points=true"
    for point in points:
        del point["properties"]["input_kind"]
    assert collection(client.get(url, headers=GEO))["features"] == found["features"]


def test_nothing_but_noise_is_an_empty_collection(client):
    found = mapped(client, "dbscan", body(eps=1))
    assert (found["features"], found["model"]["n_noise"], "bbox" in found) == ([], 180, False)


def test_a_number_without_rows_has_no_feature(client):
    old = post(client, "/kmeans/fit", **body(n_clusters=3))
    places = np.delete(PLACES, np.s_[90:150], axis=0)
    found = mapped(client, "kmeans", body(places, n_clusters=2, previous=old["model_id"]))
    check_map(found, places, [0] * 90 + [2] * 30)


def test_an_updated_model_outlines_every_batch(client):
    batches = [PLACES, PLACES + 1, PLACES[::9] - 1]
    fit = post(client, "/minibatch-kmeans/fit", **body(n_clusters=3))
    labels = fit["labels"]
    for batch in batches[1:]:
        fit = post(client, f"/models/{fit['model_id']}/update", data=batch.tolist())
        labels += fit["labels"]
    found = collection(client.get(f"/models/{fit['model_id']}?return_points=true", headers=GEO))
    check_map(found, np.concatenate(batches), labels)
    assert len(of_kind(found, "row")) == 20
    assert "last update" in found["model"]["notes"][-1]


def test_a_job_gives_the_map(client):
    sent = body(n_clusters=3)
    job = client.post("/kmeans/fit?async=true", json=sent, headers=GEO).headers["location"]
    assert (
        collection(outcome(client, job))["features"] == mapped(client, "kmeans", sent)["features"]
    )


def test_other_models_are_refused_with_what_to_send(client):
    for reply in (
        client.post("/kmeans/fit", json={"data": "iris"}, headers=GEO),
        client.post("/auto/fit", json={"data": "iris"}, headers=GEO),
        client.post("/birch/fit", json={"data": "iris"}, headers=GEO),
        client.get("/models/example-kmeans", headers=GEO),
        client.get(f"/models/{post(client, '/knn/fit', **body())['model_id']}", headers=GEO),
    ):
        assert "`metric`: haversine" in problem(reply, 406)["detail"]
    either = {"Accept": "application/geo+json, application/json;q=0.5"}
    assert "labels" in ok(client.post("/kmeans/fit", json={"data": "iris"}, headers=either))
    assert "sizes" in ok(client.get("/models/example-kmeans", headers=either))


def test_points_without_a_map_get_a_note(client):
    fit = post(client, "/kmeans/fit", **body(n_clusters=3, return_points=True))
    for reply in (fit, ok(client.get(f"/models/{fit['model_id']}?return_points=true"))):
        assert GEO["Accept"] in reply["notes"][-1]
    assert "places" not in fit.keys() | ok(client.get(f"/models/{fit['model_id']}/labels")).keys()


@pytest.mark.parametrize("count", [180, 6000])
def test_a_model_stored_without_places_is_mapped_only_if_its_sample_is_whole(client, count):
    places, store = RANDOM.normal([48, 11], 0.1, (count, 2)), client.app.state.store
    fit = post(client, "/kmeans/fit", **body(places, n_clusters=2))
    stored = named_model(store, fit["model_id"])
    bare = stored.local_rows.select({"labels"})
    save_model(store, replace(stored, model_id=(old := f"{count:032}"), training_rows=bare))
    reply = client.get(f"/models/{old}", headers=GEO)
    if count > 5000:
        assert problem(reply, 409)["code"] == "no_places"
    else:
        check_map(collection(reply), places, fit["labels"])
