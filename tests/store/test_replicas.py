"""Two servers on one folder, and on one bucket."""

import time

from tests.helpers import eventually, ok, post, problem

ROWS = [[0], [1], [9]]


def test_replicas_share_everything(serve, location):
    one, two = serve(store=location), serve(store=location)
    dataset = post(one, "/datasets", data=ROWS)["dataset_id"]
    request = {"data": dataset, "target": ["a", "a", "b"], "n_neighbors": 1}
    job = two.post("/knn/fit?async=true", json=request).headers["location"]
    eventually(lambda: ok(one.get(job))["status"] == "succeeded")
    model_id = ok(one.get(f"{job}/result"))["model_id"]
    assert post(one, "/knn/fit", **request)["cached"]
    ok(one.put("/aliases/live", json={"model_id": model_id}))
    assert post(two, "/models/live/predict", query=[[8]])["predictions"] == ["b"]

    for path in ("/aliases/live", f"/models/{model_id}", f"/datasets/{dataset}"):
        assert one.delete(path).status_code == 204
    time.sleep(0.6)
    for name in ("live", model_id):
        problem(two.post(f"/models/{name}/predict", json={"query": [[8]]}), 404)
    problem(two.post("/knn/fit", json=request), 404)
