"""Every way to ask for a profile."""

import io

import numpy as np
import pandas as pd
import pytest

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.api.openapi.profile_schemas import ProfileReply
from nearkin.base.clustering import ClusteringAlgorithm
from nearkin.preprocessing.preparation import Preparation
from tests.helpers import ok, outcome, post, problem, refusal
from tests.profiles.helpers import FIT, customers, fitted, send, traits

CLUSTERINGS = [name for name, each in ALGORITHMS.items() if isinstance(each, ClusteringAlgorithm)]


@pytest.mark.parametrize("name", [*CLUSTERINGS, "auto"])
def test_every_clustering_gives_the_same_profile_at_its_fit_and_later(client, name):
    example = ALGORITHMS[name].example if name in ALGORITHMS else {"data": "iris"}
    plain = post(client, f"/{name}/fit", **example)
    reply = post(client, f"/{name}/fit", **example, return_profile=True)
    assert "profile" not in plain
    assert (reply["model_id"], reply["cached"]) == (plain["model_id"], True)
    assert [c["size"] for c in reply["profile"] if c["cluster"] >= 0] == reply["sizes"]
    later = post(client, f"/models/{reply['model_id']}/profile", data=example["data"])
    assert later["profile"] == reply["profile"]
    assert not any("predicted" in note for note in later["notes"])
    ProfileReply.model_validate(later)


def test_a_fit_that_stores_nothing_and_gives_no_labels(client):
    frame, _ = customers()
    unstored = fitted(client, frame, store=False, return_labels=False, **FIT)
    assert unstored["profile"] == fitted(client, frame, **FIT)["profile"]
    assert "labels" not in unstored


def test_the_rows_of_the_fit_keep_their_labels_even_with_new_columns(client):
    frame = pd.DataFrame({"x": [0] * 30 + [10] * 10})  # equal rows that only a fit can part
    fit = fitted(client, frame, n_clusters=2, max_size=20)
    path = f"/models/{fit['model_id']}/profile"
    same = ok(send(client, path, frame.assign(left=np.array(fit["labels"]) == 1)))
    assert [cluster["size"] for cluster in same["profile"]] == [20, 20]
    assert traits(same["profile"][1])["left"]["value"] == 1
    shuffled = ok(send(client, path, frame[::-1]))
    assert "predicted" in shuffled["notes"][0]
    assert [cluster["size"] for cluster in shuffled["profile"]] != [20, 20]


def test_one_edited_row_of_a_large_table_is_noticed(client):
    frame = pd.DataFrame({"x": np.arange(30_000) % 2 * 10 + np.linspace(0, 1, 30_000)})
    path = f"/models/{fitted(client, frame, n_clusters=2)['model_id']}/profile"
    assert ok(send(client, path, frame))["notes"] == []
    frame.loc[1, "x"] = 0
    assert [each["size"] for each in ok(send(client, path, frame))["profile"]] == [15_001, 14_999]


@pytest.mark.parametrize("scale", ["none", "minmax", "standard", "robust"])
@pytest.mark.parametrize("missing", ["drop", "mean", "median"])
def test_the_rows_of_the_fit_are_recognised_under_any_preparation(client, scale, missing):
    frame, _ = customers()
    frame["vector"] = [str([row / 7, 0.1, row % 3]) for row in range(len(frame))]
    fields = {"scale": scale, "missing": missing, "include": "status,region,joined,age,savings"}
    fit = fitted(client, frame, n_clusters=3, feature_weights='{"age": 0.3}', **fields)
    later = ok(send(client, f"/models/{fit['model_id']}/profile", frame))
    assert not any("predicted" in note for note in later["notes"])


def test_new_rows_are_predicted_and_a_cluster_without_any_is_left_out(client):
    frame = customers()[0].assign(w=2)
    model = fitted(client, frame, ids="customer_id", sample_weight="w", **FIT)["model_id"]
    new, truth = customers(seed=1)
    new = new[truth != 1].assign(w=3).rename(columns=str.upper)
    profile = ok(send(client, f"/models/{model}/profile", new))["profile"]
    found = [(each["cluster"], each["size"], each["weight"]) for each in profile]
    assert found == [(0, 240, 720), (2, 100, 300)]
    assert profile[0]["typical_ids"] == new.CUSTOMER_ID.iloc[profile[0]["typical_rows"]].tolist()
    one = ok(send(client, f"/models/{model}/profile", new[:1].drop(columns="W")))
    assert [(each["size"], each["share"]) for each in one["profile"]] == [(1, 1)]
    assert 'lack the fit\'s weights, "w"' in one["notes"][1]


