"""Outlier scores, by the mean distance to the nearest rows or by the local outlier factor."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from nearkin.algorithms.outliers import local_factor, mean_distance
from nearkin.algorithms.outliers.decorrelation import decorrelated
from nearkin.algorithms.outliers.local_factor import LocalFactor
from nearkin.algorithms.outliers.mean_distance import MeanDistance
from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base import contract
from nearkin.base.annotations import FieldRole
from nearkin.base.contract import Choice, Fit, Output, Shape, Training
from nearkin.base.correlations import can_correlate, correlations_memory
from nearkin.base.fields import Auto, Count
from nearkin.base.outliers import (
    FLAGS,
    SCORES,
    MeanDistances,
    Oddest,
    OddRow,
    OutlierAlgorithm,
    OutlierModel,
    OutlierParams,
)
from nearkin.base.sampling import stratified_sample
from nearkin.errors import InvalidInput
from nearkin.messages import Note

_FLAGS = Output(
    FLAGS.name,
    FLAGS.heading,
    bool,
    "Whether each row's score is past the `threshold`.",
    "return_predictions",
    in_prediction=False,
)
_LOF_NEIGHBOURS, _FEWEST_NEIGHBOURS = 20, 3
_PEERS = 1000  # among which a reason finds similar rows, beside a row's own neighbours


class Params(OutlierParams):
    """Holds the request fields of an outlier fit."""

    method: Literal["distance", "lof"] = Field(
        "distance",
        description="`distance` is the mean distance to the nearest rows. `lof` is the local "
        "outlier factor, which compares a row's density with its neighbours'.",
    )
    n_neighbors: Count | Auto = Field(
        "auto", description="`auto` is a tenth of the rows for `distance`, and 20 for `lof`."
    )
    decorrelate: bool | Auto = Field(
        "auto",
        description="Whether a row that breaks the columns' correlations is farther from the rest. "
        "`auto` is true for `distance` on scaled columns, under the euclidean metric.",
    )

    @property
    def is_conventional(self) -> bool:
        """Tells whether the method is the one whose scores are to equal scikit-learn's."""
        return self.method == "lof"


class Report(contract.Report):
    """Describes what an outlier fit adds to the reply."""

    threshold: float = Field(description="The score past which `contamination` of the rows lie.")
    n_outliers: int = Field(description="The training rows that are past the `threshold`.")
    top: Annotated[list[OddRow], FieldRole.ODDEST] = Field(description="The oddest rows, in order.")


@dataclass(frozen=True, eq=False)
class Model(OutlierModel):
    """Holds the training rows' scores, and the method that gave them."""

    method: MeanDistance | LocalFactor

    def score(self, queries: Matrix) -> Floats:
        """Scores new rows."""
        return self.method.score(queries)

    def rescore(self, queries: Matrix) -> Floats:
        """Gives the training table its own scores, in which no row is its own neighbour."""
        return self.scores if np.array_equal(queries, self.method.rows) else self.score(queries)


def fit(training: Training, params: Params) -> Fit[Model]:
    """Scores every training row against the others, and finds the oddest."""
    params = params.model_copy(update=_auto(training, params).values)
    rows, count, seed = training.rows, params.n_neighbors, params.random_state
    assert count != "auto"
    metric = decorrelated(rows, seed) if params.decorrelate else training.metric
    method: MeanDistance | LocalFactor
    notes: tuple[Note, ...] = ()
    if params.method == "lof":
        method, scores, found, notes = local_factor.fit(rows, metric, count)
        top = _highest(scores, params.top)
        peers = np.union1d(found.indices[top], stratified_sample(rows, _PEERS, seed))
        means = found.distances.mean(axis=1)
        mean_distances = MeanDistances(
            means[top], means[found.indices[top]].mean(1), count, "those rows"
        )
    else:
        peers, share = mean_distance.references(rows, count, seed)
        method = MeanDistance(rows if len(peers) == len(rows) else rows[peers], metric, share)
        top = _highest(scores := method.score(rows, report=True), params.top)
        usual = np.full(len(top), np.median(scores))
        mean_distances = MeanDistances(scores[top], usual, count, "a typical row")
    model = Model(scores, rows[top], method)
    flags = scores > (threshold := model.threshold(params.contamination))
    details = {
        "threshold": threshold,
        "n_outliers": int(np.count_nonzero(flags)),
        "top": Oddest(top, scores[top], peers, method.count, metric, mean_distances),
    }
    outputs = {SCORES.name: scores, _FLAGS.name: flags}
    return Fit(model, details=details, outputs=outputs, notes=notes)


def _highest(scores: Floats, count: int) -> Ints:
    """Finds the rows with the highest scores, in order. A tie goes to the earlier row."""
    if not (count := min(count, len(scores))):
        return np.empty(0, np.int64)
    contenders = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return contenders[np.argsort(-scores[contenders], kind="stable")[:count]]


def _auto(training: Training, params: Params) -> Choice:
    """Chooses the neighbours and the distance, and refuses those that the table cannot have."""
    shape, is_euclidean = Shape(*training.rows.shape), training.metric.name == "euclidean"
    if shape.rows < 2:
        raise InvalidInput("Outliers need at least 2 rows to compare.", code="too_few_rows")
    decorrelate = params.decorrelate
    if decorrelate == "auto":
        # Among pixels or the numbers of an embedding, the thin directions are mostly noise.
        suits = is_euclidean and training.scaled and can_correlate(shape)
        decorrelate = suits and params.method == "distance"
    elif decorrelate and not is_euclidean:
        raise InvalidInput(f"`decorrelate` is for the euclidean metric, not {params.metric}.")
    elif decorrelate and not can_correlate(shape):
        raise InvalidInput("`decorrelate` needs 2 to 512 columns, and 5 rows or more for each.")
    count, notes = _count(shape, params), list[Note]()
    if params.n_neighbors not in ("auto", count):
        notes.append(f"`n_neighbors` is {count:,}, as a row has no more others.")
    return Choice({"n_neighbors": count, "decorrelate": decorrelate}, tuple(notes))


def _count(shape: Shape, params: Params) -> int:
    usual = _LOF_NEIGHBOURS if params.method == "lof" else max(shape.rows // 10, _FEWEST_NEIGHBOURS)
    wanted = usual if params.n_neighbors == "auto" else params.n_neighbors
    return max(min(wanted, shape.rows - 1), 1)


def _memory(shape: Shape, params: Params) -> int:
    method = local_factor if params.method == "lof" else mean_distance
    decorrelates = params.decorrelate and can_correlate(shape)
    size: int = method.memory(shape, _count(shape, params)) + 48 * shape.rows
    return size + (correlations_memory(shape) if decorrelates else 0)


ALGORITHM = OutlierAlgorithm(
    name="outliers",
    summary="Score how odd each row is, and say why the oddest are",
    example={"data": "iris", "top": 5},
    params=Params,
    report=Report,
    model=Model,
    fit=fit,
    memory=_memory,
    auto=_auto,
    outputs=(_FLAGS,),
    leaner="the default `method` and `n_neighbors`, or fewer columns",
)
