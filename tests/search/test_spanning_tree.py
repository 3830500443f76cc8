"""The spanning tree of mutual reachability, against Prim's algorithm on all float64 distances."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from nearkin.runtime import threads
from nearkin.search.copies import distinct_rows
from nearkin.search.index import Index
from nearkin.search.metrics import Metric
from nearkin.search.spanning_tree import spanning_tree
from tests.hard_tables import METRICS, table, tables


def prim(costs):
    """The sorted edge lengths of the minimum spanning tree."""
    outside, nearest, lengths = np.arange(len(costs)) > 0, costs[0].copy(), []
    while outside.any():
        row = np.flatnonzero(outside)[nearest[outside].argmin()]
        lengths.append(nearest[row])
        outside[row], nearest = False, np.minimum(nearest, costs[row])
    return np.sort(lengths)


def assert_minimal(rows, metric, min_samples):
    first, inverse = distinct_rows(rows)
    tree = spanning_tree(Index(rows[first], metric), min_samples, np.bincount(inverse) * 1.0)
    distances = metric.between(rows[first], rows)
    cores = np.sort(distances, axis=1)[:, min_samples - 1]
    costs = np.maximum(distances[:, first], np.maximum.outer(cores, cores))
    assert tree.cores.tolist() == cores.tolist()
    assert tree.heights.tolist() == prim(costs).tolist() == costs[*tree.ends.T].tolist()
    graph = coo_array((np.ones(len(tree.ends)), tree.ends.T), costs.shape)
    assert connected_components(graph)[0] == 1


@pytest.mark.parametrize("name", METRICS)
@settings(max_examples=20)
@given(st.data(), st.sampled_from([1, 2, 5, 40]))
def test_the_tree_is_minimal_under_every_metric(name, data, min_samples):
    rows, metric = data.draw(tables(name))
    assert_minimal(rows, metric, min(min_samples, len(rows)))


@pytest.mark.parametrize(("kind", "columns"), [("islands", 2), ("decimals", 3), ("normal", 200)])
def test_the_tree_is_minimal_on_a_deep_search_tree(kind, columns):
    assert_minimal(table(kind, 2100, columns, 0), Metric(), 5)


def test_groups_count_as_joined():
    rows, groups = table("normal", 500, 2, 0), np.arange(500) % 7
    costs = np.where(groups[:, None] == groups, 0, Metric().between(rows, rows))
    tree = spanning_tree(Index(rows, Metric()), groups=groups)
    assert tree.heights.tolist() == prim(costs)[-6:].tolist()


def test_ties_fall_alike_at_any_thread_count(monkeypatch):
    rows = np.unique(np.random.default_rng(0).integers(400, size=(80_000, 2)), axis=0) * 1.0
    found = set()
    for count in (1, 2, 4):
        monkeypatch.setattr(threads, "_threads", count)
        found.add(spanning_tree(Index(rows, Metric()), 5).ends.tobytes())
    assert len(found) == 1
