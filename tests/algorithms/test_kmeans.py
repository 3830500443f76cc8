import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_iris, make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import minmax_scale

from nearkin.algorithms import kmeans
from nearkin.algorithms.centroids.partition import PointPartition
from nearkin.base.contract import Training
from nearkin.errors import InvalidInput
from nearkin.search.metrics import Metric
from tests.hard_tables import table, tables
from tests.helpers import post, refusal

STARTS = ["k-means++", "k-means||", "random", "canopy"]


def fit(rows, weights=None, **params):
    params = kmeans.Params(**params)
    return kmeans.fit(Training(rows, Metric(params.metric), weights), params)


@given(tables(), st.sampled_from([1, 3, 7]))
def test_a_mean_is_right_to_the_last_bit_after_rows_have_come_and_gone(drawn, count):
    rows = drawn[0]
    assume(np.abs(rows).max() < 1e50 or np.abs(rows).min() > 1e50)
    partition = PointPartition(rows)
    partition.labels(np.resize(rows, (count, rows.shape[1])))
    centres = np.resize(rows[::-1], (count, rows.shape[1]))
    means, labels = partition.totals(centres).means(), partition.labels(centres)
    for label in np.unique(labels):
        exact = [math.fsum(column) / len(column) for column in rows[labels == label].T]
        np.testing.assert_allclose(means[label], exact, rtol=4e-16, atol=1e-28 * np.abs(rows).max())


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("shape", "count"), [((500, 2), 4), ((40_000, 5), 70), ((900, 70), 9)])
def test_from_given_centres_it_is_scikit_learn_step_for_step(shape, count, weighted):
    rows = make_blobs(*shape, centers=6, cluster_std=4, random_state=1)[0]
    weights = np.random.default_rng(0).random(len(rows)) if weighted else None
    tol = 0 if weighted else 1e-4  # scikit-learn's tolerance ignores the weights
    expected = KMeans(count, init=rows[:count], tol=tol, max_iter=40).fit(rows, None, weights)
    found = fit(rows, weights, init=rows[:count].tolist(), tol=tol, max_iter=40)
    assert found.details["n_iter"] == expected.n_iter_
    assert np.array_equal(found.labels, expected.labels_)
    np.testing.assert_allclose(found.centers, expected.cluster_centers_, atol=1e-10)
    assert found.details["inertia"] == pytest.approx(expected.inertia_, rel=1e-10)


@pytest.mark.parametrize("init", STARTS)
@given(data=st.data(), count=st.sampled_from([1, 2, 5, 9]), refine=st.booleans())
def test_every_cluster_has_rows_or_the_request_is_refused(init, data, count, refine):
    rows, _ = data.draw(tables(rows=(1, 7, 65, 300), columns=(1, 2, 9)))
    distinct = len(np.unique(rows, axis=0))
    if distinct < count:
        with pytest.raises(InvalidInput, match=f"only {distinct} distinct"):
            fit(rows, n_clusters=count, init=init, refine=refine)
        return
    found = fit(rows, n_clusters=count, init=init, refine=refine)
    assert len(np.unique(found.labels)) == count
    assert np.array_equal(found.model.predict(rows).labels, found.labels)
    assert found.details["inertia"] == pytest.approx(
        ((rows - found.centers[found.labels]) ** 2).sum()
    )


def test_iris_reaches_its_optimum_from_any_seed():
    rows = minmax_scale(load_iris().data)
    found = {
        round(fit(rows, n_clusters=3, random_state=s).details["inertia"], 6) for s in range(60)
    }
    assert found == {6.982216}


def test_the_default_is_as_good_as_ten_starts():
    rows = np.ascontiguousarray(load_digits().data)
    expected = KMeans(10, n_init=10, random_state=0).fit(rows).inertia_
    assert fit(rows, n_clusters=10).details["inertia"] < expected * 1.001


@pytest.mark.parametrize("init", STARTS)
def test_refining_finds_every_cluster_even_tiny_ones_in_a_large_table(init):
    grid = np.array([(x, y) for x in range(6) for y in range(5)]) * 14.0
    centres = np.vstack([grid, [[900, 900], [-900, 0]]])
    rows, truth = make_blobs([2000] * 30 + [3, 3], centers=centres, random_state=0)
    assert adjusted_rand_score(fit(rows, n_clusters=32, init=init).labels, truth) == 1


