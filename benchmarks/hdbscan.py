"""HDBSCAN over HTTP against the fastest libraries in process, and what `/auto/fit` adds."""

from contextlib import suppress

import fast_hdbscan
import fast_plscan
import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks import tables
from benchmarks.harness import timed

SIZE, SAMPLES = 100, 5
TABLES = {
    "HDBSCAN, 1M x 2": lambda: tables.blobs(1_000_000, 2),
    "HDBSCAN, 200k x 3 uniform": lambda: tables.uniform(200_000, 3),
    "HDBSCAN, 100k x 8": lambda: tables.blobs(100_000, 8),
    "HDBSCAN, 20k x 32": lambda: tables.blobs(20_000, 32),
    "HDBSCAN, 5k x 384 embeddings": lambda: tables.embeddings(5000, 384),
}
# Their `min_samples` leaves out the row itself. Both work in float32.
PEERS = {
    "fast-plscan": lambda: fast_plscan.PLSCAN(min_samples=SAMPLES - 1, min_cluster_size=SIZE),
    "fast-hdbscan": lambda: fast_hdbscan.HDBSCAN(min_samples=SAMPLES - 1, min_cluster_size=SIZE),
}


def against_peers(server, rows):
    with server.stored(rows) as data:
        request = {"data": data, "store": False, "min_cluster_size": SIZE, "min_samples": SAMPLES}
        seconds, reply = timed(lambda: server.post("/hdbscan/fit", **request))
    peers, labels, rounded = {}, {}, rows.astype(np.float32)
    for name, make in PEERS.items():
        with suppress(ImportError):  # on wide rows fast-hdbscan wants an approximate search
            make().fit(rounded[:1000])  # compiles
            peers[name], labels[name] = timed(lambda make=make: make().fit(rounded).labels_)
    if "fast-hdbscan" not in labels:
        return seconds, peers, ""
    agreement = adjusted_rand_score(labels["fast-hdbscan"], reply["labels"])
    return seconds, peers, f"ARI {agreement:.3f} with fast-hdbscan"


def cost_of_choosing(server, rows):
    with server.stored(rows) as data:
        whole, reply = timed(lambda: server.post("/auto/fit", data=data, store=False))
        route = f"/{reply['algorithm']}/fit"
        own, again = timed(lambda: server.post(route, data=data, store=False, **reply["params"]))
    assert again["labels"] == reply["labels"]
    return reply["algorithm"], whole, own


def run(bench):
    if wanted := [name for name in TABLES if bench.wants(name)]:
        comparison = bench.comparison("HDBSCAN", "Over HTTP")
        for name in wanted:
            comparison.add(name, *against_peers(bench.server, TABLES[name]()))
        comparison.mean()
    if bench.wants("auto"):
        bench.table("Choosing", "Table", "Chosen", "`/auto/fit`, s", "Its own route, s")
        for columns in (2, 8):
            rows = tables.blobs(1_000_000, columns)
            bench.row(f"1M x {columns}", *cost_of_choosing(bench.server, rows))
