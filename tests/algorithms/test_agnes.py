import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, is_valid_linkage, linkage
from scipy.spatial.distance import squareform
from sklearn.cluster import AgglomerativeClustering
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

from nearkin.algorithms import agnes
from nearkin.algorithms.agnes import table as by_table
from nearkin.algorithms.agnes import ward
from nearkin.base.contract import Training
from nearkin.search.metrics import Metric
from tests.hard_tables import METRICS, table, tables
from tests.helpers import post, refusal

LINKAGES = ("ward", "average", "complete", "single")


def tree(rows, rule, metric=None):
    training = Training(rows, metric or Metric())
    return agnes.fit(training, agnes.Params(n_clusters=1, linkage=rule)).details["linkage_matrix"]


def assert_each_merge_is_of_a_closest_pair(matrix, distances, rule, tolerance):
    """Replays the tree by Lance and Williams' formulas, so that any choice among ties passes."""
    count = len(distances)
    costs, sizes, slots = distances.copy(), np.ones(count), list(range(count))
    np.fill_diagonal(costs, np.inf)
    for left, right, height, size in matrix:
        a, b = slots[int(left)], slots[int(right)]
        np.testing.assert_allclose([costs[a, b], costs.min()], height, 1e-6, tolerance)
        if rule == "ward":
            squares = (sizes + sizes[a]) * costs[a] ** 2 + (sizes + sizes[b]) * costs[b] ** 2
            merged = np.sqrt((squares - sizes * height**2) / (sizes + size))
        elif rule == "average":
            merged = (sizes[a] * costs[a] + sizes[b] * costs[b]) / size
        else:
            merged = (np.maximum if rule == "complete" else np.minimum)(costs[a], costs[b])
        costs[a] = costs[:, a] = merged
        costs[b] = costs[:, b] = costs[a, a] = np.inf
        assert size == sizes[a] + sizes[b]
        sizes[a] = size
        slots.append(a)


@pytest.mark.parametrize("rule", LINKAGES)
@pytest.mark.parametrize("shape", [(2, 1), (33, 3), (2200, 2), (1500, 40)])
def test_the_tree_is_scipys(rule, shape):
    rows = table("normal", *shape, 0)
    np.testing.assert_allclose(tree(rows, rule), linkage(rows, rule), rtol=1e-10)


@pytest.mark.parametrize("rule", LINKAGES)
def test_iris_is_cut_as_scikit_learn_cuts_it(client, rule):
    expected = AgglomerativeClustering(3, linkage=rule).fit_predict(load_iris().data)
    reply = post(client, "/agnes/fit", data="iris", n_clusters=3, linkage=rule)
    assert adjusted_rand_score(reply["labels"], expected) == 1


@pytest.mark.parametrize("few", [1, 1000], ids=["in rounds", "pair by pair"])
@given(data=st.data(), name=st.sampled_from(METRICS), rule=st.sampled_from(LINKAGES[1:]))
def test_every_metric_and_tie_gives_a_right_tree(data, name, rule, few):
    rows, metric = data.draw(tables(name, rows=(2, 7, 65, 140)))
    rounding = {"cosine": 1e-14, "correlation": 1e-14, "haversine": 1e-6, "mahalanobis": 1e-7}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(by_table, "_FEW", few)
        matrix = tree(rows, rule, metric)
    assert is_valid_linkage(matrix)
    distances = metric.between(rows, rows)
    assert_each_merge_is_of_a_closest_pair(matrix, distances, rule, rounding.get(name, 0))


@given(drawn=tables(rows=(2, 7, 65, 200)), few=st.sampled_from([1, 1000]))
def test_ward_is_right_in_rounds_and_pair_by_pair(drawn, few):
    rows, metric = drawn
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ward, "_FEW", few)
        patch.setattr(ward, "_FEW_MERGES", 2)
        matrix = tree(rows, "ward")
    assert_each_merge_is_of_a_closest_pair(matrix, metric.between(rows, rows), "ward", 0)


@given(data=st.data(), name=st.sampled_from(METRICS))
def test_single_linkage_has_scipys_heights_on_a_deep_search_tree(data, name):
    rows, metric = data.draw(tables(name, rows=(300, 700), columns=(1, 2, 9)))
    expected = linkage(squareform(metric.between(rows, rows), checks=False), "single")
    np.testing.assert_allclose(tree(rows, "single", metric)[:, 2], expected[:, 2], atol=1e-15)


def test_ward_is_right_along_a_curve_where_few_pairs_choose_each_other():
    turns = np.random.default_rng(0).permutation(np.linspace(1, 40, 2500))
    rows = np.column_stack([turns * np.cos(turns), turns * np.sin(turns)])
    np.testing.assert_allclose(tree(rows, "ward"), linkage(rows, "ward"), rtol=1e-9)


def test_a_threshold_cuts_the_tree_that_the_reply_shows(client):
    reply = post(client, "/agnes/fit", data="iris", distance_threshold=5, return_linkage=True)
    expected = fcluster(reply["linkage_matrix"], 5, "distance")
    assert reply["n_clusters"] == 4
    assert adjusted_rand_score(reply["labels"], expected) == 1


def test_ward_under_another_metric_names_the_linkages_that_work(client):
    assert "average" in refusal(client, "/agnes/fit", data="iris", metric="cosine")


def test_a_distance_matrix_that_cannot_fit_is_refused_with_a_way_out(serve):
    request = {"data": table("normal", 9000, 1, 0).tolist(), "n_clusters": 2}
    client = serve(max_memory="128MiB")
    assert "ward" in refusal(client, "/agnes/fit", 413, linkage="average", **request)
    assert post(client, "/agnes/fit", **request)["n_clusters"] == 2


@pytest.mark.parametrize("method", ["single", "ward"])
def test_a_far_group_that_float32_blurs_still_gets_scipys_tree(method):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3000, 3))
    rows[rng.random(3000) < 0.3] += 2e6
    np.testing.assert_allclose(tree(rows, method)[:, 2], linkage(rows, method)[:, 2], rtol=1e-6)
