import numpy as np
import pytest
from scipy.cluster.hierarchy import is_valid_linkage

from nearkin.algorithms import agnes, diana
from nearkin.base.contract import Training
from nearkin.search.metrics import Metric
from tests.hard_tables import table
from tests.helpers import post, refusal

pytestmark = pytest.mark.parametrize("module", [agnes, diana], ids=["agnes", "diana"])


def route(module):
    return f"/{module.ALGORITHM.name}/fit"


def test_a_branch_exactly_at_the_threshold_is_cut_but_copies_never_are(client, module):
    def labels(height, **more):
        request = {"data": [[0], [0], [5], [5], [5]], "distance_threshold": height, **more}
        return post(client, route(module), return_linkage=True, **request)

    height = labels(0)["linkage_matrix"][-1][2]
    assert labels(0)["labels"] == labels(height, n_clusters=None)["labels"] == [1, 1, 0, 0, 0]
    assert labels(height * 1.01)["labels"] == [0] * 5


def test_exactly_one_cut_is_needed(client, module):
    both = refusal(client, route(module), data="iris", n_clusters=2, distance_threshold=1)
    assert "not both" in both
    assert "distance_threshold" in refusal(client, route(module), data="iris", n_clusters=None)


def test_rows_at_no_distance_count_as_one(client, module):
    request = {"data": [[1, 0], [2, 0], [0, 3], [0, 4], [5, 0]], "metric": "cosine"}
    request |= {"linkage": "average"} if module is agnes else {}
    assert post(client, route(module), n_clusters=2, **request)["labels"] == [0, 0, 1, 1, 0]
    assert "only 2 distinct" in refusal(client, route(module), n_clusters=3, **request)


@pytest.mark.parametrize("count", [5, 100])
def test_the_truncated_dendrogram_sums_up_the_rows(module, count):
    training = Training(table("decimals", 700, 2, 0), Metric())
    found = module.fit(training, module.Params(n_clusters=count))
    dendrogram = found.model.dendrogram
    assert is_valid_linkage(dendrogram.linkage)
    assert (len(dendrogram.sizes), dendrogram.sizes.sum()) == (64, 700)
    whole = dendrogram.labels >= 0
    assert whole.all() == (count <= 64)
    assert np.array_equal(dendrogram.labels[whole], found.labels[dendrogram.first_rows[whole]])
    if whole.all():
        assert np.array_equal(
            np.bincount(dendrogram.labels, dendrogram.sizes), np.bincount(found.labels)
        )
