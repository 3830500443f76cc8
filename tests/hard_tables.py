"""Tables that break careless arithmetic, for property tests."""

from typing import get_args

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from nearkin.errors import InvalidInput
from nearkin.search.metrics import Metric, MetricName

METRICS = get_args(MetricName)


def _far_outliers(rng, shape):
    rows = rng.normal(size=shape)
    rows[rng.integers(shape[0], size=2)] *= [[1e9], [1e60]]
    return rows


def _nearly_flat(rng, shape):
    flat = rng.integers(-6, 7, (shape[0], 2)) @ rng.integers(-3, 4, (2, shape[1]))
    return flat + 1e-9 * rng.integers(0, 2, shape)


KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "ties": lambda rng, shape: rng.integers(0, 4, shape) * 1.0,
    "decimals": lambda rng, shape: rng.integers(1, 30, shape) / 10,
    "offset": lambda rng, shape: 1.7e9 + rng.integers(0, 40, shape),
    "tiny": lambda rng, shape: rng.normal(size=shape) * 1e-120,
    "huge": lambda rng, shape: rng.normal(size=shape) * 1e120,
    "scales": lambda rng, shape: rng.normal(size=shape) * np.logspace(-8, 8, shape[1]),
    "islands": lambda rng, shape: rng.integers(3, size=(shape[0], 1)) * 1e8 + rng.random(shape),
    "copies": lambda rng, shape: rng.normal(size=(9, shape[1]))[rng.integers(9, size=shape[0])],
    "outliers": _far_outliers,
    "flat": _nearly_flat,
}


def table(kind, rows, columns, seed, metric="euclidean"):
    """Rows of that kind, changed as little as the metric needs."""
    values = KINDS[kind](
        np.random.default_rng(seed), (rows, 2 if metric == "haversine" else columns)
    )
    if metric == "haversine":
        return np.fmod(values * [30, 100], [90, 360])
    if metric in ("cosine", "correlation"):
        values[np.ptp(values, axis=1) == 0, 0] += 1
    return values


@st.composite
def tables(draw, metric="euclidean", rows=(1, 2, 7, 64, 65, 300, 1100), columns=(1, 2, 3, 9, 40)):
    """Rows, and the metric learnt on them."""
    shape = draw(st.sampled_from(rows)), draw(st.sampled_from(columns))
    values = table(draw(st.sampled_from(list(KINDS))), *shape, draw(st.integers(0, 999)), metric)
    p = draw(st.sampled_from([1, 1.2, 1.5, 2, 3, 7, 100])) if metric == "minkowski" else None
    try:
        return values, Metric.learn(metric, values, p)
    except InvalidInput:
        return assume(False)
