import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.neighbors import NearestNeighbors

from nearkin.runtime import threads
from nearkin.search import approximate
from nearkin.search.metrics import Metric


def wide_rows(count):
    """Blobs near ten dimensions, in 50 columns."""
    rng = np.random.default_rng(0)
    blobs = make_blobs(count, 10, centers=20, cluster_std=3, random_state=0)[0]
    return blobs @ rng.normal(size=(10, 50)) + rng.normal(size=(count, 50))


def recall(rows, found, metric="euclidean"):
    true = NearestNeighbors(n_neighbors=found.indices.shape[1], metric=metric).fit(rows)
    return (found.indices[:, :, None] == true.kneighbors()[1][:, None]).any(axis=2).mean()


def assert_distinct_others(found):
    listed = np.sort(np.c_[found.indices, np.arange(len(found.indices))])
    assert (np.diff(listed) > 0).all()
    assert listed.max() < len(listed)


@pytest.mark.parametrize("name", approximate.METRICS)
def test_the_distances_are_the_metrics_and_in_order(name):
    rows = wide_rows(2000)
    metric = Metric.learn(name, rows)
    found = approximate.nearest_others(rows, metric, 10, 0)
    assert_distinct_others(found)
    true = np.take_along_axis(metric.between(rows[:50], rows), found.indices[:50], axis=1)
    np.testing.assert_allclose(found.distances[:50], true, rtol=1e-3)
    assert (np.diff(found.distances) >= 0).all()


@pytest.mark.parametrize("most_centres", [1024, 6], ids=["one division", "several"])
def test_nearly_all_neighbours_are_found_at_any_thread_count(most_centres, monkeypatch):
    monkeypatch.setattr(approximate, "_MOST_CENTRES", most_centres)
    rows, results = wide_rows(6000), []
    for count in (1, 2):
        monkeypatch.setattr(threads, "_threads", count)
        results.append(approximate.nearest_others(rows, Metric(), 15, 0))
    np.testing.assert_array_equal(*results)
    assert recall(rows, results[0]) > 0.97


@pytest.mark.filterwarnings("error")
def test_an_offset_and_an_outlier_cost_no_neighbours():
    rows = wide_rows(4000)
    moved = rows + 1e9
    moved[0], rows[0] = 1e140, 1e4
    assert recall(rows, approximate.nearest_others(moved, Metric(), 15, 0)) > 0.97


def test_rows_that_float32_cannot_tell_apart_still_get_neighbours():
    rows = wide_rows(5000)
    rows[:2000] = 1e4 + 1e-9 * rows[:2000]
    found = approximate.nearest_others(rows, Metric(), 15, 0)
    assert_distinct_others(found)
    assert found.indices[:2000].max() < 2000


def test_rows_whose_cells_are_too_small_are_searched_exactly(monkeypatch):
    monkeypatch.setattr(approximate, "_CELL", 50)
    assert_distinct_others(approximate.nearest_others(wide_rows(2000), Metric(), 100, 0))


def test_the_memory_estimate_covers_the_peak():
    rows = wide_rows(20_000)
    approximate.nearest_others(rows[:2000], Metric(), 15, 0)  # loads modules and kernels
    tracemalloc.start()
    approximate.nearest_others(rows, Metric(), 15, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= approximate.memory(*rows.shape, 15) <= 5 * peak
