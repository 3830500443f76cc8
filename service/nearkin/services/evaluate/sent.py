"""Scores the predictions and the probabilities that the caller has sent."""

from dataclasses import replace

import numpy as np

from nearkin.arrays import Floats, Matrix, widened
from nearkin.base.contract import Class, Target
from nearkin.errors import InvalidInput, InvalidRow
from nearkin.messages import listing, quote
from nearkin.preprocessing.roles import to_target
from nearkin.runtime.memory import reserve
from nearkin.services.evaluate.columns import complete, has_fraction, on_common_classes, task_of
from nearkin.services.evaluate.predictions import add_predictions, find_classes, positive_of
from nearkin.services.evaluate.request import EvaluateRequest, allow, require
from nearkin.services.evaluate.scorecard import Scorecard
from nearkin.store import Store
from nearkin.store.datasets import PREFIX, table_of
from nearkin.tables import numerals
from nearkin.tables.column import Column
from nearkin.tables.table import Table

_HEADING = "probability_"  # before a class's name, in a CSV reply
_ROUNDING = 0.005  # of a probability that was written with two decimals


def of_predictions(store: Store, table: Table | None, request: EvaluateRequest) -> Scorecard:
    """Scores `predictions`, `probabilities` or both against the `target`."""
    way = "predictions" if request.probabilities is None else "probabilities"
    require(request.target, way, "`target` too")
    more = set() if request.probabilities is None else {"probabilities", "positive_class"}
    allow(request, f"`{way}`", {"predictions"} | more)
    if request.probabilities is not None:
        return _of_probabilities(_numbers(store, table, request.probabilities), table, request)
    card, roles = Scorecard(), {"predictions": request.predictions, "target": request.target}
    with complete(table, roles, request, card) as columns:
        task = request.task
        if task == "auto" and has_fraction(columns["predictions"]):
            task = "regression"
        truth = to_target(columns["target"], task)
        predicted = to_target(columns["predictions"], task_of(truth), "predictions")
    add_predictions(card, on_common_classes(predicted, truth), None)
    return card


def _of_probabilities(sent: Table, table: Table | None, request: EvaluateRequest) -> Scorecard:
    if request.task == "regression":
        raise InvalidInput("`probabilities` are for classes, but `task` is regression.")
    reserve(16 * sent.numbers.size + 32 * len(sent), "Reading the probabilities")
    card, shares = Scorecard(), widened(sent.numbers)
    # Each row's number stands for it, so that it is checked and dropped like any other column.
    numbers = np.arange(len(shares), dtype=np.float64)
    if not sent.complete:
        numbers[np.isnan(shares).any(axis=1)] = np.nan
    roles = {
        "target": request.target,
        "predictions": request.predictions,
        "probabilities": Column("number", numbers),
    }
    with complete(table, roles, request, card) as columns:
        if len(kept := columns["probabilities"]) < len(shares):
            shares = shares[np.asarray(kept.numbers, np.int64)]
        _check(shares)
        truth = to_target(columns["target"], "classification")
        assert truth.classes
        positive = request.positive_class
        if shares.shape[1] == 1:
            shares, positive = _of_both(shares[:, 0], sent.names[0], truth.classes, positive)
            classes = truth.classes
        else:
            classes = _classes_of(sent, truth.classes, card)
        likeliest = Target(shares.argmax(axis=1).astype(np.float64), classes)
        scorer = on_common_classes(likeliest, truth, shares)
        if "predictions" in columns:
            predicted = to_target(columns["predictions"], "classification", "predictions")
            paired = on_common_classes(predicted, scorer.truth)
            shares_by_class = on_common_classes(scorer.truth, paired.truth, scorer.probabilities)
            scorer = replace(paired, probabilities=shares_by_class.probabilities)
    add_predictions(card, scorer, positive)
    return card


def _numbers(store: Store, table: Table | None, sent: Table | list[str]) -> Table:
    """Gives the probabilities as a table of numbers alone."""
    if isinstance(sent, list):
        if table is not None:
            names = table.expand(sent, "probabilities")
            reserve(16 * len(table) * len(names), "Reading the probabilities")
            sent = Table.of_columns([table.column(name) for name in names], names)
        elif len(sent) == 1 and sent[0].startswith(PREFIX):
            sent = table_of(store, sent[0])
        else:
            raise InvalidInput(
                f"`probabilities` names a column, {quote(sent[0])}, so send `data` too."
            )
    for name in sent.names:
        if name not in sent.slots:
            row, value = sent.column(name).first_stray()
            raise InvalidInput(
                f"Row {row} has {quote(value)} in `probabilities`, where a number is needed."
            )
    return sent


def _check(shares: Matrix) -> None:
    if shares.min() < 0 or shares.max() > 1:
        row, column = np.argwhere((shares < 0) | (shares > 1))[0]
        reason = f"has {shares[row, column]:g} in `probabilities`, which must be from 0 to 1."
        raise InvalidRow(int(row), reason)
    if (width := shares.shape[1]) > 1:
        sums = np.einsum("ij->i", shares)
        if (wrong := np.abs(sums - 1) > min(_ROUNDING * (width + 1), 0.1)).any():
            reason = f"has `probabilities` that add up to {sums[wrong.argmax()]:g}, and not to 1."
            raise InvalidRow(int(wrong.argmax()), reason)


def _of_both(
    shares: Floats, heading: str, classes: tuple[Class, ...], positive: Class | None
) -> tuple[Matrix, Class]:
    """Gives both classes' probabilities from one's, and the positive class."""
    if len(classes) != 2:
        raise InvalidInput(
            f"`probabilities` has 1 column, which is for two classes, but `target` has "
            f"{listing(classes)}. Send a column for each class, headed by its name.",
            code="wrong_width",
        )
    if (code := find_classes(classes, [heading.removeprefix(_HEADING)])[0]) is None:
        code = positive_of(classes, positive)
    assert code is not None
    both = np.empty((len(shares), 2))
    both[:, code], both[:, 1 - code] = shares, 1 - shares
    return both, classes[code] if positive is None else positive


def _classes_of(sent: Table, known: tuple[Class, ...], card: Scorecard) -> tuple[Class, ...]:
    """Names each column's class: by the headings if they have every class, and else by order."""
    width, headings = len(sent.names), sent.header
    if headings is None and width != len(known):
        headings = tuple(map(str, range(width)))
    # A heading may have a word before its class, as in `probability_yes` or `p_yes`.
    for names in (headings, [h.partition("_")[2] for h in headings]) if headings else ():
        codes = find_classes(known, names)
        if len(set(codes) - {None}) == len(known):
            classes = tuple(
                _absent_class(name, known[0]) if code is None else known[code]
                for name, code in zip(names, codes, strict=True)
            )
            if len(set(classes)) == width:
                return classes
    if width != len(known):
        raise InvalidInput(
            f"`probabilities` has {width:,} columns, but the classes of `target` are "
            f"{listing(known)}. Send a column for each, in that order or headed by its class.",
            code="wrong_width",
        )
    if sent.header:
        card.notes.append(
            f"The columns of `probabilities`, {listing(sent.names)}, were taken for the classes "
            f"{listing(known)}, in that order."
        )
    return known


def _absent_class(name: str, like: Class) -> Class:
    """Reads a heading as a class that no row has, of the same type as the others."""
    if isinstance(like, bool):
        return not like
    if isinstance(like, str):
        return name
    if not numerals.is_number(name):
        raise InvalidInput(f"`probabilities` has a column {quote(name)}, which is not a class.")
    number = numerals.parse(name)
    return int(number) if number.is_integer() else number
