from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.datasets import make_blobs

from tests.helpers import post, problem
from tests.learnable_tables import houses
from tests.plots.helpers import SVG, path, texts


@pytest.mark.parametrize(
    ("model", "query", "shown"),
    [
        ("kmeans", "", {"0 (61)", "centre", "Principal component 1 (84% of the variance)"}),
        ("kmeans", "x=Petal_Length&y=sepal_width", {"petal_length", "sepal_width", "7"}),
        ("kmeans", "kind=history", {"start", "step", "end"}),
        ("kmeans", "kind=silhouette", {"mean 0.505"}),
        ("dbscan", "", {"noise (64)", "1 (41)"}),
        ("dbscan", "kind=silhouette", {"mean 0.781"}),
        ("agnes", "kind=dendrogram", {"cut", "Average linkage (euclidean)"}),
        ("knn", "", {"species (rows)", "setosa (50)"}),
    ],
)
def test_each_kind_shows_its_facts(client, model, query, shown):
    assert shown <= texts(client.get(f"/models/example-{model}/plot?{query}", headers=SVG))


@pytest.mark.parametrize(
    ("name", "fields"), [("knn", {"target": "species"}), ("kmeans", {}), ("dbscan", {})]
)
def test_a_tuning_marks_its_choice(client, name, fields):
    body = {"data": "iris", **fields}
    choice = next(iter(post(client, f"/{name}/tune", **body)["best"].values()))
    drawn = texts(client.post(f"/{name}/tune", json=body, headers=SVG))
    assert any(text.startswith("best: ") and str(choice) in text for text in drawn)


def test_the_callers_text_stays_text(client):
    columns, classes = ["$ in $\\frac", "</text><script>\x01日本"], ["_$a$", "b&<"]
    url = path(
        client,
        "knn",
        data={"columns": columns, "data": [[0, 1], [2, 3]]},
        target=classes,
        n_neighbors=1,
    )
    shown = {columns[0], "</text><script> 日本", "_$a$ (1)", "b&< (1)"}
    assert shown <= texts(client.get(url, headers=SVG))


def test_png_is_the_default_and_the_same_from_many_threads(client):
    with ThreadPoolExecutor(3) as threads:
        replies = list(threads.map(client.get, ["/models/example-kmeans/plot"] * 3))
    assert replies[0].headers["content-type"] == "image/png"
    assert replies[0].content.startswith(b"\x89PNG")
    assert len({reply.content for reply in replies}) == 1


def test_a_large_model_names_its_sample_and_its_smaller_clusters(client):
    rows = make_blobs(6000, centers=np.arange(120).reshape(60, 2) * 20, random_state=0)[0]
    drawn = texts(client.get(path(client, "dbscan", data=rows.tolist(), eps=5), headers=SVG))
    assert {"dbscan: 60 clusters (5,000 of 6,000 rows)", "36 more"} <= drawn


@pytest.mark.parametrize(
    ("name", "fields", "query", "shown"),
    [
        ("kmeans", {"data": [[1, 1, 1]]}, "", "0 (1)"),
        ("kmeans", {"data": [[0], [1], [9]], "n_clusters": 2}, "kind=history", "x0"),
        ("dbscan", {"data": [[0, 1e140], [1, -1e140]], "eps": 1}, "", "noise (2)"),
        ("diana", {"data": [[0], [1], [9]], "ids": ["$p$", "q", "r"]}, "kind=dendrogram", "$p$"),
        ("agnes", {"data": [[1], [1]]}, "kind=dendrogram", "(2)"),
        ("knn", {"data": "iris", "target": "petal_width"}, "", "petal_width"),
        ("knn", {"data": [[0]], "target": [0.5], "n_neighbors": 1}, "", "target"),
        ("knn", {"data": "iris"}, "", "training row"),
        ("kmeans", {"data": [[1, 1, 1]]}, "layout=neighbors", "0 (1)"),
        ("kmeans", {"data": [[0], [1], [1]], "n_clusters": 2}, "layout=neighbors", "1 (1)"),
        ("kmeans", {"data": [[0], [1], [9]], "n_clusters": 2}, "layout=components", "1 (1)"),
        ("dbscan", {"data": [[0, 0], [5, 5]], "eps": 1}, "layout=neighbors", "noise (2)"),
    ],
)
def test_odd_models(client, name, fields, query, shown):
    assert shown in texts(client.get(f"{path(client, name, **fields)}?{query}", headers=SVG))


