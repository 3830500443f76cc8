"""Live servers on loopback, and the settings that keep property tests quick and repeatable."""

import os
import threading
import time
from contextlib import ExitStack, contextmanager

import httpx
import hypothesis
import pytest
import uvicorn

from nearkin.api.app import create_app
from nearkin.api.protocol import http_protocol
from nearkin.settings import Settings

hypothesis.settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("quick")

# A developer's own settings must not lead the tests to a real store or cluster.
for _name in Settings.model_fields:
    os.environ.pop(f"NEARKIN_{_name.upper()}", None)


@contextmanager
def live_server(**settings):
    """A client of a server in this process. `client.app` is the application behind it."""
    app = create_app(Settings(**{"drain_timeout": 0, **settings}))
    config = uvicorn.Config(
        app,
        "127.0.0.1",
        0,
        log_config=None,
        access_log=False,
        ws="none",
        http=http_protocol(app.state.settings),
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    while not server.started:
        assert thread.is_alive(), "the server did not start"
        time.sleep(0.005)
    port = server.servers[0].sockets[0].getsockname()[1]
    try:
        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False, verify=False
        ) as client:
            client.app = app
            yield client
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="session", autouse=True)
def _kernels_compile_on_first_use():
    """A test of one route then need not wait for the kernels of all the others."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nearkin.api.app.warm_up", lambda: None)
        yield


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    """One server for the whole run, so its store holds what earlier tests left there."""
    with live_server(store=tmp_path_factory.mktemp("store")) as client:
        yield client


@pytest.fixture
def serve(tmp_path):
    """`serve(max_memory="64MiB")` starts a server. Those of one test share a store by default."""
    with ExitStack() as servers:
        yield lambda **settings: servers.enter_context(
            live_server(**{"store": tmp_path / "store", **settings})
        )
