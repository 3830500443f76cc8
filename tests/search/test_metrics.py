import math

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from nearkin.errors import InvalidInput, InvalidRow
from nearkin.search.index import Index
from nearkin.search.metrics import EARTH_RADIUS, Metric
from tests.hard_tables import METRICS, table


@pytest.mark.parametrize("kind", ["normal", "ties", "decimals"])
@pytest.mark.parametrize("name", METRICS)
def test_each_metric_is_as_scipy_defines_it(name, kind):
    rows = table(kind, 40, 5, 0, name)
    metric = Metric.learn(name, rows, 3 if name == "minkowski" else None)
    if name == "haversine":
        expected = haversine_distances(np.radians(rows)) * EARTH_RADIUS
    else:
        extra = {"minkowski": {"p": 3}, "mahalanobis": {"VI": np.linalg.inv(np.cov(rows.T))}}
        values = rows != 0 if name == "jaccard" else rows
        expected = cdist(
            values, values, name.replace("manhattan", "cityblock"), **extra.get(name, {})
        )
    found = metric.between(rows, rows)
    np.testing.assert_allclose(
        found, expected, rtol=1e-7, atol=1e-6 if name == "haversine" else 1e-14
    )
    assert np.array_equal(found, found.T)
    assert not found.diagonal().any()


def test_euclidean_is_a_plain_loop_to_the_last_bit():
    a, b = table("scales", 2, 300, 1).tolist()
    total = 0.0
    for x, y in zip(a, b, strict=True):
        total += (x - y) * (x - y)
    assert Metric().between(np.array([a]), np.array([b]))[0, 0] == math.sqrt(total)


@pytest.mark.parametrize("gap", [1e-9, 9000.0])
def test_a_high_power_neither_overflows_nor_vanishes(gap):
    found = Metric("minkowski", 100).between(np.array([[gap, 0]]), np.zeros((1, 2)))
    assert found[0, 0] == pytest.approx(gap, rel=1e-14, abs=0)


def test_mahalanobis_ignores_units_and_constant_columns():
    rows = table("normal", 30, 3, 2)
    changed = np.column_stack([rows * [1e-6, 1, 1e7] + [0, 1.7e9, 0], np.full(30, 0.1)])
    plain, other = (Metric.learn("mahalanobis", x).between(x, x) for x in (rows, changed))
    np.testing.assert_allclose(other, plain, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "row", "reason"),
    [
        ("cosine", [0, 0], "all zeros"),
        ("correlation", [0.1, 0.1], "constant"),
        ("haversine", [100, 0], "latitude"),
        ("euclidean", [1e200, 0], "overflows"),
    ],
)
def test_a_row_with_no_distance_is_named(name, row, reason):
    with pytest.raises(InvalidRow, match=f"Row 1 .*{reason}"):
        Metric.learn(name, np.array([[1, 2], row], float))


def test_values_too_small_to_square_are_refused():
    with pytest.raises(InvalidInput, match="smaller units"):
        Metric.learn("euclidean", np.array([[1e-200], [3e-200]]))


@pytest.mark.parametrize("shape", [(5, 40), (39, 40), (40, 40), (300, 400)])
def test_mahalanobis_on_few_rows_uses_the_covariances_pseudo_inverse(shape):
    rows, queries = np.random.default_rng(0).normal(size=(2, *shape))
    deviations = rows.std(axis=0, ddof=1)
    inverse = np.linalg.pinv(np.corrcoef(rows.T), 1e-11) / np.outer(deviations, deviations)
    expected = cdist(queries[:3], rows, "mahalanobis", VI=inverse)
    metric = Metric.learn("mahalanobis", rows)
    np.testing.assert_allclose(metric.between(queries[:3], rows), expected, rtol=1e-7)
    nearest = Index(rows, metric).nearest(queries[:3], 2)
    np.testing.assert_array_equal(nearest.indices, np.argsort(expected)[:, :2])
