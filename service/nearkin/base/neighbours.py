"""The contract of a neighbour model: it finds a query's nearest training rows, and they vote."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from nearkin.arrays import AnyMatrix, Floats, Ints, Matrix, widened
from nearkin.base.adjustment import Adjustment, trends_of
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
    Weighting,
)
from nearkin.base.fields import Auto, Count, NotBoolean
from nearkin.base.filter_fields import FilterFields
from nearkin.base.indexed import Indexed
from nearkin.base.ranges import Ranges, held_out, spreads_of
from nearkin.base.vote import Vote, vote
from nearkin.errors import InvalidInput
from nearkin.lazy import lazy
from nearkin.runtime.memory import reserve, scratch
from nearkin.search.index import NO_ROW, Neighbours, reserve_search
from nearkin.search.metrics import Metric
from nearkin.search.scan import scan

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
_TARGETS = Output("neighbors.targets", "target", Class, flag=_INDICES.flag, in_fit=False)
_WEIGHTS = Output("neighbors.weights", "weight", float, flag=_INDICES.flag, in_fit=False)
_QUANTILES = Output("quantiles", "quantile", float, in_fit=False, keys="quantile_levels")
VOTES = "votes"  # the predictions as a `Target` holds them, which are for scores and in no reply


class NeighbourParams(MetricParams):
    """The parameters of a search and its vote."""

    n_neighbors: Count | Auto = Field(
        5, description="How many neighbours vote; `auto` chooses by cross-validation."
    )
    weights: Weighting = Field(
        "uniform",
        description="`distance` weights a vote by 1 / distance, `exponential` by exp(-distance).",
    )
    task: Task = Field("auto", description="`auto` is regression when a target has a fraction.")
    class_weight: Literal["balanced"] | None = Field(
        None,
        description="`balanced` gives each class the same total vote, however rare it is.",
        exclude_if=lambda value: value is None,  # so that it is then no part of a model's id
    )


Quantiles = Annotated[
    tuple[Annotated[float, Field(gt=0, lt=1), NotBoolean], ...] | None,
    Field(max_length=99, description="k-NN: a range for each amount, such as [0.1, 0.9]."),
]


class VoteOverrides(FilterFields):
    """What one prediction may change, or ask for."""

    n_neighbors: Count | None = Field(None, description="k-NN: in place of the model's.")
    weights: Weighting | None = Field(None, description="k-NN: in place of the model's.")
    quantiles: Quantiles = None


@dataclass(frozen=True)
class NeighbourModel(Indexed):
    """The training rows, with what they vote for and how much each vote counts."""

    rows: AnyMatrix
    metric: Metric
    target: Target | None
    row_weights: Floats | None
    class_weights: Floats | None = field(default=None, kw_only=True)
    adjustment: Adjustment | None = field(default=None, kw_only=True)
    ranges: Ranges | None = field(default=None, kw_only=True)  # or else found when first needed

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
        model = NeighbourModel(
            training.rows, training.metric, target, weights, class_weights=balance
        )
        if tuning := training.tuning:
            model = replace(model, adjustment=tuning.adjustment, ranges=tuning.ranges)
            if tuning.search:
                vars(model)["index"] = tuning.search
        return model

    @lazy
    def vote_weights(self) -> Floats | None:
        """Gives how much each row's vote counts: its own weight times its class's."""
        if self.class_weights is None or self.target is None:
            return self.row_weights
        weights = self.class_weights[self.target.values.astype(np.int64)]
        return weights if self.row_weights is None else weights * self.row_weights

    def nearest(self, queries: Matrix, count: int) -> Neighbours:
        """Finds each query's `count` nearest training rows. A first search may spare the index."""
        check_count(count, len(self.rows))
        reserve_search(queries, count)
        is_first = "index" not in vars(self) and next(self._searches) == 0
        found = scan(self.rows, self.metric, queries, count) if is_first else None
        return found or self.index.nearest(queries, count)

    def vote(
        self,
        queries: Matrix,
        found: Neighbours,
        count: int,
        weighting: Weighting,
        *,
        probabilities: bool = False,
        weights: bool = False,
    ) -> Vote:
        """Predicts from the first `count` neighbours, and adjusts that if the model has learnt."""
        assert self.target
        learnt, classes = self.adjustment, len(self.target.classes or ())
        if learnt or weights:
            adjusting = 4 * classes + 8 if learnt else 0
            reserve(8 * len(queries) * (count + adjusting), "The vote")
        cast = vote(
            found,
            self.target,
            weighting,
            self.vote_weights,
            count=count,
            decay=learnt.decay if learnt else 1.0,
            probabilities=probabilities or bool(learnt),
            weights=weights or bool(learnt),
        )
        if not learnt:
            return cast
        assert cast.weights is not None
        trends = trends_of(queries, self.rows, found.indices, cast.weights, learnt.width)
        if cast.probabilities is None:
            return cast._replace(values=learnt.amounts(cast.values, trends))
        shares = learnt.probabilities(cast.probabilities, trends)
        return Vote(shares.argmax(axis=1).astype(float), shares if probabilities else None, cast[2])

    def spreads(self, found: Neighbours, count: int) -> Floats:
        """Gives how much the amounts of each query's neighbours differ, beyond their trend."""
        assert self.target
        reserve(32 * len(found.indices) * count, "The quantiles")
        voters = found.indices[:, :count]
        amounts = self.target.values[voters]
        if self.adjustment:
            amounts = amounts + self.adjustment.of_trends[1, 0] * self.rows[voters, -1]
        return spreads_of(amounts, None if self.row_weights is None else self.row_weights[voters])

    def calibrated(self, count: int, weighting: Weighting) -> Ranges:
        """Gives the ranges of a vote, from leave-one-out errors. A stored one comes first."""
        if ranges := self.ranges or self._calibrations.get((count, weighting)):
            return ranges
        assert self.target
        total, key, count = len(self.rows), (count, weighting), min(count, len(self.rows) - 1)
        weighed = np.arange(total) if self.row_weights is None else self.row_weights.nonzero()[0]
        with scratch():
            queries = widened(self.rows[held := held_out(weighed)])
            reserve_search(queries, 3 * count + 3)
            found = self.index.nearest_others(count, held)
            ranges = self.ranges_from(queries, self.target.values[held], found, weighting)
        if len(self._calibrations) < 8:
            self._calibrations[key] = ranges
        return ranges

    def ranges_from(
        self, queries: Matrix, truth: Floats, found: Neighbours, weighting: Weighting
    ) -> Ranges:
        """Learns ranges from rows whose amounts are known. Their lists may end in NO_ROW."""
        listed = found.indices != NO_ROW
        lengths, (predicted, spreads) = listed.sum(axis=1), np.empty((2, len(truth)))
        if self.row_weights is not None and listed.any():
            weights = self.row_weights.take(found.indices, mode="clip") * listed
            lengths[~weights.any(axis=1)] = 0  # a row whose neighbours have no vote tells nothing
        for length in np.unique(lengths[heard := lengths > 0]).tolist():
            with scratch():
                some = first_of(found, own := np.flatnonzero(lengths == length), length)
                predicted[own] = self.vote(queries[own], some, length, weighting).values
                spreads[own] = self.spreads(some, length)
        return Ranges.fit(truth[heard], predicted[heard], spreads[heard], lengths[heard])

    @lazy
    def _searches(self) -> Iterator[int]:
        return itertools.count()

    @lazy
    def _calibrations(self) -> dict[tuple[int, Weighting], Ranges]:
        return {}


