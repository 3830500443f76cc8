import asyncio
import json

import numpy as np
import pytest

from nearkin.api.encoding.replies import json_reply
from nearkin.api.encoding.row_replies import json_of
from nearkin.errors import InvalidInput
from nearkin.services import inline
from nearkin.services.models import named_model
from nearkin.services.predict import PredictOptions, predict_partition
from nearkin.services.requests import PredictRequest
from nearkin.tables.table import Table
from tests.helpers import post

ROWS = np.random.default_rng(0).normal(size=(40, 2))
QUERIES = np.split(ROWS[:9] + 0.1, [1, 2, 5])


@pytest.fixture
def calls(monkeypatch):
    """The length of each table that is predicted on the loop."""
    lengths = []

    def counted(*arguments):
        lengths.append(len(arguments[-1]))
        return predict_partition(*arguments)

    monkeypatch.setattr(inline, "_MOST_SECONDS", 60)
    monkeypatch.setattr(inline, "predict_partition", counted)
    return lengths


def at_once(client, model_id, requests):
    """The reply or the error of each pair of query and fields, sent in one turn of the loop."""
    store = client.app.state.store
    stored = named_model(store, model_id)

    async def one(query, fields):
        asked = PredictOptions.of(PredictRequest(query="", **fields))
        reply = await inline.predict_inline(store, stored, Table(query), {"ids": None}, asked)
        return json.loads(json_reply(json_of(reply)).body)

    async def gathered():
        return await asyncio.gather(*(one(*each) for each in requests), return_exceptions=True)

    return asyncio.run(gathered())


@pytest.mark.parametrize(
    ("name", "fields", "asked"),
    [
        ("knn", {"target": list("abcd") * 10}, {"return_probabilities": True}),
        ("knn", {"target": ROWS[:, 0].tolist()}, {"weights": "distance"}),
        ("dbscan", {"eps": 0.4, "min_samples": 3}, {}),
        ("knn", {"ids": [f"r{row}" for row in range(40)]}, {}),
    ],
)
def test_each_gets_the_answer_that_it_would_get_alone(client, calls, name, fields, asked):
    model_id = post(client, f"/{name}/fit", data=ROWS.tolist(), **fields)["model_id"]
    path = f"/models/{model_id}/predict"
    alone = [post(client, path, query=query.tolist(), **asked) for query in QUERIES]
    calls.clear()
    assert at_once(client, model_id, [(query, asked) for query in QUERIES]) == alone
    assert calls == [9]


def test_a_bad_row_fails_its_own_request_alone(client, calls):
    fields = {"data": ROWS.tolist(), "target": [1, 2] * 20, "metric": "cosine"}
    model_id = post(client, "/knn/fit", **fields)["model_id"]
    expected = post(client, f"/models/{model_id}/predict", query=QUERIES[2].tolist())
    good, bad = at_once(client, model_id, [(QUERIES[2], {}), (np.zeros((1, 2)), {})])
    assert good == expected
    assert isinstance(bad, InvalidInput)
    assert bad.detail.startswith("Row 0 ")


def test_callers_with_different_filters_are_not_batched_together(client, calls):
    tags = ["true", "1"] * 20
    data = [{"x": x, "y": y, "tag": tag} for (x, y), tag in zip(ROWS.tolist(), tags, strict=True)]
    fields = {"features": ["x", "y"], "attributes": ["tag"], "column_types": {"tag": "category"}}
    model_id = post(client, "/knn/fit", data=data, **fields)["model_id"]
    path = f"/models/{model_id}/predict"
    filters = [{"where": {"tag": True}}, {"where": {"tag": 1}}, {"radius": 0.5}, {}]
    sent = [(query, fields) for query in QUERIES[:2] for fields in filters]
    alone = [post(client, path, query=query.tolist(), **fields) for query, fields in sent]
    assert [reply["neighbors"]["indices"][0][0] % 2 for reply in alone[:2]] == [0, 1]
    calls.clear()
    assert at_once(client, model_id, sent) == alone
    assert calls == [2] * 4


def test_a_filter_that_must_be_built_again_leaves_the_event_loop(client, calls, monkeypatch):
    monkeypatch.setattr("nearkin.filters.search._MOST_FILTERS", 1)
    model_id = post(client, "/knn/fit", data=ROWS.tolist(), attributes=["x1"])["model_id"]
    path, query = f"/models/{model_id}/predict", QUERIES[0].tolist()
    first, _ = (post(client, path, query=query, where={"x1": {side: 0}}) for side in ("gt", "lt"))
    store, request = client.app.state.store, PredictRequest(query="", where={"x1": {"gt": 0}})
    arguments = named_model(store, model_id), Table(QUERIES[0]), {"ids": None}
    asked = PredictOptions.of(request)
    assert asyncio.run(inline.predict_inline(store, *arguments, asked)) is None
    assert calls == [1]
    assert post(client, path, query=query, where=request.where) == first
