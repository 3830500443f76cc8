"""Canopy clustering (McCallum, Nigam and Ungar 2000): one pass that makes overlapping groups."""

from typing import Annotated, get_args

import numpy as np
from pydantic import Field, model_validator

from nearkin.algorithms import kmeans
from nearkin.algorithms.centroids.canopies import OVERLAP, choose_thresholds, find_canopies
from nearkin.base import contract
from nearkin.base.annotations import FieldRole, ShownBy
from nearkin.base.clustering import ClusterFit, ClusteringAlgorithm
from nearkin.base.contract import Choice, Shape, Training
from nearkin.base.fields import Auto, NonNegative
from nearkin.base.prototypes import Prototypes
from nearkin.errors import TooLarge
from nearkin.runtime.memory import reserve, scratch
from nearkin.search.index import index_memory

_MOST_MEMBERSHIPS = 16  # a row, on average, in a reply


class Params(contract.MetricParams):
    """Holds the request fields of canopy clustering."""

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
    """Describes what canopy clustering adds to the reply."""

    members: Annotated[
        list[list[int] | None] | None,
        FieldRole.ROW_NUMBERS,
        FieldRole.BY_CLUSTER,
        ShownBy("return_members"),
    ] = Field(None, description="The rows of each cluster's canopy. A row may be in several.")


def fit(training: Training, params: Params) -> ClusterFit[Prototypes]:
    """Covers the rows with canopies, and gives each row to the nearest canopy's centre."""
    assert params.t1 != "auto" and params.t2 != "auto", "resolved before the fit"  # noqa: PT018
    limit = _member_limit(len(training.rows)) if params.return_members else 2**16
    centres, members, labels, by_size = find_canopies(
        training.rows, training.metric, params.t1, params.t2, limit
    )
    if params.return_members and members is None:
        raise TooLarge(
            f"The canopies overlap so much that `members` would list over {limit:,} rows. "
            "Bring `t1` closer to `t2`, or leave out `return_members`."
        )
    model = Prototypes(centres[np.sort(by_size)], np.argsort(by_size), training.metric)
    details = {} if members is None else {"members": [np.sort(members[c]) for c in by_size]}
    return ClusterFit(model, labels, centres[by_size], details=details)


def _auto(training: Training, params: Params) -> Choice:
    if params.t1 != "auto":
        return Choice({"t2": params.t1 / OVERLAP} if params.t2 == "auto" else {})
    if params.t2 != "auto":
        return Choice({"t1": params.t2 * OVERLAP})
    choice = Choice()
    if params.metric in get_args(kmeans.CentredMetric):
        # Canopies are round too, so k-means can tell whether there is anything to find.
        choice = kmeans.choose_clusters(training, kmeans.Params(metric=params.metric))
    with scratch():
        reserve(_memory(Shape(*training.rows[:1500].shape), Params()), "Choosing `t1` and `t2`")
        t1, t2 = choose_thresholds(training.rows, training.metric)
    return Choice({"t1": t1, "t2": t2}, choice.notes)


def _member_limit(rows: int) -> int:
    return max(_MOST_MEMBERSHIPS * rows, 2**20)


def _memory(shape: Shape, params: Params) -> int:
    members = 16 * _member_limit(shape.rows) + 256 * shape.rows if params.return_members else 2**24
    # At worst every row is a canopy, with a centre and an index over the centres.
    centres = shape.rows * (32 * shape.columns + 96)
    overlap = min(shape.rows**2, 2**14) * (8 * shape.columns + 96)  # a batch's repeated members
    return index_memory(*shape) + centres + overlap + members


ALGORITHM = ClusteringAlgorithm(
    name="canopy",
    summary="Make quick, overlapping groups with canopy clustering",
    example={"data": "iris", "t1": 2.5, "t2": 2},
    params=Params,
    report=Report,
    model=Prototypes,
    fit=fit,
    memory=_memory,
    auto=_auto,
    leaner="kmeans",
)
