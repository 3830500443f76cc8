"""Targets and weights."""

import numpy as np
import pytest

from tests.preprocessing.helpers import fit, predict


@pytest.mark.parametrize(
    "target", [["1", "2"], ["none", "-"], ["NA", "1"], [1, 2], [True, False], [2**60 + 1, 2**60]]
)
def test_classes_keep_their_type(client, target):
    predictions = predict(client, [[0], [9]], [[0], [9]], target=target)["predictions"]
    assert list(map(repr, predictions)) == list(map(repr, target))


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"target": [1, "1", "x"]}, "only text, only numbers or only booleans"),
        ({"target": [True, 1, 2]}, "only text, only numbers or only booleans"),
        ({"target": ["1.5", "2.5", "x"]}, 'Row 2 has "x"'),
        ({"target": ["a", None, "b"], "missing": "mean"}, '"target" in row 1'),
        ({"target": ["a", "b", "c"], "task": "regression"}, "a number is needed"),
        ({"target": [1, 2]}, "2 values"),
        ({"target": "y"}, 'the columns are "x0"'),
        ({"sample_weight": [1, -1, 1]}, "Row 1"),
        ({"sample_weight": [0, 0, 0]}, "no row counts"),
        ({"target": "x0", "features": ["x0"]}, "cannot be in `features`"),
    ],
)
def test_an_unusable_role_is_refused(client, fields, said):
    assert said in fit(client, [[0], [1], [2]], **fields)["detail"]


def test_many_whole_numbers_need_a_task(client):
    data, target = [[row] for row in range(21)], list(range(21))
    assert fit(client, data, target=target)["code"] == "task_needed"
    assert fit(client, data, target=target, task="classification")["classes"] == target
    assert fit(client, data, target=[0.5, *target[1:]])["params"]["task"] == "regression"


def test_classes_that_look_alike_get_a_note(client):
    assert '"gold", "Gold"' in fit(client, [[0], [1]], target=["gold", "Gold"])["notes"][0]


@pytest.mark.parametrize(
    ("target", "task"),
    [
        (np.arange(100, 200, 10) * 1000, "regression"),
        (np.random.default_rng(0).integers(1, 3000, 900), "regression"),
        (np.arange(900) % 90 - 30, "regression"),
        (np.arange(400) % 93 * 2 + 46, "regression"),
        (np.arange(120) * 97 + 130_000, "regression"),
        ([200, 404, 500, 301, 302] * 4, "classification"),
        (range(10), "classification"),
        ([23, 45, 31, 52, 38, 64], None),
        (np.arange(900) % 60 + 18, None),
        (np.arange(900) % 300, None),
        (np.arange(900) % 50 * 7 + 95_600, None),
    ],
    ids=[
        *("prices", "counts", "delays", "horsepower", "payrolls", "codes", "digits", "few ages"),
        *("ages", "many classes", "postcodes"),
    ],
)
def test_whole_numbers_are_asked_about_only_where_both_readings_are_likely(client, target, task):
    reply = fit(client, [[row] for row in range(len(target))], target=np.array(target).tolist())
    assert reply["params"]["task"] == task if task else reply["code"] == "task_needed"
