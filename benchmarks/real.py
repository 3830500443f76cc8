"""The main benchmark: real tables over HTTP, against the fastest peer in process."""

from functools import partial

import numpy as np

from benchmarks import hdbscan, real_kmeans, real_knn, workloads
from benchmarks.real_data import MissingData, load


def neighbours(name, queries, server):
    return real_knn.many_queries(server, *load(name), queries)


def one_query(name, server):
    return real_knn.one_query(server, load(name)[0])


def default_kmeans(name, k, server):
    rows = load(name)[0]
    with server.stored(rows) as dataset:
        return real_kmeans.side_by_side(server, dataset, rows, k)


def hierarchy(name, server):
    return hdbscan.against_peers(server, load(name)[0].astype(float))


def shared(workload, name, *arguments, rows=None, **options):
    """Runs a workload of the generated suites on a real table, or on `rows` of it at random."""

    def work(server):
        table = load(name)[0].astype(float)
        if rows:
            table = table[np.random.default_rng(0).choice(len(table), rows, replace=False)]
        (_, over_http), peers, check = workload(server, table, *arguments, **options)
        return over_http, peers, check

    return work


WORKLOADS = {
    "k-NN, banking, 1,000 queries": partial(neighbours, "banking", 1000),
    "k-NN, wordnet, 5,000 queries": partial(neighbours, "wordnet", 5000),
    "k-NN, fashion, 5,000 queries": partial(neighbours, "fashion", 5000),
    "k-NN, wordnet, one query a request": partial(one_query, "wordnet"),
    "k-NN, shuttle, 10,000 queries": shared(workloads.nearest_neighbours, "shuttle", 10_000),
    "k-NN, places, 20,000 queries": shared(
        workloads.nearest_neighbours, "places", 20_000, metric="haversine"
    ),
    "Default k-means, banking, k=77": partial(default_kmeans, "banking", 77),
    "Default k-means, wordnet, k=1,000": partial(default_kmeans, "wordnet", 1000),
    "Default k-means, fashion, k=50": partial(default_kmeans, "fashion", 50),
    "Lloyd, pixels, k=64": shared(workloads.lloyd, "pixels", 64),
    "DBSCAN, banking": shared(workloads.density, "banking"),
    "DBSCAN, places": shared(workloads.density, "places", metric="haversine"),
    "HDBSCAN, shuttle": partial(hierarchy, "shuttle"),
    "Silhouette, 10,000 of fashion": shared(workloads.silhouette, "fashion", rows=10_000),
    "Silhouette, 30,000 of shuttle": shared(workloads.silhouette, "shuttle", rows=30_000),
}


def run(bench):
    comparison = bench.comparison("Real tables", "Over HTTP")
    for name, workload in WORKLOADS.items():
        try:
            if bench.wants(name):
                comparison.add(name, *workload(bench.server))
        except MissingData as error:
            bench.row(name, f"Skipped: {error}")
    comparison.mean()
