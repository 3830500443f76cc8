"""Updates through an alias: none is lost, and none is made twice."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from nearkin.api.routes import models
from nearkin.models import segment
from nearkin.runtime.tasks import GiveWay
from tests.helpers import ok, post, refusal
from tests.store.conftest import bucket, location, s3_endpoint  # noqa: F401

# Forks an updater 30 times and kills each one mid-stream. It prints each id that was acknowledged.
KILLER = """
import itertools, os, random, signal, sys, time
from nearkin.models import segment
from nearkin.services.update import UpdateRequest, update
from nearkin.settings import Settings
from nearkin.store import Store

segment._SMALL = 40
random.seed(0)
for life in range(1, 31):
    started, starting = os.pipe()
    if not (writer := os.fork()):
        store = Store(Settings(store=sys.argv[1], threads=1))
        store.models.sweep()
        for id in itertools.count(1000 * life):
            old = store.aliases.get("live")
            sent = UpdateRequest(data=[[id], [-id]], ids=[id, -1], replace=True, move_alias=True)
            update(store, "live", sent)
            os.write(1, b"%d " % id)
            os.write(starting, b".")
            store.models.delete(old)
    os.close(starting)
    os.read(started, 1)
    time.sleep(random.uniform(0, 0.03))
    os.kill(writer, signal.SIGKILL)
    os.waitpid(writer, 0)
"""


def name_a_model(client):
    model = post(client, "/knn/fit", data=[[0]], ids=[0], n_neighbors=1)["model_id"]
    ok(client.put("/aliases/live", json={"model_id": model}))


def add(client, id):
    return post(client, "/models/live/update", data=[[id]], ids=[id], move_alias=True)


def ids_of(client):
    count = ok(client.get("/models/live"))["n_samples"]
    reply = post(client, "/models/live/predict", query=[[0]], n_neighbors=count)
    return sorted(reply["neighbors"]["ids"][0])


def test_the_alias_moves_only_on_request_and_at_once(serve):
    name_a_model(client := serve())
    post(client, "/models/live/update", data=[[1]], ids=[1])
    assert ids_of(client) == [0]
    assert add(client, 2)["model_id"] == ok(client.get("/aliases/live"))["model_id"]
    assert ids_of(client) == [0, 2]
    refusal(client, "/models/live/update", remove=[0, 2], move_alias=True)
    assert ids_of(client) == [0, 2]


def test_an_update_that_cannot_be_answered_as_csv_is_not_made(serve):
    name_a_model(client := serve())
    sent = {"data": [[1]], "ids": [1], "move_alias": True}
    reply = client.post("/models/live/update", json=sent, headers={"Accept": "text/csv"})
    assert (reply.status_code, ids_of(client)) == (406, [0])


def test_racing_updates_on_two_replicas_are_all_kept(serve, location, monkeypatch):  # noqa: F811
    monkeypatch.setattr(segment, "_SMALL", 64)
    replicas = serve(store=location), serve(store=location)
    name_a_model(replicas[0])
    with ThreadPoolExecutor(6) as callers:
        replies = list(callers.map(lambda id: add(replicas[id % 2], id), range(1, 19)))
    assert sorted(reply["n_samples"] for reply in replies) == list(range(2, 20))
    assert ids_of(serve(store=location)) == list(range(19))


def test_work_that_gives_way_after_the_move_does_not_update_again(serve, monkeypatch):
    name_a_model(client := serve())
    row_reply, runs = models.row_reply, []

    def give_way_once(*arguments):
        runs.append(None)
        if len(runs) == 1:
            raise GiveWay
        return row_reply(*arguments)

    monkeypatch.setattr(models, "row_reply", give_way_once)
    reply = add(client, 1)
    assert (len(runs), reply["n_samples"], reply["cached"]) == (2, 2, False)
    assert ids_of(client) == [0, 1]


def test_kills_lose_no_update_that_was_acknowledged(serve, tmp_path):
    name_a_model(serve())
    printed = subprocess.check_output(
        [sys.executable, "-c", KILLER, tmp_path / "store"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
    )
    acknowledged, ids = set(map(int, printed.split())), ids_of(client := serve())
    assert len(acknowledged) >= 30
    assert set(ids) >= acknowledged
    assert len(ids) == len(set(ids)) <= len(acknowledged) + 32
    client.delete("/aliases/live")
    for model in ok(client.get("/models"))["models"]:
        assert client.delete(f"/models/{model['model_id']}").status_code == 204
    client.app.state.store.models.sweep()
    assert not any((tmp_path / "store/segments").iterdir())


def test_a_clustering_follows_a_stream(client):
    ok(client.put("/aliases/stream", json={"model_id": "example-minibatch-kmeans"}))
    for _ in range(2):
        reply = post(client, "/models/stream/update", data=[[5, 3.4, 1.5, 0.2]], move_alias=True)
    assert (ok(client.get("/models/stream"))["n_samples"], len(reply["labels"])) == (152, 1)


@pytest.mark.parametrize(
    ("name", "more", "status", "cause"),
    [
        ("example-knn", {}, 422, "needs an alias"),
        ("nobody", {}, 404, "There is no"),
        ("example-knn", {"store": False}, 422, "needs a stored result"),
    ],
)
def test_moves_that_are_refused(client, name, more, status, cause):
    sent = {"remove": [], "move_alias": True} | more
    assert cause in refusal(client, f"/models/{name}/update", status, **sent)
