import csv

import numpy as np
import pytest
from sklearn import metrics
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    LeaveOneGroupOut,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from tests.helpers import post, refusal

RNG = np.random.default_rng(0)
GROUPS = RNG.geometric(0.15, 150)  # of very different sizes, and each close together
ROWS = RNG.normal(size=(99, 2))[GROUPS] + RNG.normal(size=(150, 2)) / 20
AMOUNTS = ROWS[:, 0] + RNG.normal(size=99)[GROUPS]
CLASSES = np.where(ROWS[:, 0] + RNG.normal(size=150) > 0.5, "yes", "no")


def validate(client, target, **fields):
    return post(client, "/evaluate", data=ROWS.tolist(), target=target.tolist(), **fields)


def test_predictions_and_probabilities_are_scikit_learns(client, monkeypatch):
    monkeypatch.setattr("nearkin.selection.cross_validation._BLOCK", 64)
    folds, model = StratifiedKFold(4, shuffle=True, random_state=0), KNeighborsClassifier()
    shares = cross_val_predict(model, ROWS, CLASSES, cv=folds, method="predict_proba")

    reply = validate(client, CLASSES, cv=4, return_predictions=True, return_probabilities=True)

    assert reply["predictions"] == cross_val_predict(model, ROWS, CLASSES, cv=folds).tolist()
    assert np.array(reply["probabilities"]) == pytest.approx(shares)
    assert reply["scores"]["roc_auc"] == pytest.approx(metrics.roc_auc_score(CLASSES, shares[:, 1]))


@pytest.mark.parametrize(
    ("cv", "folds"), [(4, GroupKFold(4, shuffle=True, random_state=0)), ("loo", LeaveOneGroupOut())]
)
@pytest.mark.parametrize("groups", [GROUPS, np.char.add("c", GROUPS.astype(str))])
def test_groups_are_scikit_learns(client, monkeypatch, cv, folds, groups):
    monkeypatch.setattr("nearkin.selection.leave_out._MOST_FOUND", 500)
    right = cross_val_predict(KNeighborsRegressor(), ROWS, AMOUNTS, groups=groups, cv=folds)
    reply = validate(client, AMOUNTS, cv=cv, groups=groups.tolist(), return_predictions=True)
    assert reply["predictions"] == pytest.approx(right)


def test_a_share_holds_out_whole_groups(client):
    _, held = next(GroupShuffleSplit(1, test_size=0.3, random_state=0).split(ROWS, groups=GROUPS))
    reply = validate(client, AMOUNTS, cv=0.3, groups=GROUPS.tolist(), return_predictions=True)
    assert np.flatnonzero([value is not None for value in reply["predictions"]]).tolist() == [*held]


def test_auto_does_not_learn_from_a_rows_own_group(client):
    fields = {"cv": "loo", "groups": GROUPS.tolist()}
    table = {"data": ROWS.tolist(), "target": AMOUNTS.tolist()}
    curve = post(client, "/knn/tune", candidates=[*range(1, 21)], **table, **fields)["curve"]
    reply = validate(client, AMOUNTS, n_neighbors="auto", **fields)
    assert reply["scores"]["r2"] == pytest.approx(max(point["score"] for point in curve))


def test_csv_has_a_line_for_each_row_that_was_sent(client):
    text = "name,x,kind\nr0,0,=a\nr1,,=a\nr2,1,=a\nr3,10,b\nr4,11,b\n"
    fields = {"target": "kind", "cv": "loo", "n_neighbors": 1, "missing": "drop", "ids": "name"}
    fields |= {"keep": "kind", "return_probabilities": True, "return_folds": True}
    reply = client.post(
        "/evaluate", data=fields, files={"data": ("a.csv", text)}, headers={"Accept": "text/csv"}
    )
    assert list(csv.reader(reply.text.splitlines()))[:4] == [
        ["name", "kind", "prediction", "probability_=a", "probability_b", "fold"],
        ["r0", "'=a", "'=a", "1", "0", "0"],
        ["r1", "'=a", "", "", "", ""],
        ["r2", "'=a", "'=a", "1", "0", "1"],
    ]
    assert "Left out 1 row" in reply.headers["nearkin-notes"]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"groups": [1, 2] * 75}, "more `groups` than the 2"),
        ({"groups": [1] * 148 + [2, 3], "cv": "loo"}, "only 2 training rows"),
        ({"groups": [1, 2]}, "`groups` has 2 values"),
        ({"groups": [None, *range(149)], "missing": "error"}, "row 0"),
        ({"return_probabilities": True}, "needs classes"),
        ({"class_weight": "balanced"}, "needs classes"),
        ({"positive_class": 1}, "needs classes"),
    ],
)
def test_refusals_name_the_cause(client, fields, said):
    table = {"data": ROWS.tolist(), "target": AMOUNTS.tolist(), "cv": 3}
    assert said in refusal(client, "/evaluate", **table | fields)
