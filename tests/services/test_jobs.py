"""Jobs, hang-ups and the queue, around a fit that lasts as long as a test wishes."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from unittest.mock import ANY

import httpx
import pytest

from nearkin.runtime.tasks import checkpoint
from nearkin.services import fit, jobs
from tests.helpers import eventually, ok, post, problem

FIT = {"data": [[0], [1], [9]], "eps": 2, "min_samples": 2}


class Gate:
    """Holds every fit half way until it is opened."""

    def __init__(self, run):
        self.run, self.opened = run, threading.Event()
        self.entered, self.left = [], []

    def __call__(self, *arguments):
        self.entered.append(arguments)
        try:
            while not self.opened.wait(0.005):
                checkpoint(0.5)
            return self.run(*arguments)
        finally:
            self.left.append(arguments)


@pytest.fixture
def gate(monkeypatch):
    monkeypatch.setattr(jobs, "_POLL_INTERVAL", 0.02)
    monkeypatch.setattr(jobs, "_WRITE_INTERVAL", 0.02)
    monkeypatch.setattr(fit, "_run", gate := Gate(fit._run))
    yield gate
    gate.opened.set()


def start(client, path="/dbscan/fit", headers=None, **fields):
    reply = client.post(f"{path}?async=true", json=FIT | fields, headers=headers)
    assert reply.status_code == 202, reply.text
    assert reply.headers["Location"] == f"/jobs/{reply.json()['job_id']}"
    return reply.headers["Location"]


def ended(client, job):
    def state():
        found = ok(client.get(job))
        return found["status"] not in ("queued", "running") and found

    return eventually(state)


def test_a_job_shows_its_progress_and_then_the_plain_answer(serve, gate):
    client, replica = serve(), serve()
    job = start(client, store=False)
    eventually(lambda: 0.4 < ok(replica.get(job))["progress"] <= 0.5)
    assert ok(replica.get(job))["status"] == "running"
    assert problem(replica.get(f"{job}/result"), 409)["code"] == "not_finished"
    gate.opened.set()
    done = {"job_id": job[6:], "status": "succeeded", "progress": 1, "route": "/dbscan/fit"}
    assert ended(replica, job) == done | {"created_at": ANY}
    plain = client.post("/dbscan/fit", json=FIT | {"store": False})
    assert replica.get(f"{job}/result").content == plain.content
    assert replica.delete(job).status_code == 204
    problem(client.get(job), 404)
    problem(client.get(f"{job}/result"), 404)


def test_a_result_keeps_its_type_and_headers(client):
    headers = {"Accept": "text/csv", "Prefer": "wait=5, respond-async"}
    job = client.post("/dbscan/fit", json=FIT, headers=headers).headers["Location"]
    ended(client, job)
    result = client.get(f"{job}/result")
    assert (result.text, result.headers["Content-Type"][:8]) == ("label\n0\n0\n-1\n", "text/csv")
    assert result.headers["Nearkin-Model-Id"] == post(client, "/dbscan/fit", **FIT)["model_id"]


def test_a_failed_job_gives_the_plain_calls_problem(client):
    rows = [[0], [None]]
    job = start(client, data=rows)
    assert ended(client, job)["error"]["code"] == "missing_values"
    plain = client.post("/dbscan/fit", json=FIT | {"data": rows})
    assert problem(client.get(f"{job}/result"), 422) == problem(plain, 422)


def test_async_is_true_or_false(client):
    ok(client.post("/dbscan/fit?async=false", json=FIT))
    refused = problem(client.post("/dbscan/fit?async=soon", json=FIT), 422)
    assert refused["errors"][0]["loc"] == ["async"]


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_cancel_stops_the_work(serve, gate, elsewhere):
    client = serve()
    other = serve() if elsewhere else client
    job = start(client)
    eventually(lambda: gate.entered)
    assert other.delete(job).status_code == 204
    assert ok(other.get(job))["status"] == "cancelled"
    eventually(lambda: gate.left and not client.app.state.scheduler.budget.held)
    assert problem(client.get(f"{job}/result"), 409)["code"] == "cancelled"
    assert ok(client.get("/models"))["models"] == []


def test_a_hang_up_stops_its_own_work_but_not_anothers(serve, gate):
    client = serve()
    with ThreadPoolExecutor() as callers:
        hasty = callers.submit(client.post, "/dbscan/fit", json=FIT, timeout=0.3)
        eventually(lambda: gate.entered)
        patient = callers.submit(post, client, "/dbscan/fit", **FIT)
        assert isinstance(hasty.exception(), httpx.ReadTimeout)
        eventually(lambda: gate.left)
        gate.opened.set()
        assert patient.result()["labels"] == [0, 0, -1]


def test_identical_fits_in_flight_are_computed_once(serve, gate):
    client = serve()
    with ThreadPoolExecutor(4) as callers:
        replies = [callers.submit(post, client, "/dbscan/fit", **FIT) for _ in range(4)]
        eventually(lambda: gate.entered)
        time.sleep(0.1)
        gate.opened.set()
    assert sorted(reply.result()["cached"] for reply in replies) == [False, True, True, True]
    assert len(gate.entered) == 1


def test_a_full_queue_refuses_until_a_place_is_free(serve, gate):
    client = serve(threads=2, max_queue=1)
    *_, waiting = (start(client, store=False) for _ in range(3))
    refused = client.post("/dbscan/fit?async=true", json=FIT)
    assert (problem(refused, 429)["code"], refused.headers["Retry-After"]) == ("busy", "1")
    assert ok(client.get(waiting))["status"] == "queued"
    assert ok(client.post("/datasets", json={"data": [[1]]}))["n_samples"] == 1
    client.delete(waiting)
    start(client, store=False)


def test_a_job_lives_while_its_process_does_and_no_longer(serve, gate, monkeypatch, tmp_path):
    monkeypatch.setattr(jobs, "_HEARTBEAT_INTERVAL", 0.01)
    client, replica = serve(), serve()
    job = start(client)
    eventually(lambda: 0.4 < ok(replica.get(job))["progress"] <= 0.5)
    abandoned = {"job_id": "abandoned", "status": "running", "progress": 0}
    client.app.state.store.jobs.put("abandoned", abandoned)
    for name in ("/jobs/abandoned", job):
        os.utime(f"{tmp_path}/store{name}", (0, 0))
    eventually(lambda: (tmp_path / f"store{job}").stat().st_mtime)
    assert ok(replica.get(job))["status"] == "running"
    assert ok(replica.get("/jobs/abandoned"))["status"] == "failed"
    assert problem(replica.get("/jobs/abandoned/result"), 409)["code"] == "job_lost"


def test_a_stopping_server_finishes_the_jobs_that_it_can(serve, gate):
    client, replica = serve(), serve()
    lost = start(client)
    client.app.state.jobs.drain(0)
    assert ok(replica.get(lost))["error"]["code"] == "job_lost"
    finished = start(replica)
    threading.Timer(0.1, gate.opened.set).start()
    replica.app.state.jobs.drain(60)
    assert ok(client.get(finished))["status"] == "succeeded"


def test_an_operator_finds_and_cancels_work_but_sees_no_data(serve, gate):
    client, replica, before = serve(), serve(), datetime.now(UTC).replace(microsecond=0)
    failed = client.post("/models/private/predict?async=true", json={"query": [[1]]})
    assert "private" in ended(client, failed.headers["Location"])["error"]["detail"]
    busy = sorted(start(client, eps=eps)[6:] for eps in (1, 2, 3))
    client.app.state.store.backend.write("jobs/broken", [b"{"])

    first = ok(replica.get("/jobs?page_size=3"))
    rest = ok(replica.get("/jobs", params={"page_token": first["next_page_token"]}))
    listed = {job["job_id"]: job for job in first["jobs"] + rest["jobs"]}
    assert list(listed) == sorted([*busy, "broken", failed.json()["job_id"]])
    assert rest["next_page_token"] is None
    assert listed["broken"]["damaged"]
    assert "private" not in str(listed)
    summary = listed[failed.json()["job_id"]]
    assert summary["route"] == "/models/{model_id}/predict"
    assert summary["error"] == {"status": 404, "code": "not_found"}
    assert before <= datetime.fromisoformat(summary["created_at"]) <= datetime.now(UTC)

    replica.delete(f"/jobs/{busy[0]}")
    assert [job["job_id"] for job in ok(replica.get("/jobs?active=true"))["jobs"]] == busy[1:]
    for query in ("page_token=../x", "page_size=0", "state=running"):
        problem(replica.get(f"/jobs?{query}"), 422)


def test_a_job_that_an_earlier_version_finished_is_served(serve):
    client = serve()
    shown = {"job_id": "old", "status": "succeeded", "progress": 1}
    client.app.state.store.jobs.put("old", shown | {"beat": 0, "size": 2, "headers": {}})
    client.app.state.store.jobs.put_result("old", b"{}")
    assert ok(client.get("/jobs"))["jobs"] == [shown]
    assert ok(client.get("/jobs/old/result")) == {}
