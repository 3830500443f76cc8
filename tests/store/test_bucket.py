import socket

import pytest

from nearkin.errors import Unavailable
from nearkin.store import bucket as buckets
from nearkin.store.bucket import BucketBackend


def test_the_lock_of_a_dead_replica_is_taken_over(bucket, monkeypatch):
    backend = BucketBackend(bucket)
    backend.write("lock", [b"a dead replica's"])
    dead = backend.stat("lock")
    monkeypatch.setattr(buckets, "_LEASE", 0)
    with backend.lock():
        assert backend.stat("lock").version != dead.version


def test_an_endpoint_that_is_down(bucket, monkeypatch):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{unanswered.getsockname()[1]}")
        with pytest.raises(Unavailable, match="out of reach"):
            BucketBackend(bucket).stat("file")


def test_a_bucket_that_does_not_exist(bucket):
    backend = BucketBackend("s3://never-made")
    with pytest.raises(Unavailable):
        backend.write("file", [b"x"])
    with pytest.raises(Unavailable):
        list(backend.entries("models"))
