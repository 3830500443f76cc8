"""Groups that lie far apart: every search stays exact, and measures few rows to be so."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist

from nearkin.algorithms import agnes
from nearkin.base.contract import Training
from nearkin.runtime import threads
from nearkin.search import index as index_module
from nearkin.search import spanning_tree as spanning_module
from nearkin.search.cover import cover
from nearkin.search.index import Index
from nearkin.search.metrics import Metric
from nearkin.search.spanning_tree import spanning_tree
from nearkin.search.subsets import Subsets
from nearkin.search.within import components, count_within
from tests.hard_tables import METRICS, table, tables
from tests.search.test_index import assert_exact
from tests.search.test_spanning_tree import assert_minimal

KINDS = ["sentinel", "ratings", "times", "shifted", "lognormal", "magnitudes"]
BOUNDED = [name for name in METRICS if name not in ("hamming", "jaccard")]


def far_apart(kind, rows, columns, sentinel=999_999_999):
    rng = np.random.default_rng(0)
    values, some = rng.normal(size=(rows, columns)), rng.random(rows) < 0.3
    if kind == "shifted":
        values[::2] += 1e9
    elif kind == "lognormal":
        values = np.exp(20 * values)
    elif kind == "magnitudes":
        values *= 10 ** rng.uniform(-170, 140, (rows, 1))
    elif kind == "times":
        values[:, 0] = np.where(some, 0, rng.uniform(1.7e9, 1.73e9, rows))
    else:
        usual = rng.integers(1, 4, rows) if kind == "ratings" else values[:, 0]
        values[:, 0] = np.where(some, sentinel, usual)
    return values


def always_precise():
    return mock.patch.object(index_module, "is_blurred", return_value=True)


def assert_radius_is_kept(index, metric, rank):
    every = metric.between(index.rows, index.rows)
    radius = float(np.sort(every[0])[min(rank, len(every) - 1)])
    near = every <= radius
    assert np.array_equal(count_within(index, radius, len(every)), near.sum(axis=1))
    found, (count, expected) = components(index, radius, near.any(1)), connected_components(near)
    assert len(set(found)) == len(set(zip(found, expected, strict=True))) == count
    balls = next(cover(index, radius, radius))
    assert sorted(balls.members[: balls.sizes[0]]) == np.flatnonzero(near[0]).tolist()


@pytest.mark.parametrize("name", BOUNDED)
@settings(max_examples=15)
@given(data=st.data(), count=st.sampled_from([1, 10, 70]))
def test_precise_sketches_equal_measuring_every_pair(name, data, count):
    rows, metric = data.draw(tables(name, rows=(1, 2, 64, 65, 300)))
    with always_precise():
        index = Index(rows, metric)
        assert index.space.distance_bounds.precise
        assert_exact(index, metric, rows[-90:] * 0.999, min(count, len(rows)))
        assert_radius_is_kept(index, metric, count)
        assert_minimal(rows, metric, min(count, len(rows)))


@pytest.mark.parametrize("metric", [Metric(), Metric("manhattan"), Metric("minkowski", 3.0)])
@pytest.mark.parametrize("columns", [3, 35])
@pytest.mark.parametrize("kind", KINDS)
def test_far_groups_get_exact_results(kind, columns, metric):
    rows = far_apart(kind, 1200 if metric == Metric() else 400, columns)
    index = Index(rows, metric)
    assert_exact(index, metric, rows[:200], 10)
    assert_radius_is_kept(index, metric, 6)
    assert_minimal(rows[:900], metric, 5)


@pytest.mark.parametrize("kind", ["normal", "decimals", "offset", "tiny", "scales", "outliers"])
def test_other_rows_keep_float32(kind):
    assert not Index(table(kind, 5000, 3, 0), Metric()).space.distance_bounds.precise


@pytest.mark.parametrize("kind", KINDS)
def test_far_groups_get_a_precise_tree_that_keeps_neighbours_together(kind):
    index = Index(far_apart(kind, 9000, 2), Metric())
    assert index.space.distance_bounds.precise
    leaves = index.by_row(np.arange(9000) // 64)
    # In a blurred group, 1 row in 40 would share a leaf with its neighbour.
    together = leaves[index.nearest_others(1).indices[:, 0]] == leaves
    assert together[np.abs(index.rows[:, 0]).argsort()].reshape(4, -1).mean(axis=1).min() > 0.25


def test_no_box_is_taken_for_empty_by_its_bits():
    rows = 1 + np.arange(200.0)[:, None]
    rows.view(np.float32)[:, 0] = np.inf
    with always_precise():
        assert_exact(Index(rows, Metric()), Metric(), rows, 3)


def test_wards_heights_are_scipys():
    rows = far_apart("sentinel", 2500, 3)
    found = agnes.fit(Training(rows, Metric()), agnes.Params(n_clusters=1, linkage="ward"))
    expected = linkage(pdist(rows), "ward")
    np.testing.assert_allclose(found.details["linkage_matrix"][:, 2], expected[:, 2], rtol=1e-6)


def test_many_far_queries_are_searched_precisely_among_the_chosen_rows():
    rows, queries = table("normal", 5000, 3, 0), far_apart("sentinel", 400, 3)
    index, chosen = Index(rows, Metric()), np.arange(5000) % 3 == 0
    with mock.patch.object(index, "made_precise", wraps=index.made_precise) as made:
        index.nearest(rows, 5)
        assert not made.called
        found = index.nearest(queries, 5, among=chosen)
        assert made.called
    every = np.where(chosen, Metric().between(queries, rows), np.inf)
    assert np.array_equal(found.indices, every.argsort(axis=1, kind="stable")[:, :5])


def test_each_group_can_have_a_precise_tree_of_its_own():
    rows, groups = far_apart("shifted", 6000, 3), np.arange(6000) % 3
    subsets = Subsets(Index(rows, Metric()), groups.argsort(kind="stable"), np.bincount(groups))
    found = subsets.nearest(rows[:600], 4, np.inf, groups[:600])
    every = np.where(groups[:600, None] == groups, Metric().between(rows[:600], rows), np.inf)
    assert np.array_equal(found.indices, every.argsort(axis=1, kind="stable")[:, :4])


@pytest.mark.parametrize("sentinel", [9999, 999_999_999])
def test_the_edge_between_two_flat_groups_is_found_without_trying_every_pair(sentinel, monkeypatch):
    rows, search, found = far_apart("ratings", 6000, 3, sentinel), spanning_module._search, set()
    dear = []

    def counting(walk, forest, start, stop, patience):
        for leaf in range(start, stop):
            if search(walk, forest, leaf, leaf + 1, spanning_module._PATIENCE) < 0:
                dear.append(leaf)
                if patience == spanning_module._PATIENCE:
                    return -1
        return stop

    monkeypatch.setattr(spanning_module, "_search", counting)
    for count in (1, 2):
        monkeypatch.setattr(threads, "_threads", count)
        tree = spanning_tree(Index(rows, Metric()), 5)
        found.add(tree.ends.tobytes())
    far = rows[:, 0] == sentinel
    assert tree.heights[-1] == Metric().between(rows[far], rows[~far]).min()
    assert len(found) == 1
    assert len(dear) <= 8  # of the far group's 28 leaves, twice over
