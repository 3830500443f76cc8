"""Rows quantised to 8-bit integers must lose no neighbour, however badly they suit it."""

import os
import platform
import subprocess
import sys
from dataclasses import replace
from unittest import mock

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llvmlite import binding
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist, pdist

from nearkin.algorithms import agnes
from nearkin.base.contract import Training
from nearkin.kernels.lanes import LANES
from nearkin.search import sketch
from nearkin.search.cover import cover
from nearkin.search.index import Index
from nearkin.search.metrics import Metric
from nearkin.search.quantisation import PCA_PREFIX, Quantiser, farthest_apart, measure_quantised
from nearkin.search.within import components, count_within
from tests.hard_tables import table, tables
from tests.search.test_index import assert_exact

WIDE = {"rows": (2, 65, 300), "columns": (16, 33, 131, 257)}
ROUND = ["euclidean", "cosine", "correlation", "jaccard", "minkowski"]


def always_quantising():
    def choose(_, rows, origin):
        axes = np.linalg.qr(np.random.default_rng(0).normal(size=(len(origin), 64)))[0]
        return None, Quantiser.of(axes, head=64 if len(origin) > 100 else 0)

    return mock.patch.object(sketch, "choose_compression", choose)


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
    spread[::4] += 1e4
    assert not Index(spread, Metric()).sketcher.quantiser


@pytest.mark.parametrize("name", ROUND[:3])
def test_more_ties_than_a_list_of_candidates_holds(name):
    rows = np.eye(700)[np.arange(1000) % 700] + 1e-9 * table("ties", 1000, 700, 0)
    assert_exact(quantised_index(rows, Metric(name)), Metric(name), rows[:3], 5)


def test_rows_that_a_sketch_clamps_push_out_no_nearer_row():
    rows = table("normal", 200, 33, 0)
    rows[:3, 0], rows[3, :] = 1e30, 1e15
    found = quantised_index(rows, Metric()).nearest(rows[10:11], 197)
    assert found.indices[0, -1] == 3


@given(tables(**WIDE))
def test_a_quantised_sum_brackets_the_distance(drawn):
    assert_bracketed(drawn[0][:LANES])


def assert_bracketed(rows):
    with always_quantising():
        sketcher = sketch.Sketcher.learn(Metric(), rows)
    points = replace(sketcher, quantiser=None).sketch(rows).points.astype(float)
    tile = np.resize(sketcher.sketch(rows).points, (LANES, sketcher.quantiser.words)).T.copy()
    sums, most = np.empty((LANES + 4, LANES), np.float32), np.empty((LANES, LANES))
    measure_all(sketcher.quantiser.codes, tile, np.full(LANES, np.inf, np.float32), sums, most)
    own = np.s_[: len(rows), : len(rows)]
    apart, errors = cdist(points, points), tile[PCA_PREFIX, : len(rows)]
    assert (np.sqrt(sums[own]) <= apart * (1 + 1e-6) + errors[:, None]).all()
    assert (apart <= most[own] * (1 + 1e-6)).all()
    lengths = np.linalg.norm(points, axis=1)
    assert (most[own] - np.sqrt(sums[own]) <= 0.2 * (lengths + lengths[:, None]) + 1e-15).all()


@numba.njit
def measure_all(codes, tile, bounds, sums, most):
    measure_quantised(codes, tile, tile, -1, bounds, sums, 0)
    for lane, other in np.ndindex(most.shape):
        most[lane, other] = farthest_apart(codes, tile[:, other], tile[:, lane], sums[lane, other])


def check_rows_at_the_limits():
    """Rows whose sums come nearest to overflowing: all of one size, or with a few large values."""
    rng = np.random.default_rng(0)
    for columns in (33, 257):
        signs = np.where(rng.random((16, columns)) < np.linspace(0, 1, 16)[:, None], 1.0, -1.0)
        rows = np.vstack(
            [signs, signs * (np.arange(columns) < 2), signs[::2] * rng.random(columns)]
        )
        assert_bracketed(np.vstack([rows[:20], -rows[:20], rows[-8:], np.zeros((16, columns))]))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the targets are those of x86")
@pytest.mark.parametrize(
    "target", ["x86-64 ", "x86-64-v3 ", "x86-64-v3 +avxvnni", "x86-64-v4 ", "x86-64-v4 +avx512vnni"]
)
def test_each_instruction_set_multiplies_exactly(target):
    name, extra = target.split(" ")
    needed = [{"x86-64": "sse2", "x86-64-v3": "avx2"}.get(name, "avx512vl"), extra[1:] or "sse2"]
    if not all(map(binding.get_host_cpu_features().get, needed)):
        pytest.skip("this processor lacks these instructions")
    settings = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": extra}
    script = f"from {__name__} import check_rows_at_the_limits as check; check()"
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, check=True)
