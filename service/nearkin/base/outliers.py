"""The contract of an outlier model: it gives each row a score, which is higher for an odder row."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel, Field

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base.contract import Algorithm, Class, MetricParams, Options, Output, Outputs, P
from nearkin.base.fields import NotBoolean
from nearkin.lazy import lazy
from nearkin.runtime.memory import reserve
from nearkin.search.metrics import Metric

SCORES = Output(
    "scores",
    "score",
    float,
    "Each row's outlier score, beside its id. Higher is odder, and a dropped row's is null.",
    "return_scores",
    by_default=True,
    in_prediction=False,
)
PERCENTILES = Output("percentiles", "percentile", float, in_fit=False)
FLAGS = Output("predictions", "prediction", bool, in_fit=False)

Contamination = Annotated[float, Field(gt=0, le=0.5), NotBoolean]


class OutlierParams(MetricParams):
    """Holds the request fields that every way of scoring outliers has."""

    contamination: Contamination = Field(
        0.05, description="The share of the training rows that count as outliers."
    )
    top: Annotated[int, Field(ge=0, le=1000), NotBoolean] = Field(
        20, description="How many of the oddest rows to list, each with a reason."
    )

    @property
    def is_conventional(self) -> bool:
        """Tells whether amounts are scaled as for any other model, to match other libraries."""
        return False


class OutlierOverrides(BaseModel):
    """Holds what one prediction may change."""

    contamination: Contamination | None = Field(
        None, description="Outliers: in place of the model's."
    )


class OddRow(BaseModel):
    """Describes one of the oddest training rows."""

    row: int = Field(description="Its position in your table, from 0.")
    id: Class | None = Field(description="Null unless `ids` was sent.")
    score: float
    reason: str = Field(description="Where it departs from similar rows, in your names and units.")


class MeanDistances(NamedTuple):
    """Holds some rows' mean distances to their nearest rows, and what each is compared with."""

    distances: Floats
    usual: Floats
    n_neighbors: int
    of: str  # whose the usual distances are, in words


class Oddest(NamedTuple):
    """Holds the oddest prepared rows, and what it takes to word each as an `OddRow`."""

    rows: Ints  # the oddest first
    scores: Floats
    peers: Ints  # the rows among which similar ones are sought
    n_similar: int  # how many of those are similar to a row
    metric: Metric
    mean_distances: MeanDistances


@dataclass(frozen=True, eq=False)
class OutlierModel(ABC):
    """Holds the training rows' scores, among which those of new rows are ranked."""

    scores: Floats
    oddest: Matrix  # the rows of `top`, for pictures

    @abstractmethod
    def score(self, queries: Matrix) -> Floats:
        """Scores new rows."""

    def rescore(self, queries: Matrix) -> Floats:
        """Scores rows that may be the training table itself, which then gets its own scores."""
        return self.score(queries)

    def threshold(self, contamination: float) -> float:
        """Gives the score past which this share of the training rows lies, or fewer if they tie."""
        position = (len(self._sorted) - 1) * (1 - contamination)
        low, high = self._sorted[int(position)], self._sorted[int(np.ceil(position))]
        return float(low + (high - low) * (position % 1))

    def percentiles(self, scores: Floats) -> Floats:
        """Gives the percentage of the training rows that score lower than each of these."""
        return 100 * self._sorted.searchsorted(scores) / len(self.scores)

    @lazy
    def _sorted(self) -> Floats:
        return np.sort(self.scores)


Model = TypeVar("Model", bound=OutlierModel)


@dataclass(frozen=True, kw_only=True, eq=False)
class OutlierAlgorithm(Algorithm[P, Model]):
    """An algorithm that scores how odd rows are. A target is only kept out of the features."""

    takes_target = True
    kind_outputs = (SCORES, Output(SCORES.name, "score", float, in_fit=False), PERCENTILES, FLAGS)
    overrides = OutlierOverrides

    def predict_outputs(self, model: Model, rows: Matrix, options: Options) -> Outputs:
        """Gives each row's score, its percentile, and whether it is past the threshold."""
        reserve(32 * len(rows) + model.scores.nbytes, "The scores")
        scores = model.score(rows)
        return {
            SCORES.name: scores,
            PERCENTILES.name: model.percentiles(scores),
            FLAGS.name: scores > model.threshold(options["contamination"]),
        }
