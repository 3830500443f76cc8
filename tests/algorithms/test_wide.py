"""Default k-means on wide tables, which takes short cuts but ends on exact labels."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from nearkin.algorithms import kmeans
from nearkin.algorithms.centroids import wide
from nearkin.algorithms.centroids.hartigan import Points, Solution
from nearkin.algorithms.centroids.products import codes_of
from nearkin.algorithms.centroids.split_merge import merge, split
from nearkin.base.contract import Training
from nearkin.errors import InvalidInput
from nearkin.runtime import threads
from nearkin.search.metrics import Metric
from tests.hard_tables import KINDS, table


def fit(rows, count, weights=None, **params):
    assert wide.suits(*rows.shape, count)
    params = kmeans.Params(n_clusters=count, **params)
    return kmeans.fit(Training(rows, Metric(params.metric), weights), params)


def groups(size, width, count, apart, skew=0.0):
    rng = np.random.default_rng(0)
    shares = np.exp(rng.normal(size=count) * skew)
    truth = np.r_[np.arange(count).repeat(3), rng.choice(count, size, p=shares / shares.sum())]
    rows = rng.normal(size=(count, width))[truth] * apart + rng.normal(size=(len(truth), width))
    return rows, truth


def smooth(size=3000, width=100):
    """Rows with no gaps, whose variance falls off as that of embeddings does."""
    return (
        np.random.default_rng(0).normal(size=(size, width)) / np.arange(1, width + 1) ** 0.5 + 0.2
    )


def assert_exact(found, rows, weights=1.0, metric="euclidean"):
    distances = Metric(metric).between(rows, found.model.rows)
    assert np.array_equal(found.labels, found.model.labels[distances.argmin(axis=1)])
    errors = distances.min(axis=1) ** (1 if metric == "cosine" else 2)
    assert found.details["inertia"] == pytest.approx((errors * weights).sum(), rel=1e-11)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "shape",
    [(2000, 384, 20, 0.5), (1500, 200, 100, 1, 1), (3000, 96, 50, 5, 1.5), (900, 40, 150, 3)],
)
def test_every_true_cluster_is_found_and_its_centre_is_its_mean(shape, seed):
    rows, truth = groups(*shape)
    found = fit(rows, shape[2], random_state=seed)
    assert adjusted_rand_score(found.labels, truth) == 1
    means = [rows[found.labels == label].mean(axis=0) for label in range(shape[2])]
    np.testing.assert_allclose(found.centers, means, atol=1e-13)


def test_tiny_far_clusters_that_no_sample_holds_are_found():
    rows, truth = groups(36_000, 96, 4, 1)
    rows[:2] += 40
    rows[3:5] -= 40
    truth[:2], truth[3:5] = 4, 5
    assert adjusted_rand_score(fit(rows, 6).labels, truth) == 1


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("count", [15, 200])
def test_the_inertia_is_exact_and_below_that_of_scikit_learn(count, weighted):
    rows = smooth()
    weights = np.random.default_rng(1).integers(0, 9, len(rows)) * 1.0 if weighted else None
    found = fit(rows, count, weights)
    assert_exact(found, rows, weights if weighted else 1.0)
    assert (
        found.details["inertia"] < KMeans(count, random_state=0).fit(rows, None, weights).inertia_
    )


def test_under_cosine_it_goes_below_plain_spherical_steps():
    rows = smooth()
    found = fit(rows, 30, metric="cosine")
    assert_exact(found, rows, metric="cosine")
    plain = fit(rows, 30, metric="cosine", refine=False, tol=0)
    assert found.details["inertia"] < plain.details["inertia"]


def test_under_cosine_rows_that_only_rounding_parts_are_labelled_as_predicted():
    rows = smooth(600)[np.arange(2400) % 600] * np.random.default_rng(1).uniform(1, 9, (2400, 1))
    found = fit(rows, 500, metric="cosine")
    assert np.array_equal(found.labels, found.model.predict(rows).labels)
    assert_exact(found, rows, metric="cosine")


def test_with_no_tolerance_it_ends_on_the_means():
    rows = smooth()
    found = fit(rows, 40, tol=0)
    means = [rows[found.labels == label].mean(axis=0) for label in range(40)]
    np.testing.assert_allclose(found.centers, means, atol=1e-14)


def test_the_result_does_not_depend_on_the_thread_count(monkeypatch):
    rows, found = smooth(9000), []
    for count in (1, 3):
        monkeypatch.setattr(threads, "_threads", count)
        found.append(fit(rows, 8).centers)
    assert np.array_equal(*found)


@pytest.mark.parametrize("kind", KINDS)
def test_hard_tables_get_exact_labels_or_a_refusal(kind):
    rows = table(kind, 1500, 100, 0)
    if len(np.unique(rows, axis=0)) < 30:
        with pytest.raises(InvalidInput, match="distinct"):
            fit(rows, 30)
        return
    found = fit(rows, 30)
    assert len(np.unique(found.labels)) == 30
    assert_exact(found, rows)


def test_groups_too_far_apart_for_float32_are_still_parted_well():
    rows, truth = groups(4000, 100, 12, 2)
    rows[truth < 3, 0] = 999_999_999
    assert adjusted_rand_score(fit(rows, 12).labels, truth) == 1


@pytest.mark.parametrize("marker", [9999, 999_999_999])
def test_a_far_row_gets_its_own_cluster_and_leaves_the_rest_as_they_were(marker, monkeypatch):
    rows, truth = groups(4000, 100, 12, 2)
    rows[5], truth[5] = marker, 12
    monkeypatch.delattr(wide, "refine")  # the slow way
    found = fit(rows, 13)
    assert adjusted_rand_score(found.labels, truth) == 1
    assert_exact(found, rows)


def test_far_rows_in_one_direction_are_not_taken_for_one_group():
    rows, truth = groups(4000, 100, 12, 2)
    rows[5:7, 0], truth[5:7] = (1e6, 1e9), (12, 13)
    assert adjusted_rand_score(fit(rows, 14).labels, truth) == 1


@pytest.mark.parametrize("init", ["k-means||", "random", "canopy"])
def test_any_start_is_refined(init):
    rows, truth = groups(2500, 100, 20, 1)
    assert adjusted_rand_score(fit(rows, 20, init=init).labels, truth) == 1


@pytest.mark.parametrize("curvature", [0.0, 1.0])
def test_running_statistics_stay_those_of_the_labels(curvature):
    rng = np.random.default_rng(0)
    rows, weights = normalize(smooth(800)).astype(np.float32), rng.uniform(0.2, 3, 800)
    solution = Solution(Points(rows, codes_of(rows), weights, curvature), rows[:20])
    split(solution, rng)
    merge(solution, 20)
    solution.find_rivals()
    before = solution.inertia
    solution.settle(5)
    labels, expected = solution.members.labels, 0.0
    for label, found in enumerate(solution.clusters.means):
        own = labels == label
        mean = np.average(rows[own], axis=0, weights=weights[own])
        np.testing.assert_allclose(found, mean, atol=1e-5)
        centre = mean / np.linalg.norm(mean) if curvature else mean
        expected += weights[own] @ np.square(rows[own] - centre).sum(axis=1)
    assert solution.inertia == pytest.approx(expected, rel=1e-5)
    assert solution.inertia < before
