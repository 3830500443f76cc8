import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import load_iris

from tests.helpers import ok, post, refusal

IRIS = load_iris().data
LINE = [[0], [1], [10], [11], [-50], [60]]


def evaluate(client, **fields):
    return post(client, "/evaluate", **fields)


def test_textbook_kmeans_by_labels_and_by_model(client):
    fit = post(client, "/kmeans/fit", data="iris", n_clusters=3, scale="minmax")
    by_labels = evaluate(
        client, data="iris", labels=fit["labels"], scale="minmax", target="species"
    )
    rows = (IRIS - IRIS.min(axis=0)) / np.ptp(IRIS, axis=0)
    right = {
        "inertia": 6.982216,
        "silhouette": 0.504769,
        "ari": 0.716342,
        "ami": 0.738655,
        "v_measure": 0.741912,
        "davies_bouldin": metrics.davies_bouldin_score(rows, fit["labels"]),
        "calinski_harabasz": metrics.calinski_harabasz_score(rows, fit["labels"]),
        "noise_fraction": 0,
    }

    assert {name: by_labels["scores"][name] for name in right} == pytest.approx(right, abs=1e-6)
    by_model = evaluate(client, data="iris", model_id=fit["model_id"], target="species")
    assert (by_model["scores"], by_model["columns"]) == (by_labels["scores"], by_labels["columns"])


@pytest.mark.parametrize(("noise", "right"), [("ignore", 0.780904), ("cluster", 0.348368)])
def test_textbook_dbscan(client, noise, right):
    fit = post(client, "/dbscan/fit", data="iris", eps=0.46, min_samples=11)
    scores = evaluate(client, data="iris", model_id=fit["model_id"], noise=noise)["scores"]
    assert scores["silhouette"] == pytest.approx(right, abs=1e-6)
    assert scores["noise_fraction"] == 64 / 150


def test_a_large_offset_costs_nothing(client):
    data = [[1700000000 + step] for step in (0, 1, 2, 10, 11, 12)]
    scores = evaluate(client, data=data, labels=[0, 0, 0, 1, 1, 1])["scores"]
    assert (scores["inertia"], scores["silhouette"]) == (4, pytest.approx(857 / 990, rel=1e-14))


@pytest.mark.parametrize("labels", [[0, 0, 1, 1, -1, -1], ["b", "b", "a", "a", "-1", "-1"]])
def test_noise_is_left_out_but_is_one_cluster_against_a_target(client, labels):
    reply = evaluate(client, data=LINE, labels=labels, target=list("xxyyzz"), return_samples=True)
    assert reply["scores"]["silhouette"] == pytest.approx(359 / 399)
    assert reply["scores"]["ari"] == 1
    assert reply["silhouette_samples"] == pytest.approx(
        [19 / 21, 17 / 19, 17 / 19, 19 / 21, None, None]
    )


@pytest.mark.parametrize(
    ("labels", "reason"),
    [([0, 0, 0, 0, -1, -1], "one cluster"), ([-1] * 6, "noise"), ([*range(6)], "one row")],
)
def test_an_undefined_score_is_null_with_a_note(client, labels, reason):
    reply = evaluate(client, data=LINE, labels=labels)
    assert reply["scores"]["silhouette"] is reply["scores"]["davies_bouldin"] is None
    assert reason in reply["notes"][-1]


def test_the_labels_of_a_fit_that_dropped_rows_stay_aligned(client):
    data = [[0], [None], [1], [10], [11]]
    labels = post(client, "/kmeans/fit", data=data, n_clusters=2, missing="drop")["labels"]
    reply = evaluate(client, data=data, labels=labels, missing="drop", return_samples=True)
    assert reply["silhouette_samples"] == pytest.approx([19 / 21, None, 17 / 19, 17 / 19, 19 / 21])


def test_a_sampled_row_is_measured_against_all_rows(client):
    labels = load_iris().target
    fields = {"labels": labels.tolist(), "metric": "cosine", "return_samples": True}
    reply = evaluate(client, data="iris", sample_size=40, **fields)
    values = np.array(reply["silhouette_samples"], float)
    sampled, right = ~np.isnan(values), metrics.silhouette_samples(IRIS, labels, metric="cosine")

    assert sampled.sum() == 40
    assert values[sampled] == pytest.approx(right[sampled])
    assert reply["scores"]["silhouette"] == pytest.approx(right[sampled].mean())
    assert "sample of 40 rows" in reply["notes"][-1]


