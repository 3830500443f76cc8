"""Blank cells."""

import pytest

from tests.helpers import post, problem
from tests.preprocessing.helpers import distances, fit, noted, predict, split

PETS = split(
    age=[1, 2, 9, None, None, 4],
    fur=["short", None, "long", "long", None, None],
    kind=["cat", "cat", "dog", "dog", "dog", None],
)


def test_auto_fills_numbers_and_drops_rows_with_no_target_or_features(client):
    reply = fit(client, PETS, target="kind")
    assert reply["n_samples"] == 4
    assert reply["notes"] == [
        'Left out 2 rows with blank cells: 1 in "age", 1 in "fur", 1 in "kind".',
        'Filled in 1 blank value with the median of the training rows: 1 in "age".',
        'Counted 1 blank value as a category of their own: 1 in "fur".',
    ]
    query = [{"age": 2, "fur": None}, {"age": None, "fur": "long"}, {"age": None, "fur": None}]
    found = predict(client, PETS, query, target="kind")["neighbors"]
    assert (found["indices"], found["distances"]) == ([[1], [3], None], [[0], [0], None])


@pytest.mark.parametrize("data", [[[0, 1], [None, 1]], split(vector=[[0, 1], [None, 1]])])
def test_a_blank_in_a_bare_array_or_a_vector_is_an_error(client, data):
    assert fit(client, data)["code"] == "missing_values"


def test_half_a_place_is_not_made_up(client):
    data = split(lat=[1, 2, None], lon=[1, 2, 3])
    assert (
        post(client, "/kmeans/fit", data=data, metric="haversine", n_clusters=1)["labels"][2]
        is None
    )


def test_a_blank_flag_is_neither_true_nor_false(client):
    found = distances(
        client, split(paid=[True, False]), [{"paid": None, "more": 1}], missing="mean"
    )
    assert found[0] == found[1] > 0


@pytest.mark.parametrize("query", ["temp,wet\n-999,40\n", "wet,TEMP\n40,-999.0\n", "-999,40\n"])
def test_the_model_remembers_na_values(client, query):
    fields = {"na_values": "-999", "missing": "mean", "n_neighbors": 1, "scale": "none"}
    files = {"data": ("t.csv", "temp,wet\n4,40\n-999,50\n8,60\n")}
    model = client.post("/knn/fit", files=files, data=fields).json()["model_id"]
    reply = client.post(f"/models/{model}/predict", files={"query": ("q.csv", query)}).json()
    assert reply["neighbors"]["distances"] == [[2]]
    assert "Filled in 1" in noted(reply)


def test_blanks_are_named_or_dropped_with_the_rows_still_aligned(client):
    body = {"data": [[0], [None], [1], [9]], "n_clusters": 2, "ids": list("abcd")}
    refusal = client.post("/kmeans/fit", json=body).json()
    assert all(word in refusal["detail"] for word in ("row 1", "drop", "mean", "median"))
    reply = client.post("/kmeans/fit", json={**body, "missing": "drop"}).json()
    assert (reply["labels"], reply["ids"]) == ([0, None, 0, 1], list("abcd"))


def test_missing_can_be_sent_at_predict(client):
    model = fit(client, [[0], [1], [5], [14]], target=list("abcd"))["model_id"]
    for missing, expected in (("drop", None), ("mean", "c"), ("median", "b")):
        body = {"query": [[None], [14]], "missing": missing}
        reply = client.post(f"/models/{model}/predict", json=body).json()
        assert reply["predictions"] == [expected, "d"]


def test_many_blanks_make_a_short_refusal(client):
    assert problem(client.post("/knn/fit", json={"data": [[None, None]] * 2000}), 422)
