"""The assignment of rows to fixed centres within limits, against SciPy's linear programme."""

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.sparse import eye, kron, vstack
from scipy.spatial.distance import cdist

from nearkin.algorithms.size_limits.transport import Transport


def least_cost(rows, weights, centres, low, high):
    count, clusters = len(rows), len(centres)
    loads = kron(np.ones((1, count)), eye(clusters))
    return linprog(
        cdist(rows, centres, "sqeuclidean").ravel(),
        A_ub=vstack([loads, -loads]),
        b_ub=np.repeat([high, -low], clusters),
        A_eq=kron(eye(count), np.ones((1, clusters))),
        b_eq=weights,
    ).fun


@pytest.mark.parametrize("seed", range(60))
def test_the_cost_is_the_least_that_the_limits_allow_from_any_prices(seed):
    rng = np.random.default_rng(seed)
    count, clusters, width = rng.integers(30, 300), rng.integers(1, 25), rng.integers(1, 5)
    rows = rng.normal(size=(count, width)) + 8 * rng.integers(0, 2, (count, 1))
    rows = rows.round() if seed % 3 == 0 else rows  # copies and ties
    weights = rng.lognormal(size=count) if seed % 2 else np.ones(count)
    mean, (below, above) = weights.sum() / clusters, rng.choice([0, 0.1, 0.9], 2)
    low, high = mean * (1 - below), mean * (1 + above)
    low, high = (low, high) if seed % 2 else (np.floor(low), np.ceil(high))
    transport, prices = Transport(rows, weights, clusters, low, high), np.zeros(clusters)
    for _ in range(2):
        centres = rng.normal(size=(clusters, width)) * 4
        prices = transport.solve(centres, prices)
        assert transport.totals(centres)[1] == pytest.approx(
            least_cost(rows, weights, centres, low, high), rel=1e-9
        )
        costs, labels = cdist(rows, centres, "sqeuclidean") + prices, transport.labels()
        assert costs[np.arange(count), labels] == pytest.approx(costs.min(axis=1), abs=1e-8)
        if seed % 2 == 0:
            sizes = np.bincount(labels, minlength=clusters)
            assert low <= sizes.min() <= sizes.max() <= high
