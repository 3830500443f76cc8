import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness

from nearkin.plots.neighbour_layout import of_neighbours
from nearkin.search.metrics import Metric
from tests.plots.helpers import SVG, path, texts


def test_neighbours_stay_together_and_copies_coincide():
    rows = np.ascontiguousarray(load_digits().data[:800])
    sample = np.concatenate([rows, rows[:50]])
    start = PCA(2).fit_transform(sample)
    one, again = (of_neighbours(sample, np.copy, Metric(), start).project(sample) for _ in "ab")
    assert trustworthiness(rows, start[:800]) < 0.9 < 0.98 < trustworthiness(rows, one[:800])
    assert (one[800:] == one[:50]).all()
    assert (one == again).all()


@pytest.mark.parametrize(
    ("data", "count", "query", "start"),
    [
        ("digits", 10, "", "Neighbour layout"),
        ("digits", 10, "layout=components", "Principal component 1"),
        ("digits", 10, "kind=history&", "Principal component 1"),
        ("iris", 3, "layout=neighbors", "Neighbour layout"),
        (make_blobs(300, 100, cluster_std=9, random_state=0)[0], 3, "", "Principal component 1"),
    ],
)
def test_wide_rows_get_it_where_components_mix_the_clusters(client, data, count, query, start):
    data = data if isinstance(data, str) else data.tolist()
    url = path(client, "kmeans", data=data, n_clusters=count, return_history=True)
    assert any(text.startswith(start) for text in texts(client.get(f"{url}?{query}", headers=SVG)))
