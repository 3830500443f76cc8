"""One-row predictions: how many a second, and how long they wait while a large fit runs."""

import asyncio
import contextlib
import itertools
import re
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import orjson
import uvloop
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.harness import free_port, running
from benchmarks.plain import plain_service
from benchmarks.tables import blobs, split

CONNECTIONS, SECONDS = 16, 2
ROWS, QUERIES = split(blobs(10_500, 16), 500)
CLASSES = (ROWS[:, 0] > 0).astype(int)  # two, as scikit-learn settles a tied vote otherwise


@cache
def classifier():
    return KNeighborsClassifier().fit(ROWS, CLASSES)


def run(bench):
    model_id = bench.server.post("/knn/fit", data=ROWS, target=CLASSES)["model_id"]
    if bench.wants("rate"):
        rates(bench, model_id)
    if bench.wants("latency"):
        latencies(bench, model_id)


def rates(bench, model_id):
    """The plain service runs scikit-learn in a thread or on its loop, whichever is faster."""
    with plain_service() as plain:
        plain.post("/knn/fit", data=ROWS, target=CLASSES)
        theirs = [
            max(rate_of(plain, predictions(f"/predict/{way}")) for way in ("threaded", "inline"))
        ]
    theirs.append(_mlserver_rate())
    title = f"One-row k-NN predictions, 10,000 x 16, one worker, {CONNECTIONS} connections"
    bench.table(
        title, "Route", "A second", "FastAPI and scikit-learn", "Ratio", "MLServer", "Ratio"
    )
    for route, requests in {
        "/knn/predict": predictions("/knn/predict", model_id=model_id),
        "/models/{id}/predict": predictions(f"/models/{model_id}/predict"),
    }.items():
        ours = rate_of(bench.server, requests)
        bench.row(route, ours, *(cell for rate in theirs for cell in (rate, f"{ours / rate:.1f}x")))


def _mlserver_rate():
    """MLServer's pins clash with Nearkin's, so `make bench` gives it an environment of its own."""
    port, tensor = free_port(), {"name": "rows", "shape": [1, 16], "datatype": "FP64"}
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port()}
    settings |= {"parallel_workers": 0, "debug": False, "metrics_endpoint": None}
    model = {"name": "knn", "implementation": "mlserver_sklearn.SKLearnModel"}
    requests = [
        (
            request_of("POST /v2/models/knn/infer", inputs=[tensor | {"data": query}]),
            b":[%d]" % label,
        )
        for query, label in zip(QUERIES, classifier().predict(QUERIES), strict=True)
    ]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        joblib.dump(classifier(), "model.joblib")
        Path("settings.json").write_bytes(orjson.dumps(settings))
        model["parameters"] = {"uri": "model.joblib"}
        Path("model-settings.json").write_bytes(orjson.dumps(model))
        command = [Path(sys.prefix) / "mlserver/bin/mlserver", "start", "."]
        with running(command, port, "/v2/models/knn/ready") as server:
            return rate_of(server, requests)


def latencies(bench, model_id):
    title = "Waiting during a fit of 1,000,000 x 8 that stores its model and returns its labels"
    bench.table(title, "Fit", "Its time, s", "/livez p99, ms", "One-row p99, ms", "Longest, ms")
    server, alive = bench.server, [(request_of("GET /livez"), b"alive")]
    probes = alive, predictions(f"/models/{model_id}/predict")
    fits = {"kmeans": {"n_clusters": 40}, "dbscan": {"eps": 0.6}, "birch": {"n_clusters": 40}}
    with server.stored(blobs(1_000_000, 8)) as dataset:
        for name, fields in fits.items():
            large = request_of(f"POST /{name}/fit", data=dataset, return_distances=True, **fields)
            seconds, waits = uvloop.run(_during(server, large, probes))
            worst = [1000 * float(np.quantile(times, 0.99)) for times in waits]
            bench.row(name, seconds, *worst, 1000 * max(map(max, waits)))


def rate_of(server, requests):
    async def load():
        end = time.perf_counter() + SECONDS
        callers = (
            call(server, requests, lambda: time.perf_counter() < end) for _ in range(CONNECTIONS)
        )
        return sum(map(len, await asyncio.gather(*callers))) / SECONDS

    return max(uvloop.run(load()) for _ in range(2))


async def _during(server, large, probes):
    once = iter([True, False]).__next__
    fit = asyncio.create_task(call(server, [(large, b'"labels"')], once))
    callers = (call(server, probe, lambda: not fit.done(), pause=0.002) for probe in probes)
    waits = await asyncio.gather(*callers)
    return fit.result()[0], waits


async def call(server, requests, going_on, pause=0):
    """The seconds of each call on one connection. A client library would cost more than they do."""
    reader, writer = await asyncio.open_connection("127.0.0.1", server.http.base_url.port)
    seconds = []
    for request, expected in itertools.cycle(requests):
        if not going_on():
            break
        began = time.perf_counter()
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        seconds.append(time.perf_counter() - began)
        assert expected in body, body
        if pause:
            await asyncio.sleep(pause)
    writer.close()
    return seconds


def predictions(route, **fields):
    """Requests, each with what its reply must hold."""
    return [
        (request_of(f"POST {route}", query=query[None], **fields), b'"predictions":[%d]' % label)
        for query, label in zip(QUERIES, classifier().predict(QUERIES), strict=True)
    ]


def request_of(line, **fields):
    body = orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY) if fields else b""
    head = f"{line} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
