import asyncio

import numpy as np
import pytest

from nearkin.api.encoding.replies import json_reply
from nearkin.errors import InvalidInput
from nearkin.services import instant, predict
from nearkin.services.models import load_model
from nearkin.tables.table import Table
from tests.helpers import post

ROWS = np.random.default_rng(0).normal(size=(40, 2))
TABLES = [Table(rows) for rows in np.split(ROWS[:9] + 0.1, [1, 2, 5])]


@pytest.fixture
def calls(monkeypatch):
    """The length of each table that is predicted on the loop."""
    lengths = []

    def counted(stored, table, wishes):
        lengths.append(len(table))
        return predict.predict(stored, table, wishes)

    monkeypatch.setattr(predict, "_AT_ONCE", 60)
    monkeypatch.setattr(instant, "predict", counted)
    return lengths


def model(client, name, **fields):
    reply = post(client, f"/{name}/fit", data=ROWS.tolist(), **fields)
    return load_model(client.app.state.store, reply["model_id"])


def together(stored, tables, wishes):
    async def gathered():
        asked = (instant.predict_at_once(stored, table, wishes) for table in tables)
        return await asyncio.gather(*asked, return_exceptions=True)

    return asyncio.run(gathered())


@pytest.mark.parametrize(
    ("name", "fields", "asked", "lengths"),
    [
        ("knn", {"target": list("abcd") * 10}, {"return_probabilities": True}, [9]),
        ("knn", {"target": ROWS[:, 0].tolist()}, {"weights": "distance"}, [9]),
        ("dbscan", {"eps": 0.4, "min_samples": 3}, {}, [9]),
        ("knn", {}, {}, [9, 1, 1, 3, 4]),
    ],
)
def test_each_gets_the_answer_that_it_would_get_alone(client, calls, name, fields, asked, lengths):
    stored = model(client, name, **fields)
    wishes = predict.PredictRequest(query="", **asked).wishes()
    alone = [json_reply(predict.predict(stored, table, wishes).reply).body for table in TABLES]
    assert [json_reply(found.reply).body for found in together(stored, TABLES, wishes)] == alone
    assert calls == lengths


def test_a_bad_row_fails_its_own_request_alone(client, calls):
    stored = model(client, "knn", target=[1, 2] * 20, metric="cosine")
    wishes = predict.PredictRequest(query="").wishes()
    expected = predict.predict(stored, TABLES[2], wishes)
    good, bad = together(stored, [TABLES[2], Table(np.zeros((1, 2)))], wishes)
    assert good == expected
    assert isinstance(bad, InvalidInput)
    assert bad.detail.startswith("Row 0 ")
