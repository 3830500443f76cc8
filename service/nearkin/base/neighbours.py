"""The contract of a neighbour model: it finds a query's nearest training rows, and they vote."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, Field

from nearkin.arrays import Floats, Matrix
from nearkin.base.contract import (
    Algorithm,
    Class,
    Layout,
    MetricParams,
    Options,
    Output,
    Outputs,
    P,
    Target,
    Task,
)
from nearkin.base.fields import Auto, Count
from nearkin.base.indexed import Indexed
from nearkin.base.vote import Weighting, vote
from nearkin.errors import InvalidInput
from nearkin.search.index import Neighbours, reserve_search
from nearkin.search.metrics import Metric

_PREDICTIONS = Output("predictions", "prediction", Class, in_fit=False)
_PROBABILITIES = Output(
    "probabilities",
    "probability",
    float,
    "k-NN: each class's share of the vote.",
    "return_probabilities",
    in_fit=False,
    keys="classes",
)
_INDICES = Output(
    "neighbors.indices",
    "neighbor",
    int,
    "k-NN: the nearest training rows.",
    "return_neighbors",
    in_fit=False,
    refers_to_rows=True,
)
_DISTANCES = Output("neighbors.distances", "distance", float, flag=_INDICES.flag, in_fit=False)


class NeighbourParams(MetricParams):
    """The parameters of a search and its vote."""

    n_neighbors: Count | Auto = Field(
        5, description="How many neighbours vote; `auto` chooses by cross-validation."
    )
    weights: Weighting = Field("uniform", description="`distance` weights a vote by 1 / distance.")
    task: Task = Field("auto", description="`auto` is regression when a target has a fraction.")


class VoteOverrides(BaseModel):
    """The parameters that one prediction may change."""

    n_neighbors: Count | None = Field(None, description="k-NN: in place of the model's.")
    weights: Weighting | None = Field(None, description="k-NN: in place of the model's.")


@dataclass(frozen=True)
class NeighbourModel(Indexed):
    """The training rows, with what they vote for and how much each vote counts."""

    rows: Matrix
    metric: Metric
    target: Target | None
    row_weights: Floats | None

    def nearest(self, queries: Matrix, count: int) -> Neighbours:
        """Finds each query's `count` nearest training rows."""
        check_count(count, len(self.rows))
        reserve_search(queries, count)
        return self.index.nearest(queries, count)


@dataclass(frozen=True, kw_only=True, eq=False)
class NeighbourAlgorithm(Algorithm[P, NeighbourModel]):
    """An algorithm whose model predicts a target from neighbours, or else only finds them."""

    title = "k-NN"
    takes_target = True
    kind_outputs = (_PREDICTIONS, _PROBABILITIES, _INDICES, _DISTANCES)
    overrides = VoteOverrides

    def layout(self, model: NeighbourModel, n_samples: int, options: Options) -> Layout:
        """Says what a prediction gives. A model with no target always gives the neighbours."""
        check_count(options["n_neighbors"], n_samples)
        target = model.target
        widths = {_PREDICTIONS: 1} if target else {}
        constants: dict[str, object] = {} if target else {_PREDICTIONS.name: None}
        if options.get(_PROBABILITIES.flag):
            if not (target and target.classes):
                raise InvalidInput(
                    "`return_probabilities` needs a model with classes. "
                    "Fit one with a `target`, and `task`: classification."
                )
            widths[_PROBABILITIES], constants["classes"] = len(target.classes), target.classes
        if options.get(_INDICES.flag) or not target:
            widths[_INDICES] = widths[_DISTANCES] = options["n_neighbors"]
        return Layout(widths, constants, target.longest_class if target else 0)

    def predict_outputs(self, model: NeighbourModel, rows: Matrix, options: Options) -> Outputs:
        """Gives each row's neighbours, and their vote if there is a target."""
        found = model.nearest(rows, options["n_neighbors"])
        outputs = {_INDICES.name: found.indices, _DISTANCES.name: found.distances}
        if target := model.target:
            wanted = bool(options.get(_PROBABILITIES.flag))
            values, probabilities = vote(
                found, target, options["weights"], model.row_weights, probabilities=wanted
            )
            if target.classes:
                values = np.array(target.classes, dtype=object)[values.astype(np.int64)]
            outputs[_PREDICTIONS.name] = values
            if probabilities is not None:
                outputs[_PROBABILITIES.name] = probabilities
        return outputs


def check_count(count: int, rows: int) -> None:
    """Refuses more neighbours than there are training rows."""
    if count > rows:
        raise InvalidInput(
            f"`n_neighbors` is {count}, but there are only {rows} training rows. "
            f"Send {rows} or fewer.",
            code="too_few_rows",
        )
