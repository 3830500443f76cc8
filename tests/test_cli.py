"""`nearkin serve` as a process of its own."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import httpx
import pytest

from tests.helpers import ENDLESS, eventually, ok, post, scrape
from tests.samples import LINE

# The command, with no warm-up, and with jobs that never end and cannot be cancelled.
STUCK = """
import logging, threading
from nearkin import cli, server
from nearkin.api import app
from nearkin.services.jobs import JobRunner

app.warm_up = lambda: logging.getLogger("nearkin").info("Ready after no warm-up.")
JobRunner._run = lambda *_: threading.Event().wait()
server._EXIT_TIME = 1
cli.main()
"""


class Service:
    def __init__(self, folder, arguments, variables, program):
        self._log = folder / f"log-{len(list(folder.iterdir()))}"
        own = {"PYTHONPATH": os.pathsep.join(sys.path), "NEARKIN_STORE": folder / "store"}
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, *program, "serve", "--port", "0", *arguments],
                env=os.environ | own | {"TMPDIR": folder / "tmp"} | variables,
                cwd=folder,
                stderr=log,
                start_new_session=True,
            )

    @property
    def log(self):
        return self._log.read_text()

    def connect(self, ready_workers=1):
        # The kernel cache may be empty, so this can take as long as a first start.
        eventually(lambda: self.log.count("Ready after") >= ready_workers or self._died(), 300)
        self.port = int(eventually(lambda: re.search(r"running on \S+:(\d+)", self.log))[1])
        url = f"http://127.0.0.1:{self.port}"
        return httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60)

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def _died(self):
        assert self.process.poll() is None, self.log


@pytest.fixture
def start(tmp_path):
    with ExitStack() as services:

        def start(*arguments, program=("-m", "nearkin"), **variables):
            service = Service(tmp_path, arguments, variables, program)
            services.callback(service.kill)
            return service

        yield start


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        (["--host", "0.0.0.0"], {}, "Set NEARKIN_API_KEY, or pass --no-auth"),
        (["--host", "::"], {"NEARKIN_API_KEY": ""}, "Set NEARKIN_API_KEY, or pass --no-auth"),
        ([], {"NEARKIN_MAX_BODY": "lots"}, "NEARKIN_MAX_BODY"),
        (["--workers", "0"], {}, "NEARKIN_WORKERS"),
    ],
)
def test_a_start_that_is_refused_says_why(start, arguments, variables, message):
    service = start(*arguments, **variables)
    assert service.process.wait(60) == 1
    assert message in service.log
    assert "Traceback" not in service.log


def test_sigterm_finishes_a_request_and_a_restart_has_its_model(start, tmp_path):
    service = start()
    client, body = service.connect(), json.dumps(LINE).encode()

    def interrupted_upload():
        yield body[:5]
        ok(httpx.get(client.base_url.join("/livez"), trust_env=False))  # ours has arrived by now
        service.process.terminate()
        eventually(lambda: client.get("/readyz").status_code == 503)
        assert "stopping" in client.get("/readyz").json()["detail"]
        ok(client.get("/models"))
        eventually(lambda: not service.is_listening())
        yield body[5:]

    headers = {"content-type": "application/json"}
    reply = client.post("/knn/fit", content=interrupted_upload(), headers=headers)
    model_id = ok(reply)["model_id"]
    assert service.process.wait(60) == 0
    assert all(json.loads(line)["time"] for line in service.log.splitlines())
    assert not any((tmp_path / "tmp").iterdir())

    (unusable := tmp_path / "file").touch()  # as on a read-only root
    abandoned = tmp_path / "store/tmp/nearkin-run-killed"
    abandoned.mkdir(parents=True)
    os.utime(abandoned, (0, 0))
    client = start(TMPDIR=unusable / "tmp").connect()
    assert post(client, f"/models/{model_id}/predict", query=[[8]])["predictions"] == ["b"]
    assert not abandoned.exists()


def test_workers_share_their_metrics_and_end_with_their_parent(start, tmp_path):
    service = start("--workers", "2", NEARKIN_EXPIRE_AFTER="0.5", NEARKIN_DRAIN_DELAY="0")
    client = service.connect(ready_workers=2)
    client.headers["connection"] = "close"
    workers, count = set(), 0
    while len(workers) < 2:
        workers.add(client.get("/livez").headers["x-request-id"].partition("-")[0])
        count += 1
    line = f'nearkin_requests_total{{method="GET",route="/livez",status="200"}} {count}.0'
    eventually(lambda: line in client.get("/metrics").text)

    post(client, "/knn/fit", **LINE)
    eventually(lambda: not ok(client.get("/models"))["models"])  # it has expired

    service.process.kill()
    eventually(lambda: not service.is_listening())


def test_gauges_add_up_over_the_workers_that_are_alive(start):
    service = start("--workers", "2", NEARKIN_MAX_MEMORY="1GiB", NEARKIN_DRAIN_DELAY="0")
    client = service.connect(ready_workers=2)
    client.headers["connection"] = "close"
    workers, count = set(), 0
    while len(workers) < 2:  # each runs one, and the identical others wait for it
        reply = client.post("/minibatch-kmeans/fit?async=true", json=ENDLESS)
        if reply.status_code == 202:
            workers.add(reply.headers["x-request-id"].partition("-")[0])
            count += 1
    expected = {"jobs running": 2, "jobs queued": count - 2, "memory_limit_bytes": 2**30}
    eventually(lambda: expected.items() <= scrape(client).items())
    for pid in re.findall(r"Started server process \[(\d+)", service.log):
        os.kill(int(pid), signal.SIGKILL)
    eventually(lambda: scrape(client)["jobs running"] == 0)


@pytest.mark.parametrize(("number", "delay"), [(signal.SIGTERM, "0"), (signal.SIGINT, "1h")])
def test_a_stop_ends_though_work_does_not(start, serve, number, delay):
    service = start(program=("-c", STUCK), NEARKIN_DRAIN_DELAY=delay, NEARKIN_DRAIN_TIMEOUT="1")
    job = service.connect().post("/knn/fit?async=true", json=LINE).headers["location"]
    with socket.create_connection(("127.0.0.1", service.port)) as stalled_upload:
        head = "POST /knn/fit HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        stalled_upload.sendall(f"{head}Content-Length: 9\r\nExpect: 100-continue\r\n\r\n".encode())
        assert b"100 Continue" in stalled_upload.recv(100)
        service.process.send_signal(number)
        assert service.process.wait(60) == 0
    # Had the jobs' wait begun only after the requests', the exit would have come before this write.
    assert ok(serve().get(job))["error"]["code"] == "job_lost"
