"""The contract of a clustering: it gives each row a cluster's number."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base.annotations import FieldRole, fields_with
from nearkin.base.contract import (
    Algorithm,
    Fit,
    Model,
    Options,
    Output,
    Outputs,
    P,
    Report,
    Training,
)
from nearkin.base.numbering import NOISE as NOISE
from nearkin.base.numbering import Numbering
from nearkin.search.index import reserve_search

LABELS = Output(
    "labels",
    "label",
    int,
    "Each row's cluster, beside its id. Noise is -1, and a row that was dropped is null.",
    "return_labels",
    by_default=True,
    in_prediction=False,
)
_DISTANCE = "From each row to whatever decided its cluster."


@dataclass(frozen=True)
class ClusterFit(Fit[Model]):
    """What a clustering found. Labels and centres are in their final numbering."""

    labels: Ints
    centers: Matrix
    numbering: Numbering | None = field(default=None, kw_only=True)  # if it has been renumbered

    def row_outputs(self) -> Outputs:
        """Gives the labels, and the algorithm's own outputs."""
        return {LABELS.name: self.labels, **self.outputs}

    def renumbered(self, numbering: Numbering, report: type[Report]) -> "ClusterFit[Model]":
        """Gives the fit with other numbers. Its model keeps the algorithm's own labels."""
        details = dict(self.details)
        for name in details.keys() & fields_with(report, FieldRole.BY_CLUSTER):
            if name in fields_with(report, FieldRole.POINTS):
                details[name] = numbering.scatter(details[name], np.nan, details[name].ndim - 2)
            else:
                details[name] = numbering.scatter_list(details[name])
        labels, centers = numbering.apply(self.labels), numbering.scatter(self.centers, np.nan)
        return replace(self, labels=labels, centers=centers, details=details, numbering=numbering)


class Assignment(NamedTuple):
    """Each new row's cluster, its distance to whatever decided that, and any further outputs."""

    labels: Ints
    distances: Floats
    outputs: Outputs = {}  # noqa: RUF012


@dataclass(frozen=True, kw_only=True, eq=False)
class ClusteringAlgorithm(Algorithm[P, Model]):
    """An algorithm that finds clusters. Predicting its training rows must repeat their labels."""

    fit: Callable[[Training, P], ClusterFit[Model]]
    predict: Callable[[Any, Matrix], Assignment] = lambda model, rows: model.predict(rows)
    # Puts in `init` a start made of an earlier model's centres, given the rows that each one wins.
    warm_start: Callable[[Training, P, Matrix, Floats], P] | None = None
    any_shape: bool = False  # its clusters may wind, which a silhouette holds against them

    kind_outputs = (
        LABELS,
        Output("distances", "distance", float, _DISTANCE, "return_distances", in_prediction=False),
        Output("predictions", "prediction", int, in_fit=False),
        Output("distances", "distance", float, _DISTANCE, in_fit=False),
    )

    def __eq__(self, other: object) -> bool:
        """Tells whether both are the same algorithm, whatever numbers they give."""
        return isinstance(other, ClusteringAlgorithm) and other.fit is self.fit

    def __hash__(self) -> int:
        return hash(self.fit)

    def renumbered(self, numbering: Numbering) -> "ClusteringAlgorithm[P, Model]":
        """Gives the algorithm whose predictions and updates are in these numbers."""

        def predict(model: Model, rows: Matrix) -> Assignment:
            found = self.predict(model, rows)
            return found._replace(labels=numbering.apply(found.labels))

        def update(model: Model, batch: Training, params: P) -> Fit[Model]:
            found = self.update and self.update(model, batch, params)
            assert isinstance(found, ClusterFit)
            return found.renumbered(numbering, self.report)

        return replace(self, predict=predict, update=update if self.update else None)

    def predict_outputs(self, model: Model, rows: Matrix, options: Options) -> Outputs:
        """Gives each row's cluster and distance."""
        reserve_search(rows, 1)
        labels, distances, outputs = self.predict(model, rows)
        return {"predictions": labels, "distances": distances, **outputs}
