"""Start-up, memory against its estimates, refusals and cancels."""

import tempfile
import time
import tracemalloc

import psutil

from benchmarks.harness import serving
from benchmarks.tables import blobs, uniform
from nearkin.algorithms.registry import ALGORITHMS
from nearkin.base.contract import Shape, Training
from nearkin.search.metrics import Metric

TEN = {"n_clusters": 10}
FITS = [
    ("knn", 1_000_000, 3, {}),
    ("knn", 50_000, 384, {}),
    ("kmeans", 1_000_000, 3, {"n_clusters": 50}),
    ("kmeans", 50_000, 384, TEN),
    ("dbscan", 1_000_000, 3, {"eps": 0.2}),
    ("dbscan", 30_000, 384, {"eps": 3}),
    ("dbscan", 200_000, 8, {"eps": 1000}),
    ("minibatch-kmeans", 1_000_000, 8, TEN),
    ("bisecting-kmeans", 1_000_000, 8, TEN),
    ("canopy", 1_000_000, 3, {"t1": 1.2, "t2": 1}),
    ("agnes", 50_000, 8, TEN),
    ("agnes", 10_000, 8, TEN | {"linkage": "average"}),
    ("diana", 10_000, 8, TEN),
    ("birch", 500_000, 8, TEN),
    ("mdca", 500_000, 3, {}),
    ("spectral", 50_000, 8, TEN),
]
OVERSIZED = {
    "average linkage": ("/agnes/fit", TEN | {"linkage": "average"}),
    "spectral with rbf": ("/spectral/fit", TEN | {"affinity": "rbf"}),
    "100 neighbours of every row": ("/knn/predict", {"n_neighbors": 100}),
}
SLOW = {
    "kmeans": {"n_clusters": 3000},
    "dbscan": {"eps": 1.2},
    "agnes": TEN,
    "diana": TEN,
    "mdca": {},
    "spectral": TEN,
}


def run(bench):
    for name, section in {"start": start, "memory": memory, "refusals": refusals}.items():
        if bench.wants(name):
            section(bench)


def start(bench):
    bench.table("From the command to a 200 on /readyz", "Start", "Seconds")
    with tempfile.TemporaryDirectory() as cache:
        for name in "The very first", "Later":
            began = time.perf_counter()
            with serving(kernel_cache=cache):
                bench.row(name, time.perf_counter() - began)


def memory(bench):
    """Kernels allocate nothing, so NumPy's own accounting sees all of a fit's memory."""
    columns = (
        "Peak with the table, MB",
        "Three tables and 64 bytes a row",
        "Estimate with the table",
    )
    bench.table("Memory of a fit", "Fit", *columns)
    for name, rows, width, fields in FITS:
        algorithm, table = ALGORITHMS[name], blobs(rows, width)
        params = algorithm.params(**fields)
        tracemalloc.start()
        model = algorithm.fit(Training(table, Metric()), params).model
        if name == "knn":
            model.index.nearest(table[:10], 5)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        estimate = algorithm.memory(Shape(rows, width), params)
        assert peak <= estimate, (name, peak, estimate)
        sizes = table.nbytes + peak, 3 * table.nbytes + 64 * rows, table.nbytes + estimate
        settings = "".join(f", {field} {value}" for field, value in fields.items())
        bench.row(f"{name}, {rows:,} x {width}{settings}", *(size / 1e6 for size in sizes))


def refusals(bench):
    with serving(max_memory="1GiB") as server:
        bench.table("Refusals of 1M x 8 under a budget of 1 GiB", "Work", "413 after, ms")
        with server.stored(blobs(1_000_000, 8)) as data:
            for name, (route, fields) in OVERSIZED.items():
                query = {"query": data} if route == "/knn/predict" else {}
                reply = server.http.post(
                    route, json={"data": data, "store": False, **query, **fields}
                )
                assert reply.status_code == 413, reply.text[:300]
                bench.row(name, 1000 * reply.elapsed.total_seconds())

        bench.table("Cancelling a fit of 200k x 32 after a second", "Fit", "CPU free after, s")
        with server.stored(uniform(200_000, 32)) as data:
            for name, fields in SLOW.items():
                bench.row(name, _seconds_to_cancel(server, name, {"data": data, **fields}))


def _seconds_to_cancel(server, name, fields):
    job = server.http.post(f"/{name}/fit?async=true", json=fields).headers["location"]
    time.sleep(1)
    assert server.http.get(job).json()["status"] == "running", server.http.get(job).text
    process, began = psutil.Process(server.process.pid), time.perf_counter()
    server.http.delete(job)
    while process.cpu_percent(0.05) > 30:
        pass
    return time.perf_counter() - began
