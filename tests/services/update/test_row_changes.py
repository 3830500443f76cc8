"""What `remove` and `replace` do with each kind of id and of model."""

import numpy as np
import pytest

from nearkin.models import segment
from nearkin.models.versions import with_sample
from nearkin.store.models import load_model
from tests.helpers import ok, outcome, post, problem
from tests.learnable_tables import graded, houses

LINE = {"data": [[0], [1], [2], [9]], "target": list("aabc"), "ids": list("wxyz"), "n_neighbors": 1}


@pytest.fixture(autouse=True, params=[1, 2**15], ids=["segments", "one-piece"])
def _layout(request, monkeypatch):
    monkeypatch.setattr(segment, "_SMALL", request.param)


@pytest.fixture
def client(serve):
    return serve()


def fit(client, **fields):
    return post(client, "/knn/fit", **LINE | fields)


def update(client, model, **fields):
    return post(client, f"/models/{model['model_id']}/update", **fields)


def ids_of(client, model):
    """All the model's ids, from left to right."""
    asked = {"query": [[-99]], "n_neighbors": model["n_samples"], "return_neighbors": True}
    return post(client, f"/models/{model['model_id']}/predict", **asked)["neighbors"]["ids"][0]


def test_the_old_model_keeps_its_rows_and_the_new_one_loses_a_class(client):
    new = update(client, old := fit(client), remove=["z", "w"])
    assert (ids_of(client, old), ids_of(client, new)) == (list("wxyz"), list("xy"))
    assert (new["classes"], new["notes"], new["cached"]) == (["a", "b"], [], False)
    assert update(client, old, remove=["z", "w"]) == new | {"cached": True}


def test_sending_a_change_twice_does_no_harm(client):
    sent = {"remove": ["w"], "data": [[5]], "target": ["c"], "ids": ["x"], "replace": True}
    twice = update(client, once := update(client, fit(client), **sent), **sent)
    assert ids_of(client, once) == ids_of(client, twice) == list("yxz")
    assert twice["notes"] == ['Skipped 1 id of `remove` that no row has: "w".']


def test_rows_may_share_an_id_and_then_go_together(client):
    both = update(client, fit(client), data=[[3], [4]], target=["a", "a"], ids=["x", "x"])
    assert ids_of(client, both) == list("wxyxxz")
    assert "send `replace`: true" in both["notes"][0]
    anew = update(client, both, remove=["x"], data=[[10], [11]], target=["a", "a"], ids=["x", "x"])
    assert (ids_of(client, anew), anew["notes"]) == (list("wyzxx"), [])


@pytest.mark.parametrize(
    ("ids", "remove", "left"),
    [
        ([7, 8, 9, 10], ["7", 8.0, "09"], [9, 10]),
        (["7", "007", "b", "B"], [7, "b"], ["007", "B"]),
        ([2**60, 2**60 + 1, 1, 2], [2**60 + 1, 1], [2**60, 2]),
        (["a", None, "NA", "d"], ["", "NA"], ["a", None, "d"]),
    ],
)
def test_ids_are_equal_if_they_are_spelt_alike(client, ids, remove, left):
    assert ids_of(client, update(client, fit(client, ids=ids), remove=remove)) == left


def test_files_forms_and_jobs(client):
    table = "sku,x,kind\n007,0,a\n12,1,a\nNA,2,b\nB-1,9,b\n"
    fields = {"ids": "sku", "target": "kind", "n_neighbors": 1}
    old = ok(client.post("/knn/fit", data=fields, files={"data": ("a.csv", table)}))
    path, csv = f"/models/{old['model_id']}/update", {"Content-Type": "text/csv"}
    batch, sent = "sku,x,kind\n12,20,b\n", {"remove": ["007", "NA"], "replace": "true"}
    job = client.post(path, params=sent | {"async": "true"}, content=batch, headers=csv)
    replies = [
        client.post(path, data=sent, files={"data": ("b.csv", batch)}),
        client.post(path, params=sent, content=batch, headers=csv),
        outcome(client, job.headers["location"]),
    ]
    assert [ids_of(client, ok(reply)) for reply in replies] == [["B-1", "12"]] * 3
    removal = ok(client.post(path, files={"remove": (None, "12")}))
    assert ids_of(client, removal) == ["007", "NA", "B-1"]


@pytest.mark.parametrize("id", ["+4420", "1.10", "12E3", "10%"])
def test_a_file_keeps_the_spelling_of_ids_that_look_like_numbers(client, id):
    files = {"data": ("a.csv", f"sku,x\n{id},0\nB-1,9\n")}
    old = ok(client.post("/knn/fit", data={"ids": "sku", "n_neighbors": 1}, files=files))
    files = {"data": ("b.csv", f"sku,x\n{id},20\n")}
    new = ok(client.post(f"/models/{old['model_id']}/update?replace=true", files=files))
    assert ids_of(client, new) == ["B-1", id]
    sent = {"files": {"query": files["data"]}, "data": {"exclude_self": True}}
    for path in f"/models/{new['model_id']}/predict", f"/knn/predict?model_id={new['model_id']}":
        found = ok(client.post(path, **sent))
        assert (found["ids"], found["neighbors"]["ids"]) == ([id], [["B-1"]])


