"""Chooses each column's knots, and the functions on them from which its encoding is learnt."""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Flags, Floats, Matrix
from nearkin.preprocessing.splines import Knots
from nearkin.runtime.tasks import checkpoint

_CLIP = 4.0  # standard deviations
_FLAG = 2.0  # the step of a 0-or-1 function, whose standard deviation is then at most 1


class Basis(NamedTuple):
    """A column's knots, and functions of it. Each has a row for each knot, and one for the rest."""

    points: Floats
    lines: Matrix  # functions that each have an effect of their own: the value, and being blank
    steps: Matrix  # functions that together make a curve, or give each category its effect
    scales: Matrix  # rising functions, of which a mixture becomes the column's coordinate
    flags: Matrix  # further coordinates


def bases_of(values: Matrix, categorical: Flags) -> list[Basis]:
    """Describes every column, in as much detail as the rows can support in a bounded time."""
    budget = int(np.clip(len(values) // 5, 100, 600))
    most_knots = int(np.clip(budget // max(int(np.count_nonzero(~categorical)), 1), 3, 20))
    categories = max(int(np.count_nonzero(categorical)), 1)
    most_slots, most_flags = max(3 * budget // categories, 32), min(96 // categories, 12)
    bases = []
    for column, is_category in zip(values.T, categorical, strict=True):
        checkpoint()
        ordered = np.sort(column)
        known = ordered[: np.searchsorted(ordered, np.nan)]
        if is_category:
            bases.append(_category(known, most_slots, most_flags))
        else:
            bases.append(_number(known, most_knots, len(known) < len(column)))
    return bases


def knots_of(bases: list[Basis], categorical: Flags) -> Knots:
    """Joins the knots of all columns."""
    points = np.concatenate([np.append(basis.points, 0.0) for basis in bases])
    return Knots(points, np.cumsum([0, *(len(basis.lines) for basis in bases)]), categorical)


def _category(known: Floats, most: int, most_flags: int) -> Basis:
    """Gives each common value a slot, and the commonest a flag. Rare ones share the last slot."""
    codes, counts = np.unique(known, return_counts=True)
    common = np.argsort(-counts, kind="stable")[:most]
    common = common[counts[common] > 1]
    points = codes[np.sort(common)] if len(common) else np.zeros(1)
    none = np.empty((len(points) + 1, 0))
    if len(codes) == len(points) == 2:
        flag = _FLAG * np.array([[0.0], [1.0], [counts[1] / len(known)]])
        return Basis(points, flag, none, none, flag)
    each = np.eye(len(none))
    return Basis(
        points, none, 1.5 * each, none, each[:, points.searchsorted(codes[common[:most_flags]])]
    )


def _number(known: Floats, most: int, has_blanks: bool) -> Basis:
    """Puts knots at quantiles. A blank takes the median's place, and a flag if any was seen."""
    if not len(known) or known[0] == known[-1]:
        flag = _blank_flag(2, has_blanks)
        return Basis(np.zeros(1), flag, flag[:, :0], flag[:, :0], flag)
    unit = max(-known[0], known[-1])  # in which no square overflows
    mean, deviation = (known / unit).mean(), max((known / unit).std(), 1e-300)
    distinct = known[np.append(True, known[1:] > known[:-1])]
    picked = [_spaced(known, most), _spaced(distinct, max(most * 2 // 5, 2))]
    if len(distinct) > 2:
        limits = np.array([mean - _CLIP * deviation, mean + _CLIP * deviation])
        picked.append(limits.clip(known[0] / unit, known[-1] / unit) * unit)
    points = np.unique(np.concatenate(picked).clip(known[0], known[-1]))
    at = np.append(points, known[len(known) // 2])
    value = ((at / unit - mean) / deviation).clip(-_CLIP, _CLIP)[:, None]
    flag = _blank_flag(len(at), has_blanks)
    lines = np.hstack([value, flag])
    if len(distinct) == 2:
        return Basis(points, lines, value[:, :0], value, flag)
    ranks = (known.searchsorted(at) + known.searchsorted(at, "right")) / (2 * len(known))
    places = np.interp(at / unit, points / unit, np.arange(len(points)))
    steps = (places[:, None] - np.arange(len(points) - 1)).clip(0, 1)
    passed = 1 - (ranks[:-2] + ranks[1:-1]) / 2  # roughly, the mean of each step
    steps /= np.sqrt(passed @ (1 - passed))
    return Basis(points, lines, steps, np.column_stack([value, ranks]), flag)


def _blank_flag(slots: int, has_blanks: bool) -> Matrix:
    """Gives the function that marks the last slot, or no function if no blank was seen."""
    flag = np.zeros((slots, 1 if has_blanks else 0))
    flag[-1] = _FLAG
    return flag


def _spaced(ordered: Floats, count: int) -> Floats:
    return ordered[np.arange(count) * (len(ordered) - 1) // (count - 1)]
