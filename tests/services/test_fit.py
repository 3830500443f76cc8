"""What decides a model's id, and how a fit meets the caller's table."""

import numpy as np
import pytest

from tests.helpers import post, refusal
from tests.samples import SEGMENTS


def test_a_default_that_is_spelt_out_is_the_same_fit(client):
    first = post(client, "/kmeans/fit", **SEGMENTS)
    again = post(client, "/kmeans/fit", **SEGMENTS, metric="euclidean", return_labels=False)
    assert (again["model_id"], again["cached"]) == (first["model_id"], True)
    assert first.keys() - again.keys() == {"labels", "ids"}


@pytest.mark.parametrize(
    "change",
    [
        {"random_state": 1},
        {"scale": "minmax"},
        {"missing": "mean"},
        {"ids": list("abcd"), "exclude": ["shop"]},
        {"sample_weight": [1, 1, 2, 1]},
    ],
)
def test_any_other_input_is_another_model(client, change):
    ids = {post(client, "/kmeans/fit", **SEGMENTS | sent)["model_id"] for sent in ({}, change)}
    assert len(ids) == 2


def test_coordinates_need_a_metric_even_if_a_euclidean_fit_is_stored(client):
    sent = {"data": [{"lat": 1, "lon": 2}, {"lat": 3, "lon": 4}], "n_clusters": 1}
    post(client, "/kmeans/fit", **sent, metric="euclidean")
    assert "haversine" in refusal(client, "/kmeans/fit", **sent)


def test_a_stated_distance_keeps_the_columns_unscaled(client):
    assert post(client, "/kmeans/fit", data="wine", n_clusters=3)["params"]["scale"] == "standard"
    assert post(client, "/dbscan/fit", data="wine", eps=40)["params"]["scale"] == "none"


def test_starting_centres_and_history_are_in_the_callers_units(client):
    rows, start = [[100], [110], [500], [520], [540]], [[90.0], [600.0]]
    reply = post(client, "/kmeans/fit", data=rows, init=start, scale="minmax", return_history=True)
    assert (reply["params"]["init"], reply["labels"]) == (start, [0, 0, 1, 1, 1])
    np.testing.assert_allclose(reply["history"][0], start)
    np.testing.assert_allclose(reply["centers"], [[105], [520]])


def test_a_blank_is_named_by_its_column_and_counted_once(client):
    rows = [{"v": 1, "town": "Ely"}, {"v": 2, "town": None}, {"v": 3, "town": "Rye"}]
    assert '"town" in row 1' in refusal(
        client, "/knn/fit", data=rows, target="town", missing="error"
    )
    scored = refusal(
        client, "/evaluate", data=rows, predictions=["a"] * 3, target="town", missing="error"
    )
    assert '"town" in row 1' in scored
    filled = post(client, "/kmeans/fit", data=rows, features=["v", "town"], missing="mean")
    assert filled["notes"][0].startswith("Filled in 1 blank value ")
