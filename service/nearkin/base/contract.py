"""What an algorithm is. Routes, storage and the contract tests derive from this alone.

Algorithms see prepared rows: finite, scaled, and without the rows that were dropped. Markers on the
fields of `Params` and `Report` say which values must be translated to or from the caller's table.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.search.metrics import Metric, MetricName

NOISE = -1


class FieldRole(Enum):
    """Marks a field whose meaning depends on the preparation."""

    DISTANCE = auto()  # a number here keeps `scale: auto` from scaling
    POINTS = auto()  # the last axis is the features: scaled on the way in, unscaled on the way out
    ROW_VALUES = auto()  # one value a row: null for a dropped row, and left out of `GET /models`
    ROW_NUMBERS = auto()  # renumbered past the dropped rows


class ShownBy(NamedTuple):
    """Marks a `Report` field that is in the reply only when the named flag is true."""

    flag: str


def _refuse_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("a number is needed, not true or false")
    return value


# Forms and query strings send numbers as text, so these are lax in all but booleans.
NotBoolean = BeforeValidator(_refuse_boolean)
Count = Annotated[int, Field(ge=1, le=2**31 - 1), NotBoolean]
Seed = Annotated[int, Field(ge=0, le=2**32 - 1), NotBoolean]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), NotBoolean]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), NotBoolean]
Auto = Literal["auto"]


class Params(BaseModel):
    """An algorithm's own fields of a request. `return_*` flags are no part of a model's id."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    random_state: Seed = Field(0, description="The same seed gives the same result.")


class MetricParams(Params):
    """For algorithms that work under every metric."""

    metric: MetricName = Field("euclidean", description="How the distance of two rows is measured.")
    p: Annotated[float, Field(ge=1, allow_inf_nan=False), NotBoolean] | None = Field(
        None, description="The power of the `minkowski` metric; 2 if left out."
    )


class Report(BaseModel):
    """The schema of what an algorithm adds to the reply of a fit."""


Class = str | int | float | bool


@dataclass(frozen=True)
class Target:
    """What k-NN predicts: `values` are positions in `classes` or, without classes, amounts."""

    values: Floats
    classes: tuple[Class, ...] | None = None


@dataclass(frozen=True)
class Training:
    """The prepared input of a fit. The rows have passed `metric.check`."""

    rows: Matrix
    metric: Metric
    weights: Floats | None = None
    target: Target | None = None


Model = TypeVar("Model")
P = TypeVar("P", bound=Params)


@dataclass(frozen=True)
class Fit(Generic[Model]):
    """What a fit found. Labels and centres are in their final numbering.

    `model` is stored, so it is a frozen dataclass of arrays, JSON scalars and more such classes.
    `details` holds the values of the `Report` fields. One that is `ShownBy` a flag should be there
    whenever it is cheap; if a later request asks for one that is not, the fit runs again.
    """

    model: Model
    labels: Ints | None = None
    centers: Matrix | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    chosen: Mapping[str, Any] = field(default_factory=dict)  # parameters that the fit resolved
    notes: tuple[str, ...] = ()


class Assignment(NamedTuple):
    """Each row's cluster, and its distance to whatever decided that."""

    labels: Ints
    distances: Floats


class Shape(NamedTuple):
    rows: int
    columns: int


@dataclass(frozen=True)
class Algorithm(Generic[P, Model]):
    name: str  # as in the route
    summary: str
    example: Mapping[str, Any]  # a whole request that succeeds
    params: type[P]
    report: type[Report]
    model: type[Model]
    fit: Callable[[Training, P], Fit[Model]]
    memory: Callable[[Shape, P], int]  # the peak bytes of a fit, beyond its prepared rows
    # None for k-NN, which predicts a target and has its own request and reply.
    predict: Callable[[Model, Matrix], Assignment] | None = None
    update: Callable[[Model, Training, P], Fit[Model]] | None = None
    # Labels for several values of `n_clusters`, where that is cheaper than a fit for each.
    sweep: Callable[[Training, P, list[int]], list[Ints]] | None = None
    # Whether the fit itself settles an `n_clusters` of `auto`, so that none is chosen for it.
    settles_count: Callable[[Training, P], bool] | None = None
    weighted: bool = False  # takes `sample_weight`
    leaner: str = ""  # what to try when a fit needs too much memory
    revision: int = 1  # raise it when the same request gives another result
