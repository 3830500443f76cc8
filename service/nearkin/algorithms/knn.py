"""k nearest neighbours (Cover and Hart 1967): classification, regression, or neighbours alone."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from nearkin.arrays import Floats, IntMatrix, Ints, Matrix
from nearkin.base import contract
from nearkin.base.contract import Algorithm, Auto, Class, Count, Fit, Shape, Target, Training
from nearkin.errors import InvalidInput, InvalidRow
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.transfer import prefetch
from nearkin.lazy import lazy
from nearkin.runtime.threads import map_chunks
from nearkin.search.index import Index, Neighbours, index_memory
from nearkin.search.metrics import Metric

Weighting = Literal["uniform", "distance"]
Task = Literal["auto", "classification", "regression"]


class Params(contract.MetricParams):
    n_neighbors: Count | Auto = Field(
        5, description="How many neighbours vote; `auto` chooses by cross-validation."
    )
    weights: Weighting = Field("uniform", description="`distance` weights a vote by 1 / distance.")
    task: Task = Field("auto", description="`auto` is regression when a target has a fraction.")


class Report(contract.Report):
    classes: list[Class] | None = Field(None, description="The target's classes, sorted.")


@dataclass(frozen=True)
class Model:
    rows: Matrix
    metric: Metric
    target: Target | None
    row_weights: Floats | None

    @lazy
    def index(self) -> Index:
        return Index(self.rows, self.metric)


class Vote(NamedTuple):
    values: Floats  # as in `Target`: positions in its classes, or amounts
    probabilities: Matrix | None


def fit(training: Training, params: Params) -> Fit[Model]:
    assert params.n_neighbors != "auto", "resolved before the fit"
    check_count(params.n_neighbors, len(training.rows))
    model = Model(training.rows, training.metric, training.target, training.weights)
    if training.target is None:
        return Fit(model)
    if training.target.classes is None:
        return Fit(model, chosen={"task": "regression"})
    classes = list(training.target.classes)
    return Fit(model, details={"classes": classes}, chosen={"task": "classification"})


def update(model: Model, batch: Training, params: Params) -> Fit[Model]:
    """The same as one fit of the old rows followed by the new."""
    weights = None
    if model.row_weights is not None or batch.weights is not None:
        parts = ((model.row_weights, model.rows), (batch.weights, batch.rows))
        weights = np.concatenate([np.ones(len(rows)) if w is None else w for w, rows in parts])
    rows = np.concatenate([model.rows, batch.rows])
    return fit(
        Training(rows, model.metric, weights, join_targets(model.target, batch.target)), params
    )


def neighbours(model: Model, queries: Matrix, count: int) -> Neighbours:
    check_count(count, len(model.rows))
    return model.index.nearest(queries, count)


def vote(
    found: Neighbours,
    target: Target,
    weighting: Weighting,
    row_weights: Floats | None = None,
    *,
    count: int | None = None,
    probabilities: bool = False,
) -> Vote:
    """What the first `count` of each query's neighbours (by default all) say its target is."""
    queries, n_classes = len(found.indices), len(target.classes or ())
    rules = _Rules(
        count or found.indices.shape[1],
        weighting == "distance",
        np.empty(0) if row_weights is None else row_weights,
        target.values,
    )
    values = np.empty(queries)
    shares = np.zeros((queries, n_classes if probabilities else 0))

    def vote_chunk(start: int, stop: int) -> None:
        part = slice(start, stop)
        ballots = found.indices[part], found.distances[part]
        scratch = np.empty(rules.voters), np.zeros(n_classes)
        silent = _vote(rules, *ballots, *scratch, values[part], shares[part])
        if silent >= 0:
            raise InvalidRow(
                start + silent,
                "has only neighbours whose `sample_weight` is 0. Raise `n_neighbors`.",
            )

    map_chunks(vote_chunk, queries, 1 + 2**17 // rules.voters)
    return Vote(values, shares if probabilities and n_classes else None)


class _Rules(NamedTuple):
    voters: int
    by_distance: bool
    row_weights: Floats  # empty when all are 1
    targets: Floats


@kernel
def _vote(
    rules: _Rules,
    indices: IntMatrix,
    distances: Matrix,
    weights: Floats,
    tally: Floats,
    values: Floats,
    shares: Matrix,
) -> int:
    """Averages, or elects if `tally` has a place a class. Returns a query with no votes, or -1."""
    for query in range(len(indices)):
        for row in indices[min(query + 3, len(indices) - 1), : rules.voters]:
            prefetch(rules.targets, row)
        voters = indices[query]
        total = _weigh(rules, voters, distances[query], weights)
        if total == 0:
            return query
        if len(tally) == 0:
            values[query] = _average(rules, voters, weights, total)
            continue
        for rank in range(rules.voters):
            tally[int(rules.targets[voters[rank]])] += weights[rank]
        most = 0.0
        for rank in range(rules.voters):  # nearest first, so it wins a tie
            choice = int(rules.targets[voters[rank]])
            if weights[rank] == 0 or tally[choice] == 0:
                continue
            if tally[choice] > most:
                most, values[query] = tally[choice], choice
            if shares.shape[1]:
                shares[query, choice] = tally[choice] / total
            tally[choice] = 0
    return -1


@inline
def _average(rules: _Rules, voters: Ints, weights: Floats, total: float) -> float:
    """Kept within the voters' range, so that equal targets give exactly that target."""
    shrink = math.ldexp(1.0, -math.frexp(total)[1])  # exact, and no product can overflow
    amount, low, high = 0.0, math.inf, -math.inf
    for rank in range(rules.voters):
        if weights[rank]:
            target = rules.targets[voters[rank]]
            amount += weights[rank] * shrink * target
            low, high = min(low, target), max(high, target)
    return min(max(amount / (total * shrink), low), high)


@inline
def _weigh(rules: _Rules, voters: Ints, distances: Floats, weights: Floats) -> float:
    """Fills in each neighbour's weight, and returns their sum."""
    total, exact = 0.0, False
    for rank in range(rules.voters):
        weight = rules.row_weights[voters[rank]] if len(rules.row_weights) else 1.0
        if rules.by_distance:
            if distances[rank] == 0:
                exact |= weight > 0
            else:
                weight = 0.0 if exact else weight / distances[rank]
        weights[rank] = weight
        total += weight
    return total


def check_count(count: int, rows: int) -> None:
    if count > rows:
        raise InvalidInput(
            f"`n_neighbors` is {count}, but there are only {rows} training rows. "
            f"Send {rows} or fewer.",
            code="too_few_rows",
        )


def join_targets(old: Target | None, new: Target | None) -> Target | None:
    if old is None and new is None:
        return None
    if old is None or new is None:
        raise InvalidInput(
            "The model has no target, so an update takes none."
            if old is None
            else "The model has a target, so the new rows need `target` too."
        )
    if old.classes is None or new.classes is None:
        return Target(np.concatenate([old.values, new.values]))
    both = old.classes + new.classes
    if len({(isinstance(name, str), isinstance(name, bool)) for name in both}) > 1:
        raise InvalidInput(
            f"The model's classes are like {old.classes[0]!r}, but the new ones are like "
            f"{new.classes[0]!r}. Send them with the same type."
        )
    classes = tuple(sorted(set(both)))
    position = {name: float(place) for place, name in enumerate(classes)}
    moved = np.array([position[name] for name in both])
    codes = np.concatenate([old.values, new.values + len(old.classes)])
    return Target(moved[codes.astype(np.int64)], classes)


def _memory(shape: Shape, params: Params) -> int:
    return index_memory(*shape)


ALGORITHM = Algorithm(
    name="knn",
    summary="Store labelled rows for k-nearest-neighbour prediction",
    example={"data": "iris", "target": "species", "n_neighbors": 5},
    params=Params,
    report=Report,
    model=Model,
    fit=fit,
    memory=_memory,
    update=update,
    weighted=True,
)
