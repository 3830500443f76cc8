import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import Birch
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from nearkin.algorithms import birch
from nearkin.algorithms.birch.features import NONE, empty_tree, insert_rows, subclusters
from nearkin.base.contract import Training
from nearkin.search.metrics import Metric
from tests.hard_tables import table, tables
from tests.helpers import post, refusal

CORNERS = [[0, 0], [20, 0], [0, 20]]


def fit(rows, **params):
    return birch.fit(Training(rows, Metric()), birch.Params(**params))


def update(model, rows, **params):
    return birch.update(model, Training(rows, Metric()), birch.Params(**params))


def children(tree, feature):
    child = tree.first_child[feature]
    while child != NONE:
        yield child
        child = tree.next_sibling[child]


@given(drawn=tables(rows=(2, 65, 300)), branching=st.sampled_from([2, 3, 5, 50]))
def test_every_feature_sums_up_its_children(drawn, branching):
    rows = drawn[0]
    threshold = float(np.median(np.linalg.norm(rows - rows[0], axis=1))) / 20
    tree = insert_rows(empty_tree(rows.shape[1]), rows, threshold, branching, len(rows))
    leaves, rounding = subclusters(tree), 1e-11 * np.abs(rows).max()
    assert tree.counts[leaves].sum() == tree.counts[0] == len(rows)
    assert (tree.deviations[leaves] <= threshold**2 * tree.counts[leaves] * (1 + 1e-9)).all()
    np.testing.assert_allclose(tree.means[0], rows.mean(axis=0), atol=rounding)
    for feature in np.flatnonzero(tree.first_child != NONE):
        below = list(children(tree, feature))
        assert (2 if feature else 1) <= len(below) <= max(branching, 3)
        assert tree.counts[below].sum() == tree.counts[feature]
        mean = np.average(tree.means[below], axis=0, weights=tree.counts[below])
        np.testing.assert_allclose(tree.means[feature], mean, atol=rounding)


def test_the_subclusters_of_one_node_are_scikit_learns():
    rows = table("normal", 500, 3, 0)
    expected = Birch(threshold=0.5, branching_factor=500, n_clusters=None).fit(rows)
    found = fit(rows, threshold=0.5, branching_factor=500, n_clusters=None)
    np.testing.assert_allclose(found.model.prototypes.rows, expected.subcluster_centers_)
    assert adjusted_rand_score(found.labels, expected.labels_) == 1


@pytest.mark.parametrize("threshold", ["auto", 1.5])
def test_it_finds_blobs_as_well_as_scikit_learn(threshold):
    ours = theirs = 0
    for seed in range(4):
        rows, truth = make_blobs(1500, 4, centers=9, cluster_std=1.6, random_state=seed)
        ours += adjusted_rand_score(truth, fit(rows, n_clusters=9, threshold=threshold).labels)
        theirs += adjusted_rand_score(truth, Birch(threshold=1.5, n_clusters=9).fit_predict(rows))
    assert ours >= theirs


@pytest.mark.parametrize("columns", [2, 60])
def test_auto_bounds_the_subclusters_and_its_value_repeats_the_fit(columns):
    rows = table("normal", 6000, columns, 0)
    found = fit(rows, n_clusters=30)
    assert 30 <= found.details["n_subclusters"] <= 16 * 6000**0.5
    assert np.array_equal(fit(rows, n_clusters=30, **found.chosen).labels, found.labels)


def test_auto_finds_the_few_rows_that_differ():
    rows = np.zeros((30_000, 1))
    rows[[7, 9000, 20_000], 0] = 1e-9, 3e-9, 5
    assert np.bincount(fit(rows, n_clusters=4).labels).tolist() == [29_997, 1, 1, 1]


def test_a_threshold_that_leaves_too_few_subclusters_is_named(client):
    assert "`threshold`" in refusal(client, "/birch/fit", data="iris", threshold=9, n_clusters=3)


def test_a_deep_tree_is_stored_loaded_and_updated(serve):
    request = {"threshold": 0.1, "branching_factor": 5, "n_clusters": None}
    first = post(serve(), "/birch/fit", data=[[row] for row in range(1000)], **request)
    assert first["n_subclusters"] == first["n_clusters"] == 1000
    second = post(serve(), f"/models/{first['model_id']}/update", data=[[5.05], [2000], [999]])
    assert (second["n_subclusters"], second["labels"]) == (1001, [5, 1000, 999])
    other = post(serve(), f"/models/{first['model_id']}/update", data=[[7], [2000]])
    assert (other["n_subclusters"], other["labels"]) == (1001, [7, 1000])


def test_an_update_keeps_the_numbers_and_spares_the_old_model():
    rows, truth = make_blobs([300, 200, 100], centers=CORNERS, random_state=0)
    batch, more_truth = make_blobs([10, 50, 2000], centers=CORNERS, random_state=1)
    old = fit(rows, n_clusters=3).model
    before = copy.deepcopy(old)
    new = update(old, batch, n_clusters=3)
    assert np.array_equal(new.labels, more_truth)
    assert np.array_equal(new.model.predict(rows).labels, truth)
    np.testing.assert_allclose(new.centers, CORNERS, atol=0.3)
    assert all(map(np.array_equal, old.tree, before.tree))
    assert not new.notes


def test_a_cluster_that_arrives_late_is_found():
    rows, truth = make_blobs([300, 200, 250], centers=CORNERS, shuffle=False, random_state=0)
    old = fit(rows[:500], n_clusters=3)
    new = update(old.model, rows[500:], n_clusters=3)
    labels = new.model.predict(rows).labels
    assert adjusted_rand_score(labels, truth) == 1
    for blob in (slice(0, 300), slice(300, 500)):
        assert labels[blob][0] == np.bincount(old.labels[blob]).argmax()
    assert "formed again" in new.notes[0]
