"""Canopy clustering (McCallum, Nigam and Ungar 2000): one pass that makes overlapping groups."""

from typing import Annotated

import numpy as np
from pydantic import Field, model_validator

from nearkin.arrays import Ints, Matrix
from nearkin.base import contract
from nearkin.base.clusters import centres_of, numbering
from nearkin.base.contract import (
    Algorithm,
    Auto,
    FieldRole,
    Fit,
    NonNegative,
    Shape,
    ShownBy,
    Training,
)
from nearkin.base.prototypes import Prototypes, place
from nearkin.errors import InvalidRow, TooLarge
from nearkin.runtime.tasks import stage
from nearkin.search.cover import cover
from nearkin.search.index import Index, index_memory
from nearkin.search.metrics import Metric
from nearkin.search.projection import spaced_sample

_OVERLAP = 1.2  # t1 over t2, where only one is sent
_MOST_MEMBERSHIPS = 16  # a row, on average, in a reply


class Params(contract.MetricParams):
    t1: Annotated[NonNegative | Auto, FieldRole.DISTANCE] = Field(
        "auto", description="Rows within this distance of a seed join its canopy."
    )
    t2: Annotated[NonNegative | Auto, FieldRole.DISTANCE] = Field(
        "auto", description="Rows within this distance of a seed join no later canopy."
    )
    return_members: bool = Field(False, description="Adds `members` to the reply.")

    @model_validator(mode="after")
    def _thresholds_in_order(self) -> "Params":
        if self.t1 != "auto" and self.t2 != "auto" and self.t2 > self.t1:
            raise ValueError(f"`t2` ({self.t2:g}) must be at most `t1` ({self.t1:g})")
        return self


class Report(contract.Report):
    members: Annotated[list[list[int]] | None, FieldRole.ROW_NUMBERS, ShownBy("return_members")] = (
        Field(None, description="The rows of each cluster's canopy. A row may be in several.")
    )


def fit(training: Training, params: Params) -> Fit[Prototypes]:
    rows, metric = training.rows, training.metric
    t1, t2 = _thresholds(rows, metric, params)
    room = _room(len(rows)) if params.return_members else 2**16
    with stage(0.1, 0.7):
        centres, members = _canopies(Index(rows, metric), metric, t1, t2, room)
    if params.return_members and members is None:
        raise TooLarge(
            f"The canopies overlap so much that `members` would list over {room:,} rows. "
            "Bring `t1` closer to `t2`, or leave out `return_members`."
        )
    with stage(0.7, 1.0):
        groups = place(Prototypes(centres, np.arange(len(centres)), metric), rows).labels
    numbers = numbering(groups, len(centres))[:-1]
    used = np.flatnonzero(numbers >= 0)
    order = used[np.argsort(numbers[used])]
    return Fit(
        Prototypes(centres[used], numbers[used], metric),
        numbers[groups],
        centres[order],
        {} if members is None else {"members": [np.sort(members[canopy]) for canopy in order]},
        {"t1": t1, "t2": t2},
    )


def _canopies(
    index: Index, metric: Metric, t1: float, t2: float, room: int = 0
) -> tuple[Matrix, list[Ints] | None]:
    """Each canopy's centre, and its members unless there are more than `room` in all."""
    centres: list[Matrix] = []
    members: list[Ints] = []
    for seeds, sizes, joined in cover(index, t1, t2):
        canopies = np.repeat(np.arange(len(sizes)), sizes)
        means = centres_of(index.rows.take(joined, axis=0), canopies, metric)
        centres.append(means if _are_points(means, metric) else index.rows[seeds])
        if (room := room - len(joined)) >= 0:
            members += np.split(joined, np.cumsum(sizes[:-1]))
    return np.concatenate(centres), members if room >= 0 else None


def _are_points(means: Matrix, metric: Metric) -> bool:
    """A mean of categories is none of them, and a mean of directions may have no direction."""
    try:
        metric.check(means)
    except InvalidRow:
        return False
    return metric.name not in ("hamming", "jaccard")


def _thresholds(rows: Matrix, metric: Metric, params: Params) -> tuple[float, float]:
    if params.t1 != "auto":
        return params.t1, params.t1 / _OVERLAP if params.t2 == "auto" else params.t2
    t2 = _best_t2(spaced_sample(rows, 1500), metric) if params.t2 == "auto" else params.t2
    return t2 * _OVERLAP, t2


def _best_t2(sample: Matrix, metric: Metric) -> float:
    """The threshold under which rows are most clearly nearer to one centre than to the next.

    That is weighted by the spread that the centres explain, or cutting off far rows would win.
    """
    gaps = metric.between(spaced_sample(sample, 40), sample)
    if not gaps.any():
        return 0.0
    index, rows = Index(sample, metric), len(sample)
    best, best_score, spread = float(gaps.max()), 0.0, np.mean(gaps**2) / 2
    for t2 in np.geomspace(gaps.max(), np.quantile(gaps[gaps > 0], 0.005), 32).tolist():
        centres, _ = _canopies(index, metric, t2 * _OVERLAP, t2)
        if len(centres) > min(50, max(2, rows // 5)):
            break
        if len(centres) == 1:
            continue
        nearest, second = np.partition(metric.between(sample, centres), 1)[:, :2].T
        clearness = 1 - np.divide(nearest, second, np.ones(rows), where=second > 0).mean()
        score = clearness * max(1 - np.mean(nearest**2) / spread, 0) ** 0.25
        score -= len(centres) / rows  # a row of a small canopy pulls the centre towards itself
        # A wider threshold wins a close call: the full table has longer tails than the sample.
        if score > best_score + 0.005:
            best, best_score = t2, score
    return best


def _room(rows: int) -> int:
    return max(_MOST_MEMBERSHIPS * rows, 2**20)


def _memory(shape: Shape, params: Params) -> int:
    members = 16 * _room(shape.rows) + 256 * shape.rows if params.return_members else 2**24
    # At worst every row is a canopy, with a centre and an index over the centres.
    centres = shape.rows * (32 * shape.columns + 96)
    overlap = min(shape.rows**2, 2**14) * (8 * shape.columns + 96)  # a batch's repeated members
    return index_memory(*shape) + centres + overlap + members


ALGORITHM = Algorithm(
    name="canopy",
    summary="Make quick, overlapping groups with canopy clustering",
    example={"data": "iris", "t1": 2.5, "t2": 2},
    params=Params,
    report=Report,
    model=Prototypes,
    fit=fit,
    memory=_memory,
    predict=place,
    leaner="kmeans",
)
