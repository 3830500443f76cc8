"""Writes the scores of predictions into a reply, with notes on those that would mislead."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearkin.base.contract import Class, Target
from nearkin.errors import InvalidInput
from nearkin.messages import listing, quote
from nearkin.runtime.memory import reserve
from nearkin.scores.prediction import confusion
from nearkin.scores.scorer import Scorer
from nearkin.services.baseline import baseline_notes
from nearkin.services.evaluate.scorecard import Scorecard
from nearkin.tables.table import fold

MOST_CLASSES = 1000  # in a confusion matrix
_MOST_PROBABILITIES = 2**24  # that are computed only to be scored


def add_predictions(
    card: Scorecard, scorer: Scorer, positive_class: Class | None, can_balance: bool = False
) -> None:
    """Adds the scores of predicted classes or amounts, and those of the baseline."""
    classes = scorer.truth.classes
    reserve(len(scorer.predicted) * 48, "Scoring the predictions")
    card.scorer = scorer = replace(scorer, positive=positive_of(classes, positive_class))
    card.scores |= scorer.scores()
    constant = scorer.constant if classes is None else classes[int(scorer.constant)]
    card.fields["baseline"] = {"prediction": constant, **scorer.baseline}
    card.notes += baseline_notes(scorer, can_balance=can_balance)
    if classes is not None:
        _add_classes(card, scorer, classes)
    elif card.scores["r2"] is None:
        card.notes.append("`r2` is undefined, as the target is constant.")


def positive_of(classes: Sequence[Class] | None, named: Class | None) -> int | None:
    """Finds the class that is sought: that which is named, or else the last of two."""
    if named is None:
        return 1 if classes and len(classes) == 2 else None
    if classes is None:
        raise InvalidInput("`positive_class` needs classes. Send `task`: classification.")
    if (code := find_classes(classes, [str(named)])[0]) is None:
        raise InvalidInput(
            f"`positive_class` is {quote(named)}, but the classes are {listing(classes)}."
        )
    return code


def find_classes(classes: Sequence[Class], names: Sequence[str]) -> list[int | None]:
    """Finds the classes that a form's fields or a table's headings name, which are always text."""

    def loosely(text: object) -> str:
        return fold(str(text)).removesuffix(".0")

    exact = {str(name): code for code, name in enumerate(classes)}
    alike = {loosely(name): code for code, name in enumerate(classes)}
    return [exact.get(name, alike.get(loosely(name))) for name in names]


def can_score_probabilities(card: Scorecard, rows: int, target: Target) -> bool:
    """Tells whether a model's probabilities are to be scored, and notes it if they are too many."""
    if rows * len(target.classes or ()) <= _MOST_PROBABILITIES:
        return target.classes is not None
    card.notes.append(
        "`roc_auc`, `average_precision` and `log_loss` are left out, as rows times classes "
        f"are over {_MOST_PROBABILITIES:,}."
    )
    return False


def _add_classes(card: Scorecard, scorer: Scorer, classes: Sequence[Class]) -> None:
    card.fields["classes"], count = classes, len(classes)
    if scorer.probabilities is not None:
        if scorer.positive is not None:
            card.fields["positive_class"] = classes[scorer.positive]
        if card.scores["roc_auc"] is None:
            card.notes.append(
                "`roc_auc` and `average_precision` are undefined, as the class sought has "
                "every row or none."
            )
    if count > MOST_CLASSES:
        card.notes.append(
            f"`per_class` and `confusion` are left out, as there are over {MOST_CLASSES} classes."
        )
        return
    columns = {"class": classes} | {k: v.tolist() for k, v in scorer.per_class().items()}
    rows = zip(*columns.values(), strict=True)
    card.fields["per_class"] = [dict(zip(columns, row, strict=True)) for row in rows]
    reserve(count * count * 16, "The confusion matrix")
    codes = scorer.predicted.astype(np.int64), scorer.truth.values.astype(np.int64)
    card.fields["confusion"] = confusion(*codes, count)
