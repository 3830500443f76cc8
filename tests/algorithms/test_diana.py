import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import is_valid_linkage
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from nearkin.algorithms import diana
from nearkin.base.contract import Training
from nearkin.search.metrics import Metric
from tests.hard_tables import METRICS, table, tables
from tests.helpers import post


def first_of_the_largest(values, tie):
    return np.flatnonzero(values >= values.max() - tie)[0]


def split(distances):
    """Which rows join the splinter group, moved one at a time as Kaufman and Rousseeuw say."""
    tie, left = 1e-11 * distances.max(), np.zeros(len(distances), bool)
    left[first_of_the_largest(distances.sum(axis=1) / (len(left) - 1), tie)] = True
    while (~left).sum() > 1:
        gains = distances @ ~left / ((~left).sum() - 1) - distances @ left / left.sum()
        gains[left] = -np.inf
        if gains.max() <= tie:
            break
        left[first_of_the_largest(gains, tie)] = True
    return left


def by_the_book(distances, count):
    """The labels at `count` clusters, and the heights of the splits on the way."""
    labels, heights, diameters = np.zeros(len(distances), int), [], np.zeros(len(distances))
    diameters[:] = distances.max()
    while len(heights) < count - 1 and diameters.any():
        members = np.flatnonzero(labels == labels[diameters.argmax()])
        heights.append(diameters.max())
        left = split(distances[np.ix_(members, members)])
        labels[members[left]] = len(heights)
        for half in (members[left], members[~left]):
            diameters[half] = distances[np.ix_(half, half)].max()
    return labels, heights


def fit(rows, metric, **params):
    return diana.fit(Training(rows, metric), diana.Params(**params))


@pytest.mark.parametrize("name", METRICS)
def test_the_whole_tree_is_that_of_the_literal_steps(name):
    rows = table("normal", 60, 5, 0, name).round(0 if name in ("hamming", "jaccard") else 9)
    metric = Metric.learn(name, rows, 3 if name == "minkowski" else None)
    distances, found = metric.between(rows, rows), fit(rows, metric, n_clusters=6)
    heights = by_the_book(distances, len(rows))[1]
    matrix = found.details["linkage_matrix"]
    assert is_valid_linkage(matrix)
    np.testing.assert_allclose(matrix[::-1, 2][: len(heights)], heights, rtol=1e-9)
    assert adjusted_rand_score(found.labels, by_the_book(distances, 6)[0]) == 1


@given(drawn=tables(rows=(2, 7, 65, 300), columns=(1, 2, 9)), count=st.integers(2, 9))
def test_ties_copies_and_outliers_follow_the_literal_steps(drawn, count):
    rows, metric = drawn
    expected, heights = by_the_book(metric.between(rows, rows), count)
    found = fit(rows, metric, n_clusters=len(heights) + 1)
    assert adjusted_rand_score(found.labels, expected) == 1


@pytest.mark.parametrize("name", ["euclidean", "cosine"])
def test_inherited_sums_and_pruned_diameters_change_nothing(name):
    rows = np.random.default_rng(0).standard_t(1, (900, 3))
    rows[5] = 1e17
    labels, heights = by_the_book(cdist(rows, rows, name), 25)
    found = fit(rows, Metric(name), n_clusters=25)
    assert adjusted_rand_score(found.labels, labels) == 1
    np.testing.assert_allclose(found.model.dendrogram.linkage[:-25:-1, 2], heights, rtol=1e-9)


def test_the_coefficient_of_a_small_tree(client):
    reply = post(client, "/diana/fit", data=[[0], [1], [10]], n_clusters=2, return_linkage=True)
    assert reply["linkage_matrix"] == [[0, 1, 1, 2], [2, 3, 10, 3]]
    assert reply["divisive_coefficient"] == pytest.approx((0.9 + 0.9 + 0) / 3)


def test_a_cut_that_stops_early_is_a_cut_of_the_whole_tree(client):
    request = {"data": table("normal", 400, 2, 0).tolist(), "distance_threshold": 0.6}
    early = post(client, "/diana/fit", **request)
    whole = post(client, "/diana/fit", return_linkage=True, **request)
    assert early["labels"] == whole["labels"]
    assert early["n_clusters"] == 1 + sum(merge[2] >= 0.6 for merge in whole["linkage_matrix"])
    assert len(whole["linkage_matrix"]) == 399
