import numpy as np
import pytest
from sklearn.datasets import load_iris, make_blobs
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors

from tests.helpers import post, refusal


def series(reply, name):
    return [point[name] for point in reply["curve"]]


def test_knn_curve_equals_scikit_learns(client):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(120, 2))
    target = rows[:, 0] + rng.normal(size=120)
    folds, models = KFold(10, shuffle=True, random_state=0), map(KNeighborsRegressor, (1, 4, 9))
    right = [
        (
            1
            - np.mean((cross_val_predict(model, rows, target, cv=folds) - target) ** 2)
            / target.var(),
            model.fit(rows, target).score(rows, target),
        )
        for model in models
    ]

    reply = post(
        client, "/knn/tune", data=rows.tolist(), target=target.tolist(), candidates=[9, 1, 4]
    )

    assert np.transpose([series(reply, "score"), series(reply, "train_score")]) == pytest.approx(
        np.array(right)
    )
    assert reply["best"] == {"n_neighbors": 9, "scale": "none"}
    assert "try larger" in reply["notes"][0]


def test_knn_best_repeats_its_score(client):
    table = {"data": "wine", "target": "cultivar"}
    reply = post(client, "/knn/tune", metric="manhattan", scale="minmax", **table)
    again = post(client, "/evaluate", cv=10, **table, **reply["best"])
    assert series(reply, "n_neighbors") == [*range(1, 21), 25, 30, 40, 50, 75, 100]
    assert again["scores"]["accuracy"] == max(series(reply, "score"))


@pytest.mark.parametrize("count", [2, 6])
def test_kmeans_best_and_elbow_find_the_blobs(client, count):
    data = make_blobs(300, 5, centers=count, random_state=0)[0].tolist()
    reply = post(client, "/kmeans/tune", data=data)
    fit = post(client, "/kmeans/fit", data=data, **reply["best"])
    scores = post(client, "/evaluate", data=data, labels=fit["labels"])["scores"]

    assert series(reply, "n_clusters") == list(range(2, 15))
    assert reply["best"]["n_clusters"] == reply["elbow"] == count
    right = {"n_clusters": count, "inertia": fit["inertia"], "silhouette": scores["silhouette"]}
    assert reply["curve"][count - 2] == pytest.approx(right)


def test_dbscan_curve_is_the_sorted_k_distances(client):
    rows = load_iris().data
    right = NearestNeighbors(n_neighbors=7).fit(rows).kneighbors(rows)[0][:, -1]
    reply = post(client, "/dbscan/tune", data="iris", min_samples=7)
    assert series(reply, "distance") == pytest.approx(np.sort(right))
    assert series(reply, "rank") == list(range(1, 151))


def test_dbscan_best_gives_what_it_says_though_eps_switches_scaling_off(client):
    reply = post(client, "/dbscan/tune", data="wine")
    fit = post(client, "/dbscan/fit", data="wine", **reply["best"])
    assert reply["best"]["scale"] == "standard"
    assert (fit["n_clusters"], fit["n_noise"] / 178) == (
        reply["n_clusters"],
        reply["noise_fraction"],
    )
    assert fit["labels"] == post(client, "/dbscan/fit", data="wine")["labels"]


def test_default_candidates_shrink_to_a_small_table(client):
    data = [[0], [1], [2], [10], [11], [12]]
    assert series(post(client, "/kmeans/tune", data=data), "n_clusters") == [2, 3, 4, 5]
    reply = post(client, "/knn/tune", data=data, target=list("aaabbb"))
    assert series(reply, "n_neighbors") == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("route", "fields", "said"),
    [
        ("knn", {"target": "species", "candidates": [136]}, "135"),
        ("knn", {"target": "species", "n_neighbors": 3}, "n_neighbors"),
        ("knn", {"target": "species", "scoring": "r2"}, "holds classes"),
        ("knn", {"target": "petal_width", "scoring": "f1"}, "holds amounts"),
        ("kmeans", {"candidates": [150]}, "149"),
        ("kmeans", {"candidates": []}, "candidates"),
        ("dbscan", {"min_samples": 151}, "150"),
    ],
)
def test_refusals(client, route, fields, said):
    assert said in refusal(client, f"/{route}/tune", data="iris", **fields)


@pytest.mark.parametrize(
    ("scoring", "choose", "more"),
    [
        ("f1", max, {}),
        ("roc_auc", max, {}),
        ("average_precision", max, {"positive_class": False}),
        ("log_loss", min, {}),
        ("mae", min, {"task": "regression"}),
        ("balanced_accuracy", max, {"class_weight": "balanced", "scoring": None}),
    ],
)
def test_knn_chooses_by_the_score_that_evaluate_gives(client, scoring, choose, more):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 2))
    target = (rows[:, 0] + rng.normal(size=200) > 1).astype(int if scoring == "mae" else bool)
    table = {"data": rows.tolist(), "target": target.tolist(), "cv": 4}

    reply = post(client, "/knn/tune", **table, **{"scoring": scoring, **more})
    sought = more.get("positive_class")
    again = post(client, "/evaluate", **table, **reply["best"], positive_class=sought)

    assert again["scores"][scoring] == choose(series(reply, "score"))
    assert (reply["scoring"], reply["baseline"]) == (scoring, again["baseline"][scoring])


def test_knn_best_keeps_the_groups_out_of_the_fit(client):
    rows = [{"x": row / 7, "shop": row % 4, "y": "ab"[row > 20]} for row in range(40)]
    table = {"data": rows, "target": "y"}
    reply = post(client, "/knn/tune", groups="shop", **table)
    assert post(client, "/knn/fit", **table, **reply["best"])["features"] == ["x"]
    again = post(client, "/evaluate", groups="shop", cv=4, **table, **reply["best"])
    assert again["scores"]["accuracy"] == max(series(reply, "score"))
