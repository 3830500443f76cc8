import csv
import json
import os
import subprocess
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "clients/curl"


@pytest.fixture
def run(serve, tmp_path):
    own = {"NEARKIN_URL": str(serve(api_key="k").base_url), "NEARKIN_API_KEY": "k", "no_proxy": "*"}
    return lambda name, *arguments: subprocess.check_output(
        [SCRIPTS / name, *arguments], env=os.environ | own, cwd=tmp_path, encoding="utf-8-sig"
    ).splitlines()


def test_classify_iris(run):
    prediction, evaluation = map(json.loads, run("classify-iris.sh"))
    assert prediction["predictions"] == ["setosa", "virginica"]
    assert evaluation["scores"]["accuracy"] > 0.9


def test_customer_segments(run):
    found = list(csv.DictReader(run("customer-segments.sh")))
    given = list(csv.DictReader((SCRIPTS / "data/customers.csv").read_text().splitlines()))
    assert [row["customer_id"] for row in found] == [row["customer_id"] for row in given]
    age_groups = [(int(row["age"]) > 33) + (int(row["age"]) > 52) for row in given]
    labels = [row["label"] for row in found]
    assert len(set(zip(labels, age_groups, strict=True))) == len(set(labels)) == 3


def test_gps_hot_spots(run):
    (fit,) = map(json.loads, run("gps-hot-spots.sh"))
    assert (fit["sizes"], fit["n_noise"]) == ([14, 11, 8], 7)
    assert fit["centers"][0] == pytest.approx([52.5251, 13.3694], abs=0.001)


def test_label_embeddings(run):
    found = [row["prediction"] for row in csv.DictReader(run("label-embeddings.sh"))]
    assert found == ["returns", "billing", "delivery", "billing"]


def test_a_refusal_is_printed_and_fails_the_script(run, tmp_path):
    (tmp_path / "my file.csv").write_text("a,b\n1,2\n")
    with pytest.raises(subprocess.CalledProcessError) as failure:
        run("customer-segments.sh", "my file.csv", "unknown")
    assert "unknown" in json.loads(failure.value.output)["detail"]
