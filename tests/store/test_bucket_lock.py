"""The lock on a bucket, when replies are lost, calls stall and holders die."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from nearkin.errors import Unavailable
from nearkin.store import bucket_lock
from nearkin.store.backend import read
from nearkin.store.bucket import BucketBackend
from tests.helpers import eventually


@pytest.fixture
def impatient(monkeypatch):
    """Makes a wait for the lock fail, where it would only have been slow."""
    monkeypatch.setattr(bucket_lock, "_PATIENCE", 0)


def lose_reply(forward):
    forward()
    return 500


def is_free(bucket):
    try:
        with BucketBackend(bucket).lock():
            return True
    except Unavailable:
        return False


def test_replicas_and_threads_take_turns(bucket):
    replicas, inside = [BucketBackend(bucket) for _ in range(3)], []

    def visit(turn):
        with replicas[turn % 3].lock():
            inside.append(turn)
            time.sleep(0.01)
            return inside.pop() == turn and not inside

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(visit, range(12)))


def test_the_lock_of_a_dead_replica_is_taken_over(bucket, impatient, monkeypatch):
    BucketBackend(bucket).write("lock", [b"a dead replica's"])
    assert not is_free(bucket)
    monkeypatch.setattr(bucket_lock, "_LEASE", 1)
    eventually(lambda: is_free(bucket))


def test_a_live_holder_outlasts_its_lease_and_a_lost_reply(bucket, proxy, impatient, monkeypatch):
    monkeypatch.setattr(bucket_lock, "_LEASE", 3)
    with BucketBackend(bucket).lock():
        proxy.once("PUT", "/lock", lose_reply)
        eventually(lambda: len(proxy.times("PUT", "/lock")) > 8)
        assert not is_free(bucket)
    assert is_free(bucket)


@pytest.mark.parametrize("used_before", [False, True])
def test_a_retry_that_meets_its_own_lock_holds_it(bucket, proxy, impatient, used_before):
    assert not used_before or is_free(bucket)
    lost = proxy.once("PUT", "/lock", lose_reply)
    with BucketBackend(bucket).lock():
        assert lost.is_set()
        assert not is_free(bucket)
    assert is_free(bucket)


def test_a_retried_release_does_not_free_the_next_holders_lock(bucket, proxy, impatient):
    successor = BucketBackend(bucket).lock()

    def overtaken(forward):
        forward()
        successor.__enter__()
        return 500

    with BucketBackend(bucket).lock():
        released = proxy.once("PUT", "/lock", overtaken)
    assert released.is_set()
    assert not is_free(bucket)
    successor.__exit__(None, None, None)


def test_a_holder_that_was_cut_off_and_replaced_writes_no_more(bucket, proxy, monkeypatch):
    # Last-Modified has whole seconds, so half a lease must be longer than one.
    monkeypatch.setattr(bucket_lock, "_LEASE", 2.5)
    backend, reconnected = BucketBackend(bucket), threading.Event()
    backend.write("file", [b"kept"])
    with backend.lock():
        stalled = proxy.once("PUT", "/lock", lambda forward: reconnected.wait(60) and forward())
        assert stalled.wait(60)
        assert is_free(bucket)
        reconnected.set()
        for change in (backend.delete, lambda key: backend.write(key, [b"late"])):
            with pytest.raises(Unavailable, match="lock was lost"):
                change("file")
    assert read(backend, "file") == b"kept"
