"""Textbook runs, and inputs on which other implementations go wrong."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from sklearn.datasets import make_blobs

from tests.helpers import post, problem, refusal

FAR = [[1700000000 + offset] for offset in (0, 1, 2, 10, 11, 12)]


def knn(client, **fields):
    return post(client, "/knn/predict", **fields)


def predictions(client, model, query):
    return post(client, f"/models/{model['model_id']}/predict", query=query)["predictions"]


@pytest.mark.parametrize("seed", range(5))
def test_kmeans_on_iris(client, seed):
    reply = post(
        client, "/kmeans/fit", data="iris", scale="minmax", n_clusters=3, random_state=seed
    )
    assert (reply["inertia"], reply["sizes"]) == (approx(6.982216, abs=1e-6), [61, 50, 39])
    assert list(reply["ignored"]) == ["species"]


def test_dbscan_on_iris(client):
    reply = post(client, "/dbscan/fit", data="iris", eps=0.46, min_samples=11, return_core=True)
    assert (reply["sizes"], reply["n_core"], reply["n_noise"]) == ([45, 41], 48, 64)
    assert sum(reply["core"]) == 48


def test_lloyd_from_given_centres(client):
    rows = make_blobs(200, centers=3, random_state=18)[0].tolist()
    start = (np.random.RandomState(27).randn(3, 2) * 5).tolist()
    reply = post(client, "/kmeans/fit", data=rows, init=start, return_history=True)
    assert (reply["inertia"], reply["n_iter"]) == (approx(418.261843, abs=1e-6), 4)
    assert (reply["history"][0], reply["history"][-1]) == (start, reply["centers"])


def test_a_query_is_scaled_by_the_training_rows(client):
    sent = {"data": [[0, 0], [10, 100]], "scale": "minmax", "n_neighbors": 2}
    found = knn(client, **sent, query=[[20, 100]])["neighbors"]
    assert found == {"indices": [[1, 0]], "distances": [[1, approx(5**0.5)]]}


@pytest.mark.parametrize(
    ("fields", "indices", "distances"),
    [
        (
            {"data": [[1700000000 + n] for n in (0, 3, 7, 12)], "query": [[1700000006]]},
            [2, 1, 0],
            [1, 3, 6],
        ),
        ({"data": [[n] for n in range(63, -1, -1)], "query": [[31.5]]}, [31], [0.5]),
        (
            {"data": [[0, 32], [10, 50], [21, 69.8], [37, 98.6]], "query": [[0, 32]]}
            | {"metric": "mahalanobis"},
            [0, 1, 2, 3],
            [0, 0.6307757, 1.3246290, 2.3338701],
        ),
        ({"data": [[0, 179.5]], "query": [[0, -179.5]], "metric": "haversine"}, [0], [111195.08]),
        (
            {"data": [[9000, 0], [2000, 0], [5000, 0]], "query": [[0, 0]]}
            | {"metric": "minkowski", "p": 100},
            [1],
            [2000],
        ),
        (
            {"data": [[0.1, 0], [0.1, 2], [0.1, 2], [0.1, 0]], "query": [[7, 0]]}
            | {"scale": "standard"},
            [0, 3, 1],
            [0, 0, 2],
        ),
    ],
    ids=["offset", "tie", "dependent columns", "date line", "overflow", "constant column"],
)
def test_neighbours(client, fields, indices, distances):
    found = knn(client, **fields, n_neighbors=len(indices))["neighbors"]
    assert found == {"indices": [indices], "distances": [approx(distances, rel=1e-7)]}


def test_exact_matches_share_all_the_weight(client):
    sent = {"data": [[2, 2], [2, 2], [5, 6]], "target": [10, 20, 90], "task": "regression"}
    reply = knn(client, **sent, weights="distance", n_neighbors=3, query=[[2, 2], [5, 6]])
    assert reply["predictions"] == [15, 90]


def test_a_tied_vote_goes_to_the_nearest(client):
    reply = knn(client, data=[[1], [5]], target=["zed", "bee"], n_neighbors=2, query=[[0]])
    assert reply["predictions"] == ["zed"]


def test_columns_are_matched_by_name(client):
    sent = {"data": [{"w": 1, "h": 9}, {"w": 9, "h": 1}], "target": ["tall", "wide"]}
    assert knn(client, **sent, n_neighbors=1, query=[{"h": 8, "w": 2}])["predictions"] == ["tall"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"n_neighbors": 5}, "only 3 training rows"),
        ({"metric": "cosine", "query": [[1, 1], [0, 0]]}, "Row 1 is all zeros"),
        (
            {"metric": "cosine", "data": [[None, 1], [1, 1], [0, 0]], "missing": "drop"},
            "Row 2 is all zeros",
        ),
        (
            {"metric": "correlation", "data": [[1, 2, 3], [0.1] * 3], "query": [[1, 2, 4]]},
            "Row 1 is constant",
        ),
        ({"metric": "haversine", "query": [[100, 0]]}, "Row 0 has a latitude"),
        ({"target": [1, "1", "x"]}, "only text, only numbers"),
        ({"target": [True, 1, 2]}, "only text, only numbers"),
    ],
)
def test_what_has_no_answer_is_refused(client, fields, cause):
    sent = {"data": [[1, 2], [3, 4], [5, 7]], "query": [[1, 1]], "n_neighbors": 1}
    assert cause in refusal(client, "/knn/predict", **sent | fields)


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("kmeans", {"n_clusters": 2}),
        ("minibatch-kmeans", {"n_clusters": 2}),
        ("bisecting-kmeans", {"n_clusters": 2}),
        ("dbscan", {"eps": 2, "min_samples": 2}),
        ("canopy", {"t1": 4, "t2": 3}),
        ("agnes", {"n_clusters": 2}),
        ("diana", {"n_clusters": 2}),
        ("birch", {"n_clusters": 2}),
        ("mdca", {"n_neighbors": 2}),
        ("spectral", {"n_clusters": 2}),
    ],
)
def test_a_large_offset_changes_no_clustering(client, name, fields):
    model = post(client, f"/{name}/fit", data=FAR, **fields)
    assert model["labels"] == predictions(client, model, FAR) == [0, 0, 0, 1, 1, 1]
    assert model["centers"] == [[1700000001], [1700000011]]


def test_too_few_distinct_rows(client):
    rows = [[1, 1], [1, 1], [1, 1], [4, 5], [4, 5]]
    assert "2 distinct" in refusal(client, "/kmeans/fit", data=rows, n_clusters=3)


def test_no_cluster_is_left_empty(client):
    rows = [[10], [20], [30]]
    model = post(client, "/kmeans/fit", data=rows, init=[[44], [-7], [9]])
    assert (model["sizes"], model["inertia"]) == ([1, 1, 1], 0)
    assert predictions(client, model, rows) == model["labels"]
    squares = [[n * n] for n in range(10)]
    sizes = post(client, "/minibatch-kmeans/fit", data=squares, n_clusters=9)["sizes"]
    assert sizes == [2] + [1] * 8


def test_a_row_exactly_eps_away_is_a_neighbour(client):
    model = post(client, "/dbscan/fit", data=[[10.1], [10.6]], eps=0.5, min_samples=2)
    assert model["labels"] == [0, 0]
    beyond = post(client, f"/models/{model['model_id']}/predict", query=[[12.6]])
    assert (beyond["predictions"], beyond["distances"]) == ([-1], [2])


def test_dense_rows_need_no_neighbour_lists(serve):
    rows = np.random.default_rng(0).random((50_000, 2)).tolist()
    assert post(serve(max_memory="64MiB"), "/dbscan/fit", data=rows, eps=2)["sizes"] == [50_000]


def test_a_deep_tree_is_stored_loaded_and_updated(serve):
    rows = [[n] for n in range(1000)]
    sent = {"data": rows, "threshold": 0.1, "branching_factor": 5, "n_clusters": None}
    model = post(serve(), "/birch/fit", **sent)
    assert model["n_subclusters"] == 1000
    grown = post(serve(), f"/models/{model['model_id']}/update", data=[[7], [2000]])
    assert (grown["n_subclusters"], grown["labels"]) == (1001, [7, 1000])


@pytest.mark.parametrize("affinity", ["nearest_neighbors", "rbf"])
def test_spectral_needs_no_scaling(client, affinity):
    rows = [[0], [30], [60], [1000], [1030], [1060]]
    reply = post(client, "/spectral/fit", data=rows, n_clusters=2, affinity=affinity)
    assert reply["labels"] == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ('"data": [[1, 2], [3]]', "row 1"),
        ('"data": [[1, 2], [3, [4]]]', "row 1"),
        ('"data": [[1, 2], [3, true], [5, 6]]', "row 1"),
        ('"data": [[1, 2], [3, NaN]]', "22"),
        ('"data": [[1, 2], [3, 1e999]]', "22"),
        ('"data": [[1], [2]], "n_clusters": true', "n_clusters"),
    ],
)
def test_what_is_no_matrix_is_named(client, fields, place):
    headers = {"Content-Type": "application/json"}
    reply = client.post("/kmeans/fit", content=f"{{{fields}}}", headers=headers)
    status = 400 if place.isdigit() else 422
    detail = problem(reply, status)["detail"].lower()
    assert place in detail or (status == 400 and str(int(place) + 1) in detail)


def test_many_bad_cells_give_a_short_reply(client):
    assert refusal(client, "/kmeans/fit", data=[[None, None]] * 2000, n_clusters=2)
