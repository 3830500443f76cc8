import numpy as np
import pytest
from sklearn import metrics
from sklearn.neighbors import KNeighborsClassifier

from tests.helpers import post

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(200, 3))
CLASSES = np.digitize(ROWS[:, 0] + RNG.normal(size=200), [-0.5, 0.5])


def score(client, rows, target, **fields):
    training = {"data": ROWS[:100].tolist(), "target": CLASSES[:100].tolist()}
    model_id = post(client, "/knn/fit", **training, **fields)["model_id"]
    return post(client, "/evaluate", model_id=model_id, data=rows.tolist(), target=target.tolist())


def test_probabilities_keep_their_classes_beside_one_that_the_model_lacks(client):
    target = np.append(CLASSES[100:-1], -4)
    shares = KNeighborsClassifier().fit(ROWS[:100], CLASSES[:100]).predict_proba(ROWS[100:])
    shares = np.column_stack([np.zeros(100), shares])

    scores = score(client, ROWS[100:], target)["scores"]

    assert scores["log_loss"] == pytest.approx(metrics.log_loss(target, shares))
    right = metrics.roc_auc_score(target, shares, multi_class="ovr")
    assert scores["roc_auc"] == pytest.approx(right)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "mahalanobis"])
@pytest.mark.parametrize(("start", "found"), [(0, "100 of the 200"), (100, None)])
def test_training_rows_are_noted(client, metric, start, found):
    notes = score(client, ROWS[start:], CLASSES[start:], metric=metric, scale="standard")["notes"]
    seen = [note for note in notes if "training rows" in note]
    assert (found in seen[0]) if found else not seen


def test_too_many_probabilities_are_left_out(client, monkeypatch):
    monkeypatch.setattr("nearkin.services.evaluate.predictions._MOST_PROBABILITIES", 299)
    reply = score(client, ROWS[100:], CLASSES[100:])
    assert "roc_auc" not in reply["scores"]
    assert "left out" in reply["notes"][0]
