"""Other sizes, kinds of data and metrics, in search of cliffs."""

from benchmarks import tables as t
from benchmarks.workloads import density, lloyd, nearest_neighbours

SEED = 7  # no kernel was tuned on it


def _knn(kind, rows, columns, queries, **options):
    return lambda s: nearest_neighbours(s, kind(rows + queries, columns, SEED), queries, **options)


def _lloyd(kind, rows, columns, k):
    return lambda s: lloyd(s, kind(rows, columns, SEED), k, max_iter=50)


def _dbscan(kind, rows, columns, **options):
    return lambda s: density(s, kind(rows, columns, SEED), **options)


SIZES = {
    "k-NN, 150 x 4, 50 queries": _knn(t.blobs, 150, 4, 50),
    "k-NN, 5M x 3, 500k queries": _knn(t.blobs, 5_000_000, 3, 500_000),
    "k-NN, 1M x 1, 100k queries": _knn(t.blobs, 1_000_000, 1, 100_000),
    "k-NN, 200k x 8, 50k queries, k=1": _knn(t.blobs, 200_000, 8, 50_000, k=1),
    "k-NN, 200k x 8, 2k queries, k=1,000": _knn(t.blobs, 200_000, 8, 2000, k=1000),
    "k-NN, 20k x 1,536, 1k queries": _knn(t.blobs, 20_000, 1536, 1000),
    "Lloyd, 5M x 3, k=10": _lloyd(t.blobs, 5_000_000, 3, 10),
    "Lloyd, 300k x 64, k=3": _lloyd(t.blobs, 300_000, 64, 3),
    "Lloyd, 100k x 8, k=1,000": _lloyd(t.blobs, 100_000, 8, 1000),
    "Lloyd, 300k x 2, k=1,000": _lloyd(t.blobs, 300_000, 2, 1000),
    "Lloyd, 20k x 1,536, k=20": _lloyd(t.blobs, 20_000, 1536, 20),
    "DBSCAN, 200k x 3, min_samples 200": _dbscan(t.blobs, 200_000, 3, min_samples=200),
    "DBSCAN, 10k x 768": _dbscan(t.blobs, 10_000, 768),
}
KINDS = {
    "k-NN, uniform 200k x 6": _knn(t.uniform, 200_000, 6, 50_000),
    "k-NN, uniform 100k x 32": _knn(t.uniform, 100_000, 32, 5000),
    "k-NN, heavy-tailed 200k x 8": _knn(t.heavy_tailed, 200_000, 8, 20_000),
    "k-NN, integers 500k x 4": _knn(t.integers, 500_000, 4, 50_000),
    "k-NN, duplicates 200k x 8": _knn(t.duplicates, 200_000, 8, 20_000),
    "k-NN, sorted 1M x 3": _knn(t.in_order, 1_000_000, 3, 100_000),
    "k-NN, one outlier 100k x 16": _knn(t.one_outlier, 100_000, 16, 10_000),
    "k-NN, mixed scales 100k x 16": _knn(t.mixed_scales, 100_000, 16, 10_000),
    "k-NN, float32 embeddings 50k x 384": _knn(t.embeddings, 50_000, 384, 2000),
    "Lloyd, uniform 300k x 8, k=32": _lloyd(t.uniform, 300_000, 8, 32),
    "Lloyd, heavy-tailed 300k x 8, k=32": _lloyd(t.heavy_tailed, 300_000, 8, 32),
    "Lloyd, integers 300k x 4, k=32": _lloyd(t.integers, 300_000, 4, 32),
    "Lloyd, embeddings 50k x 384, k=50": _lloyd(t.embeddings, 50_000, 384, 50),
    "DBSCAN, uniform 500k x 2": _dbscan(t.uniform, 500_000, 2),
    "DBSCAN, heavy-tailed 50k x 3": _dbscan(t.heavy_tailed, 50_000, 3, core_share=0.5),
    "DBSCAN, duplicates 50k x 4": _dbscan(t.duplicates, 50_000, 4, core_share=0.95),
    "DBSCAN, embeddings 20k x 384": _dbscan(t.embeddings, 20_000, 384),
}
METRICS = {
    "k-NN, manhattan 50k x 16": _knn(t.blobs, 50_000, 16, 5000, metric="manhattan"),
    "k-NN, chebyshev 200k x 6": _knn(t.blobs, 200_000, 6, 20_000, metric="chebyshev"),
    "k-NN, minkowski 3, 100k x 6": _knn(t.blobs, 100_000, 6, 10_000, metric="minkowski", p=3),
    "k-NN, mahalanobis 30k x 16": _knn(t.blobs, 30_000, 16, 1000, metric="mahalanobis"),
    "k-NN, cosine 50k x 384": _knn(t.embeddings, 50_000, 384, 2000, metric="cosine"),
    "k-NN, correlation 30k x 32": _knn(t.blobs, 30_000, 32, 2000, metric="correlation"),
    "k-NN, hamming 30k x 64": _knn(t.bits, 30_000, 64, 2000, metric="hamming"),
    "k-NN, jaccard 30k x 64": _knn(t.bits, 30_000, 64, 2000, metric="jaccard"),
    "k-NN, haversine GPS 300k": _knn(t.gps_tracks, 300_000, 2, 10_000, metric="haversine"),
    "DBSCAN, haversine GPS 50k": _dbscan(t.gps_tracks, 50_000, 2, metric="haversine"),
    "DBSCAN, manhattan 50k x 6": _dbscan(t.blobs, 50_000, 6, metric="manhattan"),
    "DBSCAN, cosine 15k x 64": _dbscan(t.blobs, 15_000, 64, metric="cosine"),
}


def run(bench):
    bench.compare_all("Other sizes", SIZES)
    bench.compare_all("Other kinds of data", KINDS)
    bench.compare_all("Other metrics", METRICS)
