"""Columns that are no features: a target, labels, predictions, weights and ids."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from nearkin.arrays import Floats
from nearkin.base.contract import Class, Target, Task
from nearkin.errors import InvalidInput, InvalidRow
from nearkin.messages import counted, listing, quote
from nearkin.runtime.threads import looked_up, map_chunks
from nearkin.search.metrics import LARGEST
from nearkin.tables import numerals
from nearkin.tables.column import Column
from nearkin.tables.table import Table, fold

Roles = Mapping[str, Column | str | None]  # by the name of the request's field

MOST_WHOLE_CLASSES = 20
_FRACTION = re.compile(r"-?\d*[.,]\d+")


def role_columns(table: Table | None, roles: Roles) -> dict[str, Column]:
    """Gives the column for each role that was sent, all of one length."""
    columns: dict[str, Column] = {}
    first = None if table is None else ("the table", len(table))
    for role, value in roles.items():
        if value is None:
            continue
        if isinstance(value, str):
            if table is None:
                raise InvalidInput(f"`{role}` names a column, {quote(value)}, so send `data` too.")
            value = table.column(table.require(value, role))
        first = first or (f"`{role}`", len(value))
        check_length(role, value, *first)
        columns[role] = value
    return columns


def named_roles(table: Table, roles: Roles) -> dict[str, str]:
    """Gives the table's own name of each column that a role names."""
    return {role: table.require(v, role) for role, v in roles.items() if isinstance(v, str)}


def split_ids(roles: Roles) -> tuple[Column | str | None, Roles]:
    """Sets the ids apart from the other roles: they may be blank, and a dropped row has one."""
    return roles.get("ids"), {role: value for role, value in roles.items() if role != "ids"}


def roles_digest(roles: Roles) -> list[object]:
    """Gives all that a model's id takes from the roles."""
    sent = sorted((role, value) for role, value in roles.items() if value is not None)
    return [(role, value if isinstance(value, str) else [value.digest]) for role, value in sent]


def as_called(columns: Mapping[str, Column], roles: Roles) -> dict[str, Column]:
    """Gives the columns of `role_columns`, each under its own name if it was sent by name."""
    names = {role: name for role, name in roles.items() if isinstance(name, str)}
    return {names.get(role, role): column for role, column in columns.items()}


def check_length(role: str, column: Column, other: str, rows: int) -> None:
    """Refuses a role that has not one value for each of the `other`'s rows."""
    if len(column) != rows:
        raise InvalidInput(
            f"`{role}` has {counted(len(column), 'value')}, "
            f"but {other} has {counted(rows, 'row')}.",
            code="wrong_length",
        )


def to_target(column: Column, task: Task = "auto", field: str = "target", rows: int = 0) -> Target:
    """Reads a column as sorted classes or as amounts. Raises `InvalidRow` if a value is neither.

    If the column only shows the distinct values of a longer one, `rows` is that one's length.
    """
    if (blank := column.blank()).any():
        raise InvalidRow(int(blank.argmax()), f"has no `{field}`.")
    fractions = task == "auto" and column.numbers is not None and _any_fractional(column.numbers)
    if task == "regression" or (fractions and not column.has_codes):
        return Target(_amounts(column, field))
    codes, classes = column.distinct()
    sorts = [(isinstance(name, str), isinstance(name, bool)) for name in classes]
    if len(set(sorts)) > 1 or any(isinstance(name, list | dict) for name in classes):
        other = next((place for place, sort in enumerate(sorts) if sort != sorts[0]), 0)
        raise InvalidRow(
            int((codes == other).argmax()),
            f"has {quote(classes[other])} in `{field}`, beside {quote(classes[0])}. "
            "Send only text, only numbers or only booleans.",
        )
    many = len(classes) > MOST_WHOLE_CLASSES
    if task == "auto" and column.kind == "mixed" and (many or _has_fraction(classes)):
        row, value = column.first_stray()
        raise InvalidRow(
            row,
            f"has {quote(value)} among the numbers of `{field}`. Correct it, "
            "or send `task`: classification if they are all classes.",
        )
    if task == "auto" and (fractions or not isinstance(classes[0], str | bool)):
        # Fractions come this far only beside codes, such as 007, and so are in doubt.
        task = "auto" if fractions else _task_of_whole(sorted(classes), rows or len(column))
        if task == "regression":
            return Target(_amounts(column, field))
        if task == "auto":
            raise InvalidInput(
                f"`{field}` has {len(classes):,} different numbers, which could be classes or "
                "amounts. Send `task`: classification or regression.",
                code="task_needed",
            )
    order = sorted(range(len(classes)), key=classes.__getitem__)
    ranks = np.argsort(order).astype(np.float64)
    return Target(looked_up(ranks, codes), tuple(classes[place] for place in order))


