"""Which rows are held out together in cross-validation."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from nearkin.arrays import Ints
from nearkin.base.contract import Target
from nearkin.base.fields import NotBoolean
from nearkin.errors import InvalidInput
from nearkin.runtime.memory import reserve

Scheme = Annotated[
    Annotated[int, Field(ge=2, le=2**31 - 1)]
    | Annotated[float, Field(gt=0, lt=1)]
    | Literal["loo"],
    NotBoolean,
]
SCHEMES = 'A number of folds, a share to hold out such as 0.2, or "loo" to leave out each row.'
NEVER = -1  # the fold of a row that is only trained on


def assign_folds(target: Target, scheme: Scheme, seed: int) -> Ints:
    """Gives each row's fold, as scikit-learn's shuffled `KFold` or `StratifiedKFold` would."""
    count, random = len(target.values), np.random.RandomState(seed)
    if count < 2 or (isinstance(scheme, int) and scheme > count):
        raise InvalidInput(
            f"`cv` is {scheme}, but needs more rows than the {count} that there are.",
            code="too_few_rows",
        )
    reserve(48 * count, "Assigning the folds")
    if isinstance(scheme, str):
        return np.arange(count)
    if isinstance(scheme, float):
        return _hold_out(target, min(math.ceil(scheme * count), count - 1), random)
    if target.classes is not None:
        return _stratified(target.values.astype(np.int64), scheme, random)
    folds = np.empty(count, np.int64)
    folds[random.permutation(count)] = np.sort(np.arange(count) % scheme)
    return folds


def assign_group_folds(groups: Ints, strata: Target | None, scheme: Scheme, seed: int) -> Ints:
    """Gives each row's fold, which is its group's. Groups are numbered from 0, with none skipped.

    Without `strata`, the folds are those of scikit-learn's shuffled `GroupKFold`. They are for
    groups of copies, each of which has one class.
    """
    count = int(groups.max()) + 1
    if count < 2 or (isinstance(scheme, int) and scheme > count):
        what = "distinct rows" if strata else "`groups`"
        raise InvalidInput(
            f"`cv` is {scheme}, but needs more {what} than the {count} that there are.",
            code="too_few_rows",
        )
    values = np.zeros(count)
    if strata:
        values[groups] = strata.values
    return assign_folds(Target(values, strata.classes if strata else None), scheme, seed)[groups]


def _hold_out(target: Target, size: int, random: np.random.RandomState) -> Ints:
    count = len(target.values)
    order, folds = random.permutation(count), np.full(count, NEVER)
    if target.classes is None:
        folds[order[:size]] = 0
    else:  # even steps through the rows, class after class
        order = order[np.argsort(target.values[order], kind="stable")]
        folds[order[(2 * np.arange(size) + 1) * count // (2 * size)]] = 0
    return folds


def _stratified(classes: Ints, count: int, random: np.random.RandomState) -> Ints:
    """Deals out the folds in turn, class after class, and shuffles them within each class."""
    sizes = np.bincount(classes)
    members = np.split(np.argsort(classes, kind="stable"), sizes.cumsum()[:-1])
    folds, dealt = np.empty(len(classes), np.int64), 0
    for rows in sorted(filter(len, members), key=lambda rows: rows[0]):
        folds[rows] = random.permutation(np.sort((dealt + np.arange(len(rows))) % count))
        dealt += len(rows)
    return folds
