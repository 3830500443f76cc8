from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from benchmarks import choosing, labelled
from nearkin.algorithms import kmeans
from nearkin.algorithms.registry import ALGORITHMS
from nearkin.base.clustering import ClusteringAlgorithm
from nearkin.base.contract import Training
from nearkin.search.metrics import Metric, MetricName
from nearkin.selection.cluster_count import choose_count
from tests.helpers import post, refusal

CLUSTERINGS = [
    name for name, algorithm in ALGORITHMS.items() if isinstance(algorithm, ClusteringAlgorithm)
]
COUNTED = [n for n in CLUSTERINGS if getattr(ALGORITHMS[n].params(), "n_clusters", None) == "auto"]


def fit(client, name, rows, **fields):
    return post(client, f"/{name}/fit", data=rows.tolist(), store=False, **fields)


def test_textbook_counts(client):
    rows = make_blobs(10000, 10, centers=5, center_box=(-100, 100), random_state=100)[0]
    assert fit(client, "kmeans", rows)["params"]["n_clusters"] == 5
    iris = post(client, "/kmeans/fit", data="iris", scale="minmax", exclude=["species"])
    assert (iris["n_clusters"], iris["notes"]) == (2, [])


@pytest.mark.parametrize("name", CLUSTERINGS)
def test_data_alone_gives_the_clusters(client, name):
    rows, labels = make_blobs([150, 90, 60, 40], 6, random_state=1)
    reply = fit(client, name, rows)
    assert adjusted_rand_score(labels, reply["labels"]) > 0.95
    assert name not in COUNTED or reply["params"]["n_clusters"] == 4
    assert "auto" not in reply["params"].values()


@pytest.mark.parametrize("name", [*COUNTED, "dbscan", "hdbscan"])
def test_a_note_says_when_there_are_no_clusters(client, name):
    reply = fit(client, name, np.random.default_rng(0).random((400, 3)))
    assert any("no clear clusters" in note for note in reply["notes"])


def test_many_unequal_blobs():
    tables = [labelled.blobs(np.random.default_rng(seed)) for seed in range(5)]
    assert all(choosing.finds_count(*table) for table in tables)


@pytest.mark.parametrize(
    "table",
    [
        make_moons(300, noise=0.06, random_state=0),
        make_circles(400, noise=0.04, factor=0.5, random_state=0),
        labelled.with_noise(labelled.blobs)(np.random.default_rng(0)),
        make_blobs(60_000, 2, centers=[[0, 0], [9, 0], [0, 30]], random_state=0),
    ],
    ids=["moons", "rings", "noise", "sampled"],
)
def test_eps_separates(client, table):
    assert adjusted_rand_score(table[1], fit(client, "dbscan", table[0])["labels"]) > 0.95


def test_eps_does_not_shrink_below_the_step_of_whole_numbers(client):
    rows, labels = make_blobs(60_000, 2, centers=[[0, 0], [40, 0]], cluster_std=2, random_state=0)
    assert adjusted_rand_score(labels, fit(client, "dbscan", rows.round())["labels"]) > 0.99


def test_eps_with_copies_alone_and_with_a_far_outlier(client):
    assert fit(client, "dbscan", np.repeat([[0], [5], [9]], 20, axis=0))["sizes"] == [20, 20, 20]
    rows = np.vstack([make_blobs(200, centers=[[0, 0], [20, 0]], random_state=0)[0], [1e9, 0]])
    reply = fit(client, "dbscan", rows)
    assert (reply["sizes"], reply["labels"][-1]) == ([100, 100], -1)


def test_rows_of_no_weight_have_no_say(client):
    rows, labels = make_blobs(300, 6, centers=3, random_state=1)
    assert (
        fit(client, "kmeans", rows, sample_weight=(labels > 0).astype(int).tolist())["n_clusters"]
        == 2
    )


def test_n_neighbors_is_the_best_by_leave_one_out(client):
    table = {"data": "wine", "target": "cultivar"}
    chosen = post(client, "/knn/fit", n_neighbors="auto", **table)["params"]["n_neighbors"]
    tuned = post(client, "/knn/tune", cv="loo", candidates=[*range(1, 21)], **table)
    assert chosen == tuned["best"]["n_neighbors"]
    assert "`target`" in refusal(client, "/knn/fit", data="iris", n_neighbors="auto")


