import numpy as np
import pytest
from sklearn.cluster import MiniBatchKMeans
from sklearn.datasets import make_blobs

from nearkin.algorithms import minibatch_kmeans as minibatch
from nearkin.base.contract import Training
from nearkin.search.metrics import Metric


def test_it_is_at_least_as_good_as_scikit_learn():
    rows = make_blobs(30_000, 6, centers=20, cluster_std=2.5, random_state=0)[0]
    found = minibatch.fit(Training(rows, Metric()), minibatch.Params(n_clusters=20))
    assert found.details["inertia"] <= MiniBatchKMeans(20, random_state=0).fit(rows).inertia_


def test_batches_alone_move_a_poor_start_to_the_clusters():
    rows = make_blobs(20_000, centers=[[0, 0], [20, 0]], random_state=0)[0]
    params = minibatch.Params(init=[[8, 5], [12, 5]], batch_size=200)
    found = minibatch.fit(Training(rows, Metric()), params)
    np.testing.assert_allclose(found.centers, [[0, 0], [20, 0]], atol=0.2)


def test_an_update_gives_the_mean_of_all_rows_seen_and_keeps_the_numbers():
    params = minibatch.Params(n_clusters=2)
    first = minibatch.fit(Training(np.array([[10.0], [0], [2]]), Metric()), params)
    second = minibatch.update(first.model, Training(np.full((3, 1), 14.0), Metric()), params)
    assert second.labels.tolist() == [1, 1, 1]
    assert second.centers.ravel() == pytest.approx([1, 13])
    assert first.model.predict(np.array([[10.0]])).distances == pytest.approx([0])