@pytest.mark.parametrize(
    ("fitted", "sent", "code", "cause"),
    [
        ({}, {}, "invalid_input", "`data`, or ids in `remove`"),
        ({}, {"remove": ["w"], "ids": ["w"]}, "invalid_input", "`ids` is about new rows"),
        ({}, {"remove": list("wxyz")}, "too_few_rows", "leave 0 training rows"),
        ({"n_neighbors": 4}, {"remove": ["w"]}, "too_few_rows", "`n_neighbors` is 4"),
        ({"ids": None}, {"remove": [0]}, "no_ids", "a model with ids"),
        ({}, {"data": [[1]], "target": ["a"], "replace": True}, "no_ids", "the new rows' ids"),
        (
            {},
            {"data": [[1], [2]], "target": ["a", "a"], "ids": ["w", "w"], "replace": True},
            "duplicate_ids",
            'several new rows have "w"',
        ),
    ],
)
def test_changes_that_are_refused(client, fitted, sent, code, cause):
    path = f"/models/{fit(client, **fitted)['model_id']}/update"
    refused = problem(client.post(path, json=sent), 422)
    assert (refused["code"], cause in refused["detail"]) == (code, True)


def test_all_rows_can_be_replaced_at_once(client):
    new = update(client, fit(client), remove=list("wxyz"), data=[[1]], target=["d"], ids=["v"])
    assert (ids_of(client, new), new["classes"]) == (["v"], ["d"])


def test_a_clustering_removes_nothing(client):
    refused = problem(client.post("/models/example-birch/update", json={"remove": [1]}), 422)
    assert (refused["code"], "keeps no rows" in refused["detail"]) == ("not_updatable", True)


def test_scores_come_from_the_rows_that_remain(client):
    rows = {"data": [[n] for n in range(40)], "target": ["a", "b"] * 20}
    new = update(client, fit(client, **rows, ids=list(range(40))), remove=[0, 2])
    scored = post(client, "/evaluate", model_id=new["model_id"], **rows)
    assert scored["scores"]["accuracy"] == 38 / 40


@pytest.mark.parametrize("learns", [True, False])
def test_a_picture_shows_just_the_rows_that_remain(client, monkeypatch, learns):
    monkeypatch.setattr("nearkin.models.sample.SIZE", 200)
    table, more = houses(300), houses(3, seed=1)
    fields = {"target": "price", "ids": list(range(300))} | ({} if learns else {"scale": "none"})
    old = post(client, "/knn/fit", data=table, **fields)
    for sent in ({"remove": list(range(0, 300, 10))}, {"data": more, "remove": list(range(150))}):
        old = update(client, old, **sent)
        left = dict(zip(table["area"] + more["area"], table["price"] + more["price"], strict=True))
        sample = with_sample(load_model(client.app.state.store, old["model_id"])).sample
        assert [left[area] for area in sample.rows[:, 0]] == sample.target.values.tolist()
        assert {table["area"][row] for row in sent["remove"]}.isdisjoint(sample.rows[:, 0])
        assert client.get(f"/models/{old['model_id']}/plot").status_code == 200
    assert set(more["area"]) <= set(sample.rows[:, 0])


def test_a_learnt_model_may_lose_all_the_rows_that_it_could_show(client, monkeypatch):
    monkeypatch.setattr("nearkin.models.sample.SIZE", 200)
    old = post(client, "/knn/fit", data=graded(300), target="grade", ids=list(range(300)))
    shown = load_model(client.app.state.store, old["model_id"]).sample.numbers.tolist()
    for removed, status in ((shown[1:], 200), (shown, 422)):
        new = update(client, old, remove=removed)
        assert client.get(f"/models/{new['model_id']}/plot").status_code == status


def test_a_learnt_model_no_longer_predicts_a_class_that_has_gone(client):
    table = graded(400)
    old = post(client, "/knn/fit", data=table, target="grade", ids=list(range(400)))
    low = np.equal(table["grade"], "low")
    new = update(client, old, remove=np.flatnonzero(low).tolist())
    reply = post(
        client, f"/models/{new['model_id']}/predict", query=table, return_probabilities=True
    )
    assert (reply["classes"], new["notes"]) == (["mid", "top"], [])
    assert np.equal(reply["predictions"], table["grade"])[~low].mean() > 0.95


def test_a_learnt_model_answers_as_before_when_rows_replace_themselves(client):
    table = houses(400) | {"id": list(range(400))}
    old = post(client, "/knn/fit", data=table, target="price", ids="id")
    new = update(client, old, data={name: cells[:9] for name, cells in table.items()}, replace=True)
    asked = {"query": houses(50, seed=1), "quantiles": [0.1, 0.9]}
    before, after = (post(client, f"/models/{m['model_id']}/predict", **asked) for m in (old, new))
    for name in ("predictions", "quantiles"):
        assert np.array(after[name]) == pytest.approx(np.array(before[name]), rel=1e-12)
