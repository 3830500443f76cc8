import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from nearkin.algorithms import knn
from nearkin.base.contract import Target, Training
from nearkin.base.neighbours import NeighbourParams
from nearkin.base.vote import vote
from nearkin.errors import InvalidInput
from nearkin.search.metrics import Metric
from tests.hard_tables import table
from tests.helpers import post, refusal

ROWS, QUERIES = table("normal", 500, 4, 0), table("normal", 200, 4, 1)


def voted(rows, target, queries, count, weighting="uniform", weights=None):
    training = Training(np.array(rows, float), Metric(), weights, target)
    model = knn.fit(training, NeighbourParams(n_neighbors=count)).model
    found = model.nearest(np.array(queries, float), count)
    return vote(found, target, weighting, weights, probabilities=True)


@pytest.mark.parametrize("weighting", ["uniform", "distance"])
def test_probabilities_are_scikit_learns(weighting):
    classes = np.arange(500) % 3
    expected = KNeighborsClassifier(7, weights=weighting).fit(ROWS, classes).predict_proba(QUERIES)
    found = voted(ROWS, Target(classes * 1.0, (0, 1, 2)), QUERIES, 7, weighting)
    np.testing.assert_allclose(found.probabilities, expected)
    np.testing.assert_allclose(expected[np.arange(200), found.values.astype(int)], expected.max(1))


@pytest.mark.parametrize("weighting", ["uniform", "distance"])
def test_regression_is_scikit_learns(weighting):
    amounts = ROWS.sum(axis=1)
    expected = KNeighborsRegressor(7, weights=weighting).fit(ROWS, amounts).predict(QUERIES)
    np.testing.assert_allclose(voted(ROWS, Target(amounts), QUERIES, 7, weighting).values, expected)


def test_a_heavy_row_outvotes_two_light_ones():
    target = Target(np.array([0.0, 0, 1]), ("a", "b"))
    found = voted([[0], [1], [2]], target, [[0]], 3, weights=np.array([1.0, 1, 6]))
    assert found.probabilities.tolist() == [[0.25, 0.75]]


def test_an_exact_match_of_no_weight_leaves_the_vote_to_the_rest():
    target, weights = Target(np.array([5.0, 7])), np.array([0.0, 1])
    assert voted([[0], [1]], target, [[0]], 2, "distance", weights).values.tolist() == [7]
    with pytest.raises(InvalidInput, match="sample_weight"):
        voted([[0], [1]], target, [[0]], 1, "distance", weights)


def test_equal_targets_predict_exactly_that_target():
    found = voted(ROWS, Target(np.full(500, 0.1)), QUERIES, 7, "distance")
    assert set(found.values) == {0.1}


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
    found = post(client, "/knn/predict", **fields, n_neighbors=len(indices))["neighbors"]
    assert found == {"indices": [indices], "distances": [pytest.approx(distances, rel=1e-7)]}


def test_exact_matches_share_all_the_weight(client):
    sent = {"data": [[2, 2], [2, 2], [5, 6]], "target": [10, 20, 90], "task": "regression"}
    reply = post(
        client, "/knn/predict", **sent, weights="distance", n_neighbors=3, query=[[2, 2], [5, 6]]
    )
    assert reply["predictions"] == [15, 90]


def test_a_tied_vote_goes_to_the_nearest(client):
    reply = post(
        client, "/knn/predict", data=[[1], [5]], target=["zed", "bee"], n_neighbors=2, query=[[0]]
    )
    assert reply["predictions"] == ["zed"]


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
