import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.cluster import BisectingKMeans
from sklearn.datasets import make_blobs

from nearkin.algorithms import bisecting_kmeans as bisecting
from nearkin.base.contract import Training
from nearkin.search.metrics import Metric
from tests.hard_tables import KINDS, table, tables


def fit(rows, **params):
    return bisecting.fit(Training(rows, Metric()), bisecting.Params(**params))


# Among the wide blobs, either side now and then cuts a few rows off one at an early split.
@pytest.mark.parametrize(("shape", "luck"), [((12_000, 6), 1), ((5000, 100), 1.01)])
def test_it_is_as_good_as_scikit_learn(shape, luck):
    rows = make_blobs(*shape, centers=20, cluster_std=2.5, random_state=0)[0]
    peers = [BisectingKMeans(20, random_state=seed).fit(rows).inertia_ for seed in range(3)]
    assert fit(rows, n_clusters=20).details["inertia"] <= np.mean(peers) * luck


@pytest.mark.parametrize(
    ("strategy", "labels"),
    [("biggest_inertia", [0, 0, 0, 0, 1, 2]), ("largest_cluster", [0, 0, 1, 1, 2, 2])],
)
def test_the_strategy_picks_the_next_split(strategy, labels):
    rows = np.array([[0.0], [1], [5], [6], [1000], [1100]])
    assert fit(rows, n_clusters=3, strategy=strategy).labels.tolist() == labels


@given(tables(rows=(1, 7, 65, 300)), st.sampled_from([1, 2, 7]), st.booleans())
def test_walking_down_the_splits_gives_the_labels_and_the_inertia(drawn, count, by_size):
    rows, _ = drawn
    assume(len(np.unique(rows, axis=0)) >= count)
    found = fit(
        rows, n_clusters=count, strategy="largest_cluster" if by_size else "biggest_inertia"
    )
    labels, distances, _ = found.model.predict(rows)
    assert len(np.unique(labels)) == count
    assert np.array_equal(labels, found.labels)
    assert found.details["inertia"] == pytest.approx((distances**2).sum())


@pytest.mark.parametrize("kind", KINDS)
def test_wide_rows_are_labelled_as_the_splits_would(kind):
    rows = table(kind, 400, 100, 0)
    count = min(6, len(np.unique(rows, axis=0)))
    found = fit(rows, n_clusters=count)
    labels, distances, _ = found.model.predict(rows)
    assert len(np.unique(labels)) == count
    assert np.array_equal(labels, found.labels)
    assert found.details["inertia"] == pytest.approx((distances**2).sum())
