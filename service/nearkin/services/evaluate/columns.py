"""Reads the columns that are compared: labels or predictions, and the target."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from nearkin.arrays import Floats, Matrix
from nearkin.base.contract import Target, Task
from nearkin.errors import InvalidInput
from nearkin.messages import quote
from nearkin.preprocessing.missing import keep_rows, require_rows
from nearkin.preprocessing.roles import as_called, role_columns, spelled_like
from nearkin.preprocessing.row_map import restating
from nearkin.runtime.memory import reserve
from nearkin.scores.scorer import Scorer
from nearkin.services.evaluate.request import EvaluateRequest
from nearkin.services.evaluate.scorecard import Scorecard
from nearkin.tables.column import Column
from nearkin.tables.table import Table


@contextmanager
def complete(
    table: Table | None,
    roles: Mapping[str, Column | str | None],
    request: EvaluateRequest,
    card: Scorecard,
) -> Iterator[dict[str, Column]]:
    """Gives the columns without their dropped rows, and restates errors in the caller's rows."""
    columns = role_columns(table, roles)
    row_map, note = keep_rows(
        len(columns["target"]), {}, as_called(columns, roles), request.missing, table
    )
    reserve(row_map.total * 96, "Reading the columns")
    if row_map.rows is not None:
        require_rows(len(row_map.rows))
        columns = {role: column.take(row_map.rows) for role, column in columns.items()}
        card.notes.append(note)
    with restating(table, row_map):
        yield columns


def task_of(target: Target) -> Task:
    """Names the task that a target sets."""
    return "regression" if target.classes is None else "classification"


def has_fraction(column: Column) -> bool:
    """Tells whether a column holds numbers, not all of them whole."""
    numbers = column.numbers
    return numbers is not None and column.codes is None and bool((numbers % 1).any())


def on_common_classes(
    predicted: Target, truth: Target, probabilities: Matrix | None = None
) -> Scorer:
    """Pairs predictions with the truth, over the classes of both.

    `probabilities` has a column for each of the predictions' classes. Any other class gets 0.
    """
    predicted, truth = spelled_like(predicted, truth), spelled_like(truth, predicted)
    if predicted.classes is None or truth.classes is None or predicted.classes is truth.classes:
        return Scorer(predicted.values, truth, probabilities)
    if not predicted.has_classes_like(truth):
        raise InvalidInput(
            f"The predictions are like {quote(predicted.classes[0])}, but `target` is like "
            f"{quote(truth.classes[0])}. Send both with the same type."
        )
    classes = tuple(sorted({*predicted.classes, *truth.classes}))
    place = {name: code for code, name in enumerate(classes)}
    if probabilities is not None and classes != predicted.classes:
        reserve(8 * len(predicted.values) * len(classes), "The probabilities")
        own, probabilities = probabilities, np.zeros((len(predicted.values), len(classes)))
        probabilities[:, [place[name] for name in predicted.classes]] = own

    def recoded(target: Target) -> Floats:
        codes = np.array([place[name] for name in target.classes or ()], float)
        return codes[target.values.astype(np.int64)]

    return Scorer(recoded(predicted), Target(recoded(truth), classes), probabilities)
