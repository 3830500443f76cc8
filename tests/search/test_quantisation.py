"""Rows quantised to 16-bit integers must lose no neighbour, however badly they suit it."""

from dataclasses import replace
from unittest import mock

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist, pdist

from nearkin.algorithms import agnes
from nearkin.base.contract import Training
from nearkin.kernels.lanes import LANES
from nearkin.search import sketch
from nearkin.search.cover import cover
from nearkin.search.index import Index
from nearkin.search.metrics import Metric
from nearkin.search.quantisation import Quantiser, measure_quantised
from nearkin.search.within import components, count_within
from tests.hard_tables import table, tables
from tests.search.test_index import assert_exact

WIDE = {"rows": (2, 65, 300), "columns": (16, 33, 131, 257)}
ROUND = ["euclidean", "cosine", "correlation", "jaccard", "minkowski"]


def always_quantising():
    def choose(_, rows, origin):
        axes = np.linalg.qr(np.random.default_rng(0).normal(size=(len(origin), 64)))[0]
        return None, Quantiser.of(axes)

    return mock.patch.object(sketch, "_choose_compression", choose)


def quantised_index(rows, metric):
    with always_quantising():
        return Index(rows, metric)


@pytest.mark.parametrize("name", ROUND)
@given(data=st.data(), count=st.sampled_from([1, 10, 70]))
def test_nearest_equals_measuring_every_pair(name, data, count):
    rows, metric = data.draw(tables(name, **WIDE))
    known = rows[: len(rows) - len(rows) // 20]
    assert_exact(quantised_index(known, metric), metric, rows[-90:], min(count, len(known)))


@pytest.mark.parametrize("name", ROUND[:2])
@given(data=st.data(), rank=st.sampled_from([0, 1, 40]))
def test_a_radius_is_kept_to_the_bit(name, data, rank):
    rows, metric = data.draw(tables(name, **WIDE))
    every, index = metric.between(rows, rows), quantised_index(rows, metric)
    radius = float(np.sort(every[0])[min(rank, len(rows) - 1)])
    assert np.array_equal(count_within(index, radius, len(rows)), (every <= radius).sum(axis=1))
    balls = next(cover(index, radius, radius))
    assert sorted(balls.members[: balls.sizes[0]]) == np.flatnonzero(every[0] <= radius).tolist()


@pytest.mark.parametrize("offset", [1e4, 1e5, 1e6])
def test_a_sum_that_rounds_below_zero_proves_no_neighbour(offset):
    rows = np.random.default_rng(0).normal(size=(4200, 50))
    rows[::20] += offset
    index = quantised_index(rows, Metric())
    assert (count_within(index, 4.0, 3) == 1).all()
    assert len(set(components(index, 4.0, np.ones(len(rows), bool)))) == len(rows)


@pytest.mark.parametrize("rule", ["ward", "single"])
@pytest.mark.parametrize("kind", ["normal", "islands", "scales"])
def test_a_hierarchy_has_scipys_heights(rule, kind):
    rows = table(kind, 2500, 33, 0)
    with always_quantising():
        found = agnes.fit(Training(rows, Metric()), agnes.Params(n_clusters=1, linkage=rule))
    expected = linkage(pdist(rows), rule)
    np.testing.assert_allclose(found.details["linkage_matrix"][:, 2], expected[:, 2], rtol=1e-6)


def test_a_coordinate_that_is_a_whole_rows_length_does_not_overflow():
    rows = np.vstack([np.eye(40), -np.eye(40), np.ones((1, 40)), np.zeros((90, 40))])
    assert_exact(quantised_index(rows, Metric()), Metric(), rows[:82], 100)


def test_rows_are_quantised_unless_the_error_would_hide_their_clusters():
    spread = table("normal", 4300, 50, 0)
    index = Index(spread[:4200], Metric())
    assert index.sketcher.quantiser
    assert_exact(index, Metric(), spread[-200:], 10)
    tight = spread + 1e4 * table("normal", 30, 50, 1)[np.arange(4300) % 30]
    assert not Index(tight, Metric()).sketcher.quantiser
    spread[::8] += 1e4
    assert not Index(spread, Metric()).sketcher.quantiser


@given(tables(**WIDE))
def test_a_quantised_sum_is_below_the_squared_distance_by_at_most_its_error(drawn):
    rows = drawn[0][:LANES]
    with always_quantising():
        sketcher = sketch.Sketcher.learn(Metric(), rows)
    points = replace(sketcher, quantiser=None).sketch(rows).points.astype(float)
    tile = np.resize(sketcher.sketch(rows).points, (LANES, sketcher.quantiser.words)).T.copy()
    sums, bounds = np.empty((LANES, LANES), np.float32), np.full(LANES, np.inf, np.float32)
    measure_all(sketcher.quantiser.dot_error, tile, tile, -1, bounds, sums)
    shortfall = cdist(points, points, "sqeuclidean") - sums[: len(rows), : len(rows)]
    lengths = np.linalg.norm(points, axis=1)
    rounding = 2e-6 * (lengths[:, None] ** 2 + lengths**2) + 1e-36
    assert (shortfall >= -1e-36).all()
    assert (
        shortfall <= sketcher.quantiser.quantisation_error * np.outer(lengths, lengths) + rounding
    ).all()


@numba.njit
def measure_all(dot_error, tile, packet, active, bounds, sums):
    measure_quantised(dot_error, tile, packet, active, bounds, sums)
