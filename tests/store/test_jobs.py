"""Jobs on a bucket whose calls stall, fail or arrive late."""

import threading

import numpy as np
import pytest

from nearkin.errors import NotFound
from nearkin.runtime.scheduler import Scheduler
from nearkin.runtime.tasks import checkpoint
from nearkin.services import jobs
from nearkin.settings import Settings
from nearkin.store import Store
from tests.helpers import eventually


class Replicas:
    """A job that runs on one replica until it is told to end, and another replica that asks."""

    def __init__(self, bucket):
        self.own, self.other = (
            jobs.JobRunner(Store(Settings(store=bucket, threads=1)), Scheduler(Settings()))
            for _ in range(2)
        )
        self.end, self.resume = threading.Event(), threading.Event()
        self.id = self.own.start(self._work, "/fit")["job_id"]

    def status(self):
        return self.other.describe(self.id)["status"]

    def stall(self, forward):
        self.resume.wait(60)
        return forward()

    def _work(self):
        progress = 0
        while not self.end.wait(0.01):
            checkpoint(progress := progress + 0.001)
        return jobs.JobResult(b"reply", {})


@pytest.fixture
def job(bucket, proxy):
    yield (job := Replicas(bucket))
    job.end.set()
    job.resume.set()
    for runner in (job.own, job.other):
        runner.drain(60)


@pytest.fixture
def hurried(monkeypatch):
    for name in ("_POLL_INTERVAL", "_WRITE_INTERVAL", "_HEARTBEAT_INTERVAL"):
        monkeypatch.setattr(jobs, name, getattr(jobs, name) / 10)
    monkeypatch.setattr(jobs, "_HEARTBEAT_TIMEOUT", 2.5)


def await_heartbeats(proxy, count):
    before = len(proxy.times("PUT", "/jobs/"))
    eventually(lambda: len(proxy.times("PUT", "/jobs/")) >= before + count)


def test_no_key_is_written_twice_in_a_second(proxy, job):
    await_heartbeats(proxy, 2)
    job.own.delete(job.id)
    job.other.delete(job.id)
    for path in {request.path for request in proxy.requests}:
        assert (np.diff(proxy.times("PUT", path)) >= 1).all(), path


def test_stalled_calls_do_not_make_a_live_job_read_as_lost(hurried, proxy, job):
    def slow_reply(forward):
        reply = forward()
        await_heartbeats(proxy, 25)  # for longer than the timeout
        return reply

    assert proxy.once("PUT", "/jobs/", job.stall).wait(60)
    assert proxy.once("HEAD", "/cancellations/", job.stall).wait(60)
    await_heartbeats(proxy, 2)
    proxy.once("GET", "/jobs/", slow_reply)
    assert [job.status(), job.status()] == ["running", "running"]


@pytest.mark.parametrize("deleted", [False, True])
def test_a_late_heartbeat_does_not_revive_a_job(hurried, proxy, job, deleted):
    assert proxy.once("PUT", "/jobs/", job.stall).wait(60)
    job.end.set()
    eventually(lambda: job.status() == "succeeded")
    if deleted:
        job.other.delete(job.id)
    looked = proxy.once("HEAD", "/outcomes/", lambda forward: forward())
    job.resume.set()
    assert looked.wait(60)
    if deleted:
        eventually(lambda: not job.other.page(9).summaries)
        with pytest.raises(NotFound):
            job.status()
    else:
        assert job.other.result(job.id).body == b"reply"


def test_an_outcome_that_the_bucket_refuses_is_stored_later(hurried, proxy, job):
    refused = proxy.once("PUT", "/outcomes/", lambda forward: 403)
    job.end.set()
    eventually(lambda: job.status() == "succeeded")
    assert refused.is_set()
