"""Adding rows to a stored model."""

import pytest

from tests.helpers import ok, post, refusal
from tests.samples import SHOPS


def test_a_knn_update_equals_one_fit_of_all_the_rows(client):
    more = [{"shop": "011", "sales": 5, "town": "Ayr"}, {"shop": "012", "sales": 7, "town": "Ely"}]
    sent = {"ids": "shop", "target": "town", "missing": "drop", "n_neighbors": 2}
    old = post(client, "/knn/fit", data=SHOPS, **sent)
    new = post(client, f"/models/{old['model_id']}/update", data=more)
    whole = post(client, "/knn/fit", data=SHOPS + more, **sent)
    assert (new["n_samples"], new["classes"]) == (5, ["Ayr", "Ely", "Wem"])
    asked = {"query": [[0], [5], [8]], "return_neighbors": True, "return_probabilities": True}
    found, expected = (
        post(client, "/knn/predict", model_id=model["model_id"], **asked) | {"model_id": None}
        for model in (new, whole)
    )
    assert found == expected


def test_rows_without_ids_join_rows_with_them(client):
    old = post(client, "/knn/fit", data=[[0]], n_neighbors=1)
    new = post(client, f"/models/{old['model_id']}/update", data=[[5]], ids=["five"])
    found = post(client, "/knn/predict", model_id=new["model_id"], query=[[4]], n_neighbors=2)
    assert found["neighbors"]["ids"] == [["five", None]]


@pytest.mark.parametrize(
    ("model", "fields", "cause"),
    [
        ("dbscan", {}, "only these can: knn"),
        ("knn", {}, "need `target`"),
        ("knn", {"target": [1]}, "same type"),
        ("knn", {"target": ["x"], "return_distances": True}, "takes no `return_distances`"),
        ("minibatch-kmeans", {"target": ["x"]}, "takes no `target`"),
        ("minibatch-kmeans", {"data": [[None, 1, 2, 3]], "missing": "drop"}, "none is left"),
    ],
)
def test_updates_that_are_refused(client, model, fields, cause):
    sent = {"data": [[1, 2, 3, 4]]} | fields
    assert cause in refusal(client, f"/models/example-{model}/update", **sent)


def send_csv(client, path, text, **fields):
    return client.post(path, data=fields, files={"data": ("rows.csv", text)})


@pytest.mark.parametrize(("name", "other"), [("2", "3b"), ("10", "01"), ("250.10", "V01")])
def test_a_file_that_lacks_the_classes_with_letters_still_has_the_models(client, name, other):
    fields = {"target": "y", "task": "classification", "n_neighbors": 1}
    model_id = ok(send_csv(client, "/knn/fit", f"v,y\n1,{name}\n9,{other}\n", **fields))["model_id"]
    scored = ok(send_csv(client, "/evaluate", f"v,y\n2,{name}\n", model_id=model_id))
    assert (scored["scores"]["accuracy"], scored["classes"]) == (1, sorted([name, other]))
    grown = ok(send_csv(client, f"/models/{model_id}/update", f"v,y\n2,{name}\n20,1\n"))
    assert grown["classes"] == sorted([name, other, "1"])
    found = post(client, f"/models/{grown['model_id']}/predict", query=[[2], [9], [20]])
    assert found["predictions"] == [name, other, "1"]
    pairs = f"p,y\n{name},{name}\n{name},{other}\n"
    scored = send_csv(client, "/evaluate", pairs, predictions="p", target="y", task=fields["task"])
    assert ok(scored)["scores"]["accuracy"] == 0.5
