import os
import uuid

import httpx
import pytest

from nearkin.settings import Settings
from nearkin.store import Store


@pytest.fixture(scope="session")
def s3_endpoint():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    """The URL of a new bucket. Without both keys, obstore would look for some on the network."""
    for name in [name for name in os.environ if name.upper().startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    name = uuid.uuid4().hex
    httpx.put(f"{s3_endpoint}/{name}").raise_for_status()
    return f"s3://{name}/nearkin"


@pytest.fixture(params=["folder", "bucket"])
def place(request, tmp_path):
    return request.getfixturevalue("bucket") if request.param == "bucket" else str(tmp_path)


@pytest.fixture
def replica(place):
    """Each call opens the same place anew, as another process would."""
    return lambda **settings: Store(Settings(store=place, threads=1, **settings))
