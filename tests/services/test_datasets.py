"""Tables that are kept, and used by id."""

import pytest
from sklearn.datasets import load_digits, load_iris, load_wine, make_blobs

from nearkin.tables.builtin import builtin_table

FIRST = [{"key": "a", "size": 1, "kind": "x"}, {"key": "b", "size": None, "kind": "y"}]
SECOND = [{"key": "c", "size": 30, "kind": "y"}, {"key": "d", "size": 31, "kind": None}]


def keep(client, **body):
    reply = client.post("/datasets", json=body)
    assert reply.status_code == 200, reply.text
    return reply.json()["dataset_id"]


def test_describe_list_and_delete(serve):
    client = serve()
    ids = [keep(client, data=FIRST), keep(client, data=SECOND)]
    assert client.get(f"/datasets/{ids[0]}").json() == {
        "dataset_id": ids[0],
        "n_samples": 2,
        "columns": ["key", "size", "kind"],
        "kinds": {"key": "text", "size": "number", "kind": "text"},
        "blanks": {"size": 1},
    }
    page = client.get("/datasets", params={"page_size": 1}).json()
    last = client.get("/datasets", params={"page_token": page["next_page_token"]}).json()
    assert [d["dataset_id"] for d in page["datasets"] + last["datasets"]] == sorted(ids)
    assert client.delete(f"/datasets/{ids[0]}").status_code == 204
    assert client.get(f"/datasets/{ids[0]}").status_code == 404
    assert client.post("/knn/fit", json={"data": ids[0]}).status_code == 404


def test_a_dataset_survives_a_restart_and_its_models_survive_it(serve):
    dataset = keep(serve(), data=FIRST + SECOND)
    client = serve()
    fields = {"n_clusters": 2, "ids": "key", "missing": "drop"}
    fit = client.post("/kmeans/fit", json={"data": dataset, **fields}).json()
    assert (fit["labels"], fit["ids"]) == ([1, None, 0, 0], list("abcd"))
    inline = client.post("/kmeans/fit", json={"data": FIRST + SECOND, **fields}).json()
    assert inline["model_id"] == fit["model_id"]
    client.delete(f"/datasets/{dataset}")
    reply = client.post(f"/models/{fit['model_id']}/predict", json={"query": [[29]]})
    assert reply.json()["predictions"] == [0]


def test_parts_act_as_one_table_and_are_kept_while_it_exists(serve):
    client = serve()
    parts = [keep(client, data=FIRST), keep(client, data=SECOND)]
    whole = keep(client, parts=parts)
    assert client.get(f"/datasets/{whole}").json()["blanks"] == {"size": 1, "kind": 1}
    for features in (["size"], ["size", "kind"]):
        fields = {"n_clusters": 2, "ids": "key", "missing": "mean", "scale": "standard"}
        joined, inline = (
            client.post("/kmeans/fit", json={"data": data, "features": features, **fields}).json()
            for data in (whole, FIRST + SECOND)
        )
        assert (joined["labels"], joined["ids"]) == (inline["labels"], list("abcd"))
        assert joined["inertia"] == pytest.approx(inline["inertia"], rel=1e-12)
    refusal = client.delete(f"/datasets/{parts[0]}")
    assert refusal.status_code == 409
    assert whole in refusal.json()["detail"]
    longer = keep(client, parts=[whole, parts[0]])
    assert client.delete(f"/datasets/{whole}").status_code == 204
    assert (
        client.post("/knn/fit", json={"data": longer, "missing": "mean"}).json()["n_samples"] == 6
    )


def test_a_part_with_a_stray_word_is_not_quietly_ignored(client):
    whole = keep(client, parts=[keep(client, data=[[1, 2]]), keep(client, data=[[3, "x"]])])
    assert 'row 1 is "x"' in client.post("/knn/fit", json={"data": whole}).json()["detail"]


def test_blobs_are_scikit_learns(client):
    blobs = {"n_samples": 40, "n_features": 3, "centers": 2, "random_state": 7}
    assert keep(client, blobs=blobs) == keep(client, data=make_blobs(**blobs)[0].tolist())
    labelled = keep(client, blobs={**blobs, "label_column": "blob"})
    reply = client.post("/knn/fit", json={"data": labelled, "target": "blob"})
    assert reply.json()["classes"] == ["blob_0", "blob_1"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({}, 422),
        ({"data": [[1]], "parts": ["iris"]}, 422),
        ({"parts": ["iris", "wine"]}, 422),
        ({"parts": ["iris", "d_0"]}, 404),
        ({"data": "train.csv"}, 404),
        ({"blobs": {"n_samples": [5, 5], "centers": 3}}, 422),
        ({"blobs": {"centers": [[1], [1, 2]]}}, 422),
        ({"blobs": {"n_samples": 2**31 - 1, "n_features": 1000}}, 413),
    ],
)
def test_refusals(client, body, status):
    assert client.post("/datasets", json=body).status_code == status


@pytest.mark.parametrize(
    ("name", "rows", "last"),
    [("iris", 150, "species"), ("wine", 178, "cultivar"), ("digits", 1797, "digit")],
)
def test_a_built_in_dataset_ends_in_a_text_class(client, name, rows, last):
    reply = client.get(f"/datasets/{name}").json()
    assert (reply["n_samples"], reply["columns"][-1], reply["kinds"][last]) == (rows, last, "text")
    assert client.delete(f"/datasets/{name}").status_code == 409


@pytest.mark.parametrize(
    ("name", "load", "digest"),
    [
        ("iris", load_iris, "e8eaac7f95ac502a9178ae227825807c"),
        ("wine", load_wine, "b5246f57c2b874d2cfee08be6a962aa0"),
        ("digits", load_digits, "006f9e5c142fa6403eb58a5471a0cd47"),
    ],
)
def test_a_built_in_dataset_is_scikit_learns_and_keeps_its_models_ids(name, load, digest):
    table, bunch = builtin_table(name), load()
    assert table.numbers.tolist() == bunch.data.tolist()
    assert table.column(table.names[-1]).codes.tolist() == bunch.target.tolist()
    assert table.digest == digest
