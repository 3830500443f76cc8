"""The contract of a clustering: it gives each row a cluster's number."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base.contract import Algorithm, Fit, Model, Options, Output, Outputs, P, Training
from nearkin.search.index import reserve_search

NOISE = -1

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

    def row_outputs(self) -> Outputs:
        """Gives the labels, and the algorithm's own outputs."""
        return {LABELS.name: self.labels, **self.outputs}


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

    kind_outputs = (
        LABELS,
        Output("distances", "distance", float, _DISTANCE, "return_distances", in_prediction=False),
        Output("predictions", "prediction", int, in_fit=False),
        Output("distances", "distance", float, _DISTANCE, in_fit=False),
    )

    def predict_outputs(self, model: Model, rows: Matrix, options: Options) -> Outputs:
        """Gives each row's cluster and distance."""
        reserve_search(rows, 1)
        labels, distances, outputs = self.predict(model, rows)
        return {"predictions": labels, "distances": distances, **outputs}
