"""The read key may read and predict, but not store or delete."""

import numpy as np
import pytest

from nearkin_client import Client
from tests.helpers import ok, post, problem
from tests.samples import LINE

WRITER = {"Authorization": "Bearer write"}


@pytest.fixture
def reader(serve):
    client = serve(api_key="write", read_key="read")
    client.headers["Authorization"] = "Bearer read"
    return client


def refused(reply):
    return problem(reply, 403)["code"] == "read_only"


def test_no_route_changes_the_store(reader, tmp_path):
    def files():
        store = tmp_path / "store"
        return {path for path in store.glob("*/*") if path.parent.name != "uses"}

    for name in ("kmeans", "knn"):
        ok(reader.get(f"/models/example-{name}"))
    ok(reader.put("/aliases/x", json={"model_id": "example-knn"}, headers=WRITER))
    before, allowed = files(), set()
    for path, operations in ok(reader.get("/openapi.json"))["paths"].items():
        model = "example-knn" if path.endswith("/update") else "example-kmeans"
        url = path.format(model_id=model, name="x", dataset_id="iris", job_id="x", result_id="x")
        for method, operation in operations.items():
            content = operation.get("requestBody", {}).get("content", {})
            body = content.get("application/json", {}).get("example")
            reply = reader.request(method, url, json=body)
            if method == "get":
                assert reply.status_code not in (401, 403), path
            elif reply.is_success or not refused(reply):
                allowed.add(path.rpartition("/")[2])
    assert files() == before
    assert allowed >= {"predict", "transform", "evaluate", "tune"}
    assert allowed.isdisjoint({"fit", "update", "datasets"})


def test_a_fit_or_update_needs_store_false(reader):
    assert '"store": false' in problem(reader.post("/knn/fit", json=LINE), 403)["detail"]
    assert post(reader, "/knn/fit", **LINE, store=False)["model_id"] is None
    batch = {"data": [[5, 3, 1, 0]], "target": ["setosa"], "store": False}
    assert post(reader, "/models/example-knn/update", **batch)["n_samples"] == 151


def test_a_removal_is_refused_too(reader):
    assert refused(reader.post("/models/example-knn/update", json={"remove": []}))


def test_a_prediction_from_data_keeps_no_model(reader):
    reply = post(reader, "/knn/predict", **LINE, query=[[8]])
    assert (reply["predictions"], reply["model_id"]) == (["b"], None)
    assert refused(reader.post("/knn/predict", json=LINE | {"query": [[8]], "store": True}))
    model_id = ok(reader.post("/knn/fit", json=LINE, headers=WRITER))["model_id"]
    assert post(reader, "/knn/predict", model_id=model_id, query=[[8]])["predictions"] == ["b"]


def test_it_follows_jobs_but_starts_and_cancels_none(reader):
    fields = LINE | {"query": [[8]]}
    assert refused(reader.post("/knn/predict?async=true", json=fields))
    ok(reader.post("/knn/predict", json=fields, headers={"Prefer": "respond-async"}))
    job = reader.post("/knn/fit?async=true", json=LINE, headers=WRITER).headers["location"]
    assert refused(reader.delete(job))
    assert ok(reader.get(job))["status"] != "cancelled"


def test_the_python_client_predicts_without_a_job(reader):
    client = Client(str(reader.base_url), api_key="read", progress=True)
    assert len(client.predict("example-knn", np.ones((5000, 4))).predictions) == 5000


@pytest.mark.parametrize("sent", ["Bearer rea", "Basic read", "Bearer", ""])
def test_another_key_is_still_refused(reader, sent):
    problem(reader.get("/models", headers={"Authorization": sent}), 401)
