"""Writes a store as this version makes it, with the replies that it gives about its content.

A release runs `python -m tests.store.recording VERSION` once, and changes no earlier folder.
"""

import json
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

from distributed import LocalCluster

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.services.update import UPDATABLE
from tests.conftest import live_server
from tests.execution.dask.conftest import LOOPBACK
from tests.helpers import ok, post

VERSIONS = Path(__file__).with_name("versions")
MANY = [
    {
        "id": f"{n:03}",
        "x": n % 4 + 20 * (n % 2),
        "y": n / 8,
        "city": ["Oslo", "Köln", "Lima"][n % 3],
        "paid": n % 4 < 2,
        "gap": n % 7 or None,
        "kind": "ab"[n % 2],
    }
    for n in range(120)
]
ROWS = MANY[:24]
QUERY = [row | {"x": row["x"] + 0.25} for row in ROWS[:3]] + [ROWS[4] | {"city": "Pune"}]
MIXED = {"ids": "id", "features": ["x", "y", "city", "paid", "gap"]}
VOTES = {"return_neighbors": True, "return_probabilities": True}
CSV = {"Accept": "text/csv"}


def reply_to(client, call):
    """The reply's JSON, or its text if it is CSV."""
    response = client.request(**call)
    assert response.status_code == 200, response.text
    return response.text if call.get("headers") == CSV else response.json()


def fit(client, name, data, **fields):
    own = {"target": "kind"} if name == "knn" else {}
    if "n_clusters" in ALGORITHMS[name].params.model_fields:
        own["n_clusters"] = 2
    return post(client, f"/{name}/fit", **{"data": data, **MIXED, **own, **fields})


def calls_about(client, model):
    """Every way of reading a model."""
    path = f"/models/{model}"
    described = ok(client.get(path))
    asked = {"query": QUERY} | (VOTES if "classes" in described else {})
    yield {"method": "GET", "url": path}
    for headers in ({}, CSV):
        yield {"method": "POST", "url": f"{path}/predict", "json": asked, "headers": headers}
        if "sizes" in described or "top" in described:
            yield {"method": "GET", "url": f"{path}/labels?offset=5", "headers": headers}


def local_models(client, data):
    for name in ALGORITHMS:
        yield (filled := fit(client, name, data, missing="mean", scale="minmax")["model_id"])
        if ALGORITHMS[name] in UPDATABLE:
            yield post(client, f"/models/{filled}/update", data=QUERY, missing="drop")["model_id"]
    for name in ("dbscan", "canopy", "agnes", "knn"):
        yield fit(client, name, data, missing="drop", scale="standard")["model_id"]
    for method in ("distance", "lof"):
        yield fit(client, "outliers", MANY, method=method, top=3)["model_id"]
    amounts = {"target": "y", "features": ["x", "gap"], "sample_weight": [1, 2] * 12}
    yield fit(client, "knn", data, missing="median", metric="mahalanobis", **amounts)["model_id"]
    yield fit(client, "knn", data, target=None, features=["y", "x"], metric="haversine")["model_id"]
    amounts = [row["y"] + 9 * (row["city"] == "Lima") for row in MANY]
    for target in (amounts, [amount > 10 for amount in amounts]):
        learnt = fit(client, "knn", MANY, target=target)
        assert learnt["params"]["feature_weights"] == "auto"
        yield learnt["model_id"]
    yield from segmented_models(client)


def segmented_models(client):
    """A model whose rows have a file of their own, and two versions that share it."""
    with patch("nearkin.models.segment._SMALL", 250):
        model = fit(client, "knn", MANY[:110], attributes=["city"])["model_id"]
        yield model
        for sent in ({"data": MANY[108:], "replace": True}, {"remove": ["000", "119"]}):
            yield (model := post(client, f"/models/{model}/update", **sent)["model_id"])


def write_store(folder):
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK) as cluster,
        live_server(store=folder, dask_scheduler=cluster.scheduler_address) as client,
    ):
        data = post(client, "/datasets", data=ROWS)["dataset_id"]
        parts = [ROWS[:1], ROWS[1:12], ROWS[12:]]  # `missing: drop` leaves nothing of the first
        parts = [post(client, "/datasets", data=rows)["dataset_id"] for rows in parts]
        joined = post(client, "/datasets", parts=parts)["dataset_id"]
        models = [*local_models(client, data)]
        models += [fit(client, n, joined, missing="drop")["model_id"] for n in ("kmeans", "knn")]
        ok(client.put("/aliases/production", json={"model_id": models[0]}))
        with patch("nearkin.execution.paged.IN_REPLY", 10):
            long = [
                post(client, f"/models/{models[-1]}/predict", query=joined, keep=["city"], **VOTES),
                post(client, f"/models/{models[-2]}/predict", query=joined),
                fit(client, "kmeans", joined, missing="drop", return_distances=True, keep=["y"]),
            ]
        calls = [call for model in [*models, "production"] for call in calls_about(client, model)]
        calls += [{"method": "GET", "url": f"/datasets/{id}"} for id in (data, joined)]
        calls += [
            {"method": "GET", "url": reply["result_url"] + page, "headers": headers}
            for reply in long
            for page in ("", "?offset=6&limit=9")
            for headers in ({}, CSV)
        ]
        lines = [json.dumps({"call": call, "reply": reply_to(client, call)}) for call in calls]
    (folder / "replies.jsonl").write_text("\n".join(lines) + "\n")
    (folder / "lock").unlink()
    shutil.rmtree(folder / "uses", ignore_errors=True)


if __name__ == "__main__":
    write_store(VERSIONS / sys.argv[1])
