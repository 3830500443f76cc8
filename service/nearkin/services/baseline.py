"""The notes for a score that looks better than it is, beside always giving the same answer."""

import numpy as np

from nearkin.base.contract import Class
from nearkin.messages import counted, quote
from nearkin.scores.scorer import LOSSES, Scorer

_HIDDEN = 0.1  # by which accuracy must exceed balanced accuracy for a note


def baseline_notes(scorer: Scorer, scoring: str = "accuracy", *, can_balance: bool) -> list[str]:
    """Gives a note if predictions do not beat the baseline, or if accuracy hides a missed class.

    Classes are judged by `scoring`, and amounts always by R². `can_balance` adds advice.
    """
    classes = scorer.truth.classes
    if classes is None:
        if (r2 := scorer.score("r2")) is None or r2 == 1 or scorer.beats_baseline():
            return []
        return [f"R² is {r2:.3f}, {_verdict(r2, 0)} always predicting the mean, which gets 0."]
    if scoring != "accuracy":
        score, usual = scorer.score(scoring), scorer.baseline[scoring]
        if score is None or usual is None:
            return []
        is_better = score < usual if scoring in LOSSES else score > usual
        note = f"`{scoring}` is {score:.3f}, no better than the baseline's {usual:.3f}."
        return [] if is_better else [note]
    return _accuracy_notes(scorer, classes, can_balance)


def _accuracy_notes(scorer: Scorer, classes: tuple[Class, ...], can_balance: bool) -> list[str]:
    tally, scores = scorer.tally, scorer.tally.scores()
    accuracy, balanced = scores["accuracy"], scores["balanced_accuracy"]
    recalls = np.where(tally.support > 0, tally.per_class()["recall"], np.inf)
    notes = []
    if accuracy < 1 and not scorer.beats_baseline():
        commonest = int(scorer.constant)
        usual = tally.support[commonest] / tally.support.sum()
        note = (
            f"Accuracy is {accuracy:.3f}, {_verdict(accuracy, usual)} always predicting "
            f"{quote(classes[commonest])}, which gets {usual:.3f}."
        )
        chance = 1 / np.count_nonzero(tally.support)
        if usual > chance + _HIDDEN and balanced > chance + _HIDDEN:
            note += (
                f" The classes differ in size, so see `balanced_accuracy`: {balanced:.3f} "
                f"against {chance:.3f}."
            )
        notes.append(note)
    if accuracy - balanced > _HIDDEN:
        worst = int(recalls.argmin())
        notes.append(
            f"Accuracy hides that the predictions find {tally.right[worst]:,} of the "
            f"{counted(int(tally.support[worst]), 'row')} of class {quote(classes[worst])}."
            + (" `class_weight`: balanced finds more of a rare class." if can_balance else "")
        )
    return notes


def _verdict(score: float, baseline: float) -> str:
    return "no better than" if score <= baseline else "within chance of"
