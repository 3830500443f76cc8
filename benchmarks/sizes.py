"""k-means with size limits, against k-means-constrained with one start.

That peer needs an older protobuf than the other peers do, so it is compared only if installed.
"""

from importlib.util import find_spec

import numpy as np

from benchmarks import tables
from benchmarks.harness import timed

WORKLOADS = {
    "20k x 8, k=20, 900 to 1,100": (tables.blobs, 20_000, 8, 20, 900, 1100),
    "10k x 2, k=10, 1,000 each": (tables.blobs, 10_000, 2, 10, 1000, 1000),
    "5k x 4 uniform, k=10, 490 to 510": (tables.uniform, 5000, 4, 10, 490, 510),
}


def fit(server, rows, count, low, high):
    fields = {"n_clusters": count, "min_size": low, "max_size": high, "store": False}
    with server.stored(rows) as dataset:
        seconds, reply = timed(lambda: server.post("/kmeans/fit", data=dataset, **fields), most=3)
    sizes = np.bincount(reply["labels"])
    assert low <= sizes.min() <= sizes.max() <= high
    return seconds, reply["inertia"]


def side_by_side(server, table, length, width, count, low, high):
    from k_means_constrained import KMeansConstrained

    rows = table(length, width) * 10  # the peer rounds its distances to thousandths
    peer = KMeansConstrained(count, size_min=low, size_max=high, n_init=1, random_state=0)
    peer_seconds, _ = timed(lambda: peer.fit(rows), most=1)
    seconds, inertia = fit(server, rows, count, low, high)
    check = f"inertia {inertia / peer.inertia_ - 1:+.1%}"
    return seconds, {"k-means-constrained": peer_seconds}, check


def run(bench):
    comparison = bench.comparison("Size limits", "Over HTTP")
    for name, workload in WORKLOADS.items():
        if bench.wants(name) and find_spec("k_means_constrained"):
            comparison.add(name, *side_by_side(bench.server, *workload))
    if bench.wants(name := "Size limits' growth, 8 columns, k=20, within 10% of even"):
        lengths = 10_000, 100_000, 1_000_000
        bench.table(name, *(f"{length:,} rows, s" for length in lengths))
        problems = ((tables.blobs(n, 8), 20, n * 9 // 200, n * 11 // 200) for n in lengths)
        bench.row(*(fit(bench.server, *problem)[0] for problem in problems))
