"""Timing, a live server to time, and the table that results are printed in."""

import gc
import io
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property

import httpx
import numpy as np
import orjson
from threadpoolctl import threadpool_limits


def timed(work, *, patience=1.5, most=7):
    """The shortest of several runs in seconds, and the result. A long run is not repeated.

    As in `timeit`, no garbage is collected meanwhile: that time depends on the libraries loaded.
    """
    time.sleep(0.1)  # the threads of whatever ran before may still be spinning
    seconds = []
    while len(seconds) < most and (not seconds or sum(seconds) < patience):
        result = None
        gc.disable()
        began = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - began)
        gc.enable()
    return min(seconds), result


def timed_here(work, **options):
    """`timed` for Nearkin in this process, with BLAS on one thread as it is in the service."""
    with threadpool_limits(1):
        return timed(work, **options)


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """A client of a server in a process of its own."""

    def __init__(self, process, url):
        self.process, self.url = process, url
        self.http = httpx.Client(base_url=url, timeout=600, trust_env=False)

    def post(self, route, **fields):
        """Sends JSON (arrays too), and returns the parsed reply."""
        return self.send(route, orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY))

    def send(self, route, body, media_type="application/json", **query):
        headers = {"Content-Type": media_type}
        reply = self.http.post(route, content=body, headers=headers, params=query)
        assert reply.status_code == 200, reply.text
        return orjson.loads(reply.content)

    @contextmanager
    def stored(self, table):
        """The id of the table as a dataset."""
        dataset = self.send("/datasets", npy(table), "application/x-npy")["dataset_id"]
        yield dataset
        self.http.delete(f"/datasets/{dataset}")


@contextmanager
def running(command, port, ready_path, **environment):
    url = f"http://127.0.0.1:{port}"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | environment, **quiet) as process:
        server = Server(process, url)
        try:
            deadline = time.monotonic() + 120
            while not _answers(server, ready_path):
                assert process.poll() is None, f"{command} did not start"
                assert time.monotonic() < deadline, f"{command} did not get ready"
                time.sleep(0.02)
            yield server
        finally:
            server.http.close()
            process.terminate()


@contextmanager
def serving(*arguments, **settings):
    """`nearkin serve` on an empty store, with settings such as `max_memory="1GiB"`."""
    port = free_port()
    command = [sys.executable, "-m", "nearkin", "serve", "--port", str(port), *arguments]
    with tempfile.TemporaryDirectory() as store:
        settings = {"store": store, **settings}
        variables = {f"NEARKIN_{name.upper()}": str(value) for name, value in settings.items()}
        with running(command, port, "/readyz", **variables) as server:
            yield server


def _answers(server, path):
    with suppress(httpx.TransportError):
        return server.http.get(path).status_code == 200
    return False


class Bench(ExitStack):
    """What a suite's `run(bench)` is given."""

    def __init__(self, only=""):
        super().__init__()
        self.only = only

    @cached_property
    def server(self):
        """One server with default settings, started on first use."""
        return self.enter_context(serving())

    def wants(self, workload):
        return self.only.lower() in workload.lower()

    def table(self, title, *columns):
        """Starts a Markdown table."""
        print(f"\n### {title}\n")
        self.row(*columns)
        self.row(*["---"] * len(columns))

    def row(self, *cells):
        """Floats are shown to three significant digits."""
        shown = (_figure(cell) if isinstance(cell, float) else str(cell) for cell in cells)
        print("|", " | ".join(shown), "|", flush=True)

    def comparison(self, title, *interfaces):
        return Comparison(self, title, interfaces or ("Nearkin",))

    def compare_all(self, title, workloads):
        """A table of the named functions of `workloads.py`, each of which takes the server."""
        comparison = self.comparison(title, "In process", "Over HTTP")
        for name, workload in workloads.items():
            if self.wants(name):
                comparison.add(name, *workload(self.server))
        comparison.mean()


class Comparison:
    """A table of seconds against the fastest peer, with one pair of columns an interface."""

    def __init__(self, bench, title, interfaces):
        self.bench, self.ratios = bench, []
        columns = [column for name in interfaces for column in (f"{name}, s", "Ratio")]
        bench.table(title, "Work", "Fastest peer, s", *columns, "Other peers, s", "Check")

    def add(self, workload, ours, peers, check):
        """`ours` is seconds for each interface, `peers` maps names to seconds, `check` is text."""
        ours = ours if isinstance(ours, list | tuple) else [ours]
        (name, fastest), *others = sorted(peers.items(), key=lambda peer: peer[1])
        self.ratios.append([fastest / seconds for seconds in ours])
        cells = [cell for seconds in ours for cell in (seconds, f"{fastest / seconds:.1f}x")]
        rest = ", ".join(f"{_figure(seconds)} {other}" for other, seconds in others)
        self.bench.row(workload, f"{_figure(fastest)} {name}", *cells, rest, check)

    def mean(self):
        columns = zip(*self.ratios, strict=True)
        means = [f"**{statistics.geometric_mean(ratios):.1f}x**" for ratios in columns]
        self.bench.row("Geometric mean", "", *(c for mean in means for c in ("", mean)), "", "")


def _figure(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"
