"""The same work through each way in, and against a plain service that takes the same JSON."""

import io
import itertools

import numpy as np
import orjson
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import npy, timed
from benchmarks.plain import plain_service
from benchmarks.tables import blobs, split
from nearkin_client import Client


def run(bench):
    if bench.wants("inline JSON"):
        inline_json(bench)
    if bench.wants("ways in"):
        ways_in(bench)


def _requests():
    iris = load_iris().data
    for size, table, queries, k, eps in (
        ("iris", iris, 30, 3, 0.5),
        ("200k x 16", blobs(200_000, 16), 10_000, 32, None),
        ("500k x 3", blobs(500_000, 3), 50_000, 32, 0.2),
    ):
        rows, query = split(table, queries)
        classes = (rows[:, 0] > np.median(rows[:, 0])) * 1  # two, so that no vote is tied
        yield f"k-NN, {size}", "/knn/predict", {"data": rows, "target": classes, "query": query}
        start = table[:: len(table) // k][:k].copy()
        yield f"Lloyd, {size}", "/kmeans/fit", {"data": table, "n_clusters": k, "init": start}
        if eps:
            yield f"DBSCAN, {size}", "/dbscan/fit", {"data": table, "eps": eps}
    yield "Default k-means, iris", "/kmeans/fit", {"data": iris, "n_clusters": 3}
    for size, table in ("iris", iris), ("20k x 16", blobs(20_000, 16)):
        yield (
            f"Silhouette, {size}",
            "/evaluate",
            {"data": table, "labels": np.arange(len(table)) % 3},
        )


def inline_json(bench):
    comparison = bench.comparison("Inline JSON, against plain FastAPI and scikit-learn")
    with plain_service() as plain:
        for name, route, fields in _requests():
            unstored = fields if route == "/evaluate" else fields | {"store": False}
            body = orjson.dumps(unstored, option=orjson.OPT_SERIALIZE_NUMPY)
            (ours, reply), (theirs, expected) = (
                timed(lambda s=server, r=route, b=body: s.send(r, b), most=50)
                for server in (bench.server, plain)
            )
            comparison.add(name, ours, {"": theirs}, _agreement(reply, expected))


def _agreement(reply, expected):
    ((name, values),) = expected.items()
    if name == "scores":
        np.testing.assert_allclose(reply[name]["silhouette"], values["silhouette"])
        return "same score"
    score = adjusted_rand_score(reply[name], values)
    assert score > 0.9
    return f"ARI {score:.3f}"


def ways_in(bench):
    title = "One DBSCAN fit through each way in, with its labels, in ms"
    ways = "Dataset id", ".npy", "Python client", "JSON", "CSV", "Dataset id, stored", "Cached"
    bench.table(title, "Table", *ways)
    server = bench.server
    for rows, columns, eps in (150, 4, 3.0), (1_000_000, 3, 0.2), (10_000, 768, 3.0):
        table = blobs(rows, columns).round(6)
        with server.stored(table) as dataset, Client(server.url) as client:
            runs = [timed(way, patience=1) for way in _ways(server, client, table, dataset, eps)]
        assert all(np.array_equal(labels, runs[0][1]) for _, labels in runs)
        bench.row(f"{rows:,} x {columns}", *(1000 * seconds for seconds, _ in runs))


def _ways(server, client, table, dataset, eps):
    route, fields = "/dbscan/fit", {"eps": eps, "store": False}
    text = io.BytesIO()
    np.savetxt(text, table, "%.6f", ",")
    csv, binary = text.getvalue(), npy(table)
    json = orjson.dumps({"data": table, **fields}, option=orjson.OPT_SERIALIZE_NUMPY)
    seeds = itertools.count(1)  # each makes a new model
    return (
        lambda: server.post(route, data=dataset, **fields)["labels"],
        lambda: server.send(route, binary, "application/x-npy", **fields)["labels"],
        lambda: client.fit("dbscan", table, **fields).labels,
        lambda: server.send(route, json)["labels"],
        lambda: server.send(route, csv, "text/csv", **fields)["labels"],
        lambda: server.post(route, data=dataset, eps=eps, random_state=next(seeds))["labels"],
        lambda: server.post(route, data=dataset, eps=eps, random_state=1)["labels"],
    )
