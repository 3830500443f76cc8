import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from nearkin.services import inline
from tests.helpers import eventually, ok, post, refusal
from tests.samples import LINE

PEOPLE = [
    {"name": "0001", "height": 1, "kind": "small"},
    {"name": "0002", "height": None, "kind": "small"},
    {"name": "0003", "height": 9, "kind": "tall"},
    {"name": "0004", "height": 11, "kind": "tall"},
]


def knn(client, **fields):
    return post(client, "/knn/predict", **fields)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_votes_and_means_equal_scikit_learns(client, weights):
    random = np.random.default_rng(0)
    rows, query = random.normal(size=(200, 3)), random.normal(size=(50, 3))
    classes, amounts = random.integers(3, size=200), random.normal(size=200)
    sent = {"data": rows.tolist(), "query": query.tolist(), "weights": weights}
    reply = knn(
        client, **sent, target=classes.tolist(), return_probabilities=True, return_neighbors=True
    )
    oracle = KNeighborsClassifier(weights=weights).fit(rows, classes)
    distances, indices = oracle.kneighbors(query)
    assert reply["classes"] == [0, 1, 2]
    np.testing.assert_allclose(reply["probabilities"], oracle.predict_proba(query))
    np.testing.assert_allclose(reply["neighbors"]["distances"], distances)
    assert reply["neighbors"]["indices"] == indices.tolist()
    means = KNeighborsRegressor(weights=weights).fit(rows, amounts).predict(query)
    np.testing.assert_allclose(knn(client, **sent, target=amounts.tolist())["predictions"], means)


def test_one_call_stores_the_model_of_the_same_fit(client):
    model_id = knn(client, **LINE, query=[[8]])["model_id"]
    fitted = post(client, "/knn/fit", **LINE)
    assert (fitted["model_id"], fitted["cached"], fitted["classes"]) == (model_id, True, ["a", "b"])
    assert knn(client, model_id=model_id, query=[[8]])["predictions"] == ["b"]
    assert knn(client, model_id=model_id, query=[[8]], n_neighbors=3)["predictions"] == ["a"]
    again = post(
        client, f"/models/{model_id}/predict", query=[[8]], n_neighbors=3, weights="distance"
    )
    assert again["predictions"] == ["b"]


@pytest.mark.parametrize("target", [["x", "y"], [3, 7], [False, True], ["1", "2"]])
def test_classes_keep_their_type(client, target):
    found = knn(client, data=[[0], [9]], target=target, query=[[9], [0]], n_neighbors=1)
    assert [(type(p), p) for p in found["predictions"]] == [(type(t), t) for t in target[::-1]]


def test_a_rows_weight_is_its_vote(client):
    sent = LINE | {"n_neighbors": 3, "sample_weight": [1, 1, 6], "return_probabilities": True}
    reply = knn(client, **sent, query=[[0]])
    assert (reply["predictions"], reply["probabilities"]) == (["b"], [[0.25, 0.75]])


def test_a_model_with_no_target_finds_neighbours(client):
    reply = knn(client, data=[[0], [1], [9]], query=[[7]], n_neighbors=2)
    assert reply["predictions"] is None
    assert reply["neighbors"] == {"indices": [[2, 1]], "distances": [[2, 6]]}


