"""Scales, the choice among them, and weights."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from nearkin.preprocessing.fields import FitSettings, PreparationFields
from nearkin.preprocessing.learning import prepare
from nearkin.tables.table import Table
from tests.helpers import post
from tests.preprocessing.helpers import distances, fit, gappy, noted, predict, split, with_nulls

SCALERS = {"minmax": MinMaxScaler, "standard": StandardScaler}
A, B, C = np.random.default_rng(0).normal(size=(3, 100))


@pytest.mark.parametrize("scale", SCALERS)
@pytest.mark.parametrize("missing", ["mean", "median"])
def test_filling_and_scaling_equal_a_scikit_learn_pipeline(client, scale, missing):
    train, query = gappy(30), gappy(6)
    pipeline = make_pipeline(SimpleImputer(strategy=missing), SCALERS[scale]()).fit(train)
    expected = np.sort(cdist(pipeline.transform(query), pipeline.transform(train)))
    fields = {"scale": scale, "missing": missing, "n_neighbors": 30}
    reply = predict(client, with_nulls(train), with_nulls(query), **fields)
    np.testing.assert_allclose(reply["neighbors"]["distances"], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("data", "fields", "scale"),
    [
        (split(age=A, balance=5000 * B, salary=5000 * C), {}, "standard"),
        (split(age=12 * A, tenure=2 * B), {}, "standard"),
        (split(age=A, spend=np.exp(3 * B)), {}, "robust"),
        (split(a=A, b=4 * B), {}, "none"),
        (split(x=A, y=50 * B), {}, "none"),
        (split(bill_mm=A, flipper_mm=9 * B), {}, "none"),
        ("iris", {}, "none"),
        ("digits", {}, "none"),
        ("wine", {}, "standard"),
        (np.c_[A, 100 * B].tolist(), {}, "none"),
        (split(vector=np.c_[A, 100 * B]), {}, "none"),
        (split(age=A, salary=100 * B), {"metric": "cosine"}, "none"),
        (split(age=A, salary=100 * B), {"eps": 5}, "none"),
    ],
)
def test_auto_scales_named_columns_that_would_drown(client, data, fields, scale):
    reply = post(client, "/dbscan/fit" if "eps" in fields else "/knn/fit", data=data, **fields)
    assert reply["params"]["scale"] == scale
    assert ("standardised" in noted(reply)) == (scale == "standard")


def test_a_file_with_no_header_is_scaled_as_one_with_a_header(client):
    rows = "".join(f"{a},{100 * b},{int(a > 0)}\n" for a, b in zip(A, B, strict=True))
    scores = [
        client.post("/evaluate", files={"data": ("t.csv", text)}, data={"target": "x2", "cv": 5})
        for text in (rows, f"x0,x1,x2\n{rows}")
    ]
    assert scores[0].json()["scores"] == scores[1].json()["scores"]
    assert scores[0].json()["scores"]["accuracy"] > 0.9


def test_the_column_that_decides_a_bare_array_is_named(client):
    assert '"x1" decides' in noted(fit(client, np.c_[A, 100 * B, C].tolist()))
    assert not fit(client, np.c_[A, 100 * B, C].tolist(), scale="none")["notes"]


def test_one_extreme_row_is_named_and_gets_no_cluster(client):
    spend = np.exp(A / 2 + 6)
    spend[7] = 280_000
    reply = post(client, "/kmeans/fit", data=split(spend=spend, recency=100 * B, orders=3 * C))
    assert min(reply["sizes"]) > 1
    assert "row 7" in noted(reply)


@given(seed=st.integers(0, 99), weight=st.sampled_from([1, 0.01, 30]))
def test_robust_keeps_the_order_bounds_the_tails_and_can_be_undone(seed, weight):
    rows = np.sort(np.random.default_rng(seed).standard_cauchy((200, 1)) ** 3, axis=0)
    fields = PreparationFields(scale="robust", feature_weights={"x0": weight})
    prepared = prepare(Table.of_array(rows), FitSettings(fields), {})
    assert (np.diff(prepared.rows, axis=0) > 0).all()
    assert np.abs(prepared.rows).max() < 6 * weight
    np.testing.assert_allclose(
        prepared.preparation.unscale_points(prepared.rows), rows, 1e-9, 1e-12
    )


@pytest.mark.parametrize("scale", ["none", "standard"])
def test_a_weight_multiplies_a_columns_differences(client, scale):
    data, query = split(a=[0, 1, 0, 0], b=[0, 0, 1, 0], c=[*"xxxy"]), [{"a": 0, "b": 0, "c": "x"}]
    plain = distances(client, data, query, scale=scale, include="*")
    weights = {"A": 3, "c": 0.5}
    weighted = distances(client, data, query, scale=scale, include="*", feature_weights=weights)
    np.testing.assert_allclose(weighted, plain * [1, 3, 1, 0.5])


def test_a_constant_column_adds_nothing_and_an_update_says_so(client):
    data = [[0, 0.1], [2, 0.1], [0, 0.1], [2, 0.1]]
    reply = predict(client, data, [[0, 7]], scale="standard")
    assert reply["neighbors"]["distances"] == [[0]]
    path = f"/models/{reply['model_id']}/update"
    assert 'one value in "x1"' in noted(post(client, path, data=[[0, 5000]]))
    assert not post(client, path, data=[[0, 0.1]])["notes"]


def test_a_distance_matrix_is_pointed_out(client):
    rows = np.c_[A, B][:6]
    assert "distance matrix" in noted(fit(client, cdist(rows, rows).tolist()))


@pytest.mark.parametrize(("other", "scale"), [("acc_y", "none"), ("gyro_x", "standard")])
def test_axes_share_a_unit_only_under_one_name(client, other, scale):
    data = split(acc_x=np.arange(20) / 10, **{other: np.arange(20) % 7 * 90})
    assert fit(client, data)["params"]["scale"] == scale