def test_numbers_with_gaps(client):
    frame, truth = customers()
    first = fitted(client, frame, ids="customer_id", **FIT)["model_id"]
    fields = {**FIT, "n_clusters": 2, "previous": first, "ids": "customer_id"}
    reply = fitted(client, frame[truth != 1], **fields)
    assert [cluster["cluster"] for cluster in reply["profile"]] == [0, 2]
    later = ok(send(client, f"/models/{reply['model_id']}/profile", frame[truth == 2]))
    assert [cluster["cluster"] for cluster in later["profile"]] == [2]


def test_csv_has_a_line_for_each_cluster(client):
    frame, _ = customers()
    frame = frame.rename(columns={"has_car": "size", "status": "=status"})
    reply = fitted(client, frame, **FIT)
    at_fit = send(client, "/kmeans/fit", frame, "text/csv", return_profile=True, **FIT)
    later = send(client, f"/models/{reply['model_id']}/profile", frame, "text/csv")
    assert at_fit.text == later.text
    table, groups = pd.read_csv(io.StringIO(later.text)), frame.groupby(np.array(reply["labels"]))
    assert table["summary"].tolist() == [cluster["summary"] for cluster in reply["profile"]]
    assert table["size"].tolist() == reply["sizes"]
    assert np.allclose(table["input_size"], groups["size"].mean())
    assert np.allclose(table["age"], groups.age.mean())
    assert np.allclose(table["age overall"], frame.age.mean())
    assert np.allclose(
        table["'=status: single"], groups["=status"].agg(lambda s: s.eq("single").mean())
    )


def test_a_job_and_the_read_key(serve):
    client = serve(api_key="w" * 24, read_key="r" * 24)
    client.headers["authorization"] = f"Bearer {'w' * 24}"
    model = post(client, "/kmeans/fit", data="iris", n_clusters=3)["model_id"]
    path, html = f"/models/{model}/profile", {"accept": "text/html"}
    job = client.post(f"{path}?async=true", json={"data": "iris"}, headers=html)
    page = outcome(client, job.headers["location"])
    client.headers["authorization"] = f"Bearer {'r' * 24}"
    direct = client.post(path, json={"data": "iris"}, headers=html)
    assert page.text == direct.text
    assert page.headers["content-security-policy"] == direct.headers["content-security-policy"]


def test_refusals(client):
    assert "no clusters" in refusal(client, "/models/example-knn/profile", data="iris")
    assert "return_profile" in refusal(client, "/knn/fit", data="iris", return_profile=True)
    path = "/models/example-kmeans/profile"
    assert "The model needs" in refusal(client, path, data="wine")
    assert "none is left" in refusal(client, path, data=[[1, 2, 3, None]], missing="drop")
    problem(client.post("/knn/fit", json={"data": "iris"}, headers={"accept": "text/html"}), 406)


def test_a_browser_gets_the_report_and_older_java_its_json(client):
    def type_for(accept):
        reply = client.post("/kmeans/fit", json={"data": "iris"}, headers={"accept": accept})
        return reply.headers["content-type"].partition(";")[0]

    assert type_for("text/html,application/xml;q=0.9,*/*;q=0.8") == "text/html"
    assert type_for("text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2") == "application/json"


def test_a_fit_is_profiled_on_the_rows_that_it_has_prepared(serve, monkeypatch):
    client, (frame, _), applied, apply = serve(), customers(), [], Preparation.apply
    monkeypatch.setattr(Preparation, "apply", lambda *a, **k: applied.append(1) or apply(*a, **k))
    frame.loc[::7, "income"] = None
    fresh = fitted(client, frame, missing="drop", **FIT)
    assert not applied
    again = fitted(client, frame, missing="drop", **FIT)
    assert (again["cached"], len(applied)) == (True, 1)
    assert again["profile"] == fresh["profile"]
