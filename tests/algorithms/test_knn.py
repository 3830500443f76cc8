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


def test_an_update_brings_in_new_classes():
    def training(value, name):
        return Training(np.array([[value]]), Metric(), None, Target(np.zeros(1), (name,)))

    params = NeighbourParams(n_neighbors=1)
    model = knn.fit(training(0.0, "z"), params).model
    target = knn.update(model, training(9.0, "a"), params).model.target
    assert (target.classes, target.values.tolist()) == (("a", "z"), [1, 0])
    with pytest.raises(InvalidInput, match="same type"):
        knn.update(model, training(9.0, 1), params)
