"""Quantiles hold their share of new rows under a filter too."""

import numpy as np
import pytest

from tests.helpers import post

LEVELS = {"quantiles": [0.1, 0.9], "return_neighbors": True}


def sales(count, seed):
    rng = np.random.default_rng(seed)
    x, street = rng.random(count), rng.geometric(1 / 300, count)
    noise = rng.normal(size=count) * np.where(street < 50, 3, 0.3)
    columns = {"ref": np.arange(count), "x": x, "street": street, "y": 10 * x + noise}
    return {name: values.tolist() for name, values in columns.items()}


def part(table, rows):
    return {name: np.array(values)[rows].tolist() for name, values in table.items()}


def fit(client, table, **fields):
    fields |= {"target": "y", "ids": "ref", "features": ["x"], "attributes": ["street"]}
    return post(client, "/knn/fit", data=table, **fields)["model_id"]


def predict(client, model, table, **fields):
    return post(client, f"/models/{model}/predict", query=table, **LEVELS, **fields)


@pytest.mark.parametrize(
    "fields", [{"n_neighbors": 10, "scale": "none"}, {"feature_weights": "auto"}]
)
def test_short_lists_hold_their_share(client, fields):
    new = sales(2000, 1)
    reply = predict(client, fit(client, sales(1500, 0), **fields), new, match="street")
    lengths = np.array([len(each) for each in reply["neighbors"]["ids"]])
    low, high = np.array([each or [0, 0] for each in reply["quantiles"]]).T
    inside = (low <= new["y"]) & (new["y"] <= high)
    assert inside[lengths > 0].mean() == pytest.approx(0.8, abs=0.04)
    assert inside[lengths == 1].mean() == pytest.approx(0.8, abs=0.12)


def test_a_where_gives_the_ranges_of_a_model_of_the_rows_that_pass(client):
    table, new = sales(1500, 0), sales(20, 1)
    alone = fit(client, part(table, np.array(table["street"]) < 50), scale="none")
    found = predict(client, fit(client, table, scale="none"), new, where={"street": {"lt": 50}})
    assert np.allclose(found["quantiles"], predict(client, alone, new)["quantiles"])


def test_a_model_in_segments_has_the_ranges_of_a_fresh_one(client):
    table, new = sales(3000, 0), sales(20, 1)
    first = fit(client, part(table, slice(2900)), scale="none")
    change = {"data": part(table, slice(2900, None)), "remove": list(range(10))}
    updated = post(client, f"/models/{first}/update", **change)["model_id"]
    fresh = fit(client, part(table, slice(10, None)), scale="none")
    asked = {"match": "street", "where": {"street": {"lt": 900}}}
    found, expected = (predict(client, m, new, **asked)["quantiles"] for m in (updated, fresh))
    assert found == [each and pytest.approx(each) for each in expected]


@pytest.mark.parametrize("filter", [{"radius": 0}, {"where": {"ref": 0}}, {"match": "ref"}])
@pytest.mark.parametrize("size", [6, 300])
def test_a_lone_neighbour_has_a_range_though_few_rows_have_one(client, filter, size):
    table = sales(size, 0)
    model = fit(client, table, sample_weight=[1] * (size - 1) + [0])
    ((low, high),) = predict(client, model, part(table, [0]), **filter)["quantiles"]
    assert high - low > 0.1


def test_no_row_passes(client):
    model = fit(client, sales(50, 0), sample_weight=[2] * 50)
    assert predict(client, model, sales(1, 1), where={"street": -1})["quantiles"] == [None]
