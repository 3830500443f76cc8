import numpy as np
import pytest
from sklearn import metrics

from nearkin.scores.prediction import ClassTally, confusion, regression


def test_classes_that_are_missing_on_either_side():
    rng = np.random.default_rng(0)
    predicted, target = rng.choice([0, 1, 2, 5], 200), rng.choice([0, 1, 3, 5], 200)
    macro = metrics.precision_recall_fscore_support(
        target, predicted, average="macro", zero_division=0
    )

    scores = ClassTally.of(predicted, target, 6).scores()

    balanced = metrics.recall_score(target, predicted, labels=[0, 1, 3, 5], average="macro")
    right = [np.mean(predicted == target), balanced, *macro[:3]]
    assert list(scores.values()) == pytest.approx(right)
    right = metrics.confusion_matrix(target, predicted, labels=range(6))
    assert confusion(predicted, target, 6).tolist() == right.tolist()


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_amounts_of_any_size(unit):
    predicted, target = np.random.default_rng(0).normal(size=(2, 50))

    scores = regression(predicted * unit, target * unit)

    assert scores["mae"] / unit == pytest.approx(metrics.mean_absolute_error(target, predicted))
    assert scores["rmse"] / unit == pytest.approx(np.sqrt(np.mean((target - predicted) ** 2)))
    assert scores["r2"] == pytest.approx(metrics.r2_score(target, predicted))


def test_a_constant_target_has_no_r2():
    assert regression(np.array([0.0, 1, 2]), np.full(3, 0.1))["r2"] is None
