import os
import socket
import time

import pytest

from nearkin.errors import Unavailable
from nearkin.store import bucket as buckets
from nearkin.store.bucket import BucketBackend


@pytest.mark.parametrize("size", [2**20, 9 * 2**20])
def test_an_upload_has_time_by_its_size(bucket, proxy, monkeypatch, size):
    monkeypatch.setattr(buckets, "_TIMEOUT", 0.5)
    backend = BucketBackend(bucket)
    slowed = proxy.once("PUT", "/file", lambda forward: time.sleep(0.8) or forward())
    backend.write("file", [bytes(size)])
    assert slowed.is_set()
    proxy.once("PUT", "/small", lambda forward: time.sleep(0.8) or forward())
    with pytest.raises(Unavailable):
        backend.write("small", [b"x"])
    monkeypatch.setattr(buckets, "_TIMEOUT", 20)
    assert BucketBackend(bucket).stat("file").size == size


def test_a_service_without_bulk_deletes(bucket, proxy):
    proxy.fault = lambda request, forward: 400 if request.method == "POST" else forward()
    backend = BucketBackend(bucket)
    backend.write("file", [b"x"])
    backend.delete("file")
    assert backend.stat("file") is None


def test_a_service_that_refuses_a_key_for_a_second_after_a_write(bucket, proxy):
    backend = BucketBackend(bucket)
    backend.write("file", [b"first"])
    until = proxy.requests[-1].time + 1
    proxy.fault = lambda request, forward: 429 if request.time < until else forward()
    backend.write("file", [b"second"])
    assert backend.stat("file").size == 6


def test_an_endpoint_that_is_down(bucket, monkeypatch):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{unanswered.getsockname()[1]}")
        with pytest.raises(Unavailable, match="out of reach"):
            BucketBackend(bucket).stat("file")


@pytest.mark.skipif("S3_TEST_PORT" in os.environ, reason="SeaweedFS makes a bucket on first use")
def test_a_bucket_that_does_not_exist(bucket):
    backend = BucketBackend("s3://never-made")
    with pytest.raises(Unavailable):
        backend.write("file", [b"x"])
    with pytest.raises(Unavailable):
        list(backend.entries("models"))
