"""However centres move and rows are sorted, a label is the exact nearest centre."""

import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from nearkin.algorithms.centroids import groups
from nearkin.algorithms.centroids.partition import PointPartition
from nearkin.algorithms.centroids.schedule import Schedule
from nearkin.errors import Cancelled
from nearkin.runtime import threads
from nearkin.search.metrics import Metric
from tests.hard_tables import KINDS, table, tables


def sorting_every(period):
    turns = itertools.cycle([True] + [False] * (period - 1))
    return mock.patch.object(Schedule, "wants_sort", side_effect=turns)


def assert_follows(partition, centres, steps):
    """Lloyd's steps, with a leap of one centre now and then."""
    rows, rng = partition.rows, np.random.default_rng(0)
    for step in range(steps):
        expected = Metric().between(rows, centres).argmin(axis=1)
        assert np.array_equal(partition.labels(centres), expected)
        totals = partition.totals(centres)
        assert np.array_equal(totals.sizes, np.bincount(expected, minlength=len(centres)))
        centres = np.where(totals.sizes[:, None], totals.means(), centres)
        if step % 4 == 3:
            centres[rng.integers(len(centres))] = rows[rng.integers(len(rows))]


@given(tables(), st.lists(st.sampled_from([1, 2, 5, 64, 150]), max_size=3), st.integers(1, 9))
def test_bound_gaps_never_keep_a_wrong_label(drawn, counts, period):
    rows, rng = drawn[0], np.random.default_rng(0)
    partition = PointPartition(rows)
    with sorting_every(period):
        for count in [30, *counts]:
            assert_follows(partition, rows[rng.integers(len(rows), size=count)], 10)


@pytest.mark.parametrize("label", range(9))
def test_a_label_from_more_centres_does_not_survive_a_tie(label):
    partition = PointPartition(np.zeros((5, 1)))
    assert partition.labels(np.arange(9.0)[:, None] - label).tolist() == [label] * 5
    assert partition.labels(np.array([[1.0], [-1.0]])).tolist() == [0] * 5


@pytest.mark.parametrize("kind", KINDS)
def test_tiles_that_share_their_bound_gaps(kind):
    rows = table(kind, 20_011, 2, 0)
    with mock.patch.object(groups, "_FEWEST_ROWS", np.inf):
        partition = PointPartition(rows)
    assert_follows(partition, rows[:30], 14)
    assert partition.tracker._state.bundle > 1


@pytest.mark.parametrize("checkpoints", range(12))
def test_a_partition_is_still_right_after_a_cancel_at_any_point(checkpoints):
    rows = table("normal", 70_000, 2, 0)
    partition, calls = PointPartition(rows), itertools.count()

    def checkpoint(*_):
        if next(calls) >= 2 * checkpoints:
            raise Cancelled("The work was cancelled.")

    with sorting_every(1):
        partition.labels(rows[:9])
        with mock.patch.object(threads, "checkpoint", checkpoint), pytest.raises(Cancelled):
            assert_follows(partition, rows[9:18], 9)
        assert_follows(partition, rows[9:18], 1)
        assert_follows(partition, rows[:3], 2)


def test_a_centre_is_as_useful_as_the_inertia_that_it_saves():
    rows = table("normal", 3000, 3, 0)
    partition, centres = PointPartition(rows), rows[:40]
    with sorting_every(1):
        assert_follows(partition, centres, 3)
    squared = np.square(Metric().between(rows, centres))
    saved = [np.delete(squared, centre, 1).min(axis=1).sum() for centre in range(40)]
    saved = np.array(saved) - squared.min(axis=1).sum()
    found = partition.utility(centres)
    np.testing.assert_allclose(found / found.sum(), saved / saved.sum(), rtol=1e-4)


@pytest.mark.parametrize("count", [1, 2, 70])
@pytest.mark.parametrize("kind", KINDS)
def test_wide_rows_are_exact_by_products_and_then_by_tiles(kind, count):
    rows = table(kind, 333, 100, 0)
    assert_follows(PointPartition(rows), rows[:count], 10)


@given(tables(), st.lists(st.sampled_from([1, 2, 5, 64]), max_size=2), st.integers(1, 9))
def test_groups_with_their_own_origins_never_keep_a_wrong_label(drawn, counts, period):
    rng = np.random.default_rng(0)
    rows = np.concatenate([drawn[0] + shift for shift in (0, 1e9, -3e6)])
    with sorting_every(period), mock.patch.object(groups, "_FEWEST_ROWS", 0):
        partition = PointPartition(rows)
        for count in [30, *counts]:
            assert_follows(partition, rows[rng.integers(len(rows), size=count)], 6)


@pytest.mark.parametrize(("shift", "kind"), [(1e9, np.float64), (1e5, np.float32)])
def test_far_groups_have_exact_labels_and_sharp_margins(shift, kind):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(6000, 3)) + shift * rng.integers(3, size=(6000, 1))).astype(kind)
    partition, centres = PointPartition(rows), rows[:60].astype(float)
    assert isinstance(partition.tracker, groups.GroupTracker)
    squares = cdist(rows, centres, "sqeuclidean")
    nearest, second = np.sort(squares, axis=1)[:, :2].T
    utility = partition.utility(centres) / partition.sketcher.scale**2
    assert np.array_equal(partition.labels(centres), squares.argmin(axis=1))
    assert np.allclose(utility, np.bincount(squares.argmin(axis=1), second - nearest), rtol=1e-3)


def test_rows_with_no_gap_are_one_group():
    assert not isinstance(PointPartition(table("normal", 6000, 3, 0)).tracker, groups.GroupTracker)
