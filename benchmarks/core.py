"""Large generated tables, in process and over HTTP, against the fastest peer in process."""

from benchmarks.tables import blobs
from benchmarks.workloads import density, lloyd, nearest_neighbours, silhouette

WORKLOADS = {
    "k-NN, 1M x 3, 100k queries": lambda s: nearest_neighbours(s, blobs(1_100_000, 3), 100_000),
    "k-NN, 200k x 16, 20k queries": lambda s: nearest_neighbours(s, blobs(220_000, 16), 20_000),
    "k-NN, 100k x 128, 5k queries": lambda s: nearest_neighbours(s, blobs(105_000, 128), 5000),
    "k-NN, 50k x 768, 2k queries": lambda s: nearest_neighbours(s, blobs(52_000, 768), 2000),
    "Lloyd, 1M x 2, k=50": lambda s: lloyd(s, blobs(1_000_000, 2), 50),
    "Lloyd, 500k x 16, k=32": lambda s: lloyd(s, blobs(500_000, 16), 32),
    "Lloyd, 100k x 128, k=100": lambda s: lloyd(s, blobs(100_000, 128), 100),
    "DBSCAN, 1M x 2": lambda s: density(s, blobs(1_000_000, 2)),
    "DBSCAN, 300k x 3": lambda s: density(s, blobs(300_000, 3)),
    "DBSCAN, 100k x 8": lambda s: density(s, blobs(100_000, 8)),
    "DBSCAN, 30k x 64": lambda s: density(s, blobs(30_000, 64)),
    "Silhouette, 30k x 16": lambda s: silhouette(s, blobs(30_000, 16)),
}


def run(bench):
    bench.compare_all("Generated tables", WORKLOADS)
