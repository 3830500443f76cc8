"""`/auto/fit`, on generated tables whose answer is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_wine, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score as ari

from tests.hard_tables import METRICS
from tests.helpers import post, refusal

GRID = np.indices((4, 4)).reshape(2, -1).T * 5
KNOWN = {
    "moons": (*make_moons(500, noise=0.06, random_state=0), "hdbscan"),
    "rings": (*make_circles(9000, noise=0.04, factor=0.5, random_state=0), "hdbscan"),
    "touching": (*make_blobs(2000, centers=GRID, random_state=0), "kmeans"),
    "many": (*make_blobs(3000, 8, centers=70, center_box=(-30, 30), random_state=0), "kmeans"),
}


def auto(client, rows, **fields):
    return post(client, "/auto/fit", data=np.asarray(rows).tolist(), **fields)


def records(**columns):
    return {"columns": [*columns], "data": np.column_stack([*columns.values()]).tolist()}


@pytest.mark.parametrize("counted", [False, True])
@pytest.mark.parametrize("name", KNOWN)
def test_it_finds_the_clusters_and_answers_as_the_algorithms_own_route(client, name, counted):
    rows, truth, algorithm = KNOWN[name]
    reply = auto(client, rows, **({"n_clusters": int(truth.max()) + 1} if counted else {}))
    assert ari(truth, reply["labels"]) > 0.93
    assert counted or reply["algorithm"] == algorithm
    assert "was chosen" in reply["notes"][0]
    own = post(client, f"/{reply['algorithm']}/fit", data=rows.tolist(), **reply["params"])
    assert (own["labels"], own.keys()) == (reply["labels"], reply.keys())
    again = post(client, f"/models/{reply['model_id']}/predict", query=rows.tolist())
    assert again["predictions"] == reply["labels"]


@pytest.mark.parametrize("columns", [1, 2, 6])
@pytest.mark.parametrize("spread", ["random", "standard_normal"])
def test_it_says_when_there_are_no_clusters(client, spread, columns):
    rows = getattr(np.random.default_rng(0), spread)((1000, columns))
    assert "no clear clusters" in auto(client, rows)["notes"][0]


def test_a_gap_is_followed_where_kmeans_would_shave_rows_off(client):
    assert post(client, "/auto/fit", data="iris", scale="none")["labels"] == [1] * 50 + [0] * 100


def test_a_business_table_gets_segments_of_useful_size(client):
    rng = np.random.default_rng(0)
    table = records(
        age=rng.integers(18, 80, 2000),
        income=rng.lognormal(10, 1, 2000),
        children=rng.integers(0, 4, 2000),
    )
    reply = post(client, "/auto/fit", data=table)
    assert 3 <= reply["n_clusters"] <= 8
    assert min(reply["sizes"]) >= 100


def test_places_are_measured_on_the_globe(client):
    rows, truth = make_blobs(300, centers=[[60, 180], [61, 170]], cluster_std=0.1, random_state=0)
    east = (rows[:, 1] + 180) % 360 - 180  # one town lies across the date line
    table = records(longitude=east, latitude=rows[:, 0], floor=np.arange(300) % 7 / 2)
    reply = post(client, "/auto/fit", data=table)
    assert (reply["params"]["metric"], ari(truth, reply["labels"])) == ("haversine", 1)
    asked = post(client, "/auto/fit", data=table, features=table["columns"])
    assert len(asked["features"]) == 3


def test_a_vector_goes_to_leiden_under_cosine(client):
    rows, truth = make_blobs(200, 24, centers=3, random_state=0)
    rows *= np.random.default_rng(0).uniform(1, 50, (200, 1))
    reply = post(client, "/auto/fit", data=[{"embedding": row} for row in rows.tolist()])
    assert (reply["params"]["metric"], ari(truth, reply["labels"])) == ("cosine", 1)
    assert reply["algorithm"] == auto(client, np.tile(rows, 3))["algorithm"] == "leiden"


def test_a_bare_array_in_mixed_units_is_standardised_unless_a_scale_is_sent(client):
    rows, truth = load_wine(return_X_y=True)
    reply = auto(client, rows, n_clusters=3)
    assert (reply["params"]["scale"], ari(truth, reply["labels"]) > 0.8) == ("standard", True)
    assert auto(client, rows, scale="none")["params"]["scale"] == "none"


def test_the_shared_fields_reach_the_fit(client):
    rows = KNOWN["moons"][0]
    reply = auto(client, rows, store=False, return_labels=False, metric="manhattan", random_state=4)
    assert (reply["model_id"], "labels" in reply) == (None, False)
    assert (reply["params"]["metric"], reply["params"]["random_state"]) == ("manhattan", 4)
    sheet = client.post("/auto/fit", json={"data": "iris"}, headers={"Accept": "text/csv"})
    assert len(sheet.text.splitlines()) == 151
    assert "distinct rows" in refusal(client, "/auto/fit", data=[[1], [1], [2]], n_clusters=3)


@given(
    st.sampled_from(["auto", *METRICS]),
    st.sampled_from([2, 7, 25, 200]),
    st.sampled_from([1, 3, 80]),
    st.sampled_from([None, 1]),
)
def test_any_small_table_gets_an_answer(client, metric, count, values, n_clusters):
    rows = np.random.default_rng(count).integers(0, values, (count, 2)) + np.array([1, 100])
    assert len(auto(client, rows, metric=metric, n_clusters=n_clusters)["labels"]) == count
