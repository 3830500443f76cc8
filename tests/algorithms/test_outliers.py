"""Outlier scores, against plain float64 arithmetic and scikit-learn."""

from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import StandardScaler

from nearkin.algorithms.outliers.scan import Scan
from nearkin.search.metrics import EARTH_RADIUS, Metric, MetricName
from tests.helpers import ok, post, refusal

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(300, 4)) * [1, 2, 3, 4] + 5
NEW = RNG.normal(size=(40, 4)) * 4 + 5
MANY = RNG.standard_t(5, size=(6000, 5))
CSV = {"Accept": "text/csv"}


def fit(client, rows, **fields):
    return post(client, "/outliers/fit", data=np.asarray(rows).tolist(), **fields)


def predict(client, model, rows, **fields):
    return post(client, f"/models/{model['model_id']}/predict", query=rows.tolist(), **fields)


def mean_distances(table, count, own=1):
    return np.sort(table, axis=1)[:, own : count + own].mean(axis=1)


@pytest.mark.parametrize("metric", get_args(MetricName))
def test_a_score_is_the_mean_distance_to_the_nearest_tenth(client, metric):
    rows, new, power = ROWS, NEW, {"p": 3} if metric == "minkowski" else {}
    if metric in ("hamming", "jaccard"):
        rows, new = np.split(np.random.default_rng(1).integers(2, size=(340, 40)), [300])
    if metric == "haversine":
        rows, new = ROWS[:, :2] * [5, 10], NEW[:, :2] * [3, 10]

    def distances(queries):
        if metric == "haversine":
            return EARTH_RADIUS * haversine_distances(np.radians(queries), np.radians(rows))
        own = {"VI": np.linalg.inv(np.cov(rows.T))} if metric == "mahalanobis" else power
        return cdist(queries, rows, metric.replace("manhattan", "cityblock"), **own)

    model = fit(client, rows, metric=metric, scale="none", **power)
    assert model["scores"] == pytest.approx(mean_distances(distances(rows), 30), rel=1e-4)
    assert all(row["reason"].endswith(".") for row in model["top"])
    scores = predict(client, model, new)["scores"]
    assert scores == pytest.approx(mean_distances(distances(new), 30, 0), rel=1e-4)


@given(st.integers(2, 400), st.sampled_from([1, 3, 40]), st.floats(0, 1), st.integers(1, 50))
def test_the_scan_finds_the_smallest_distances_among_ties(size, columns, share, levels):
    rows = np.random.default_rng(size).integers(levels, size=(size, columns)).astype(float)
    count, scan = max(int(share * (size - 1)), 1), Scan.of(rows, Metric())
    for queries, own in ((rows[:11], 1), (rows[:11] + 0.5, 0)):
        expected = mean_distances(cdist(queries, rows), count, own)
        expected[expected == 0] = np.nan  # which float32 cannot vouch for
        found = scan.mean_distances(queries, count)
        assert found == pytest.approx(expected, rel=1e-6, nan_ok=True)


def test_rows_that_float32_cannot_tell_apart_are_measured_in_float64(client):
    rows = np.r_[ROWS, ROWS[:100] + 1e9, [[1e100, 0, 0, 0]]]
    scores = fit(client, rows, scale="none")["scores"]
    assert scores == pytest.approx(mean_distances(cdist(rows, rows), 40), rel=1e-4)


def test_few_neighbours_are_sought_among_all_the_rows(client):
    rows = MANY[:2000]
    scores = fit(client, rows, scale="none", n_neighbors=5)["scores"]
    assert scores == pytest.approx(mean_distances(cdist(rows, rows), 5), rel=1e-12)


def test_a_sample_stands_for_the_table_and_does_not_favour_its_own_rows(client):
    rows = MANY[:3000]
    exact = mean_distances(cdist(rows, rows), 300)
    model = fit(client, rows, scale="none")
    stored = client.app.state.store.models.peek(model["model_id"]).model.method.rows
    sampled, ratios = np.isin(rows[:, 0], stored[:, 0]), model["scores"] / exact
    assert sampled.sum() == 1000
    assert np.abs(ratios - 1).max() < 0.08
    assert ratios[sampled].mean() == pytest.approx(ratios[~sampled].mean(), abs=0.005)


def test_the_order_of_the_rows_changes_no_score(client):
    rows, order = MANY.round(), np.random.default_rng(1).permutation(len(MANY))
    scores = np.array(fit(client, rows)["scores"])
    assert fit(client, rows[order])["scores"] == pytest.approx(scores[order], rel=1e-5)


def test_predicting_the_training_rows_repeats_the_fit(client):
    model = fit(client, MANY, return_predictions=True)
    again = predict(client, model, MANY)
    assert again["scores"] == pytest.approx(model["scores"], rel=1e-6)
    assert again["predictions"] == model["predictions"]
    assert sum(model["predictions"]) == model["n_outliers"] == 300


def test_new_rows_are_ranked_among_the_training_rows(client):
    model = fit(client, ROWS, contamination=0.1)
    found, known = predict(client, model, NEW), np.array(model["scores"])
    scores = np.array(found["scores"])
    assert model["threshold"] == pytest.approx(np.percentile(known, 90))
    assert found["percentiles"] == pytest.approx(100 * (known < scores[:, None]).mean(axis=1))
    assert found["predictions"] == (scores > model["threshold"]).tolist()
    stricter = predict(client, model, NEW, contamination=0.01)["predictions"]
    assert stricter == (scores > np.percentile(known, 99)).tolist() != found["predictions"]


