import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, LeaveOneOut, StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from nearkin.base.contract import Target
from nearkin.selection.folds import assign_folds
from tests.helpers import post, refusal

RNG = np.random.default_rng(0)
ROWS = RNG.standard_t(2, (90, 3))  # long tails, so that a leak into the scale would show
AMOUNTS = ROWS[:, 0] + RNG.normal(size=90)
CLASSES = np.digitize(AMOUNTS, [-1, 0.3])


def validate(client, rows, target, **fields):
    data = np.where(np.isnan(rows), None, rows).tolist()
    return post(client, "/evaluate", data=data, target=target.tolist(), **fields)


@given(st.integers(2, 7), st.integers(30, 200), st.booleans(), st.integers(0, 99))
def test_folds_are_scikit_learns(count, rows, stratified, seed):
    values = np.random.default_rng(seed).permutation(rows) % 4
    target = Target(values.astype(float), (0, 1, 2, 3) if stratified else None)
    splitter = (StratifiedKFold if stratified else KFold)(count, shuffle=True, random_state=seed)
    folds = assign_folds(target, count, seed)
    for fold, (_, held) in enumerate(splitter.split(values, values)):
        assert np.flatnonzero(folds == fold).tolist() == held.tolist()


def test_filling_and_scaling_are_learnt_on_each_fold(client):
    rows = ROWS.copy()
    rows[::7, 1] = np.nan
    pipeline = make_pipeline(SimpleImputer(), MinMaxScaler(), KNeighborsRegressor(4))
    right = cross_val_predict(pipeline, rows, AMOUNTS, cv=KFold(5, shuffle=True, random_state=3))
    fields = {"scale": "minmax", "missing": "mean", "n_neighbors": 4, "random_state": 3}

    scores = validate(client, rows, AMOUNTS, cv=5, **fields)["scores"]

    assert scores["r2"] == pytest.approx(metrics.r2_score(AMOUNTS, right), rel=1e-12)


@pytest.mark.parametrize(
    ("cv", "splitter"),
    [(6, StratifiedKFold(6, shuffle=True, random_state=0)), ("loo", LeaveOneOut())],
)
def test_classes_equal_scikit_learns(client, cv, splitter):
    model = KNeighborsClassifier(weights="distance", metric="manhattan")
    right = cross_val_predict(model, ROWS, CLASSES, cv=splitter)
    reply = validate(client, ROWS, CLASSES, cv=cv, weights="distance", metric="manhattan")
    assert reply["confusion"] == metrics.confusion_matrix(CLASSES, right).tolist()
    assert bool(reply["notes"]) == (cv == "loo")


def test_a_hold_out_learns_mahalanobis_from_its_training_rows(client):
    reply = validate(client, ROWS, AMOUNTS, cv=0.3, metric="mahalanobis", return_folds=True)
    held = np.array([fold == 0 for fold in reply["folds"]])
    inverse = {"VI": np.linalg.inv(np.cov(ROWS[~held].T))}
    model = KNeighborsRegressor(metric="mahalanobis", metric_params=inverse, algorithm="brute")
    errors = model.fit(ROWS[~held], AMOUNTS[~held]).predict(ROWS[held]) - AMOUNTS[held]
    assert held.sum() == 27
    assert reply["scores"]["mae"] == pytest.approx(np.abs(errors).mean())


def test_a_hold_out_is_stratified(client):
    reply = post(client, "/evaluate", data="iris", target="species", cv=0.2)
    assert np.sum(reply["confusion"], axis=1).tolist() == [10, 10, 10]


def test_a_row_is_not_its_own_neighbour_but_its_copy_is(client):
    fields = {"target": list("abcc"), "cv": "loo", "n_neighbors": 1}
    reply = post(client, "/evaluate", data=[[0], [0], [9], [9]], **fields)
    assert reply["confusion"] == [[0, 1, 0], [1, 0, 0], [0, 0, 2]]


@pytest.mark.parametrize("n_neighbors", [5, "auto"])
def test_wine_is_standardised_by_default(client, n_neighbors):
    fields = {"data": "wine", "target": "cultivar", "cv": 10, "n_neighbors": n_neighbors}
    reply = post(client, "/evaluate", **fields)
    assert reply["scores"]["accuracy"] > 0.93
    assert "standardised" in reply["notes"][0]
    assert post(client, "/evaluate", scale="none", **fields)["scores"]["accuracy"] < 0.8


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"cv": 151}, "150"),
        ({"cv": 1}, "cv"),
        ({"cv": True}, "cv"),
        ({"cv": 2, "n_neighbors": 76}, "75 training rows"),
        ({"cv": 2, "target": None}, "`target`"),
    ],
)
def test_refusals(client, fields, said):
    assert said in refusal(client, "/evaluate", **{"data": "iris", "target": "species", **fields})