@pytest.mark.parametrize(("rows", "sampled"), [(50_000, False), (50_001, True)])
def test_the_silhouette_is_exact_up_to_the_limit(client, rows, sampled):
    labels = np.arange(rows) % 2
    reply = evaluate(client, data=labels[:, None].tolist(), labels=labels.tolist())
    assert reply["scores"]["silhouette"] == 1
    assert any("sample" in note for note in reply["notes"]) == sampled


def test_haversine_inertia_is_in_metres_across_the_date_line(client):
    data = [[0, 179.5], [0, -179.5], [40, 0], [40, 0]]
    scores = evaluate(client, data=data, labels=[0, 0, 1, 1], metric="haversine")["scores"]
    assert scores["inertia"] == pytest.approx(111_195.08**2 / 2, rel=1e-4)


def test_classes_and_confusion(client):
    reply = evaluate(client, predictions=list("aacb"), target=list("abbb"))
    assert reply["classes"] == ["a", "b", "c"]
    assert reply["confusion"] == [[1, 0, 0], [1, 1, 1], [0, 0, 0]]
    right = {"accuracy": 0.5, "precision": 0.5, "recall": 4 / 9, "f1": 7 / 18}
    right["balanced_accuracy"] = 2 / 3
    assert reply["scores"] == pytest.approx(right)


@pytest.mark.parametrize(
    ("fields", "mae"),
    [
        ({"predictions": [1.5, 2, 3]}, 1 / 6),
        ({"predictions": [2, 2, 3], "task": "regression"}, 1 / 3),
    ],
)
def test_whole_numbers_are_amounts_by_task_or_beside_a_fraction(client, fields, mae):
    assert evaluate(client, target=[1, 2, 3], **fields)["scores"]["mae"] == pytest.approx(mae)


@pytest.mark.parametrize(("role", "score"), [("predictions", "accuracy"), ("labels", "ari")])
def test_a_file_of_two_columns_and_no_features(client, role, score):
    fields = {role: "said", "target": "true", "missing": "drop"}
    reply = client.post(
        "/evaluate", data=fields, files={"data": ("a.csv", "said,true\n1,1\n2,\n2,2\n1,1\n")}
    )
    assert ok(reply)["scores"][score] == 1


def test_a_knn_model_finds_its_own_target_column(client):
    model_id = post(client, "/knn/fit", data="iris", target="species", n_neighbors=5)["model_id"]
    assert evaluate(client, data="iris", model_id=model_id)["scores"]["accuracy"] == 145 / 150
    assert evaluate(client, data="iris", model_id=model_id, n_neighbors=1)["scores"]["f1"] == 1
    unseen = evaluate(client, data=IRIS[:2].tolist(), model_id=model_id, target=["new", "setosa"])
    assert unseen["confusion"][0] == [0, 1, 0, 0]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"data": "iris"}, "Send one of"),
        ({"data": "iris", "labels": "species", "cv": 3}, "not both"),
        ({"labels": [0, 1]}, "`data`"),
        ({"labels": "a", "target": [1]}, "send `data`"),
        ({"labels": [0, 1], "target": [1]}, "1 value"),
        ({"labels": [0, "0"], "target": [1, 2]}, "Row 1"),
        ({"labels": [0, None], "target": [1, 2], "missing": "error"}, "row 1"),
        ({"labels": [None], "target": [1], "missing": "drop"}, "none is left"),
        ({"labels": [0, 1], "target": [0.5, 2]}, "amounts"),
        ({"predictions": [1, 2]}, "`target`"),
        ({"predictions": ["a", "b"], "target": [1, 2]}, "same type"),
        ({"predictions": [*range(30)], "target": [*range(30)]}, "`task`"),
        ({"data": [[1, 1], [0, 0]], "labels": [0, 1], "metric": "cosine"}, "Row 1"),
        ({"data": "iris", "labels": "species", "n_neighbors": 3}, "`n_neighbors` has no effect"),
        ({"data": "iris", "model_id": "example-kmeans", "scale": "none"}, "its own preparation"),
        ({"data": [[1, 2, 3, 4]], "model_id": "example-knn"}, "`target`"),
        ({"model_id": "example-knn"}, "`data`"),
    ],
)
def test_refusals_name_the_cause(client, fields, said):
    assert said in refusal(client, "/evaluate", **fields)
