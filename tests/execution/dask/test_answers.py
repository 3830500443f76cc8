"""The cluster answers as one machine does."""

import numpy as np
import pytest

from tests.execution.dask.helpers import assert_alike, blobs, joined, upload
from tests.helpers import eventually, ok, post, problem, refusal
from tests.learnable_tables import houses
from tests.samples import AS_CSV


@pytest.fixture(scope="module")
def grid(spread):
    """Small whole numbers, so that most distances tie; one part has fewer rows than k."""
    rng = np.random.default_rng(0)
    return joined(spread, [rng.integers(1, 5, (n, 3)) for n in (300, 2, *[20] * 17)])


def both(spread, alone, path, **fields):
    found, expected = post(spread, path, **fields), post(alone, path, **fields)
    assert found["model_id"] is None or found["model_id"] != expected["model_id"]
    assert_alike(found, expected)
    return found, expected


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "mahalanobis"])
def test_knn_is_exact_ties_included(spread, alone, grid, metric):
    found, expected = both(
        spread, alone, "/knn/predict",
        data=grid, target=[row % 7 for row in range(642)], ids=[f"r{row}" for row in range(642)],
        query=np.random.default_rng(1).integers(1, 6, (40, 3)).tolist(), metric=metric,
        n_neighbors=25, weights="distance", return_neighbors=True, return_probabilities=True,
    )  # fmt: skip
    assert found | {"model_id": ""} == expected | {"model_id": ""}


@pytest.mark.parametrize("missing", ["drop", "mean", "median"])
def test_knn_on_parts_that_differ(spread, alone, shop, missing):
    both(
        spread, alone, "/knn/predict",
        data=shop, query=shop, target="tier", ids="customer_id", missing=missing,
        features=["age", "income", "city"], return_neighbors=True, return_probabilities=True,
    )  # fmt: skip


def test_types_blanks_and_scales_are_those_of_one_machine(spread, alone):
    def part(number):
        rows = [
            f"{number * 50 + row},{row**4 or ''},2024-0{1 + number}-{10 + row % 9},"
            f"{['Oslo', 'Lima', '', 'Pune'][number + row % 2]},{row * 1000 + number}"
            for row in range(50)
        ]
        return "\n".join(["case_no,debt,since,city,price", *rows])

    data = joined(spread, map(part, range(3)))
    fields = {"data": data, "query": data, "target": "price", "n_neighbors": 3, "scale": "robust"}
    found, _ = both(spread, alone, "/knn/predict", feature_weights={"city": 2}, **fields)
    assert [each["type"] for each in found["columns"].values()] == ["number", "date", "category"]
    assert found["params"]["task"] == "regression"


@pytest.mark.parametrize("more", [{}, {"sample_weight": "weight"}])
def test_classes_are_balanced_over_all_parts(spread, alone, shop, more):
    query = {"query": [[2.5e4], [5e4], [8e4]], "return_probabilities": True}
    found, expected = both(
        spread, alone, "/knn/predict",
        data=shop, target="tier", features=["income"], n_neighbors=30, class_weight="balanced",
        **query, **more,
    )  # fmt: skip
    without_cluster = post(alone, f"/models/{found['model_id']}/predict", **query)
    assert_alike(without_cluster["probabilities"], expected["probabilities"])


def test_regression_with_weights_and_auto(spread, alone, shop):
    fields = {"target": "income", "features": ["age"], "missing": "drop", "n_neighbors": "auto"}
    both(spread, alone, "/knn/predict", data=shop, query=[[30.5], [61]], **fields)
    fields |= {"sample_weight": "weight", "n_neighbors": 40}
    both(spread, alone, "/knn/predict", data=shop, query=[[30.5], [61]], store=False, **fields)


def test_mahalanobis_learns_from_all_rows_not_the_sample(spread, alone):
    rows = blobs(60_000, 3) @ np.triu(np.ones((3, 3))) + 1e4
    data, query = joined(spread, np.split(rows, 3)), (rows[:5] + 0.1).tolist()
    both(spread, alone, "/knn/predict", data=data, query=query, metric="mahalanobis")


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_kmeans_from_the_same_start(spread, alone, metric):
    rows = blobs(6000)
    fields = {"init": rows[:9].tolist(), "metric": metric, "return_history": True}
    data = joined(spread, np.split(rows, [10, 2500]))
    found, expected = both(spread, alone, "/kmeans/fit", data=data, return_distances=True, **fields)
    assert found["centers"] == expected["centers"]
    assert post(spread, "/kmeans/fit", data=data, **fields)["cached"]


