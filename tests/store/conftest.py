import os
import uuid
from contextlib import suppress

import boto3
import pytest

from nearkin.settings import Settings
from nearkin.store import Store
from tests.store.proxy import proxy_to


@pytest.fixture(scope="session")
def s3_endpoint():
    """Moto's server, or a real one on this machine whose port is in `S3_TEST_PORT`."""
    if port := os.environ.get("S3_TEST_PORT"):
        yield f"http://127.0.0.1:{port}"
        return
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    """The URL of an empty prefix. Without both keys, obstore would look for some on the network."""
    for name in [name for name in os.environ if name.upper().startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    s3 = boto3.client("s3", "us-east-1", endpoint_url=s3_endpoint, **keys)
    with suppress(s3.exceptions.BucketAlreadyExists, s3.exceptions.BucketAlreadyOwnedByYou):
        s3.create_bucket(Bucket="nearkin-tests")
    return f"s3://nearkin-tests/{uuid.uuid4().hex}"


@pytest.fixture
def proxy(bucket, s3_endpoint, monkeypatch):
    """Stands between the bucket and every store that is opened from now on."""
    with proxy_to(s3_endpoint) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield proxy


@pytest.fixture(params=["folder", "bucket"])
def location(request, tmp_path):
    return request.getfixturevalue("bucket") if request.param == "bucket" else str(tmp_path)


@pytest.fixture
def replica(location):
    """Each call opens the same location anew, as another process would."""
    return lambda **settings: Store(Settings(store=location, threads=1, **settings))
