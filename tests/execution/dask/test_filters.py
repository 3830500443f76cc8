"""The cluster filters as one machine does."""

import pytest

from nearkin.execution import paged
from tests.execution.dask.helpers import assert_alike
from tests.helpers import ok, post, refusal

FIT = {"target": "tier", "ids": "customer_id", "features": ["age", "income"], "missing": "drop"}
FIT |= {"attributes": ["city", "weight"], "n_neighbors": 4, "scale": "standard"}


@pytest.mark.parametrize(
    "filter",
    [
        {},
        {"where": {"city": ["köln", "Kobe", "Rome"], "weight": {"gte": 2}}},
        {"where": {"tier": {"ne": "gold"}, "age": {"lt": 30}}, "radius": 0.5},
        {"where": {"city": "Rome"}},
        {"match": ["city", "tier"], "exclude_self": True, "radius": 0.3},
        {"match": ["tier"], "where": {"customer_id": ["000001", 10004, 30000]}},
    ],
)
def test_parts_that_differ_give_the_answer_of_one_table(spread, alone, shop, filter):
    fields = {"data": shop, "query": shop, "return_neighbors": True, "return_probabilities": True}
    found = post(spread, "/knn/predict", **fields, **FIT, **filter)
    assert_alike(found, post(alone, "/knn/predict", **fields, **FIT, **filter))
    if "where" in filter:  # a server with no cluster reads the same model's rows from the store
        path, query = f"/models/{found['model_id']}/predict", {"query": shop, **filter}
        assert_alike(post(alone, path, **query), post(spread, path, **query))


def test_a_word_is_not_compared_with_numbers(spread, shop):
    fields = {"data": shop, "query": shop, "where": {"weight": "heavy"}}
    assert '"weight" holds numbers' in refusal(spread, "/knn/predict", **fields, **FIT)


def test_short_lists_stay_short_in_a_paged_result(spread, alone, shop, monkeypatch):
    model = post(alone, "/knn/fit", data=shop, **FIT)["model_id"]
    path = f"/models/{model}/predict"
    fields = {"query": shop, "match": ["city"], "radius": 0.3, "return_neighbors": True}
    fields["exclude_self"], as_csv = True, {"json": fields, "headers": {"Accept": "text/csv"}}
    expected, text = post(alone, path, **fields), alone.post(path, **as_csv).text
    assert {0, 1, 2} <= {len(rows) for rows in expected["neighbors"]["indices"] if rows is not None}
    monkeypatch.setattr(paged, "IN_REPLY", 100)
    url = post(spread, path, **fields)["result_url"]
    page = ok(spread.get(url, params={"offset": 50, "limit": 150}))
    assert page["predictions"] == expected["predictions"][50:200]
    assert page["neighbors"]["indices"] == expected["neighbors"]["indices"][50:200]
    assert spread.post(path, **as_csv).text == text
    assert post(spread, path, **fields, where={"weight": 1})["result_url"] != url
