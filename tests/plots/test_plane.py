import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from nearkin.plots.plane import Components
from tests.helpers import post
from tests.learnable_tables import houses
from tests.plots.helpers import drawn


def test_components_are_the_principal_ones():
    rows = load_digits().data
    found = Components.of(rows + 1e9).project(rows + 1e9)
    assert np.abs(found) == pytest.approx(np.abs(PCA(2).fit_transform(rows)), abs=0.01)


def test_components_are_named_by_their_main_columns(client):
    wealth, age, noise = np.random.default_rng(0).normal(size=(3, 300))
    rows = np.column_stack([5 * wealth, -4 * wealth, 3 * age, noise]).tolist()
    data = {"columns": ["income", "debt", "age", "shoe"], "data": rows}
    axes = drawn(client, post(client, "/kmeans/fit", data=data, n_clusters=2, scale="none"))
    assert axes.get_xlabel().endswith("variance)\nrises with income; falls with debt")
    assert axes.get_ylabel().endswith("variance)\nrises with age")


def test_a_learnt_component_is_named_by_a_column_that_counts(client):
    axes = drawn(client, post(client, "/knn/fit", data=houses(200), target="price"))
    assert "\nmostly " in axes.get_xlabel()
    assert "noise" not in axes.get_xlabel()