@settings(max_examples=150)
@given(
    st.sampled_from([*COUNTED, "dbscan", "hdbscan"]),
    st.sampled_from(get_args(MetricName)),
    st.sampled_from([1, 2, 3, 4, 7, 30]),
    st.sampled_from([1, 2, 4, 80]),
)
def test_any_small_table_gets_an_answer(client, name, metric, count, values):
    rows = np.random.default_rng(count).integers(0, values, (count, 2)) + np.array([1, 100])
    fields = {"metric": metric} if name in ("dbscan", "hdbscan", "diana") else {}
    if metric == "mahalanobis" and count == 1:
        fields = {}
    assert len(fit(client, name, rows, **fields)["labels"]) == count


def test_eps_sees_past_rows_that_are_each_repeated(client):
    rows, labels = make_blobs(150, centers=[[0, 0], [20, 0], [0, 20]], random_state=0)
    reply = fit(client, "dbscan", np.repeat(rows, 12, axis=0))
    assert adjusted_rand_score(np.repeat(labels, 12), reply["labels"]) > 0.99


@pytest.mark.parametrize("name", ["kmeans", "bisecting-kmeans", "agnes", "birch"])
def test_rounding_does_not_make_each_value_a_cluster(client, name):
    rows, _ = make_blobs(400, centers=[[0, 0], [6, 1], [2, 7]], cluster_std=0.6, random_state=0)
    assert post(client, f"/{name}/fit", data=rows.round().tolist())["n_clusters"] == 3


def test_random_ratings_have_no_clusters_but_repeated_points_do(client):
    rng = np.random.default_rng(0)
    ratings = post(client, "/kmeans/fit", data=rng.integers(1, 6, (500, 2)).tolist())
    assert ratings["n_clusters"] < 10
    assert "no clear clusters" in ratings["notes"][0]
    repeated = post(client, "/kmeans/fit", data=rng.random((7, 3)).tolist() * 20)
    assert (repeated["n_clusters"], repeated["notes"]) == (7, [])


def test_canopy_says_when_there_are_no_clusters_too(client):
    rows = np.random.default_rng(0).random((400, 2))
    assert "no clear clusters" in post(client, "/canopy/fit", data=rows.tolist())["notes"][0]
    assert not post(client, "/canopy/fit", data=np.vstack([rows, rows + 5]).tolist())["notes"]


@pytest.mark.parametrize("name", ["kmeans", "agnes", "spectral"])
def test_the_count_goes_past_fifty(client, name):
    rows, _ = make_blobs(2400, 8, centers=120, center_box=(-40, 40), random_state=0)
    assert fit(client, name, rows)["n_clusters"] == 120


def test_the_count_does_not_creep_up_along_a_curve(client):
    rows, _ = make_circles(3000, random_state=0)
    assert fit(client, "kmeans", rows)["n_clusters"] < 200


def test_small_clusters_are_not_tried_where_they_cannot_become_clear():
    rows, tried = np.random.default_rng(0).binomial(2, 0.5, (4000, 10)).astype(float), []

    def sweep(training, params, counts):
        tried.extend(counts)
        return kmeans.sweep(training, params, counts)

    choose_count(Training(rows, Metric()), kmeans.Params(), sweep, kmeans.memory)
    assert 200 < max(tried) <= 400


def test_repeated_addresses_do_not_shrink_eps_to_a_doorstep(client):
    rng, towns = np.random.default_rng(0), [[40.6, -74], [40.8, -73.8]]
    places, labels = make_blobs(3000, centers=towns, cluster_std=0.02, random_state=0)
    drawn = np.append(np.arange(3000), rng.integers(40, size=600))
    reply = fit(client, "dbscan", places[drawn], metric="haversine")
    assert 100 < reply["params"]["eps"] < 10_000
    assert adjusted_rand_score(labels[drawn], reply["labels"]) > 0.95
