"""Seeded damage to good requests. Whatever comes of it, the reply is a result or a 4xx problem."""

import io
import random

import httpx
import numpy as np
import orjson
import pytest

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.api.openapi.schemas import PredictReply, fit_reply
from nearkin.services.requests import fit_request
from tests.helpers import problem

CSV = b"id,width,height,kind\n01,1.5,9,a\n02,2,8,a\n03,9,1,b\n04,8,2.5,b\n"
RECORDS = [{"id": "01", "width": 1.5, "kind": "a"}, {"id": "02", "width": 8, "kind": "b"}]
SCRAPS = [
    *(bytes([byte]) for byte in b'\0\xff\r\n"[]{},:;-e.\\ '),
    b"null",
    b"1e999",
    b"--",
    b"9" * 30,
]
NUMBERS = [0, 1, 2, 3, 7, -1, 0.5, 1e-300, 1e300, 2**31 - 1, 2**63]
ODD = [None, True, "", "auto", "x0", "x1", [], ["x0"], [[0, 1]], [[1e300, 0]], {}]
CELLS = [0, 0, 1, 1, 2, 3.5, -7, 80, 1e-160, 1e140, 1e9, None]


def npy():
    np.save(file := io.BytesIO(), np.arange(8.0).reshape(4, 2))
    return file.getvalue()


def assert_answered(reply, schema, sent):
    assert reply.status_code < 500, sent
    if reply.status_code == 200:
        schema.model_validate(reply.json(), strict=True)
    else:
        problem(reply, reply.status_code)


@pytest.mark.parametrize(
    "good",
    [
        {"json": {"data": RECORDS, "target": "kind", "ids": "id", "n_neighbors": 1}},
        {"json": {"data": {"columns": ["a"], "data": [[1], [2]]}, "n_neighbors": 1}},
        {"json": {"data": [[1.5, 2]] * 5000}},
        {"content": CSV, "headers": {"Content-Type": "text/csv"}, "params": {"n_neighbors": 1}},
        {"content": npy(), "headers": {"Content-Type": "application/x-npy"}},
        {
            "files": {"data": ("rows.csv", CSV)},
            "data": {"target": "kind", "features": '["width"]', "n_neighbors": "1"},
            "headers": {"Content-Type": "multipart/form-data; boundary=edge"},
        },
    ],
    ids=["records", "split", "long rows", "csv", "npy", "form"],
)
def test_damaged_bodies(client, good):
    request, chance = httpx.Request("POST", "/knn/fit", **good), random.Random(0)
    headers = {"Content-Type": request.headers["Content-Type"]}
    for _ in range(60):
        body = bytearray(request.read())
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(body) + 1)
            body[start : start + chance.choice([0, 1, 1, 4, 10**6])] = chance.choice([b"", *SCRAPS])
        reply = client.post(request.url, content=bytes(body), headers=headers)
        assert_answered(reply, fit_reply(ALGORITHMS["knn"]), bytes(body[:2000]))


def choices(field):
    """The words that a field's schema lists."""
    return [word for option in field.get("anyOf", [field]) for word in option.get("enum", [])]


def table(chance, width):
    cells = chance.sample(CELLS, chance.randint(2, 6))
    return [chance.choices(cells, k=width) for _ in range(chance.choice([1, 2, 3, 8, 30]))]


@pytest.mark.parametrize("name", ALGORITHMS)
def test_odd_fields_on_odd_tables(client, name):
    fields = fit_request(ALGORITHMS[name]).model_json_schema()["properties"]
    chance = random.Random(name)
    for _ in range(60):
        width = chance.randint(1, 3)
        sent = {"data": table(chance, width), "missing": chance.choice(["drop", "mean"])}
        for field in chance.sample(sorted(fields), chance.randint(0, 3)):
            likely = [True, False] if fields[field].get("type") == "boolean" else NUMBERS
            sent[field] = chance.choice(
                ODD if chance.random() < 0.2 else choices(fields[field]) or likely
            )
        reply = client.post(f"/{name}/fit", json=sent)
        assert_answered(reply, fit_reply(ALGORITHMS[name]), orjson.dumps(sent))
        if model_id := reply.json().get("model_id"):
            rows = table(chance, width)
            predicted = client.post(f"/models/{model_id}/predict", json={"query": rows})
            assert_answered(predicted, PredictReply, orjson.dumps([sent, rows]))
            updated = client.post(f"/models/{model_id}/update", json={"data": rows})
            assert_answered(updated, fit_reply(ALGORITHMS[name]), orjson.dumps([sent, rows]))
