"""Mixed requests from 32 clients, each answer checked against a quiet server's."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil

from benchmarks.harness import npy, serving
from benchmarks.tables import blobs

CLIENTS, ROUNDS, SECONDS = 32, 3, 20
COMPARED = "labels", "predictions", "scores", "best"


def run(bench):
    if not bench.wants("mixed load"):
        return
    title = f"Mixed load from {CLIENTS} clients, with a budget of 1 GiB and a cache of 64 MiB"
    bench.table(title, "Until, s", "Answers", "429", "Other errors", "Wrong", "Memory, MB")
    with (
        serving(max_memory="1GiB", max_cache="64MiB") as server,
        server.stored(blobs(100_000, 4)) as dataset,
        ThreadPoolExecutor(CLIENTS) as clients,
    ):
        mix = _mix(server, dataset)
        expected = [_gist(server.http.post(route, **request)) for _, route, request in mix]
        for number in range(ROUNDS):
            seeds = range(number * CLIENTS, (number + 1) * CLIENTS)
            tally = sum(
                clients.map(lambda s: _call(server.url, mix, expected, s), seeds), Counter()
            )
            held = psutil.Process(server.process.pid).memory_info().rss / 1e6
            bench.row(
                (number + 1) * SECONDS,
                *(tally[kind] for kind in ("right", "busy", "error", "wrong")),
                held,
            )
            assert not tally["error"] + tally["wrong"]


def _mix(server, dataset):
    """Each kind of request with how often it is sent."""
    rows = blobs(2000, 8, seed=1)
    classes = (rows[:, 0] > 0).astype(int).tolist()
    model = server.post("/knn/fit", data=rows, target=classes)["model_id"]
    csv = "\n".join(",".join(map(str, row)) for row in rows.tolist())
    binary = {"content": npy(rows), "headers": {"Content-Type": "application/x-npy"}}
    small, large = {"data": rows[:300].tolist(), "store": False}, {"data": dataset, "store": False}
    return [
        (40, f"/models/{model}/predict", {"json": {"query": rows[:1].tolist()}}),
        (8, f"/models/{model}/predict", binary),
        (4, "/kmeans/fit", {"files": {"data": ("rows.csv", csv)}, "data": {"n_clusters": "5"}}),
        (4, "/dbscan/fit", {"json": {"data": rows.tolist(), "eps": 3, "random_state": 0}}),
        (2, "/evaluate", {"json": {"data": rows.tolist(), "labels": classes}}),
        (1, "/knn/tune", {"json": {"data": "wine", "target": "cultivar"}}),
        (1, "/kmeans/fit", {"json": large | {"n_clusters": 20}}),
        (1, "/dbscan/fit", {"json": large | {"eps": 0.3}}),
        *((1, f"/{name}/fit", {"json": small}) for name in ("agnes", "birch", "mdca", "spectral")),
    ]


def _call(url, mix, expected, seed):
    rng, tally, end = random.Random(seed), Counter(), time.monotonic() + SECONDS
    with httpx.Client(base_url=url, timeout=120, trust_env=False, verify=False) as http:
        while time.monotonic() < end:
            (kind,) = rng.choices(range(len(mix)), [often for often, _, _ in mix])
            _, route, request = mix[kind]
            if "random_state" in request.get("json", {}):  # a new model to store each time
                request = {"json": request["json"] | {"random_state": rng.getrandbits(31)}}
            reply = http.post(route, **request)
            if reply.status_code == 200:
                tally["right" if _gist(reply) == expected[kind] else "wrong"] += 1
            else:
                tally["busy" if reply.status_code == 429 else "error"] += 1
    return tally


def _gist(reply):
    fields = reply.raise_for_status().json()
    return [fields.get(name) for name in COMPARED]
