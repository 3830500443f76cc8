"""Scoring an outlier model against a target."""

import numpy as np
import pytest
from sklearn import metrics

from tests.helpers import post, refusal

ODD = np.arange(400) % 10 == 0
POINTS = np.random.default_rng(0).normal(size=(2, 400)) * (1 + 2 * ODD)
TABLE = {"x": POINTS[0].tolist(), "y": POINTS[1].tolist()}


@pytest.mark.parametrize("method", ["distance", "lof"])
@pytest.mark.parametrize(("odd", "usual"), [(1, 0), (-1, 1), ("anomaly", "normal")])
def test_the_scores_are_scikit_learns_for_the_rarer_class(client, method, odd, usual):
    data = TABLE | {"truth": np.where(ODD, odd, usual).tolist()}
    sent = {"target": "truth", "method": method, "return_predictions": True}
    model = post(client, "/outliers/fit", data=data, **sent)
    card = post(client, "/evaluate", data=data, model_id=model["model_id"])
    assert (model["features"], card["positive_class"]) == (["x", "y"], odd)
    assert card["scores"] == pytest.approx(
        {
            "roc_auc": metrics.roc_auc_score(ODD, model["scores"]),
            "average_precision": metrics.average_precision_score(ODD, model["scores"]),
            "precision": metrics.precision_score(ODD, model["predictions"]),
            "recall": metrics.recall_score(ODD, model["predictions"]),
        }
    )


def test_a_target_that_was_a_feature_is_refused(client):
    data = TABLE | {"truth": ODD.tolist()}
    model = post(client, "/outliers/fit", data=data)["model_id"]
    detail = refusal(client, "/evaluate", data=data, model_id=model, target="Truth")
    assert '"truth" is one of the model\'s features' in detail


def test_the_outliers_class_must_be_clear(client):
    sent = {"data": TABLE, "model_id": post(client, "/outliers/fit", data=TABLE)["model_id"]}
    assert "Send `target`" in refusal(client, "/evaluate", **sent)
    assert "in every row" in refusal(client, "/evaluate", **sent, target=[0] * 400)
    three = np.where(ODD, 2, np.arange(400) % 2).tolist()
    assert "`positive_class`" in refusal(client, "/evaluate", **sent, target=three)
    named = post(client, "/evaluate", **sent, target=three, positive_class=2)
    assert named["scores"] == post(client, "/evaluate", **sent, target=ODD.tolist())["scores"]
