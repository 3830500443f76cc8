"""The contract of a neighbour model: it finds a query's nearest training rows, and they vote."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from nearkin.arrays import Floats, Matrix
from nearkin.base.class_weights import balancing_weights, class_totals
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
    Training,
)
from nearkin.base.fields import Auto, Count
from nearkin.base.indexed import Indexed
from nearkin.base.vote import Weighting, vote
from nearkin.errors import InvalidInput
from nearkin.lazy import lazy
from nearkin.search.index import Neighbours, reserve_search
from nearkin.search.metrics import Metric

PREDICTIONS = Output("predictions", "prediction", Class, in_fit=False)
PROBABILITIES = Output(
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
DISTANCES = Output("neighbors.distances", "distance", float, flag=_INDICES.flag, in_fit=False)
VOTES = "votes"  # the predictions as a `Target` holds them, which are for scores and in no reply


class NeighbourParams(MetricParams):
    """The parameters of a search and its vote."""

    n_neighbors: Count | Auto = Field(
        5, description="How many neighbours vote; `auto` chooses by cross-validation."
    )
    weights: Weighting = Field("uniform", description="`distance` weights a vote by 1 / distance.")
    task: Task = Field("auto", description="`auto` is regression when a target has a fraction.")
    class_weight: Literal["balanced"] | None = Field(
        None,
        description="`balanced` gives each class the same total vote, however rare it is.",
        exclude_if=lambda value: value is None,  # so that it is then no part of a model's id
    )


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
    class_weights: Floats | None = field(default=None, kw_only=True)

    @staticmethod
    def of(training: Training, params: NeighbourParams) -> "NeighbourModel":
        """Makes the model of these rows, with the classes' weights if they are asked for."""
        target, weights, balance = training.target, training.weights, None
        if params.class_weight:
            if not (target and target.classes):
                raise InvalidInput(
                    "`class_weight` needs classes. Send a `target`, and `task`: classification."
                )
            balance = balancing_weights(class_totals(target, weights))
        return NeighbourModel(
            training.rows, training.metric, target, weights, class_weights=balance
        )

    @lazy
    def vote_weights(self) -> Floats | None:
        """Gives how much each row's vote counts: its own weight times its class's."""
        if self.class_weights is None or self.target is None:
            return self.row_weights
        weights = self.class_weights[self.target.values.astype(np.int64)]
        return weights if self.row_weights is None else weights * self.row_weights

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
    kind_outputs = (PREDICTIONS, PROBABILITIES, _INDICES, DISTANCES)
    overrides = VoteOverrides

    def layout(self, model: NeighbourModel, n_samples: int, options: Options) -> Layout:
        """Says what a prediction gives. A model with no target always gives the neighbours."""
        check_count(options["n_neighbors"], n_samples)
        target = model.target
        widths = {PREDICTIONS: 1} if target else {}
        constants: dict[str, object] = {} if target else {PREDICTIONS.name: None}
        if options.get(PROBABILITIES.flag):
            if not (target and target.classes):
                raise InvalidInput(
                    "`return_probabilities` needs a model with classes. "
                    "Fit one with a `target`, and `task`: classification."
                )
            widths[PROBABILITIES], constants["classes"] = len(target.classes), target.classes
        if options.get(_INDICES.flag) or not target:
            widths[_INDICES] = widths[DISTANCES] = options["n_neighbors"]
        return Layout(widths, constants, target.longest_class if target else 0)

    def predict_outputs(self, model: NeighbourModel, rows: Matrix, options: Options) -> Outputs:
        """Gives each row's neighbours, and their vote if there is a target."""
        return self.outputs_from(model, rows, model.nearest(rows, options["n_neighbors"]), options)

    def outputs_from(
        self, model: NeighbourModel, rows: Matrix, found: Neighbours, options: Options
    ) -> Outputs:
        """Predicts rows whose neighbours are known. Only the first `n_neighbors` of them vote."""
        outputs = {_INDICES.name: found.indices, DISTANCES.name: found.distances}
        if target := model.target:
            wanted = bool(options.get(PROBABILITIES.flag))
            weighting, count = options["weights"], options["n_neighbors"]
            values, probabilities = vote(
                found, target, weighting, model.vote_weights, count=count, probabilities=wanted
            )
            outputs[VOTES], outputs[PREDICTIONS.name] = values, target.decode(values)
            if probabilities is not None:
                outputs[PROBABILITIES.name] = probabilities
        return outputs


def check_count(count: int, rows: int) -> None:
    """Refuses more neighbours than there are training rows."""
    if count > rows:
        raise InvalidInput(
            f"`n_neighbors` is {count}, but there are only {rows} training rows. "
            f"Send {rows} or fewer.",
            code="too_few_rows",
        )
