"""The few thousand training rows that a model keeps, so that it can be drawn."""

from dataclasses import dataclass, replace

import numpy as np

from nearkin.arrays import AnyMatrix, Ints, Matrix, widened
from nearkin.base.contract import Target

SIZE = 5000
_MOST_VALUES = 2**21  # fewer rows are kept of a wide table
_FLOOR = 20  # rows that a small group gets, while there is room


@dataclass(frozen=True, eq=False)
class Sample:
    """Some training rows, with their clusters or their target."""

    rows: Matrix  # in the order of the table; prepared, or the `values` of a learnt distance
    labels: Ints | None = None
    target: Target | None = None
    numbers: Ints | None = None  # of `rows` among those that they were drawn from, unless all were


def draw(rows: AnyMatrix, labels: Ints | None, target: Target | None) -> Sample:
    """Draws a seeded, even sample, topped up so that small clusters and classes are in it too."""
    size = _size(rows)
    if len(rows) <= size:
        return Sample(widened(rows), labels, target)
    random = np.random.default_rng(0)
    chosen = np.sort(random.choice(len(rows), size, replace=False, shuffle=False))
    if labels is not None:
        chosen = _topped_up(chosen, labels + 1, random)
    elif target and target.classes:
        chosen = _topped_up(chosen, target.values.astype(np.int64), random)
    target = target and replace(target, values=target.values[chosen])
    labels = None if labels is None else labels[chosen]
    return Sample(widened(rows[chosen]), labels, target, chosen)


def blend(old: Matrix, old_total: int, batch: Matrix) -> Matrix:
    """Mixes a sample of `old_total` rows with a new batch, each in its due proportion."""
    share = min(_size(batch) / (old_total + len(batch)), 1.0)
    random = np.random.default_rng(old_total)

    def pick(rows: Matrix, total: int) -> Matrix:
        count = min(round(share * total), len(rows))
        return rows[np.sort(random.choice(len(rows), count, replace=False))]

    return np.concatenate([pick(old, old_total), pick(batch, len(batch))])


def _size(rows: AnyMatrix) -> int:
    return int(np.clip(_MOST_VALUES // rows.shape[1], 200, SIZE))


def _topped_up(chosen: Ints, groups: Ints, random: np.random.Generator) -> Ints:
    sizes = np.bincount(groups)
    floor = min(_FLOOR, len(chosen) // len(sizes))
    short = np.bincount(groups[chosen], minlength=len(sizes)) < np.minimum(sizes, floor)
    if not short.any():
        return chosen
    spare = random.permutation(np.flatnonzero(short[groups]))
    spare = spare[np.argsort(groups[spare], kind="stable")]
    ranks = np.arange(len(spare)) - np.searchsorted(groups[spare], groups[spare])
    return np.union1d(chosen[~short[groups[chosen]]], spare[ranks < floor])