@pytest.mark.parametrize("more", [{}, {"sample_weight": "weight", "store": False}])
def test_kmeans_on_parts_that_differ(spread, alone, shop, more):
    fields = {"data": shop, "missing": "drop", "exclude": ["weight"], **more}
    fields["init"] = [[30, 3e4], [60, 5e4], [40, 8e4]]
    found, _ = both(spread, alone, "/kmeans/fit", **fields)
    assert "identifier" in found["ignored"]["customer_id"]
    fields |= {"ids": "customer_id", "keep": ["city"]}
    texts = [
        each.post("/kmeans/fit", json=fields, headers=AS_CSV).content for each in (spread, alone)
    ]
    assert texts[0] == texts[1]


@pytest.mark.parametrize("init", ["k-means++", "k-means||"])
def test_kmeans_chooses_the_count_and_numbers_by_size(spread, alone, init):
    data = joined(spread, [blobs(20_000, seed=seed) for seed in range(3)])
    found = post(spread, "/kmeans/fit", data=data, init=init)
    expected = post(alone, "/kmeans/fit", data=data, n_clusters=5)
    assert (found["labels"], found["sizes"]) == (expected["labels"], expected["sizes"])
    assert "`auto` chose from a sample of 50,0" in " ".join(found["notes"])
    assert spread.get(f"/models/{found['model_id']}/plot").content.startswith(b"\x89PNG")


@pytest.mark.parametrize("size", [3000, 27_000])  # which the driver fetches whole, and in part
def test_default_kmeans_on_wide_parts(spread, alone, size):
    rng = np.random.default_rng(0)
    count = 16 if size < 20_000 else 4
    rows = (
        rng.normal(size=(size, 96))
        + 2 * rng.normal(size=(count, 96))[rng.integers(count, size=size)]
    )
    fields = {"data": joined(spread, np.split(rows, 3)), "n_clusters": count}
    found, expected = (post(each, "/kmeans/fit", **fields) for each in (spread, alone))
    assert (found["labels"], found["centers"]) == (expected["labels"], expected["centers"])


@pytest.mark.parametrize("algorithm", ["dbscan", "birch"])
def test_any_model_predicts_parts(spread, alone, algorithm):
    model = post(alone, f"/{algorithm}/fit", data=blobs(300).tolist())["model_id"]
    query = joined(spread, [blobs(50, seed=seed) for seed in (1, 2)])
    found = [post(each, f"/models/{model}/predict", query=query) for each in (spread, alone)]
    assert found[0] == found[1]


def test_errors_name_the_callers_row(spread, shop):
    rows = blobs(30)
    rows[24] = 0
    data = joined(spread, np.split(rows, 3))
    assert refusal(spread, "/knn/fit", data=data, metric="cosine").startswith("Row 24 is all zeros")
    assert "`target` has 2 values" in refusal(spread, "/knn/fit", data=data, target=[1, 2])
    mixed = ["a"] * 22 + [True] * 8
    assert refusal(spread, "/knn/fit", data=data, target=mixed).startswith("Row 22 has true")
    assert "`task`" in refusal(spread, "/knn/fit", data=data, target=list(range(30)))
    assert "only 30 " in refusal(spread, "/knn/fit", data=data, n_neighbors=31)
    assert "only 30 " in refusal(spread, "/kmeans/fit", data=data, n_clusters=31)
    rows[13, 2] = np.nan
    reply = spread.post("/kmeans/fit", json={"data": joined(spread, np.split(rows, 3))})
    assert '"x2" in row 13' in problem(reply, 422)["detail"]
    assert reply.json()["errors"][0]["loc"] == [13, "x2"]
    stray = joined(spread, ["a,b\n1,2\n3,4\n", "a,b\n5,6\n7,8\n9,n/k\n"])
    assert 'row 4 is "n/k"' in refusal(spread, "/kmeans/fit", data=stray, n_clusters=2)


