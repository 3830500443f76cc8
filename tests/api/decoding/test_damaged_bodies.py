"""A seeded fuzz: no damage to a body makes the service fail."""

import io
import json
import random

import httpx
import numpy as np
import pandas as pd
import pytest

FRAME = pd.DataFrame(
    {"id": ["01", "02", "03"], "a": [1.5, None, 3], "b": [4, 5, 6], "kind": ["x", "y", "x"]}
)
SPLICES = [
    b",",
    b";",
    b'"',
    b"\n",
    b"\r",
    b" ",
    b"\t",
    b"#",
    b"\0",
    b"\xff",
    b"-",
    b"[",
    b"]",
    b"{",
]
SPLICES += [b"null", b"true", b"1e308", b"9" * 20, b"NA", b"Total", b",,,\n", b"[]", b"{}"]


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def multipart():
    fields = {"target": "kind", "ids": "id", "features": ["a", "b"], "decimal": ".", "skip_rows": 0}
    files = {"data": ("t.csv", FRAME.to_csv(index=False))}
    headers = {"Content-Type": "multipart/form-data; boundary=X"}
    return httpx.Request("POST", "/", data=fields, files=files, headers=headers).read()


BODIES = {
    "text/csv": FRAME.to_csv().encode(),
    "text/plain": b"Title\n\n1,5;2;x\n3;4,25;y\n5;6;y\n",
    "application/json": json.dumps(
        {"data": json.loads(FRAME.to_json(orient="records")), "target": [1, 2, 1], "ids": "id"}
    ).encode(),
    "multipart/form-data; boundary=X": multipart(),
    "application/x-npy": saved(lambda file: np.save(file, np.eye(3))),
    "application/vnd.apache.parquet": saved(FRAME.assign(e=[[1.0, 2.0]] * 3).to_parquet),
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": saved(FRAME.to_excel),
}
ROUNDS = {"parquet": 25, "sheet": 8}  # each of these starts a database or a process


def damaged(body, chance):
    body = bytearray(body)
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(body))
        if chance.random() < 0.4:
            body[start] = chance.choice([chance.randrange(256), chance.choice(body)])
        else:
            body[start : start + chance.choice([0, 1, 3, 12])] = chance.choice(SPLICES)
    return bytes(body)


@pytest.mark.parametrize("media_type", BODIES)
def test_damage_gives_an_answer_or_a_refusal(client, media_type):
    chance = random.Random(0)
    query = {"n_neighbors": 1, "missing": "mean", "store": False}
    headers = {"Content-Type": media_type}
    intact = client.post("/knn/fit", content=BODIES[media_type], headers=headers, params=query)
    assert intact.json()["n_samples"] == 3
    for _ in range(ROUNDS.get(media_type.rpartition(".")[2], 120)):
        body = damaged(BODIES[media_type], chance)
        reply = client.post("/knn/fit", content=body, headers=headers, params=query)
        assert reply.status_code in (200, 400, 413, 422), body