def test_dropped_rows_keep_every_list_aligned(client):
    sent = {"data": PEOPLE, "target": "kind", "ids": "name", "missing": "drop", "n_neighbors": 1}
    query = [{"name": "q1", "height": None}, {"name": "q2", "height": 12}]
    sent |= {"query": query, "return_neighbors": True, "return_probabilities": True}
    reply = knn(client, **sent)
    assert (reply["ids"], reply["predictions"]) == (["q1", "q2"], [None, "tall"])
    assert reply["probabilities"] == [None, [0, 1]]
    assert reply["neighbors"] == {
        "indices": [None, [3]],
        "distances": [None, [1]],
        "ids": [None, ["0004"]],
        "targets": [None, ["tall"]],
        "weights": [None, [1]],
    }
    table = client.post(
        "/knn/predict", json=sent | {"keep": ["height"]}, headers={"Accept": "text/csv"}
    )
    assert table.text.splitlines() == [
        "name,height,prediction,probability_small,probability_tall,neighbor_1,distance_1,target_1,weight_1",
        "q1,,,,,,,,",
        "q2,12,tall,0,1,0004,1,tall,1",
    ]
    assert table.headers["Nearkin-Model-Id"] == reply["model_id"]
    assert knn(client, **sent | {"query": query[:1]})["predictions"] == [None]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "either `data`"),
        (LINE | {"model_id": "example-knn"}, "either `data`"),
        ({"model_id": "example-knn", "metric": "cosine"}, "`metric` was settled"),
        ({"model_id": "example-knn", "n_neighbors": "auto"}, "is a number"),
        ({"model_id": "example-knn", "n_neighbors": 2**31 - 1}, "only 150 training rows"),
        ({"model_id": "example-dbscan"}, "a dbscan model"),
        ({"data": "iris", "return_probabilities": True}, "needs a model with classes"),
    ],
)
def test_a_request_that_cannot_be_meant_is_refused(client, fields, cause):
    assert cause in refusal(client, "/knn/predict", query=[[1, 2, 3, 4]], **fields)


def test_a_clustering_takes_no_knn_fields(client):
    path = "/models/example-dbscan/predict"
    assert "is for k-NN" in refusal(client, path, query="iris", return_neighbors=True)


def test_transform_measures_in_scaled_units_to_centres_in_the_callers(client):
    fitted = post(client, "/dbscan/fit", data="iris", scale="minmax", eps=0.2)
    reply = post(client, f"/models/{fitted['model_id']}/transform", query="iris")
    rows = load_iris().data
    gaps = (rows[:, None] - np.array(fitted["centers"])) / np.ptp(rows, axis=0)
    np.testing.assert_allclose(reply["center_distances"], np.linalg.norm(gaps, axis=2))
    assert "no centres" in refusal(client, "/models/example-knn/transform", query="iris")


def test_tiny_predictions_come_to_need_no_worker(serve, monkeypatch):
    monkeypatch.setattr(inline, "_MOST_SECONDS", 60)
    client = serve()
    model_id = post(client, "/knn/fit", **LINE)["model_id"]
    expected = knn(client, model_id=model_id, query=[[8]])
    executor, used = client.app.state.scheduler, []
    submit = executor.submit
    monkeypatch.setattr(executor, "submit", lambda *work: used.append(work) or submit(*work))

    def answered_at_once():
        used.clear()
        assert knn(client, model_id=model_id, query=[[8]]) == expected
        assert ok(client.post(f"/models/{model_id}/predict", json={"query": [[8]]})) == expected
        return not used

    eventually(answered_at_once)
    knn(client, model_id=model_id, query=[[8]] * 100)
    assert used
    assert client.delete(f"/models/{model_id}").status_code == 204
    refusal(client, "/knn/predict", 404, model_id=model_id, query=[[8]])


@pytest.mark.parametrize("field", ["data", "query"])
@pytest.mark.parametrize("cell", [None, "x", 0])
def test_a_bad_row_is_named_with_its_table(client, field, cell):
    tables = {"data": [[1], [2], [3]], "query": [[1]], field: [[1], [2], [cell]]}
    detail = refusal(client, "/knn/predict", **tables, metric="cosine", n_neighbors=1)
    assert detail.startswith(f"`{field}`: ")
    assert "row 2" in detail.lower()


def test_a_forgotten_target_is_pointed_out(client):
    reply = post(client, "/knn/predict", data="iris", query=[[5, 3, 1, 0]])
    assert reply["predictions"] is None
    assert "No `target`" in reply["notes"][-1]


def test_a_query_is_scaled_by_the_training_rows(client):
    sent = {"data": [[0, 0], [10, 100]], "scale": "minmax", "n_neighbors": 2}
    found = knn(client, **sent, query=[[20, 100]])["neighbors"]
    assert found == {"indices": [[1, 0]], "distances": [[1, pytest.approx(5**0.5)]]}


def test_columns_are_matched_by_name(client):
    sent = {"data": [{"w": 1, "h": 9}, {"w": 9, "h": 1}], "target": ["tall", "wide"]}
    assert knn(client, **sent, n_neighbors=1, query=[{"h": 8, "w": 2}])["predictions"] == ["tall"]
