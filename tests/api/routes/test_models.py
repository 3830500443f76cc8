"""Listing, reading and deleting stored models."""

import pytest

from tests.helpers import ok, post, problem
from tests.samples import AS_CSV, LINE, SEGMENTS


@pytest.mark.parametrize(("offset", "limit"), [(0, 9), (0, 2), (1, 2), (2, 0), (3, 1), (9, 1)])
def test_labels_by_the_page(client, offset, limit):
    model = post(client, "/kmeans/fit", **SEGMENTS)
    path = f"/models/{model['model_id']}/labels?offset={offset}&limit={limit}"
    page, part = ok(client.get(path)), slice(offset, offset + limit)
    assert (page["labels"], page["ids"]) == (model["labels"][part], model["ids"][part])
    assert page["total"] == 4
    assert len(client.get(path, headers=AS_CSV).text.splitlines()) == 1 + len(page["labels"])


def test_knn_has_no_labels(client):
    assert problem(client.get("/models/example-knn/labels"), 422)["code"] == "no_labels"


def test_listing_and_deleting(serve):
    client = serve()
    ids = sorted(post(client, "/knn/fit", **LINE, random_state=n)["model_id"] for n in range(3))
    post(client, "/knn/fit", **LINE, random_state=9, store=False)
    first = ok(client.get("/models?page_size=2"))
    last = ok(client.get("/models", params={"page_token": first["next_page_token"]}))
    assert [model["model_id"] for model in first["models"] + last["models"]] == ids
    assert last["next_page_token"] is None
    assert client.delete(f"/models/{ids[0]}").status_code == 204
    problem(client.get(f"/models/{ids[0]}"), 404)
    problem(client.delete(f"/models/{ids[0]}"), 404)


def test_an_alias_outranks_an_example(serve):
    client = serve()
    model_id = post(client, "/knn/fit", **LINE)["model_id"]
    ok(client.put("/aliases/example-kmeans", json={"model_id": model_id}))
    assert ok(client.get("/models/example-kmeans"))["model_id"] == model_id
    problem(client.delete("/models/example-kmeans"), 409)