def test_a_knn_model_refers_to_its_parts_and_outlives_the_cluster(spread, alone):
    parts = [upload(spread, blobs(40, seed=seed)) for seed in (21, 22)]
    data = post(spread, "/datasets", parts=parts)["dataset_id"]
    model = post(spread, "/knn/fit", data=data, target=["a", "b"] * 40)["model_id"]
    assert spread.delete(f"/datasets/{data}").status_code == 204
    assert model in problem(spread.delete(f"/datasets/{parts[1]}"), 409)["detail"]

    path, query = f"/models/{model}", blobs(3, seed=23).tolist()
    answers = [
        (
            post(each, f"{path}/predict", query=query, return_neighbors=True),
            post(each, "/evaluate", model_id=model, data=query, target=["a", "b", "a"]),
        )
        for each in (spread, spread, alone)
    ]
    assert answers[0] == answers[1] == answers[2]
    assert spread.get(f"{path}/plot").content.startswith(b"\x89PNG")
    larger = post(spread, f"{path}/update", data=query, target=["c"] * 3)
    assert (larger["n_samples"], larger["classes"]) == (83, ["a", "b", "c"])
    assert spread.delete(path).status_code == 204
    assert spread.delete(f"/datasets/{parts[1]}").status_code == 204


def test_long_results_stay_in_the_store(spread, alone, shop, folder, monkeypatch):
    monkeypatch.setattr("nearkin.execution.paged.IN_REPLY", 100)
    fields = {"data": shop, "ids": "customer_id", "missing": "drop", "features": ["age"]}
    fit, local = (
        post(each, "/kmeans/fit", init=[[30], [60]], **fields) for each in (spread, alone)
    )
    assert "labels" not in fit
    assert fit["result_url"] == f"/models/{fit['model_id']}/labels"
    for page in ("", "?offset=50&limit=100", "?offset=999"):
        urls = [f"/models/{reply['model_id']}/labels{page}" for reply in (fit, local)]
        assert_alike(*(ok(alone.get(url)) for url in urls))
        assert len({alone.get(url, headers=AS_CSV).content for url in urls}) == 1
    assert "store" in refusal(spread, "/kmeans/fit", store=False, **fields)

    model = post(alone, "/knn/fit", target="tier", **fields)["model_id"]
    path = f"/models/{model}/predict"
    asked = {"query": shop, "return_neighbors": True, "return_probabilities": True}
    url, whole = post(spread, path, **asked)["result_url"], post(alone, path, **asked)
    page = ok(spread.get(url, params={"offset": 110, "limit": 80}))
    assert page["predictions"] == whole["predictions"][110:190]
    assert page["neighbors"]["ids"] == whole["neighbors"]["ids"][110:190]
    text = alone.post(path, json=asked, headers=AS_CSV).content
    assert spread.post(path, json=asked, headers=AS_CSV).content == text
    job = spread.post(path, json=asked, headers=AS_CSV, params={"async": True}).headers["location"]
    eventually(lambda: ok(spread.get(job))["status"] == "succeeded")
    assert spread.get(f"{job}/result").content == text

    assert spread.delete(url).status_code == 204
    problem(spread.get(url), 404)
    problem(spread.delete(url), 404)
    assert spread.delete(f"/models/{fit['model_id']}").status_code == 204
    assert not [*folder.glob(f"sheets/{model}*"), *folder.glob(f"sheets/{fit['model_id']}*")]


@pytest.mark.parametrize("more", [{}, {"n_neighbors": 7}])
def test_a_learnt_distance_and_quantiles_are_those_of_one_machine(spread, alone, more):
    parts = [post(spread, "/datasets", data=houses(150, seed))["dataset_id"] for seed in range(3)]
    found, expected = both(
        spread, alone, "/knn/predict",
        data=post(spread, "/datasets", parts=parts)["dataset_id"], target="price",
        query=houses(20, 9), quantiles=[0.1, 0.9], return_neighbors=True, **more,
    )  # fmt: skip
    assert ("feature_weights" in found["params"]) == (not more)
    without_cluster = post(alone, f"/models/{found['model_id']}/predict", query=houses(20, 9))
    assert_alike(without_cluster["predictions"], expected["predictions"])