def test_rare_rows_among_copies_get_their_own_clusters():
    rows = np.zeros((30_000, 2))
    rows[[7, 15_001, 29_999], 0] = 1, 2, 3
    assert fit(rows, n_clusters=4).details["inertia"] == 0


def test_a_weight_counts_as_copies_and_a_zero_as_none():
    rows, weights = table("normal", 80, 2, 0), np.arange(80) % 4
    start = rows[1:4].tolist()
    weighted, copied = (
        fit(rows, weights * 1.0, init=start),
        fit(rows.repeat(weights, 0), init=start),
    )
    np.testing.assert_allclose(weighted.centers, copied.centers)
    assert np.array_equal(weighted.labels.repeat(weights), copied.labels)


def test_cosine_goes_by_direction():
    found = fit(
        np.array([[1.0, 0], [90, 1], [0, 2], [1, 70], [0, 5]]), n_clusters=2, metric="cosine"
    )
    assert found.labels.tolist() == [1, 1, 0, 0, 0]
    np.testing.assert_allclose(np.linalg.norm(found.centers, axis=1), 1)


def test_rows_of_one_direction_are_one_row_under_cosine():
    with pytest.raises(InvalidInput, match="only 1 distinct"):
        fit(np.array([[1.0, 1], [3, 3], [7, 7], [0.1, 0.1]]), n_clusters=2, metric="cosine")


def test_haversine_joins_rows_across_the_date_line():
    rows = np.array([[0, 179.5], [0, -179.5], [10, 0]])
    found = fit(rows, n_clusters=2, metric="haversine")
    np.testing.assert_allclose(np.abs(found.centers), [[0, 180], [10, 0]], atol=1e-9)
    assert found.details["inertia"] == pytest.approx(2 * (111_195.08 / 2) ** 2)


def test_refining_ends_when_the_inertia_is_too_small_to_shrink():
    rows = np.array([[1], [80], [-7], [1e-160], [-7], [0]])
    assert fit(rows, n_clusters=4).labels.tolist() == [2, 3, 0, 1, 0, 1]


def test_too_few_rows_with_any_weight_is_said_to_be_about_the_weights():
    with pytest.raises(InvalidInput, match="`sample_weight` is 0 in all but 1"):
        fit(table("normal", 6, 2, 0), np.eye(6)[0], n_clusters=2)


@pytest.mark.parametrize("seed", range(4))
def test_heavy_tails_get_centres_of_their_own(seed):
    rows = np.random.default_rng(0).standard_t(1.5, (20_000, 4))
    expected = KMeans(10, n_init=10, random_state=0).fit(rows).inertia_
    assert fit(rows, n_clusters=10, random_state=seed).details["inertia"] < expected * 1.001


@pytest.mark.parametrize("seed", range(5))
def test_kmeans_on_iris(client, seed):
    reply = post(
        client, "/kmeans/fit", data="iris", scale="minmax", n_clusters=3, random_state=seed
    )
    assert (reply["inertia"], reply["sizes"]) == (pytest.approx(6.982216, abs=1e-6), [61, 50, 39])
    assert list(reply["ignored"]) == ["species"]


def test_lloyd_from_given_centres(client):
    rows = make_blobs(200, centers=3, random_state=18)[0].tolist()
    start = (np.random.RandomState(27).randn(3, 2) * 5).tolist()
    reply = post(client, "/kmeans/fit", data=rows, init=start, return_history=True)
    assert (reply["inertia"], reply["n_iter"]) == (pytest.approx(418.261843, abs=1e-6), 4)
    assert (reply["history"][0], reply["history"][-1]) == (start, reply["centers"])


def test_too_few_distinct_rows(client):
    rows = [[1, 1], [1, 1], [1, 1], [4, 5], [4, 5]]
    assert "2 distinct" in refusal(client, "/kmeans/fit", data=rows, n_clusters=3)


def test_no_cluster_is_left_empty(client):
    rows = [[10], [20], [30]]
    model = post(client, "/kmeans/fit", data=rows, init=[[44], [-7], [9]])
    assert (model["sizes"], model["inertia"]) == ([1, 1, 1], 0)
    again = post(client, f"/models/{model['model_id']}/predict", query=rows)
    assert again["predictions"] == model["labels"]
    squares = [[n * n] for n in range(10)]
    sizes = post(client, "/minibatch-kmeans/fit", data=squares, n_clusters=9)["sizes"]
    assert sizes == [2] + [1] * 8
