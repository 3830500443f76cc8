import numpy as np
import pytest
from scipy.sparse import diags_array
from scipy.sparse.linalg import eigsh
from sklearn.cluster import SpectralClustering
from sklearn.datasets import load_digits, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel

from nearkin.algorithms import spectral
from nearkin.algorithms.spectral.eigenvectors import lowest_eigenpairs
from nearkin.algorithms.spectral.rbf import rbf_graph
from nearkin.base.contract import Training
from nearkin.base.graph import neighbour_graph
from nearkin.base.unique_rows import unique_rows
from nearkin.search.index import Index
from nearkin.search.metrics import Metric
from tests.algorithms.helpers import fit_with_defaults
from tests.hard_tables import table
from tests.helpers import post, refusal


def labels_of(rows, **params):
    return fit_with_defaults(spectral.ALGORITHM, rows.copy(), **params).labels


@pytest.mark.parametrize(
    "rows",
    [
        np.arange(6000.0)[:, None],
        table("normal", 4000, 2, 0),
        table("normal", 1000, 8, 0),
        table("islands", 2000, 2, 0),
    ],
    ids=["line", "disc", "ball", "components"],
)
def test_the_eigenpairs_are_scipys(rows):
    graph = neighbour_graph(Index(rows, Metric()).nearest_others(10), 9)
    degrees = diags_array(graph.sum(axis=1))
    values, vectors = eigsh((degrees - graph).tocsc(), 16, degrees.tocsc(), sigma=-1e-7)
    found = lowest_eigenpairs(graph, 8)
    np.testing.assert_allclose(found.values[:8], values[:8], rtol=0.03, atol=1e-10)
    assert np.linalg.norm(vectors.T @ degrees @ found.vectors[:, :8], axis=0).min() > 0.999


def test_the_rbf_graph_is_scikit_learns_with_copies_summed():
    rows = table("ties", 300, 3, 0)
    unique = unique_rows(Training(rows, Metric()))
    members = np.eye(len(unique.rows))[unique.inverse]
    expected = members.T @ (rbf_kernel(rows, gamma=2.5) - np.eye(300)) @ members
    graph = rbf_graph(unique, Index(unique.rows, Metric()).nearest_others(3), 2.5)
    np.testing.assert_allclose(graph.toarray(), expected, atol=1e-9)


@pytest.mark.parametrize("size", [200, 1000, 6000])
@pytest.mark.parametrize("count", [2, "auto"])
def test_the_defaults_separate_moons_and_rings(client, size, count):
    for rows, truth in (
        make_moons(size, noise=0.05, random_state=10),
        make_circles(size, noise=0.04, factor=0.5, random_state=10),
    ):
        reply = post(client, "/spectral/fit", data=rows.tolist(), n_clusters=count)
        assert adjusted_rand_score(reply["labels"], truth) == 1
        assert reply["params"]["n_clusters"] == 2


def test_it_is_as_good_as_scikit_learn_where_clusters_touch():
    ours = theirs = 0
    for rows, truth in (
        load_digits(return_X_y=True),
        make_blobs(1500, 8, centers=7, cluster_std=3.5, random_state=0),
        make_moons(1000, noise=0.1, random_state=0),
    ):
        count = int(truth.max()) + 1
        peer = SpectralClustering(count, affinity="nearest_neighbors", random_state=0)
        ours += adjusted_rand_score(truth, labels_of(rows, n_clusters=count))
        theirs += adjusted_rand_score(truth, peer.fit_predict(rows))
    assert ours >= theirs


@pytest.mark.parametrize("affinity", ["nearest_neighbors", "rbf"])
@pytest.mark.parametrize("more", [{}, {"n_neighbors": 5}], ids=["defaults", "complete graph"])
def test_unscaled_rows_need_no_tuning(client, affinity, more):
    request = {"data": [[0], [30], [60], [1000], [1030], [1060]], "affinity": affinity, **more}
    assert post(client, "/spectral/fit", n_clusters=2, **request)["labels"] == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("affinity", ["nearest_neighbors", "rbf"])
def test_an_outlier_does_not_use_up_a_cluster(affinity):
    rows, truth = make_blobs(600, centers=[[0, 0], [7, 0]], random_state=0)
    rows[0] = 1e9
    assert adjusted_rand_score(labels_of(rows, n_clusters=2, affinity=affinity), truth) > 0.97


def test_more_components_than_clusters_are_cut_at_the_widest_gaps():
    rows, truth = make_blobs(400, centers=[[0, 0], [200, 0], [20, 0], [220, 0]], random_state=0)
    assert adjusted_rand_score(labels_of(rows, n_clusters=2), truth % 2) == 1


def test_parameters_that_cannot_apply_are_refused(client):
    assert "rbf" in refusal(client, "/spectral/fit", data="iris", gamma=1)
    assert "150 rows" in refusal(client, "/spectral/fit", data="iris", n_neighbors=151)


@pytest.mark.parametrize("affinity", ["nearest_neighbors", "rbf"])
def test_spectral_needs_no_scaling(client, affinity):
    rows = [[0], [30], [60], [1000], [1030], [1060]]
    reply = post(client, "/spectral/fit", data=rows, n_clusters=2, affinity=affinity)
    assert reply["labels"] == [0, 0, 0, 1, 1, 1]
