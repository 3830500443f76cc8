"""Inline JSON, against a plain service that takes the same."""

import numpy as np
import orjson
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import timed
from benchmarks.plain import plain_service
from benchmarks.tables import blobs, split


def run(bench):
    if bench.wants("inline JSON"):
        inline_json(bench)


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
