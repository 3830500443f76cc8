"""HDBSCAN over HTTP, against scikit-learn and plain loops."""

import numpy as np
import pytest
from sklearn.cluster import HDBSCAN
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score as ari

from tests.hard_tables import METRICS, table
from tests.helpers import post, refusal

BLOBS = make_blobs(600, 3, centers=7, cluster_std=np.linspace(0.4, 1.6, 7), random_state=3)[0]
MOONS, SIDES = make_moons(400, noise=0.05, random_state=0)
STRAYS = np.vstack([MOONS, [[40, 40], [40, 40.1], [-60, 5]]])


def fit(client, rows, **fields):
    return post(client, "/hdbscan/fit", data=rows.tolist(), return_strengths=True, **fields)


def predict(client, model, rows):
    path = f"/models/{model['model_id']}/predict"
    return post(client, path, query=np.asarray(rows).tolist(), return_strengths=True)


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("size", [4, 25])
def test_without_ties_all_is_as_in_scikit_learn(client, method, metric, size):
    sent = {"min_cluster_size": size, "min_samples": 1, "cluster_selection_method": method}
    reply = fit(client, BLOBS, metric=metric, **sent)
    expected = HDBSCAN(metric=metric, copy=True, **sent).fit(BLOBS)
    assert ari(expected.labels_, reply["labels"]) == 1
    assert np.array_equal(np.array(reply["labels"]) < 0, expected.labels_ < 0)
    np.testing.assert_allclose(reply["strengths"], expected.probabilities_, rtol=1e-6)


@pytest.mark.parametrize(
    "sent", [{"min_cluster_size": 15}, {"min_cluster_size": 30, "min_samples": 6}]
)
def test_with_core_distances_only_tied_rows_differ(client, sent):
    reply, expected = fit(client, BLOBS, **sent), HDBSCAN(copy=True, **sent).fit(BLOBS)
    assert reply["n_clusters"] == expected.labels_.max() + 1
    assert ari(expected.labels_, reply["labels"]) > 0.98


@pytest.mark.parametrize("method", ["eom", "leaf"])
def test_epsilon_joins_the_clusters_that_part_below_it(client, method):
    rows = np.concatenate([start + np.arange(10) / 10 for start in (0, 2, 10, 14, 50)])[:, None]
    sent = {"min_cluster_size": 5, "min_samples": 1, "cluster_selection_method": method}
    found = [fit(client, rows, cluster_selection_epsilon=e, **sent)["sizes"] for e in (1, 2, 4, 99)]
    assert found == [[10] * 5, [20, 10, 10, 10], [20, 20, 10], [40, 10]]


def test_the_auto_size_is_the_one_whose_leaves_last_longest(client):
    rows, leaves = np.random.default_rng(0).random((150, 3)), {}  # with no clear gap
    for size in range(2, 76):
        peer = HDBSCAN(size, 1, cluster_selection_method="leaf", copy=True)
        labels = peer.fit_predict(rows)
        leaves[size] = [frozenset(np.flatnonzero(labels == c)) for c in range(labels.max() + 1)]

    def lifetime(leaf):
        return sum(leaf in others for others in leaves.values())

    expected = max(leaves, key=lambda size: sum(map(lifetime, leaves[size])))
    assert fit(client, rows, min_samples=1)["params"]["min_cluster_size"] == expected


def test_the_auto_size_keeps_a_small_cluster_across_a_clear_gap(client):
    rows, _ = make_blobs([150, 90, 60, 40], 6, random_state=1)
    assert fit(client, rows)["sizes"] == [150, 90, 60, 40]


def test_a_count_spends_no_cluster_on_outliers(client):
    reply = fit(client, STRAYS, n_clusters=2)
    assert (reply["labels"][-3:], reply["n_noise"]) == ([-1] * 3, 3)
    assert ari(SIDES, reply["labels"][:-3]) == 1


@pytest.mark.parametrize("count", [1, 3, 17, 150, 403])
def test_a_count_is_met_exactly(client, count):
    reply = fit(client, STRAYS, n_clusters=count)
    assert reply["n_clusters"] == count
    assert predict(client, reply, STRAYS)["predictions"] == reply["labels"]
    assert fit(client, STRAYS, **reply["params"])["labels"] == reply["labels"]


def test_assigned_noise_takes_the_label_of_the_nearest_clustered_row(client):
    plain, full = fit(client, BLOBS), fit(client, BLOBS, assign_noise=True)
    kept = np.flatnonzero(np.array(plain["labels"]) >= 0)
    nearest = kept[np.linalg.norm(BLOBS[:, None] - BLOBS[kept], axis=2).argmin(axis=1)]
    assert (plain["n_noise"] > 0, full["n_noise"]) == (True, 0)
    assert ari(np.array(plain["labels"])[nearest], full["labels"]) == 1
    assert full["strengths"] == plain["strengths"]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("sent", [{}, {"assign_noise": True}, {"n_clusters": 2}], ids=str)
def test_predicting_the_training_rows_repeats_the_fit(client, metric, sent):
    rows = table("ties", 300, 4, 0, metric)
    reply = fit(client, rows, metric=metric, **sent)
    again = predict(client, reply, rows)
    assert again["predictions"] == reply["labels"]
    assert again["strengths"] == pytest.approx(reply["strengths"])
    assert 0 <= min(reply["strengths"]) <= max(reply["strengths"]) <= 1


def test_a_new_row_weakens_with_distance_and_then_is_noise(client):
    model, top = fit(client, MOONS), MOONS[:, 1].argmax()
    queries = MOONS[top] + [[0, 0], [0, 0.2], [0, 50]]
    found = predict(client, model, queries)
    assert found["predictions"] == [model["labels"][top]] * 2 + [-1]
    assert found["strengths"][0] > found["strengths"][1] > found["strengths"][2] == 0
    assert -1 not in predict(client, fit(client, MOONS, assign_noise=True), queries)["predictions"]


def test_ties_do_not_split_a_grid(client):
    grid = np.indices((20, 20)).reshape(2, -1).T
    assert fit(client, np.vstack([grid, grid + 50]))["sizes"] == [400, 400]
    assert "no clear clusters" in fit(client, grid)["notes"][0]


def test_copies_leave_the_other_rows_their_strength(client):
    reply = fit(client, np.vstack([MOONS, MOONS[[0] * 9]]))
    assert (reply["n_clusters"], min(reply["strengths"]) > 0) == (2, True)


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        ({"min_samples": 401}, "`min_samples` is 401"),
        ({"min_cluster_size": 401}, "`min_cluster_size` is 401"),
        ({"n_clusters": 401}, "400 distinct rows"),
        ({"n_clusters": 3, "min_cluster_size": 150}, "3 clusters of 150 rows"),
        ({"n_clusters": 3, "cluster_selection_method": "leaf"}, "`cluster_selection_method`"),
    ],
)
def test_what_cannot_be_done_is_refused(client, sent, words):
    assert words in refusal(client, "/hdbscan/fit", data=MOONS.tolist(), **sent)


@pytest.mark.parametrize("rows", [BLOBS, np.ones((9, 2)), np.ones((1, 2))], ids=len)
def test_the_condensed_tree_is_drawn(client, rows):
    model = fit(client, rows)
    path = f"/models/{model['model_id']}/plot?kind=dendrogram"
    picture = client.get(path, headers={"Accept": "image/svg+xml"}).text
    assert "the condensed tree" in picture
    assert all(f"{label} ({size})" in picture for label, size in enumerate(model["sizes"]))