@dataclass(frozen=True, kw_only=True, eq=False)
class NeighbourAlgorithm(Algorithm[P, NeighbourModel]):
    """An algorithm whose model predicts a target from neighbours, or else only finds them."""

    title = "k-NN"
    takes_target = True
    kind_outputs = (PREDICTIONS, PROBABILITIES, _QUANTILES, _INDICES, DISTANCES, _TARGETS, _WEIGHTS)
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
        if levels := options.get(_QUANTILES.name):
            _check_quantiles(model, n_samples)
            widths[_QUANTILES], constants[_QUANTILES.keys] = len(levels), levels
        if options.get(_INDICES.flag) or not target:
            listed = (_INDICES, DISTANCES, _TARGETS, _WEIGHTS) if target else (_INDICES, DISTANCES)
            widths |= dict.fromkeys(listed, int(options["n_neighbors"]))
        names = 1 + widths.get(_TARGETS, 0)
        return Layout(widths, constants, names * target.longest_class if target else 0)

    def predict_outputs(self, model: NeighbourModel, rows: Matrix, options: Options) -> Outputs:
        """Gives each row's neighbours, and their vote if there is a target."""
        return self.outputs_from(model, rows, model.nearest(rows, options["n_neighbors"]), options)

    def outputs_from(
        self, model: NeighbourModel, rows: Matrix, found: Neighbours, options: Options
    ) -> Outputs:
        """Predicts rows whose neighbours are known. Only the first `n_neighbors` of them vote."""
        outputs = {_INDICES.name: found.indices, DISTANCES.name: found.distances}
        if target := model.target:
            wanted, listed = bool(options.get(PROBABILITIES.flag)), bool(options.get(_INDICES.flag))
            weighting, count = options["weights"], options["n_neighbors"]
            voters = min(count, found.indices.shape[1])
            values, probabilities, weights = model.vote(
                rows, found, voters, weighting, probabilities=wanted, weights=listed
            )
            outputs[VOTES], outputs[PREDICTIONS.name] = values, target.decode(values)
            if probabilities is not None:
                outputs[PROBABILITIES.name] = probabilities
            if listed and weights is not None:
                outputs[_TARGETS.name] = target.decode(target.values[found.indices])
                outputs[_WEIGHTS.name] = weights
            if levels := options.get(_QUANTILES.name):
                ranges, spreads = model.calibrated(count, weighting), model.spreads(found, voters)
                outputs[_QUANTILES.name] = ranges.quantiles(values, spreads, voters, levels)
        return outputs


def first_of(found: Neighbours, queries: Ints, count: int) -> Neighbours:
    """Copies the first `count` neighbours of some queries."""
    places = queries, slice(count)
    return Neighbours(found.indices[places].copy(), found.distances[places].copy())


def _check_quantiles(model: NeighbourModel, rows: int) -> None:
    if not model.target or model.target.classes:
        raise InvalidInput(
            "`quantiles` needs a model of amounts. Fit one with a `target`, and `task`: regression."
        )
    if rows < 2:
        raise InvalidInput("`quantiles` needs at least 2 training rows.", code="too_few_rows")


def check_count(count: int, rows: int) -> None:
    """Refuses more neighbours than there are training rows."""
    if count > rows:
        raise InvalidInput(
            f"`n_neighbors` is {count}, but there are only {rows} training rows. "
            f"Send {rows} or fewer.",
            code="too_few_rows",
        )
