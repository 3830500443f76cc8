import networkx as nx
import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score, mutual_info_score

from nearkin.algorithms import leiden
from nearkin.algorithms.leiden import communities, resolutions
from nearkin.algorithms.leiden.communities import Network, aggregate, coverage
from nearkin.algorithms.leiden.resolutions import Partitions
from nearkin.base.contract import Shape
from nearkin.base.graph import neighbour_graph
from nearkin.errors import Cancelled
from nearkin.runtime import threads
from nearkin.runtime.tasks import TaskContext, running
from nearkin.search.index import Index
from nearkin.search.metrics import Metric
from tests.algorithms.helpers import fit_with_defaults
from tests.hard_tables import table
from tests.helpers import post, refusal

DIGITS, DIGIT_CLASSES = load_digits(return_X_y=True)


def graph_of(rows, neighbours=10):
    return neighbour_graph(Index(rows.copy(), Metric()).nearest_others(neighbours), neighbours - 1)


def are_connected(graph, labels):
    inner = graph.multiply(labels[:, None] == labels).tocsr()
    inner.eliminate_zeros()
    return connected_components(inner)[0] == labels.max() + 1


@pytest.mark.parametrize("resolution", [0.1, 1, 7, 100])
@pytest.mark.parametrize("rows", [DIGITS, table("normal", 1000, 6, 0)], ids=["digits", "ball"])
def test_the_modularity_is_as_high_as_that_of_networkx(rows, resolution):
    graph = graph_of(rows)
    labels, peer = Partitions(graph, 0).at(resolution), nx.from_scipy_sparse_array(graph)
    found = [np.flatnonzero(labels == label).tolist() for label in range(labels.max() + 1)]
    louvain = nx.community.louvain_communities(peer, resolution=resolution, seed=0)
    ours, theirs = (
        nx.community.modularity(peer, c, resolution=resolution) for c in (found, louvain)
    )
    assert ours > theirs - 0.005
    inside = nx.community.modularity(peer, found, resolution=0)
    assert coverage(Network.of(graph), labels) == pytest.approx(inside)


@pytest.mark.parametrize("seed", range(20))
def test_an_iteration_from_any_start_gains_and_leaves_communities_connected(seed):
    rng = np.random.default_rng(seed)
    graph = graph_of(rng.normal(size=(200, rng.integers(1, 9))), rng.integers(1, 8))
    resolution, dense = 2 ** rng.uniform(-5, 7), graph.toarray()
    gains = dense - resolution * np.outer(dense.sum(axis=0), dense.sum(axis=0)) / dense.sum()
    labels = rng.integers(rng.integers(1, 200), size=200, dtype=np.int32)
    for _ in range(3):
        before = gains[labels[:, None] == labels].sum()
        labels = communities.leiden(Network.of(graph), resolution, rng, labels)
        assert gains[labels[:, None] == labels].sum() >= before - 1e-9
        assert are_connected(graph, labels)


def test_aggregation_adds_up_the_edges_between_groups():
    graph, groups = graph_of(DIGITS), DIGIT_CLASSES.astype(np.int32)
    merged, members = aggregate(Network.of(graph), groups), np.eye(10)[groups]
    expected, found = members.T @ graph @ members, np.zeros((10, 10))
    found[np.repeat(np.arange(10), np.diff(merged.starts)), merged.ends] = merged.weights
    np.testing.assert_allclose(found, expected - np.diag(expected.diagonal()))
    np.testing.assert_allclose(merged.degrees, expected.sum(axis=1))


def test_the_variation_of_information_is_scikit_learns():
    a, b = np.random.default_rng(0).integers([[5], [9]], size=(2, 300), dtype=np.int32)
    expected = mutual_info_score(a, a) + mutual_info_score(b, b) - 2 * mutual_info_score(a, b)
    assert resolutions._variation(a, b) == pytest.approx(expected)


@pytest.mark.parametrize("count", [1, 2, 10, 37, 500, 1797])
def test_any_count_is_met_with_connected_communities(count):
    graph = graph_of(DIGITS, 15)
    partitions = Partitions(graph, 0)
    partitions.levels()
    labels = partitions.exactly(count)
    assert labels.max() + 1 == count
    assert are_connected(graph, labels)