@pytest.mark.parametrize("factors", [0, 3])
def test_a_short_wide_table_flags_about_its_share_of_new_rows(client, factors):
    shares = []
    for rng in map(np.random.default_rng, range(4)):
        shared = rng.normal(size=(900, factors)) @ rng.normal(size=(factors, 50))
        rows = rng.normal(size=(900, 50)) + shared
        model = fit(client, rows[:300], scale="standard")
        assert model["params"]["decorrelate"]
        shares.append(np.mean(predict(client, model, rows[300:])["predictions"]))
    assert 0.03 < np.mean(shares) < 0.08


def test_a_group_of_outliers_does_not_hide_itself(client):
    rows = np.r_[MANY[:2000].clip(-3, 3), 0.01 * MANY[:60] + 5]
    assert min(row["row"] for row in fit(client, rows, top=60)["top"]) == 2000


def test_usual_values_in_an_unusual_combination_come_first(client):
    rows = MANY[:1000].clip(-4, 4)
    rows[:, 1] = rows[:, 0] + 0.1 * rows[:, 1]
    rows[7] = [0.8, -0.8, 0, 0, 0]
    assert fit(client, rows)["top"][0]["row"] == 7
    assert 7 not in [row["row"] for row in fit(client, rows, decorrelate=False)["top"]]


@pytest.mark.filterwarnings("ignore:Duplicate values", "ignore:n_neighbors")
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("copies", [0, 5, 30])
def test_the_local_outlier_factor_is_scikit_learns(client, metric, copies):
    rows = np.r_[ROWS, ROWS[[3] * copies]]
    model = fit(client, rows, method="lof", metric=metric, contamination=0.1)
    if (metric, copies) != ("cosine", 30):  # whose 0 between copies scikit-learn rounds to 1e-16
        oracle = LocalOutlierFactor(metric=metric, novelty=True, contamination=0.1).fit(rows)
        assert model["scores"] == pytest.approx(-oracle.negative_outlier_factor_, rel=1e-9)
        new = np.r_[NEW, ROWS[:5]]
        found = predict(client, model, new)
        assert found["scores"] == pytest.approx(-oracle.score_samples(new), rel=1e-9)
        assert found["predictions"] == (oracle.predict(new) == -1).tolist()
    assert any("more copies" in note for note in model["notes"]) == (copies == 30)


def test_the_local_outlier_factor_takes_a_far_value_as_a_standard_scaler_does(client):
    rows = np.r_[ROWS, [[1e4, 0, 0, 0]]]
    oracle = LocalOutlierFactor().fit(StandardScaler().fit_transform(rows))
    scores = fit(client, rows, method="lof", scale="standard")["scores"]
    assert scores == pytest.approx(-oracle.negative_outlier_factor_)


def test_the_oddest_rows_come_without_the_scores_which_stay_in_the_store(client):
    ids = [f"r{row}" for row in range(301)]
    sent = {"data": [[None] * 4, *ROWS.tolist()], "ids": ids, "missing": "drop", "top": 3}
    model = post(client, "/outliers/fit", **sent, return_scores=False)
    assert model.keys().isdisjoint({"scores", "ids"})
    page = ok(client.get(f"/models/{model['model_id']}/labels"))
    assert (page["scores"][0], page["ids"]) == (None, ids)
    oddest = np.argsort(page["scores"][1:])[:-4:-1] + 1
    listed = [(row["row"], row["id"], row["score"]) for row in model["top"]]
    assert listed == [(row, ids[row], page["scores"][row]) for row in oddest]
    text = client.post("/outliers/fit", json=sent | {"return_scores": False}, headers=CSV).text
    assert text.splitlines()[:3] == ["id,score", "r0,", f"r1,{page['scores'][1]}"]


def test_identical_rows_have_no_outliers(client):
    model = fit(client, [[1, 2]] * 30, top=1)
    assert (set(model["scores"]), model["n_outliers"]) == ({0}, 0)
    assert model["top"][0]["reason"].endswith("the nearest 3 rows, against 0 for a typical row.")
    assert predict(client, model, np.array([[1, 2], [1, 3]]))["predictions"] == [False, True]


def test_settings_that_cannot_hold_are_cut_or_refused(client):
    model = fit(client, ROWS[:6], method="lof", n_neighbors=9)
    assert (model["params"]["n_neighbors"], len(model["top"])) == (5, 6)
    assert "`n_neighbors` is 5" in model["notes"][-1]
    assert fit(client, ROWS, top=0)["top"] == []
    sent = {"data": "iris", "decorrelate": True, "metric": "cosine"}
    assert "is for the euclidean metric" in refusal(client, "/outliers/fit", **sent)
    assert "5 rows" in refusal(client, "/outliers/fit", data=ROWS[:9].tolist(), decorrelate=True)
    path = "/models/example-kmeans/predict"
    assert "is for outliers" in refusal(client, path, query="iris", contamination=0.1)
