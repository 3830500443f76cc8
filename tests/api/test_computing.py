"""Requests that compete for threads, memory and time."""

import io
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

from nearkin.runtime import scheduler
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import GiveWay
from nearkin.services import fit
from nearkin.store import cache
from tests.helpers import ENDLESS, eventually, ok, outcome, post, problem
from tests.samples import LINE

CSV = {"Content-Type": "text/csv"}


def encoded(rows, encoding):
    """The arguments of a POST whose `data` are these rows."""
    if encoding == "json":
        return {"json": {"data": rows.tolist()}}
    (np.save if encoding == "npy" else np.savetxt)(file := io.BytesIO(), rows)
    if encoding == "npy":
        return {"content": file.getvalue(), "headers": {"Content-Type": "application/x-npy"}}
    return {"files": {"data": ("rows.csv", file.getvalue().replace(b" ", b","))}}


def fill_the_budget(client):
    """Holds all memory, as an unread reply would, until the task is shrunk."""
    own = client.app.state.scheduler
    task = own.submit(own.requests, lambda: reserve(own.budget.limit, "All"))
    task.future.result()
    return task


def test_requests_and_jobs_end_at_the_time_limit(serve):
    client = serve(max_time=0.3)
    late = problem(client.post("/minibatch-kmeans/fit", json=ENDLESS), 504)
    assert late["code"] == "time_limit"
    assert "0.3 seconds" in late["detail"]
    job = client.post("/minibatch-kmeans/fit?async=true", json=ENDLESS).headers["location"]
    assert problem(outcome(client, job), 504) == late
    own = client.app.state.scheduler
    eventually(lambda: own.count(own.requests) == (0, 0))
    fill_the_budget(client)
    assert problem(client.post("/knn/fit", json=LINE), 504) == late


def test_a_first_prediction_needs_no_thread_or_memory_of_other_work(serve, monkeypatch):
    model_id = post(serve(), "/knn/fit", **LINE)["model_id"]
    monkeypatch.setattr(scheduler, "REQUEST_THREADS", 2)
    monkeypatch.setattr(cache, "TTL", 0)
    client = serve(max_memory="64MiB", max_queue=0)
    fill_the_budget(client)
    own, path = client.app.state.scheduler, f"/models/{model_id}/predict"
    with ThreadPoolExecutor() as callers:
        fits = [
            callers.submit(client.post, "/knn/fit", json=LINE | {"store": False}, timeout=2)
            for _ in range(2)
        ]
        eventually(lambda: own.count(own.requests) == (0, 2))
        for _ in range(2):
            assert post(client, path, query=[[8]])["predictions"] == ["b"]
        assert ok(client.post(path, content="8", headers=CSV))["predictions"] == ["b"]
        problem(client.post(path, content="8\n" * 99, headers=CSV), 429)  # which is not small
        ok(client.get("/readyz"))
    assert [type(fit.exception()) for fit in fits] == [httpx.ReadTimeout] * 2
    eventually(lambda: own.count(own.requests) == (0, 0))


def test_readyz_fails_while_predictions_would(serve, monkeypatch):
    client = serve()
    eventually(lambda: client.get("/readyz").status_code == 200)
    monkeypatch.setattr(client.app.state.scheduler, "can_predict", lambda: False)
    assert problem(client.get("/readyz"), 503)["code"] == "not_ready"


@pytest.mark.parametrize("encoding", ["json", "npy", "form"])
def test_uploads_take_turns(serve, encoding):
    client, rng = serve(max_memory="32MiB"), np.random.default_rng(0)
    shape = (150_000, 8) if encoding == "npy" else (10_000, 8)
    bodies = [encoded(rng.normal(size=shape), encoding) for _ in range(12)]
    full, own = fill_the_budget(client), client.app.state.scheduler
    with ThreadPoolExecutor(12) as callers:
        replies = callers.map(lambda body: ok(client.post("/datasets", **body)), bodies)
        try:
            eventually(lambda: own.count(own.requests) == (0, 12), 20)
        finally:
            full.shrink()
        together = list(replies)
    assert together == [ok(client.post("/datasets", **body)) for body in bodies]


def test_queued_jobs_hold_no_memory_and_all_succeed(serve):
    client, rng = serve(max_memory="32MiB", threads=2), np.random.default_rng(0)
    blocking = [
        client.post("/minibatch-kmeans/fit?async=true", json=ENDLESS | {"random_state": seed})
        for seed in range(2)
    ]
    bodies = [encoded(rng.normal(size=(40_000, 8)), "npy") for _ in range(20)]  # 51 MB in all
    jobs = [client.post("/datasets?async=true", **body).headers["location"] for body in bodies]
    assert {ok(client.get(job))["status"] for job in jobs} == {"queued"}
    for reply in blocking:
        client.delete(reply.headers["location"])
    for job, body in zip(jobs, bodies, strict=True):
        assert ok(outcome(client, job)) == ok(client.post("/datasets", **body))


def test_a_fit_that_gave_way_after_storing_its_model_is_not_called_cached(serve, monkeypatch):
    reply, runs = fit.training_reply, []

    def give_way_once(*arguments):
        runs.append(1)
        if len(runs) == 1:
            raise GiveWay
        return reply(*arguments)

    monkeypatch.setattr(fit, "training_reply", give_way_once)
    client = serve()
    assert [post(client, "/knn/fit", **LINE)["cached"] for _ in range(2)] == [False, True]
    assert len(runs) == 3


def test_small_json_that_makes_a_large_table_is_decoded_in_its_turn(client):
    records = [{f"c{row % 40}": 1} for row in range(2000)]
    assert post(client, "/datasets", data=records)["n_samples"] == 2000
