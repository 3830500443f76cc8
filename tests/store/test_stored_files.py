"""Stored files as callers meet them: those of earlier versions, and damaged ones.

Each folder in `versions` is a store that one release wrote, with the replies that it gave.
"""

import json
import re
import shutil

import pytest

from nearkin.algorithms.registry import ALGORITHMS
from tests.helpers import ok, post, problem
from tests.store.recording import QUERY, ROWS, VERSIONS, fit, reply_to

LAST_DIGITS = re.compile(r"(?<=\.\d{7})\d+")


def is_within(recorded, reply):
    """A later version may add fields or last columns, and another processor may round otherwise."""
    if isinstance(recorded, dict):
        return all(name in reply and is_within(recorded[name], reply[name]) for name in recorded)
    if isinstance(recorded, list):
        return len(recorded) == len(reply) and all(map(is_within, recorded, reply))
    if isinstance(recorded, str):
        old, new = (LAST_DIGITS.sub("", text).splitlines() for text in (recorded, reply))
        return len(old) == len(new) and all(
            f"{line},".startswith(f"{start},") for start, line in zip(old, new, strict=True)
        )
    return reply == (pytest.approx(recorded, 1e-12) if isinstance(recorded, float) else recorded)


@pytest.mark.parametrize("version", sorted(VERSIONS.glob("*/")), ids=lambda path: path.name)
def test_an_earlier_versions_store_gives_the_same_replies(serve, tmp_path, version):
    shutil.copytree(version, tmp_path / "store")
    client = serve()
    for line in (version / "replies.jsonl").read_text().splitlines():
        recorded = json.loads(line)
        reply = reply_to(client, recorded["call"])
        assert is_within(recorded["reply"], reply), (recorded, reply)


def test_an_earlier_versions_dataset_fits_as_its_rows_do(serve, tmp_path):
    shutil.copytree(VERSIONS / "0.1.1", tmp_path / "store")
    client = serve()
    whole = [each for each in ok(client.get("/datasets"))["datasets"] if each["n_samples"] == 24]
    assert len(whole) == 2
    sent = fit(client, "kmeans", ROWS, missing="drop", store=False)
    for dataset in whole:
        assert fit(client, "kmeans", dataset["dataset_id"], missing="drop", store=False) == sent


def test_every_algorithm_has_a_stored_model(serve, tmp_path):
    for version in VERSIONS.glob("*/"):
        shutil.copytree(version, tmp_path / "store", dirs_exist_ok=True)
    assert {model["algorithm"] for model in ok(serve().get("/models"))["models"]} == set(ALGORITHMS)


def test_the_same_upload_and_fit_mend_damaged_files(serve, tmp_path):
    client = serve()
    dataset_id = post(client, "/datasets", data=ROWS)["dataset_id"]
    model_id = fit(client, "knn", dataset_id, missing="mean")["model_id"]
    before = post(client, f"/models/{model_id}/predict", query=QUERY)
    for path in (tmp_path / "store").rglob("*.safetensors"):
        path.write_bytes(path.read_bytes()[:-40] + bytes(40))
    for reply in (
        client.get(f"/models/{model_id}"),
        client.post("/kmeans/fit", json={"data": dataset_id}),
    ):
        assert problem(reply, 409)["code"] == "damaged_record"
    post(client, "/datasets", data=ROWS)
    assert not fit(client, "knn", dataset_id, missing="mean")["cached"]
    assert post(serve(), f"/models/{model_id}/predict", query=QUERY) == before
