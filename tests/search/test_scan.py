"""A search with no index gives what measuring every pair gives, or leaves the work to an index."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from nearkin.base.neighbours import NeighbourModel
from nearkin.search import scan
from nearkin.search.metrics import Metric
from tests.hard_tables import table, tables
from tests.helpers import post


def assert_exact(found, metric, rows, queries):
    every = metric.between(queries, rows.astype(float))
    order = np.argsort(every, axis=1, kind="stable")[:, : found.indices.shape[1]]
    assert np.array_equal(found.indices, order)
    assert np.array_equal(found.distances, np.take_along_axis(every, order, axis=1))


@pytest.mark.parametrize("name", ["euclidean", "cosine", "correlation"])
@given(data=st.data(), count=st.sampled_from([1, 10, 64]))
def test_a_scan_equals_measuring_every_pair(name, data, count):
    rows, metric = data.draw(tables(name, rows=(2, 65, 301), columns=(16, 131, 257)))
    known, queries = rows[: len(rows) - len(rows) // 20], rows[-90:]
    with mock.patch.object(scan, "_pays", return_value=True):
        found = scan.scan(known, metric, queries, min(count, len(known)))
    if found is None:  # the codes could not tell these rows apart
        found = NeighbourModel(known, metric, None, None).nearest(queries, min(count, len(known)))
    assert_exact(found, metric, known, queries)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_table_that_is_sorted_towards_the_queries_is_scanned(dtype):
    rows = table("normal", 5003, 100, 0)
    rows[:, 0] = np.linspace(0, 30, len(rows))
    rows = rows.astype(dtype)
    queries = rows[-70:].astype(float) + 0.1
    assert_exact(scan.scan(rows, Metric(), queries, 10), Metric(), rows, queries)


def test_rows_that_codes_cannot_tell_apart_are_left_to_the_index():
    rows = table("normal", 5000, 100, 0)
    rows[::2] += 1e4
    assert scan.scan(rows, Metric(), rows[:64].copy(), 5) is None
    found = NeighbourModel(rows, Metric(), None, None).nearest(rows[:64].copy(), 5)
    assert_exact(found, Metric(), rows, rows[:64].copy())


def test_many_queries_are_scanned_only_where_an_index_would_prune_little():
    spread = table("normal", 20_000, 100, 0)
    flat = spread[:, :3] @ table("normal", 3, 100, 1)
    assert scan._pays(spread, Metric(), 2000, 10)
    assert scan._pays(flat, Metric(), 100, 10)
    assert not scan._pays(flat, Metric(), 2000, 10)


@pytest.mark.parametrize("shape", [(20_000, 96), (1024, 20_000)])
def test_a_scan_reserves_what_it_takes(shape):
    rows = np.random.default_rng(0).random(shape, np.float32)
    arguments = rows, Metric("cosine"), rows[:2].astype(float), 1
    scan.scan(*arguments)  # so that compiling is not counted
    tracemalloc.start()
    try:
        with mock.patch.object(scan, "reserve") as reserve:
            scan.scan(*arguments)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= reserve.call_args.args[0]


def test_only_a_models_first_search_spares_the_index():
    rows = table("normal", 2000, 100, 0)
    model = NeighbourModel(rows, Metric(), None, None)
    first = model.nearest(rows[:3], 5)
    assert "index" not in vars(model)
    assert np.array_equal(model.nearest(rows[:3], 5), first)
    assert "index" in vars(model)


def test_a_first_prediction_and_later_ones_have_scipys_neighbours(client):
    rows = table("normal", 1101, 96, 0).round(3)
    model = post(client, "/knn/fit", data=rows[1:].tolist(), n_neighbors=4)["model_id"]
    expected = np.argsort(cdist(rows[:1], rows[1:]))[:, :4].tolist()
    for _ in range(3):
        reply = post(client, f"/models/{model}/predict", query=rows[:1].tolist())
        assert reply["neighbors"]["indices"] == expected
