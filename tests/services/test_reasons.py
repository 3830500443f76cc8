"""A prediction shows its neighbours' targets and weights, and the range of an amount."""

import numpy as np
import pytest

from tests.helpers import post, refusal
from tests.learnable_tables import houses

PRICES, NEW = {"data": houses(1500), "target": "price"}, houses(3000, seed=1)
LINE = {"data": [[0], [1], [3], [9]], "query": [[4]], "n_neighbors": 3, "return_neighbors": True}


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ("uniform", [2, 1, 1]),
        ("distance", [2, 1 / 3, 1 / 4]),
        ("exponential", np.exp([-1, -3, -4]) * [2, 1, 1]),
    ],
)
def test_a_plain_prediction_is_the_weighted_mean_of_the_targets_shown(client, weights, expected):
    fields = {"target": [0.5, 1.5, 4.5, 9.5], "sample_weight": [1, 1, 2, 1], "weights": weights}
    reply = post(client, "/knn/predict", **LINE, **fields)
    assert reply["neighbors"]["targets"] == [[4.5, 1.5, 0.5]]
    assert reply["neighbors"]["weights"][0] == pytest.approx(np.divide(expected, sum(expected)))
    assert reply["predictions"][0] == pytest.approx(np.average([4.5, 1.5, 0.5], weights=expected))


def test_classes_are_shown_by_name_and_in_csv(client):
    fields = LINE | {"target": ["a", "b", "=c", "d"], "n_neighbors": 2}
    assert post(client, "/knn/predict", **fields)["neighbors"]["targets"] == [["=c", "b"]]
    head, row = client.post(
        "/knn/predict", json=fields, headers={"Accept": "text/csv"}
    ).text.split()
    assert head.split(",")[4:] == ["distance_2", "target_1", "weight_1", "target_2", "weight_2"]
    assert row.split(",")[5:7] == ["'=c", "0.5"]


def test_a_learnt_model_shows_real_rows_nearest_first(client):
    found = post(client, "/knn/predict", **PRICES, query=houses(20, 2), return_neighbors=True)
    near = {name: np.array(values) for name, values in found["neighbors"].items()}
    assert (near["targets"] == np.array(PRICES["data"]["price"])[near["indices"]]).all()
    assert near["weights"].sum(axis=1) == pytest.approx(1)
    assert (np.diff(near["distances"]) >= 0).all()
    assert (np.diff(near["weights"]) <= 0).all()


@pytest.mark.parametrize("more", [{}, {"n_neighbors": 10}, {"n_neighbors": 1}])
def test_a_range_holds_its_share_of_new_amounts(client, more):
    reply = post(client, "/knn/predict", **PRICES, query=NEW, quantiles=[0.1, 0.9], **more)
    (low, high), truth = np.array(reply["quantiles"]).T, np.array(NEW["price"])
    assert reply["quantile_levels"] == [0.1, 0.9]
    assert [np.mean(truth < low), np.mean(truth > high)] == pytest.approx([0.1, 0.1], abs=0.03)
    if not more:  # the noise grows with the area
        assert np.corrcoef(high - low, NEW["area"])[0, 1] > 0.5


def test_a_constant_target_has_ranges_of_no_width(client):
    reply = post(client, "/knn/predict", **LINE, target=[0.5] * 4, quantiles=[0.1, 0.9])
    assert reply["quantiles"] == [[0.5, 0.5]]


def test_quantiles_need_amounts_and_levels_between_0_and_1(client):
    assert "amounts" in refusal(client, "/knn/predict", **LINE, target=[*"abab"], quantiles=[0.5])
    assert "quantiles" in refusal(client, "/knn/predict", **LINE, target=[0.5] * 4, quantiles=[1])
