"""Stored files as callers meet them: those of earlier versions, and damaged ones.

Each folder in `versions` is a store that one version wrote, with the answers it gave. A release
adds its own with `python -m tests.store.test_stored_files VERSION`, and changes no earlier one.
"""

import json
import shutil
import sys
from pathlib import Path

import pytest

from nearkin.algorithms.registry import ALGORITHMS
from tests.api.helpers import ok, post, problem

VERSIONS = Path(__file__).with_name("versions")
ROWS = [
    {"id": f"{n:03}", "x": n % 4 + 20 * (n % 2), "y": n / 8, "kind": "ab"[n % 2], "gap": n or None}
    for n in range(16)
]
QUERY = [row | {"x": row["x"] + 0.25} for row in ROWS[:3]]
FIELDS = {"ids": "id", "features": ["x", "y", "kind", "gap"], "missing": "mean", "scale": "minmax"}


def fit(client, name, data):
    own = {"target": [row["kind"] for row in ROWS]} if name == "knn" else {}
    if "n_clusters" in ALGORITHMS[name].params.model_fields:
        own["n_clusters"] = 2
    return post(client, f"/{name}/fit", data=data, **FIELDS, **own)


def answers(client, model_id):
    predicted = post(client, f"/models/{model_id}/predict", query=QUERY)
    described = ok(client.get(f"/models/{model_id}"))
    return [predicted["ids"], predicted["predictions"], described.get("sizes")]


@pytest.mark.parametrize("version", sorted(VERSIONS.glob("*/")), ids=lambda path: path.name)
def test_an_earlier_versions_store_gives_the_same_answers(serve, tmp_path, version):
    shutil.copytree(version, tmp_path / "store")
    client, expected = serve(), json.loads((version / "answers.json").read_text())
    for model_id, answer in expected["models"].items():
        assert answers(client, model_id) == answer
    stored, sent = (fit(client, "kmeans", data) for data in (expected["dataset"], ROWS))
    assert (stored["ids"], stored["centers"]) == (sent["ids"], sent["centers"])


def test_every_algorithm_has_a_stored_model(serve, tmp_path):
    for version in VERSIONS.glob("*/"):
        shutil.copytree(version, tmp_path / "store", dirs_exist_ok=True)
    assert {model["algorithm"] for model in ok(serve().get("/models"))["models"]} == set(ALGORITHMS)


def test_the_same_upload_and_fit_mend_damaged_files(serve, tmp_path):
    client = serve()
    dataset_id = post(client, "/datasets", data=ROWS)["dataset_id"]
    model_id = fit(client, "knn", dataset_id)["model_id"]
    before = answers(client, model_id)
    for path in (tmp_path / "store").rglob("*.safetensors"):
        path.write_bytes(path.read_bytes()[:-40] + bytes(40))
    for reply in (
        client.get(f"/models/{model_id}"),
        client.post("/kmeans/fit", json={"data": dataset_id}),
    ):
        assert problem(reply, 409)["code"] == "damaged_record"
    post(client, "/datasets", data=ROWS)
    assert not fit(client, "knn", dataset_id)["cached"]
    assert answers(serve(), model_id) == before


def write_store(folder):
    from tests.conftest import live_server

    with live_server(store=folder) as client:
        dataset_id = post(client, "/datasets", data=ROWS)["dataset_id"]
        ids = [fit(client, name, dataset_id)["model_id"] for name in ALGORITHMS]
        expected = {"dataset": dataset_id, "models": {id: answers(client, id) for id in ids}}
    (folder / "answers.json").write_text(json.dumps(expected) + "\n")
    (folder / "lock").unlink()
    shutil.rmtree(folder / "uses", ignore_errors=True)


if __name__ == "__main__":
    write_store(VERSIONS / sys.argv[1])