def _task_of_whole(values: list[Any], rows: int) -> Task:
    """Tells classes from amounts by their distinct whole numbers, or gives `auto` if in doubt.

    Classes are few, or are numbered with few gaps, and each has many rows. Prices are none of that.
    Numbers in the range of ages can be either.
    """
    count, span = len(values), values[-1] - values[0]
    if count <= MOST_WHOLE_CLASSES and (
        count < 5 or 2 * count <= rows or values[-1] <= MOST_WHOLE_CLASSES
    ):
        return "classification"
    if values[0] < -1:  # no class is numbered so, though -1 may mark the unknown
        return "regression"
    if count > 200:
        return "auto" if span < 1.05 * count else "regression"
    close = values[-1] < 1.2 * values[0]  # as postcodes and years are
    like_codes = rows > 20 * count or (close and rows > 2 * count)
    return "regression" if span > max(120, 1.2 * count) and not like_codes else "auto"


def spelled_like(target: Target, known: Target) -> Target:
    """Spells the classes as text if `known` has text, some of it numerals. They are not sorted.

    Of the classes 2, 3 and 3b, a file that happens to lack 3b is read as numbers.
    """
    words = [name for name in known.classes or () if isinstance(name, str)]
    if not target.classes or isinstance(target.classes[0], str | bool):
        return target
    if not (numerals_used := list(filter(numerals.is_number, words))):
        return target
    spellings: dict[object, str] = {
        numerals.parse(word): word for word in numerals_used if not numerals.has_codes([word])
    }
    names = (spellings.get(name, str(name).removesuffix(".0")) for name in target.classes)
    return Target(target.values, tuple(names))


def lookalike_notes(columns: Mapping[str, Column]) -> list[str]:
    """Warns of classes such as "gold" and "Gold.", which are more often a slip than meant."""
    notes = []
    for role, column in columns.items():
        if column.kind == "text" and column.strings and column.strings.encoded.size < 2**16:
            alike: dict[str, list[str]] = {}
            for word in column.strings.tolist():
                alike.setdefault(fold(word).rstrip("."), []).append(word)
            if twins := next((words for words in alike.values() if len(words) > 1), None):
                notes.append(f"`{role}` has {listing(twins, 4)}, which count as different classes.")
    return notes


def to_weights(column: Column) -> Floats:
    """Reads a column as weights, of which none is negative and not all are 0."""
    weights = _amounts(column, "sample_weight")
    if (negative := weights < 0).any():
        raise InvalidRow(int(negative.argmax()), "needs a `sample_weight` of 0 or more.")
    if not weights.any():
        raise InvalidInput("Every `sample_weight` is 0, so no row counts.")
    return weights


def _amounts(column: Column, field: str) -> Floats:
    if column.numbers is None:
        row, value = column.first_stray()
        raise InvalidRow(row, f"has {quote(value)} as its `{field}`, where a number is needed.")
    if (blank := np.isnan(column.numbers)).any():
        raise InvalidRow(int(blank.argmax()), f"has no number as its `{field}`.")
    if (huge := np.abs(column.numbers) > LARGEST).any():
        raise InvalidRow(int(huge.argmax()), f"has a `{field}` beyond {LARGEST:g}.")
    return column.numbers


def _any_fractional(numbers: Floats) -> bool:
    def in_chunk(start: int, stop: int) -> bool:
        return bool((numbers[start:stop] > np.floor(numbers[start:stop])).any())

    return any(map_chunks(in_chunk, len(numbers), 2**16))


def _has_fraction(classes: list[Class]) -> bool:
    return any(_FRACTION.fullmatch(str(name)) for name in classes)
