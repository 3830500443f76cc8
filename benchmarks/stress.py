"""One-row predictions, and the server's memory, while other callers do all they can to stall it."""

import multiprocessing
import os
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import httpx
import numpy as np
import psutil
import uvloop

from benchmarks.harness import npy, serving
from benchmarks.predictions import CLASSES, ROWS, call, predictions, request_of
from benchmarks.tables import blobs

MIB = 2**20
BUDGET, CACHE, MAX_TIME = 512 * MIB, 128 * MIB, 20
NPY = {"Content-Type": "application/x-npy"}
ENDLESS = {"data": "iris", "n_clusters": 3, "batch_size": 16, "tol": 0}
ENDLESS |= {"max_iter": 2**31 - 1, "max_no_improvement": 2**31 - 1}


def run(bench):
    title = f"Under stress, with a budget of {BUDGET // MIB} MiB and a cache of {CACHE // MIB} MiB"
    columns = "Predictions", "p50, ms", "p99, ms", "Longest, ms", "Idle, MiB", "Peak, MiB"
    bench.table(title, "Meanwhile", "Seconds", *columns, "The others got")
    for name, callers in {"all at once": _all, "32 different endless fits": _different}.items():
        if bench.wants(name):
            settings = {"max_memory": BUDGET, "max_cache": CACHE, "max_time": MAX_TIME}
            with serving(stall_timeout=5, **settings) as server:
                bench.row(name, *_measure(server, callers))


def _measure(server, callers_of):
    process = psutil.Process(server.process.pid)
    model_id = server.post("/knn/fit", data=ROWS, target=CLASSES)["model_id"]
    probes = predictions(f"/models/{model_id}/predict")
    idle = peak = _memory(process)
    unlimited = httpx.Limits(max_connections=None)
    with httpx.Client(base_url=server.url, timeout=600, trust_env=False, limits=unlimited) as http:
        callers = callers_of(http)
        # The predictions come from another process, so that the callers' threads cannot delay them.
        forking = multiprocessing.get_context("fork")
        over, waits = forking.Event(), forking.SimpleQueue()
        probing = forking.Process(
            target=lambda: waits.put(
                uvloop.run(call(server, probes, lambda: not over.is_set(), pause=0.005))
            ),
            daemon=True,
        )
        probing.start()
        began = time.monotonic()
        # Real callers are on other machines, so these leave the cores to the server first.
        with ThreadPoolExecutor(len(callers), initializer=os.nice, initargs=(10,)) as threads:
            outcomes = [threads.submit(caller) for caller in callers]
            while wait(outcomes, 0.02).not_done:
                peak = max(peak, _memory(process))
        seconds = time.monotonic() - began
    assert probing.is_alive(), "a prediction failed"
    over.set()
    times = 1000 * np.array(waits.get())
    tally = Counter(outcome.result() for outcome in outcomes)
    got = ", ".join(f"{count} {outcome}" for outcome, count in tally.items())
    return seconds, len(times), *np.quantile(times, [0.5, 0.99, 1]).tolist(), idle, peak, got


def _different(http):
    return [lambda seed=seed: _endless(http, seed) for seed in range(32)]


def _all(http):
    """Each caller is a function that returns a few words on what it got."""
    rng = np.random.default_rng(0)

    def send(route, body, **query):
        return http.post(route, content=body, headers=NPY, params=query)

    def fitted(rows, **query):
        return send("/knn/fit", npy(rows), **query).raise_for_status().json()["model_id"]

    wide, square = npy(rng.normal(size=(3, 8000))), npy(rng.normal(size=(1600, 1600)))
    job_body, upload = npy(blobs(250_000, 8)), npy(blobs(600_000, 8))
    over_half = fitted(blobs(140_000, 64))
    talkative = fitted(rng.normal(size=(100, 1)), n_neighbors=100)
    unread = request_of("POST /knn/predict", model_id=talkative, query=rng.normal(size=(9000, 1)))

    def mahalanobis():
        return _words(
            "Mahalanobis fit", send("/knn/fit", wide, metric="mahalanobis", n_neighbors=1)
        )

    def hang_up():
        with suppress(httpx.TimeoutException):
            query = {"metric": "mahalanobis", "store": False}
            http.post("/knn/fit", content=square, headers=NPY, params=query, timeout=2)
        return "hang-up"

    def endless_job(seed):
        reply = http.post("/minibatch-kmeans/fit?async=true", json=ENDLESS | {"random_state": seed})
        return _words("endless jobs", _result(http, reply))

    def dbscan_job(number):
        time.sleep(2)  # so that they queue behind the endless ones
        query = {"async": True, "eps": 0.2 + number / 1000, "return_labels": False, "store": False}
        return _words("DBSCAN jobs", _result(http, send("/dbscan/fit", job_body, **query)))

    def stall(name, request):
        with socket.create_connection((http.base_url.host, http.base_url.port)) as connection:
            connection.sendall(request)
            time.sleep(MAX_TIME)
        return name

    def repeat(name, request):
        end = time.monotonic() + MAX_TIME
        while (reply := request()).is_success and time.monotonic() < end:
            time.sleep(0.2)
        return _words(name, reply)

    def rewrite():
        reply = send("/knn/fit", npy(ROWS[:100]))
        return http.delete(f"/models/{reply.json()['model_id']}") if reply.is_success else reply

    return [
        mahalanobis,
        hang_up,
        *[lambda: _endless(http, 0)] * 32,
        *[lambda seed=seed: endless_job(seed) for seed in (1, 2)],
        *[lambda: stall("unread replies", unread)] * 9,
        *[lambda: stall("stalled uploads", unread[:-100])] * 9,
        *[lambda number=number: dbscan_job(number) for number in range(30)],
        *[lambda: _words("uploads", send("/datasets", upload))] * 12,
        lambda: repeat("caller that writes and deletes", rewrite),
        lambda: repeat(
            "caller of a large model",
            lambda: http.post(f"/models/{over_half}/predict", json={"query": [[0] * 64]}),
        ),
    ]


def _endless(http, seed):
    reply = http.post("/minibatch-kmeans/fit", json=ENDLESS | {"random_state": seed})
    return _words("endless fits", reply)


def _result(http, accepted):
    job = accepted.raise_for_status().headers["location"]
    while http.get(job).json()["status"] in ("queued", "running"):
        time.sleep(1)
    return http.get(f"{job}/result")


def _words(name, reply):
    return f"{name} {'ok' if reply.is_success else reply.json()['code']}"


def _memory(process):
    """The resident MiB of a process and its children."""
    total = 0
    for each in (process, *process.children()):
        with suppress(psutil.NoSuchProcess):
            total += each.memory_info().rss
    return total / MIB
