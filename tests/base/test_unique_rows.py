"""The clusterings that must keep rows at distance 0 together, on tables that make that hard."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.base.contract import Training
from nearkin.base.unique_rows import unique_rows
from nearkin.search.metrics import Metric
from tests.hard_tables import tables


def test_rows_whose_distance_rounds_to_zero_are_one_unique_row():
    rows = np.array([[1, 0], [2, 0], [1, 1e-200], [2, -0.0]])
    assert unique_rows(Training(rows, Metric())).inverse.tolist() == [0, 1, 0, 1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("agnes", {}),
        ("diana", {}),
        ("birch", {}),
        ("leiden", {}),
        ("spectral", {}),
        ("spectral", {"affinity": "rbf"}),
    ],
)
@settings(max_examples=25)
@given(drawn=tables(rows=(1, 2, 7, 65, 300)), wanted=st.sampled_from([1, 2, 5, 40]))
def test_any_count_up_to_the_unique_rows_is_met_and_predicted(name, params, drawn, wanted):
    training, algorithm = Training(*drawn), ALGORITHMS[name]
    count = min(wanted, len(unique_rows(training).rows))
    fit = algorithm.fit(training, algorithm.params(n_clusters=count, **params))
    assert np.array_equal(np.unique(fit.labels), np.arange(count))
    assert np.array_equal(algorithm.predict(fit.model, training.rows).labels, fit.labels)
