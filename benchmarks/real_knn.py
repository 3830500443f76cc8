"""k-NN on real wide tables: many queries with the index's build, and one query a request.

Peers get float32, in which they are faster. To hold everything to AVX2, set
`NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES= OPENBLAS_CORETYPE=Haswell FAISS_SIMD_LEVEL=AVX2
MKL_ENABLE_INSTRUCTIONS=AVX2`.
"""

import http.client
import statistics
import time
from functools import partial

import numpy as np
import orjson
from scipy.spatial.distance import cdist

from benchmarks import real_data, tables
from benchmarks.harness import timed

QUERIES = {"banking": (100, 1000, 3000), "wordnet": (100, 1000, 5000), "fashion": (100, 1000, 5000)}
K = 10


def assert_nearest(indices, queries, rows):
    every = cdist(queries.astype(float), rows.astype(float))
    found = np.take_along_axis(every, np.array(indices), axis=1)
    np.testing.assert_allclose(found, np.sort(every, axis=1)[:, :K], rtol=1e-12)


def panorama(rows):
    """Builds faiss's exact index that gives up on a row early, which needs rotated rows."""
    import faiss

    sample = rows[:: len(rows) // 4096]
    axes = np.linalg.eigh(np.cov(sample.T))[1][:, ::-1].astype(np.float32)
    index = faiss.IndexFlatL2Panorama(rows.shape[1], 16, 512)
    index.add(rows @ axes)
    return lambda queries: index.search(queries @ axes, K)


def many_queries(server, table, classes, count):
    import faiss
    from sklearnex.neighbors import KNeighborsClassifier

    (rows, queries), (target, _) = tables.split(table, count), tables.split(classes, count)
    with server.stored(rows) as data, server.stored(queries) as query:
        request = {"data": data, "target": target, "query": query, "n_neighbors": K}
        request |= {"task": "classification", "scale": "none", "store": False}
        seconds, _ = timed(lambda: server.post("/knn/predict", **request))
        found = server.post("/knn/predict", **request, return_neighbors=True)["neighbors"]
    assert_nearest(found["indices"][:8], queries[:8], rows)
    peers = {
        "intelex": lambda: KNeighborsClassifier(K, n_jobs=-1).fit(rows, target).predict(queries),
        "faiss": lambda: faiss.knn(queries, rows, K),
        "Panorama": lambda: panorama(rows)(queries),
    }
    return seconds, {name: timed(peer, patience=0.7)[0] for name, peer in peers.items()}, "exact"


def median_seconds(ask, queries):
    seconds = []
    for query in queries:
        began = time.perf_counter()
        ask(query)
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


def one_query(server, table):
    """Each request is another query, to a model that has its index."""
    import faiss

    rows, queries = tables.split(table, 200)
    with server.stored(rows) as data:
        model = server.post("/knn/fit", data=data, n_neighbors=K, scale="none")["model_id"]
    # httpx alone would add half as much again.
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"))

    def ask(query):
        body = orjson.dumps({"query": query.astype(float)}, option=orjson.OPT_SERIALIZE_NUMPY)
        headers = {"Content-Type": "application/json"}
        connection.request("POST", f"/models/{model}/predict", body, headers)
        return orjson.loads(connection.getresponse().read())

    assert_nearest(ask(queries[:8])["neighbors"]["indices"], queries[:8], rows)
    seconds = median_seconds(ask, queries[:, None])
    connection.close()
    server.http.delete(f"/models/{model}")
    flat = faiss.IndexFlatL2(rows.shape[1])
    flat.add(rows)
    peers = {"faiss": partial(flat.search, k=K), "Panorama": panorama(rows)}
    return (
        seconds,
        {n: median_seconds(peer, queries[:, None]) for n, peer in peers.items()},
        "exact",
    )


def run(bench):
    comparison = bench.comparison("k-NN on real wide tables", "Over HTTP")
    for name, counts in QUERIES.items():
        for count in counts:
            if bench.wants(work := f"{name}, {count:,} queries"):
                comparison.add(work, *many_queries(bench.server, *real_data.load(name), count))
        if name != "banking" and bench.wants(work := f"{name}, one query a request"):
            comparison.add(work, *one_query(bench.server, real_data.load(name)[0]))
    comparison.mean()
