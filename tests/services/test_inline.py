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


def together(client, model_id, queries, **fields):
    store = client.app.state.store
    stored, asked = (
        named_model(store, model_id),
        PredictOptions.of(PredictRequest(query="", **fields)),
    )

    async def one(query):
        reply = await inline.predict_inline(store, stored, Table(query), {"ids": None}, asked)
        return json.loads(json_reply(json_of(reply)).body)

    async def gathered():
        return await asyncio.gather(*map(one, queries), return_exceptions=True)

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
    assert together(client, model_id, QUERIES, **asked) == alone
    assert calls == [9]


def test_a_bad_row_fails_its_own_request_alone(client, calls):
    fields = {"data": ROWS.tolist(), "target": [1, 2] * 20, "metric": "cosine"}
    model_id = post(client, "/knn/fit", **fields)["model_id"]
    expected = post(client, f"/models/{model_id}/predict", query=QUERIES[2].tolist())
    good, bad = together(client, model_id, [QUERIES[2], np.zeros((1, 2))])
    assert good == expected
    assert isinstance(bad, InvalidInput)
    assert bad.detail.startswith("Row 0 ")
