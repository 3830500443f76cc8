"""A new algorithm's own per-row output reaches every kind of reply with no further code."""

import os
import subprocess
import sys

import httpx
import pytest

from tests.helpers import ok, post, refusal

ROWS = [{"id": "a", "x": 1}, {"id": "b", "x": None}, {"id": "c", "x": 2}, {"id": "d", "x": 9}]
FIT = {"data": ROWS, "ids": "id", "missing": "drop"}
MARGINS = [-3, None, -2, 5]
CSV = {"Accept": "text/csv"}


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    with subprocess.Popen(
        [sys.executable, "-m", "tests.algorithms.toy", tmp_path_factory.mktemp("toy")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        text=True,
    ) as server:
        url = server.stdout.readline().strip()
        with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
            yield client


@pytest.fixture(scope="module")
def model(toy):
    return f"/models/{post(toy, '/split/fit', **FIT)['model_id']}"


def test_it_is_in_the_fit_on_request(toy):
    assert "margins" not in post(toy, "/split/fit", **FIT)
    assert post(toy, "/split/fit", **FIT, return_margins=True)["margins"] == MARGINS
    text = toy.post("/split/fit", json=FIT | {"return_margins": True}, headers=CSV).text
    assert text == "id,label,margin\na,0,-3\nb,,\nc,0,-2\nd,1,5\n"


def test_it_is_in_the_pages_of_labels(toy, model):
    assert "margins" not in ok(toy.get(f"{model}/labels"))
    page = f"{model}/labels?return_margins=true&offset=1&limit=2"
    assert ok(toy.get(page))["margins"] == MARGINS[1:3]
    assert toy.get(page, headers=CSV).text == "id,label,margin\nb,,\nc,0,-2\n"


def test_it_is_in_predictions_of_that_algorithm_alone(toy, model):
    assert post(toy, f"{model}/predict", query=ROWS, return_margins=True)["margins"] == MARGINS
    path = "/models/example-knn/predict"
    assert "is for split" in refusal(toy, path, query="iris", return_margins=True)


def test_it_is_in_the_pages_that_dask_writes(toy, model):
    parts = [post(toy, "/datasets", data=rows)["dataset_id"] for rows in (ROWS[:3], ROWS[3:])]
    query = post(toy, "/datasets", parts=parts)["dataset_id"]
    url = post(toy, f"{model}/predict", query=query, return_margins=True)["result_url"]
    assert ok(toy.get(url))["margins"] == MARGINS
    text = toy.get(url, params={"offset": 2}, headers=CSV).text
    assert text == "id,prediction,distance,margin\nc,0,2,-2\nd,1,5,5\n"


def test_it_is_in_the_openapi_document(toy):
    schemas = ok(toy.get("/openapi.json"))["components"]["schemas"]
    for name in ("SplitReply", "PredictReply", "LabelsReply"):
        assert schemas[name]["properties"]["margins"]["description"] == "How far above the mean."
