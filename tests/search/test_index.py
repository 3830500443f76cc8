"""The search must equal measuring every pair, to the bit and in every tie."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin.runtime import threads
from nearkin.search import sketch, walk
from nearkin.search.copies import distinct_rows
from nearkin.search.index import NO_ROW, Index
from nearkin.search.metrics import Metric
from tests.hard_tables import METRICS, table, tables


def assert_exact(index, metric, queries, count):
    every = metric.between(queries, index.rows)
    order = np.argsort(every, axis=1, kind="stable")[:, :count]
    found = index.nearest(queries, count)
    assert np.array_equal(found.indices, order)
    assert np.array_equal(found.distances, np.take_along_axis(every, order, axis=1))


@pytest.mark.parametrize("name", METRICS)
@given(data=st.data(), count=st.sampled_from([1, 3, 10, 70, 10_000]))
def test_nearest_equals_measuring_every_pair(name, data, count):
    rows, metric = data.draw(tables(name))
    known = rows[: len(rows) - len(rows) // 20]
    assert_exact(Index(known, metric), metric, rows[-90:], min(count, len(known)))


@pytest.mark.parametrize("name", ["euclidean", "cosine", "correlation"])
@pytest.mark.parametrize("far", [0, 1e12])
def test_a_projection_loses_no_neighbour(name, far):
    rows, metric = table("decimals", 4300, 4, 0) @ table("normal", 4, 48, 1), Metric(name)
    rows[1::400] += far * np.random.default_rng(0).normal(size=48)
    axes = np.linalg.svd(rows[2:10], full_matrices=False)[2][:4].T.copy()
    with mock.patch.object(sketch, "choose_compression", return_value=(axes, None)):
        index = Index(rows[:4200], metric)
    assert_exact(index, metric, rows[-330:], 12)


def test_rows_that_vary_in_a_few_directions_are_projected_on_them():
    rows = table("normal", 4300, 4, 0) @ table("normal", 4, 48, 1)
    index = Index(rows[:4200], Metric())
    assert index.sketcher.axes.shape == (48, 4)
    assert_exact(index, Metric(), rows[-200:], 12)


def test_a_deep_tree_with_a_ragged_edge():
    rows = table("decimals", 2**16 + 5, 3, 0)
    assert_exact(Index(rows, Metric()), Metric(), rows[-60:] + 0.05, 20)


def test_a_query_far_outside_the_rows():
    rows = table("tiny", 200, 3, 0)
    assert_exact(Index(rows, Metric()), Metric(), table("huge", 5, 3, 1), 4)


def test_a_radius_and_a_choice_of_rows_limit_what_is_found():
    index = Index(np.arange(200.0)[:, None], Metric())
    found = index.nearest(np.array([[63.0]]), 3, radius=1.0, among=np.arange(200) % 2 == 0)
    assert found.indices.tolist() == [[62, 64, NO_ROW]]


def test_a_row_is_not_its_own_neighbour_but_its_copies_are():
    found = Index(np.array([[0.0], [0], [0], [0], [5]]), Metric()).nearest_others(2)
    assert found.indices.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]


@given(tables())
def test_distinct_rows_are_numpys(drawn):
    rows, _ = drawn
    first, kinds = distinct_rows(rows)
    assert np.array_equal(first, np.sort(np.unique(rows, axis=0, return_index=True)[1]))
    assert np.array_equal(rows[first[kinds]], rows)


@pytest.mark.parametrize("kind", ["normal", "ties", "copies"])
def test_threads_that_share_one_query_find_what_one_would(kind, monkeypatch):
    monkeypatch.setattr(walk, "_SHARE_BYTES", 1)
    monkeypatch.setattr(threads, "_threads", 3)
    rows = table(kind, 4300, 130, 0)
    index = Index(rows[:4200], Metric())
    assert len(walk.shares_of(index.space, 3)) == 3
    assert_exact(index, Metric(), rows[-2:], 12)
    found = index.nearest(rows[:1], 3, among=np.arange(4200) == 700)
    assert found.indices.tolist() == [[700, NO_ROW, NO_ROW]]
