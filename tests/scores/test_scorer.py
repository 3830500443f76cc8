import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor

from nearkin.base.contract import Target
from nearkin.scores.scorer import Scorer


def expected(target, shares):
    predicted, ranked = shares.argmax(axis=1), shares[:, 1] if shares.shape[1] == 2 else shares
    macro = metrics.precision_recall_fscore_support(
        target, predicted, average="macro", zero_division=0
    )
    return {
        "accuracy": metrics.accuracy_score(target, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(target, predicted),
        **dict(zip(("precision", "recall", "f1"), macro[:3], strict=True)),
        "roc_auc": metrics.roc_auc_score(target, ranked, multi_class="ovr"),
        "average_precision": metrics.average_precision_score(target, ranked),
        "log_loss": metrics.log_loss(target, shares),
    }


@given(st.integers(2, 5), st.integers(0, 80), st.sampled_from([1, 5, 10**6]), st.integers(0, 99))
def test_scores_and_baseline_are_scikit_learns_ties_included(classes, rows, voters, seed):
    rng = np.random.default_rng(seed)
    target = np.append(np.arange(classes), rng.integers(classes, size=rows))
    shares = rng.multinomial(voters, np.full(classes, 1 / classes), len(target)) / voters
    truth = Target(target.astype(float), tuple(range(classes)))

    scorer = Scorer(shares.argmax(axis=1).astype(float), truth, shares, 1 if classes == 2 else None)

    assert scorer.scores() == pytest.approx(expected(target, shares), rel=1e-12)
    prior = DummyClassifier().fit(shares, target).predict_proba(shares)
    assert scorer.baseline == pytest.approx(expected(target, prior), rel=1e-12)


def test_the_baseline_of_amounts_is_their_mean():
    amounts = np.random.default_rng(0).exponential(size=50)
    mean = DummyRegressor().fit(amounts, amounts).predict(amounts)
    right = {"mae": metrics.mean_absolute_error(amounts, mean), "rmse": amounts.std(), "r2": 0}
    assert Scorer(amounts, Target(amounts)).baseline == pytest.approx(right)


@pytest.mark.parametrize(("won", "repeats", "beats"), [(4, 1, False), (5, 1, True), (5, 2, False)])
def test_a_few_rows_won_are_chance(won, repeats, beats):
    truth = Target(np.repeat([1.0, 0.0], [10, 30]), ("a", "b"))
    predicted = (np.arange(40) < won).astype(float)
    assert Scorer(predicted, truth, repeats=repeats).beats_baseline() == beats
