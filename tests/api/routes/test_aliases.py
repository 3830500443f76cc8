import pytest

from tests.helpers import ok, post, problem


def fit(client, label):
    return post(client, "/knn/fit", data=[[0]], target=[label], n_neighbors=1)["model_id"]


def test_an_alias_stands_for_its_model_and_protects_it(serve):
    client = serve()
    for label in ("old", "new"):
        model_id = fit(client, label)
        named = ok(client.put("/aliases/Live", json={"model_id": model_id}))
        assert named == ok(client.get("/aliases/live")) == {"name": "live", "model_id": model_id}
        for _ in range(2):  # from the store, then from memory
            assert post(client, "/models/LIVE/predict", query=[[1]])["predictions"] == [label]
    assert "`live`" in problem(client.delete(f"/models/{model_id}"), 409)["detail"]
    assert client.delete("/aliases/live").status_code == 204
    problem(client.post("/models/live/predict", json={"query": [[1]]}), 404)
    problem(client.delete("/aliases/live"), 404)
    assert client.delete(f"/models/{model_id}").status_code == 204


@pytest.mark.parametrize("name", ["%2e%2e", ".hidden", "a%20b", "a%00", "a" * 101, "0" * 32])
def test_names_that_are_refused(client, name):
    problem(client.put(f"/aliases/{name}", json={"model_id": fit(client, "a")}), 422)


def test_bodies_that_are_refused(client):
    problem(client.put("/aliases/x", json={"model_id": "../lock"}), 404)
    problem(client.put("/aliases/x", json={"model": "a"}), 422)
    problem(client.put("/aliases/x", data={"model_id": "a"}), 415)
    problem(client.get("/aliases/x"), 404)