@pytest.mark.parametrize(
    ("rows", "truth", "least"),
    [
        (DIGITS, DIGIT_CLASSES, 0.88),
        (*make_blobs(150, 3, centers=3, cluster_std=0.3, random_state=3), 1),
        (*make_blobs(3000, 40, centers=4, cluster_std=8, random_state=1), 0.95),
        (*make_blobs(5000, 40, centers=120, cluster_std=4, random_state=1), 0.99),
        (*make_blobs([2000, 400, 60], 20, cluster_std=3, random_state=1), 0.99),
    ],
    ids=["digits", "small", "few", "many", "uneven"],
)
def test_auto_finds_the_classes(rows, truth, least):
    fit = fit_with_defaults(leiden.ALGORITHM, rows.copy())
    assert adjusted_mutual_info_score(truth, fit.labels) >= least
    assert not fit.notes


def test_rows_without_clusters_get_a_note_and_no_levels(client):
    reply = post(client, "/leiden/fit", data=table("normal", 2000, 20, 0).tolist())
    assert reply["levels"] == []
    assert "no distinct clusters" in " ".join(reply["notes"])


def test_levels_show_clusters_within_clusters_and_can_be_sent_back(client):
    rng = np.random.default_rng(0)
    centres = np.repeat(rng.normal(size=(4, 30)) * 5, 5, axis=0) + rng.normal(size=(20, 30)) * 0.9
    rows = make_blobs(1600, centers=centres, random_state=0)[0].tolist()
    levels = post(client, "/leiden/fit", data=rows)["levels"]
    assert {4, 20} <= {level["n_clusters"] for level in levels}
    for level in levels:
        reply = post(client, "/leiden/fit", data=rows, resolution=level["resolution"])
        assert (reply["n_clusters"], reply["levels"]) == (level["n_clusters"], levels)


def test_more_components_than_clusters_are_joined_by_nearness(client):
    rows, truth = make_blobs(400, centers=[[0, 0], [200, 0], [20, 0], [220, 0]], random_state=0)
    reply = post(client, "/leiden/fit", data=rows.tolist(), n_clusters=2)
    assert adjusted_rand_score(reply["labels"], truth % 2) == 1
    again = post(client, "/leiden/fit", data=rows.tolist(), **reply["params"])
    assert again["labels"] == reply["labels"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("resolution", "count"), [(5e-324, 2), (1e308, 149)])
def test_extreme_resolutions_give_components_or_unique_rows(client, resolution, count):
    assert post(client, "/leiden/fit", data="iris", resolution=resolution)["n_clusters"] == count


def test_an_approximate_graph_is_declared_repeatable_and_as_good(client, monkeypatch):
    monkeypatch.setattr(leiden, "_LARGE", Shape(1000, 48))
    request, replies = {"data": DIGITS.tolist(), "metric": "cosine", "n_clusters": 10}, []
    for count in (1, 2):
        monkeypatch.setattr(threads, "_threads", count)
        replies.append(post(client, "/leiden/fit", store=False, **request))
    assert replies[0] == replies[1]
    exact = post(client, "/leiden/fit", exact=True, **request)
    assert "approximate" in str(replies[0]["notes"])
    assert "approximate" not in str(exact["notes"])
    assert adjusted_mutual_info_score(exact["labels"], replies[0]["labels"]) > 0.95


def test_the_search_for_communities_can_be_cancelled():
    network = Network.of(graph_of(DIGITS))
    with running(TaskContext(cancelled=True)), pytest.raises(Cancelled):
        communities.leiden(network, 1.0, np.random.default_rng(0))


def test_parameters_that_cannot_apply_are_refused(client):
    assert "not both" in refusal(client, "/leiden/fit", data="iris", resolution=1, n_clusters=3)
    assert "150 rows" in refusal(client, "/leiden/fit", data="iris", n_neighbors=151)
    assert "149 distinct" in refusal(client, "/leiden/fit", data="iris", n_clusters=150)
