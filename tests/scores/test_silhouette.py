from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import silhouette_samples

from nearkin.runtime import threads
from nearkin.scores.distances import Distances
from nearkin.scores.products import NO_FACTORS, factors_of
from nearkin.scores.silhouette import silhouettes
from nearkin.search.metrics import Metric, MetricName


def table_for(name, rng, count, width=5):
    if name == "haversine":
        return rng.uniform([-90, -180], [90, 180], (count, 2))
    if name in ("hamming", "jaccard"):
        return rng.integers(0, 3, (count, width)).astype(float)
    return rng.normal(size=(count, width))


def expected(rows, labels, metric):
    return silhouette_samples(metric.between(rows, rows), labels, metric="precomputed")


@pytest.mark.parametrize("width", [5, 70])
@pytest.mark.parametrize("name", get_args(MetricName))
def test_every_metric_equals_the_definition(name, width):
    rng = np.random.default_rng(0)
    rows = table_for(name, rng, 700, width)
    labels = rng.choice(4, 700, p=[0.6, 0.3, 0.09, 0.01])
    metric = Metric.learn(name, rows, 3 if name == "minkowski" else None)
    right = expected(rows, labels, metric)
    chosen = rng.choice(700, 90, replace=False)

    assert silhouettes(rows, labels, metric) == pytest.approx(right, abs=1e-12)
    assert silhouettes(rows, labels, metric, chosen) == pytest.approx(right[chosen], abs=1e-12)
    assert Distances(rows, metric).silhouette(labels) == pytest.approx(right.mean(), abs=1e-12)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(3, 600), st.integers(1, 40), st.floats(0, 1), st.sampled_from([0, 1.7e9]))
def test_any_shape_with_copies_lone_rows_and_offsets(count, width, share, offset):
    rng = np.random.default_rng(count)
    rows = rng.integers(0, 4, (count, width)).astype(float)
    labels = rng.permutation(count) % (2 + int(share**3 * (count - 3)))
    right = expected(rows, labels, Metric())

    assert silhouettes(rows + offset, labels, Metric()) == pytest.approx(right, abs=1e-12)
    assert Distances(rows + offset, Metric()).silhouette(labels * 2) == pytest.approx(right.mean())


def test_same_bytes_at_any_thread_count(monkeypatch):
    rng = np.random.default_rng(1)
    rows, labels = rng.normal(size=(5000, 3)), rng.integers(0, 7, 5000)
    results = set()
    for count in (1, 2, 3):
        monkeypatch.setattr(threads, "_threads", count)
        results.add(silhouettes(rows, labels, Metric()).tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("clusters", [2, 40, 100])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-30, 0), (1e100, 0), (1, 1.7e9)])
def test_wide_rows_with_copies_agree_to_seven_digits(clusters, scale, offset):
    rng = np.random.default_rng(clusters)
    rows = rng.normal(size=(2200, 8)) @ rng.normal(size=(8, 260)) * scale + offset
    rows[::9] = rows[1::9]
    labels, chosen = rng.permutation(2200) % clusters, rng.choice(2200, 200, replace=False)
    labels[:30] = clusters + np.arange(30) % 20
    right = silhouette_samples(squareform(pdist(rows)), labels, metric="precomputed")

    assert factors_of(rows, Metric(), np.bincount(labels)[labels]) is not NO_FACTORS
    assert silhouettes(rows, labels, Metric()) == pytest.approx(right, abs=1e-6)
    assert silhouettes(rows, labels, Metric(), chosen) == pytest.approx(right[chosen], abs=1e-6)
    assert silhouettes(rows, labels, Metric()).mean() == pytest.approx(right.mean(), abs=3e-8)


@pytest.mark.parametrize("far", [5, 400])
def test_wide_rows_far_from_the_rest_cost_no_digits(far):
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(900, 300)), rng.integers(0, 30, 900)
    rows[:far] += 1e12
    labels[:far] = 30 + labels[:far] % 2
    right = expected(rows, labels, Metric())
    assert silhouettes(rows, labels, Metric()) == pytest.approx(right, abs=1e-6)
