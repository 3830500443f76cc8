"""One-row updates of a k-NN model: their cost, the search after them, and kills among them."""

import itertools
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.harness import npy, serving, timed
from benchmarks.tables import blobs

ROWS, UPDATES, KILLS = 100_000, 1000, 10
WORKLOADS = {  # the columns, and the queries of a batch
    "add": (128, 1000),
    "replace": (128, 1000),
    "remove": (128, 1000),
    "narrow, replace": (4, 20_000),
}


def run(bench):
    if names := [name for name in WORKLOADS if bench.wants(name)]:
        _streams(bench, names)
    if bench.wants("kills"):
        bench.table("Kills during racing updates", "Kills", "Updates acknowledged", "Kept, once")
        bench.row(KILLS, *_kills())


def _streams(bench, names):
    bench.table(
        f"{UPDATES:,} one-row updates of {ROWS:,} rows, through an alias",
        "Update",
        "Columns",
        "With the next prediction, ms",
        "Written, kB",
        "Memory gained, MB",
        "One query before, ms",
        "After",
        "A batch before, ms",
        "After",
        "Cold start before, ms",
        "After",
    )
    for name in names:
        bench.row(name.removeprefix("narrow, "), *_measure(name, *WORKLOADS[name]))


def _measure(name, columns, batch):
    rows, new, queries = np.split(blobs(ROWS + UPDATES + batch, columns), [ROWS, ROWS + UPDATES])
    with tempfile.TemporaryDirectory() as store, serving(store=store, drain_delay=0) as server:
        with server.stored(rows) as dataset:
            numbers = np.arange(ROWS)
            fitted = server.post("/knn/fit", data=dataset, ids=numbers, target=numbers % 10)
        server.http.put("/aliases/live", json={"model_id": fitted["model_id"]})
        _search(server, "live", queries)
        process = psutil.Process(server.process.pid)
        disk, memory, began = _bytes_in(store), process.memory_info().rss, time.perf_counter()
        for step, row in enumerate(new):
            server.post("/models/live/update", move_alias=True, **_change(name, step, row))
            found = server.post("/models/live/predict", query=[row], return_neighbors=True)
            assert (found["neighbors"]["distances"][0][0] == 0) == (name != "remove")
        seconds = time.perf_counter() - began
        written, gained = _bytes_in(store) - disk, process.memory_info().rss - memory
        models = fitted["model_id"], "live"
        ones, batches = zip(*(_search(server, model, queries) for model in models), strict=True)
        starts = [_cold_start(store, model, queries) for model in models]
    in_ms = [1000 * each for each in (*ones, *batches, *starts)]
    return columns, 1000 * seconds / UPDATES, written / UPDATES / 1000, gained / 1e6, *in_ms


def _change(name, step, row):
    old = step * 97 % ROWS
    if name == "remove":
        return {"remove": [old]}
    if name == "add":
        return {"data": [row], "target": [step % 10], "ids": [ROWS + step]}
    return {"data": [row], "target": [step % 10], "ids": [old], "replace": True}


def _search(server, model, queries):
    """The seconds of a request with one query, and of one with all."""
    path, body = f"/models/{model}/predict", npy(queries)
    ones, _ = timed(lambda: [server.post(path, query=[row]) for row in queries[:50]], most=3)
    return ones / 50, timed(lambda: server.send(path, body, "application/x-npy"), most=3)[0]


def _cold_start(store, model, queries):
    """The seconds of a new server's first prediction."""
    with serving(store=store, drain_delay=0) as server:
        return timed(lambda: server.post(f"/models/{model}/predict", query=queries[:1]), most=1)[0]


def _kills():
    """Four callers add rows through two replicas, of which one is killed again and again."""
    rows, ids, acknowledged = blobs(2000, 128), itertools.count(2000), []

    def add_rows(server, stop):
        with suppress(httpx.TransportError):
            while not stop.is_set():
                sent = {"data": rows[:1], "ids": [id := next(ids)], "move_alias": True}
                server.post("/models/live/update", **sent)
                acknowledged.append(id)

    with tempfile.TemporaryDirectory() as store, serving(store=store, drain_delay=0) as lasting:
        model = lasting.post("/knn/fit", data=rows, ids=np.arange(2000))["model_id"]
        lasting.http.put("/aliases/live", json={"model_id": model})
        for kill in range(KILLS):
            with serving(store=store) as doomed, ThreadPoolExecutor(4) as callers:
                stop = threading.Event()
                runs = [callers.submit(add_rows, each, stop) for each in (lasting, doomed) * 2]
                time.sleep(0.5 + 0.013 * kill)
                doomed.process.kill()
                stop.set()
            for each in runs:
                each.result()
        with serving(store=store, drain_delay=0) as cold:
            count = cold.http.get("/models/live").json()["n_samples"]
            found = cold.post("/models/live/predict", query=rows[:1], n_neighbors=count)
    kept = Counter(found["neighbors"]["ids"][0])
    assert all(kept[id] == 1 for id in acknowledged)
    return len(acknowledged), sum(kept[id] == 1 for id in acknowledged)


def _bytes_in(folder):
    return sum(path.lstat().st_size for path in Path(folder).rglob("*"))
