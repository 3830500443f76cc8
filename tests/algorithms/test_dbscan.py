import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from nearkin.algorithms import dbscan
from nearkin.base.contract import Training
from nearkin.search.metrics import Metric
from tests.hard_tables import METRICS, table, tables
from tests.helpers import post


def fit(rows, metric, **params):
    return dbscan.fit(Training(rows, metric), dbscan.Params(**params))


@pytest.mark.parametrize("name", METRICS)
@given(data=st.data(), rank=st.sampled_from([0, 2, 6, 90]), min_samples=st.sampled_from([1, 4, 80]))
def test_it_equals_the_definition(name, data, rank, min_samples):
    rows, metric = data.draw(tables(name, rows=(1, 7, 65, 300, 1030), columns=(1, 2, 3, 34)))
    every = metric.between(rows, rows)
    eps = float(np.sort(every[0])[min(rank, len(rows) - 1)])  # so that some pairs are exactly at it
    core = (every <= eps).sum(axis=1) >= min_samples
    expected = np.full(len(rows), -1)
    if core.any():
        groups = connected_components(every[core][:, core] <= eps)[1]
        expected = np.where(every[:, core].min(axis=1) <= eps, groups[every[:, core].argmin(1)], -1)

    found = fit(rows, metric, eps=eps, min_samples=min_samples)
    assert np.array_equal(found.outputs["core"], core)
    assert np.array_equal(found.labels < 0, expected < 0)
    assert adjusted_rand_score(found.labels, expected) == 1
    assert np.array_equal(found.model.predict(rows).labels, found.labels)


@pytest.mark.parametrize("eps", [0.004, 0.008, 0.03])
def test_core_rows_are_scikit_learns_on_a_table_that_threads_share(eps):
    rows = make_moons(40_000, noise=0.08, random_state=0)[0]
    expected, found = DBSCAN(eps=eps).fit(rows), fit(rows, Metric(), eps=eps)
    core = expected.core_sample_indices_
    assert np.array_equal(np.flatnonzero(found.outputs["core"]), core)
    assert adjusted_rand_score(found.labels[core], expected.labels_[core]) == 1


@pytest.mark.parametrize("name", ["euclidean", "hamming"])
def test_dense_rows_need_little_memory(name):
    rows = table("normal", 200_000, 3, 0)
    fit(rows[:9], Metric(name), eps=100)  # so that compiling is not counted
    tracemalloc.start()
    found = fit(rows, Metric(name), eps=100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not found.labels.any()
    assert peak < 30e6


def test_a_centre_across_the_date_line_stays_there():
    rows = np.array([[0, 179.5], [0, -179.5]])
    (centre,) = fit(rows, Metric("haversine"), eps=120_000, min_samples=2).centers
    assert np.abs(centre) == pytest.approx([0, 180])


def test_dbscan_on_iris(client):
    reply = post(client, "/dbscan/fit", data="iris", eps=0.46, min_samples=11, return_core=True)
    assert (reply["sizes"], reply["n_core"], reply["n_noise"]) == ([45, 41], 48, 64)
    assert sum(reply["core"]) == 48


def test_a_row_exactly_eps_away_is_a_neighbour(client):
    model = post(client, "/dbscan/fit", data=[[10.1], [10.6]], eps=0.5, min_samples=2)
    assert model["labels"] == [0, 0]
    beyond = post(client, f"/models/{model['model_id']}/predict", query=[[12.6]])
    assert (beyond["predictions"], beyond["distances"]) == ([-1], [2])


def test_dense_rows_need_no_neighbour_lists(serve):
    rows = np.random.default_rng(0).random((50_000, 2)).tolist()
    assert post(serve(max_memory="64MiB"), "/dbscan/fit", data=rows, eps=2)["sizes"] == [50_000]