@pytest.mark.parametrize(
    ("model", "query", "said"),
    [
        ("kmeans", "x=petal_length", "both"),
        ("kmeans", "x=petal_length&y=species", "sepal_length"),
        ("kmeans", "kind=dendrogram", "agnes"),
        ("kmeans", "kind=silhouette&x=petal_length", "Leave"),
        ("kmeans", "x=petal_length&y=petal_width&layout=neighbors", "not both"),
        ("kmeans", "kind=history&layout=neighbors", "no place for centres"),
        ("dbscan", "kind=history", "return_history"),
        ("knn", "kind=silhouette", "two clusters"),
    ],
)
def test_refusals(client, model, query, said):
    assert said in problem(client.get(f"/models/example-{model}/plot?{query}"), 422)["detail"]


@pytest.mark.parametrize(
    ("predictions", "target", "shown"),
    [
        (["$a$", "<b>", "<b>", "<b>"], ["$a$"] * 3 + ["<b>"], {"$a$ (3)", "<b>", "66.7%"}),
        ([f"c{n}" for n in range(120)], [f"c{n}" for n in range(120)], {"c0 (1)"}),
        ([0.5, 2, 3], [1, 2, 3], {"True amount", "R² 0.875, MAE 0.167 (baseline 0.667)"}),
        ([0.5] * 6000, [0.5] * 6000, {"Predicted against true (5,000 of 6,000 rows)"}),
    ],
    ids=["classes", "many classes", "amounts", "constant"],
)
def test_an_evaluation_shows_its_predictions(client, predictions, target, shown):
    body = {"predictions": predictions, "target": target}
    assert shown <= texts(client.post("/evaluate", json=body, headers=SVG))


def test_the_scores_of_a_clustering_have_no_picture(client):
    body = {"data": "iris", "model_id": "example-kmeans"}
    assert "/plot" in problem(client.post("/evaluate", json=body, headers=SVG), 422)["detail"]


def test_a_learnt_model_shows_its_weights_and_its_rows(client):
    plot = path(client, "knn", data=houses(200), target="price")
    shown = texts(client.get(f"{plot}?kind=weights", headers=SVG))
    assert {"area", "town", "noise_a", "knn: the columns' weights (200 rows)"} <= shown
    assert {"age", "area", "80"} <= texts(client.get(f"{plot}?x=age&y=area", headers=SVG))
    assert any("Principal component 2" in text for text in texts(client.get(plot, headers=SVG)))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *[("kmeans", kind) for kind in ("clusters", "history", "silhouette")],
        *[(name, "dendrogram") for name in ("agnes", "hdbscan")],
    ],
)
def test_every_picture_shows_the_numbers_that_a_refit_kept(client, name, kind):
    rows, truth = make_blobs([40, 30, 20], centers=[[0, 0], [50, 0], [0, 50]], random_state=0)
    old = post(client, f"/{name}/fit", data=rows.tolist(), n_clusters=3)["model_id"]
    more = {"return_history": True} if kind == "history" else {}
    url = path(client, name, data=rows[truth > 0].tolist(), n_clusters=2, previous=old, **more)
    shown = texts(client.get(f"{url}?kind={kind}", headers=SVG))
    assert {text for text in shown if text[:3] in ("0 (", "1 (", "2 (")} == {"1 (30)", "2 (20)"}
    assert not any("3 clusters" in text or text.endswith(" more") for text in shown)
