"""k-means on a Dask cluster of worker processes on this machine, over HTTP."""

import logging
import os
import threading
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
import psutil

from benchmarks import tables
from benchmarks.harness import npy, serving, timed

PARTS = 8


@contextmanager
def cluster(workers, memory="4GiB", **settings):
    """A client of so many one-thread workers, and a server that uses them."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.ERROR,
        ) as local,
        Client(local) as dask,
        serving(dask_scheduler=local.scheduler_address, **settings) as server,
    ):
        yield dask, server


def upload(server, parts):
    ids = [server.send("/datasets", npy(part), "application/x-npy")["dataset_id"] for part in parts]
    return server.post("/datasets", parts=ids)["dataset_id"]


def fit(server, **fields):
    """A whole fit: the parts are read, and the labels stored."""
    reply = server.post("/kmeans/fit", return_labels=False, **fields)
    server.http.delete(f"/models/{reply['model_id']}")
    return reply


def warm(server, rows):
    """So that every worker has loaded its kernels."""
    fit(
        server,
        data=upload(server, np.array_split(rows[:20_000], PARTS)),
        n_clusters=4,
        refine=False,
    )


def inertia(rows, centres):
    """Worked out here, as dask-ml's own is wrong before convergence."""
    from sklearn.metrics import pairwise_distances_argmin_min

    return float(np.square(pairwise_distances_argmin_min(rows, np.array(centres))[1]).sum())


def against_dask_ml(bench):
    import dask.array
    from dask_ml.cluster import KMeans

    rows, count, steps = tables.blobs(2_000_000, 16), 32, 20
    comparison = bench.comparison("k-means on two one-thread Dask workers", "Over HTTP")
    with cluster(2) as (client, server):
        parts = np.array_split(rows, PARTS)
        data = upload(server, parts)
        chunks = zip(client.scatter(parts), parts, strict=True)
        held = dask.array.concatenate(
            [dask.array.from_delayed(f, p.shape, float) for f, p in chunks]
        )
        held = held.persist()
        warm(server, rows)
        KMeans(count, init=rows[:count], max_iter=1).fit(held)
        starts = {
            f"{steps} steps from the same start": (
                {"init": rows[:count], "max_iter": steps, "tol": 0},
                {"init": rows[:count], "max_iter": steps, "tol": 0},
            ),
            "each library's defaults": ({}, {"random_state": 0}),
        }
        for name, (ours, theirs) in starts.items():
            if not bench.wants(name := f"dask-ml, 2M x 16, k={count}, {name}"):
                continue
            seconds, reply = timed(
                lambda ours=ours: fit(server, data=data, n_clusters=count, **ours)
            )
            peer, model = timed(lambda theirs=theirs: KMeans(count, **theirs).fit(held))
            share = inertia(rows, reply["centers"]) / inertia(rows, model.cluster_centers_)
            check = f"inertia {share:.4f} of the peer's"
            comparison.add(name.removeprefix("dask-ml, "), seconds, {"dask-ml": peer}, check)


def scaling(bench):
    shapes = {
        f"{rows:,} x {columns}, k={count}, {steps} steps": (rows, columns, count, steps)
        for rows, columns, count, steps in ((2_000_000, 16, 32, 20), (200_000, 64, 1000, 6))
    }
    if names := [name for name in shapes if bench.wants(f"scaling, {name}")]:
        bench.table("A second worker", "Work", "One worker, s", "Two, s", "Ratio", "Same centres")
    for name in names:
        size, columns, count, steps = shapes[name]
        rows = tables.blobs(size, columns)
        with cluster(2) as (client, server):
            warm(server, rows)
            data = upload(server, np.array_split(rows, PARTS))
            work = partial(fit, server, data=data, init=rows[:count], max_iter=steps, tol=0)
            two, second = timed(work)
            client.cluster.scale(1)
            while len(client.nthreads()) > 1:
                time.sleep(0.05)
            one, first = timed(work)
        bench.row(name, one, two, f"{one / two:.2f}x", first["centers"] == second["centers"])


def beyond_memory(bench):
    columns = "Dataset, MiB", "Worker's limit", "Service's limit", "Fit, s", "Peak of a worker"
    bench.table("More rows than memory", *columns, "Peak of the service")
    rows, count = tables.blobs(250_000, 16), 32
    with cluster(2, "768MiB", max_memory="256MiB") as (client, server):
        warm(server, rows)
        data = upload(server, (rows + part / 1000 for part in range(count)))
        pids = [*client.run(os.getpid).values(), server.process.pid]
        with peaks(pids) as most:
            seconds, _ = timed(lambda: fit(server, data=data, init=rows[:32], max_iter=2))
        size = count * rows.nbytes / 2**20
        bench.row(size, 768, 256, seconds, max(most[:-1]) / 2**20, most[-1] / 2**20)


@contextmanager
def peaks(pids):
    """The most resident memory that each process was seen with."""
    most, done = np.zeros(len(pids)), threading.Event()

    def watch():
        while not done.wait(0.02):
            np.maximum(most, [psutil.Process(pid).memory_info().rss for pid in pids], out=most)

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield most
    finally:
        done.set()
        watcher.join()


def traffic(bench):
    """The bytes on the loopback interface, of which a fit with fewer steps is taken off."""
    columns = "Rows", "Parts", "Columns", "k", "Bytes a step and part", "ms a step"
    bench.table("What a step moves and takes", *columns)
    with cluster(2) as (_, server):
        warm(server, tables.blobs(20_000, 16))
        for size, parts in ((40_000, PARTS), (2_000_000, PARTS)):
            rows = tables.uniform(size, 16)
            fields = {"data": upload(server, np.array_split(rows, parts)), "init": rows[:100]}
            costs = []
            for limit in (2, 12):
                sent, began = _loopback_bytes(), time.perf_counter()
                steps = fit(server, max_iter=limit, tol=0, **fields)["n_iter"]
                costs.append([steps, _loopback_bytes() - sent, time.perf_counter() - began])
            steps, sent, seconds = np.subtract(costs[1], costs[0])
            bench.row(f"{size:,}", parts, 16, 100, sent / steps / parts, 1000 * seconds / steps)


def _loopback_bytes():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def run(bench):
    if bench.wants("dask-ml"):
        against_dask_ml(bench)
    if bench.wants("second worker"):
        scaling(bench)
    if bench.wants("memory"):
        beyond_memory(bench)
    if bench.wants("traffic"):
        traffic(bench)
