import numpy as np
import pytest
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.class_weight import compute_class_weight

from tests.helpers import post, refusal

RNG = np.random.default_rng(0)
ROWS, QUERY, WEIGHTS = RNG.normal(size=(120, 2)), RNG.normal(size=(20, 2)), RNG.random(120)
CLASSES = np.digitize(ROWS[:, 0] + RNG.normal(size=120), [0.8, 1.8])
BALANCED = {"class_weight": "balanced", "n_neighbors": 9}


def table(rows=slice(None)):
    return {"data": ROWS[rows].tolist(), "target": CLASSES[rows].tolist()}


def shares(known, queries, weights=None):
    classes = CLASSES[known]
    balance = compute_class_weight(
        "balanced", classes=np.arange(3), y=classes, sample_weight=weights
    )
    votes = np.diag(balance)[classes] * (1 if weights is None else weights[:, None])
    near = NearestNeighbors(n_neighbors=9).fit(ROWS[known]).kneighbors(queries)[1]
    totals = votes[near].sum(axis=1)
    return pytest.approx(totals / totals.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_votes_have_scikit_learns_balanced_weights(client, weights):
    more = {} if weights is None else {"sample_weight": weights.tolist()}
    query = {"query": QUERY.tolist(), "return_probabilities": True}
    reply = post(client, "/knn/predict", **table(), **BALANCED, **query, **more)
    assert np.array(reply["probabilities"]) == shares(slice(None), QUERY, weights)


def test_an_update_balances_anew_and_the_weights_are_stored(serve):
    client = serve()
    first = post(client, "/knn/fit", **table(slice(40)), **BALANCED)["model_id"]
    second = post(client, f"/models/{first}/update", **table(slice(40, None)))["model_id"]
    query = {"query": QUERY.tolist(), "return_probabilities": True}
    reply = post(serve(), f"/models/{second}/predict", **query)
    assert np.array(reply["probabilities"]) == shares(slice(None), QUERY)


def test_each_fold_is_balanced_by_its_own_training_rows(client):
    reply = post(client, "/evaluate", cv=3, return_probabilities=True, **table(), **BALANCED)
    for known, held in StratifiedKFold(3, shuffle=True, random_state=0).split(ROWS, CLASSES):
        assert np.array(reply["probabilities"])[held] == shares(known, ROWS[held])


def test_only_a_request_that_balances_has_a_new_model_id(client):
    fields = {"data": [[0], [1], [9]], "target": ["a", "a", "b"], "n_neighbors": 1}
    plain, null, balanced = (
        post(client, "/knn/fit", **fields, **more)
        for more in ({}, {"class_weight": None}, {"class_weight": "balanced"})
    )
    assert plain["model_id"] == null["model_id"] != balanced["model_id"]
    assert "class_weight" not in null["params"]  # which is what the id is a hash of


def test_it_needs_classes(client):
    assert "needs classes" in refusal(client, "/knn/fit", data=ROWS.tolist(), **BALANCED)
