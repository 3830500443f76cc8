"""What every algorithm is, whatever its kind. Routes, storage and tests derive from this alone.

Algorithms see prepared rows: finite, scaled, and without the rows that were dropped. A kind of
model, such as `clustering` or `neighbours`, subclasses `Algorithm` to say what it predicts.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from nearkin.arrays import Floats, Ints, Matrix, widened
from nearkin.base.adjustment import Adjustment
from nearkin.base.fields import NotBoolean, Seed
from nearkin.base.ranges import Ranges
from nearkin.lazy import lazy
from nearkin.messages import Note
from nearkin.search.index import Index
from nearkin.search.metrics import Metric, MetricName

# These metrics count the columns in which rows match, so values must stay as they are.
CATEGORICAL_METRICS = ("hamming", "jaccard")

Class = str | int | float | bool
Task = Literal["auto", "classification", "regression"]
Weighting = Literal["uniform", "distance", "exponential"]
Outputs = Mapping[str, NDArray[Any]]  # by the name of their `Output`; the first axis is the rows
Options = Mapping[str, Any]  # a model's `params`, overlaid with the fields that a prediction sent


class Params(BaseModel):
    """An algorithm's own fields of a request. `return_*` flags are no part of a model's id."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    random_state: Seed = Field(0, description="The same seed gives the same result.")


class MetricParams(Params):
    """The parameters of an algorithm that works under every metric."""

    metric: MetricName = Field("euclidean", description="How the distance of two rows is measured.")
    p: Annotated[float, Field(ge=1, allow_inf_nan=False), NotBoolean] | None = Field(
        None, description="The power of the `minkowski` metric; 2 if left out."
    )


class Report(BaseModel):
    """The schema of what an algorithm adds to the reply of a fit."""


@dataclass(frozen=True)
class Target:
    """What is to be predicted: `values` are indices into `classes` or, without those, amounts."""

    values: Floats
    classes: tuple[Class, ...] | None = None

    @lazy
    def longest_class(self) -> int:
        """Gives the length of the longest class's name."""
        return max((len(str(name)) for name in self.classes or ()), default=0)

    def has_classes_like(self, other: "Target") -> bool:
        """Tells whether the classes of both are all text, all booleans or all numbers."""
        both = *(self.classes or ()), *(other.classes or ())
        return len({(isinstance(name, str), isinstance(name, bool)) for name in both}) <= 1

    def take(self, rows: Ints) -> "Target":
        """Gives the targets of these rows, with all the classes."""
        return Target(self.values[rows], self.classes)

    def decode(self, values: Floats) -> NDArray[Any]:
        """Turns values like its own into their classes. Amounts stay as they are."""
        return np.array(self.classes, object)[values.astype(np.int64)] if self.classes else values


class Tuning(NamedTuple):
    """What was learnt about a vote, together with the distance."""

    n_neighbors: int
    weights: Weighting
    adjustment: Adjustment | None = None
    ranges: Ranges | None = None
    search: Index | None = None  # of the training rows, so that it is not built twice


@dataclass(frozen=True)
class Training:
    """The prepared input of a fit. The rows have passed `metric.check`."""

    rows: Matrix  # an `AnyMatrix`, for an algorithm that `takes_float32`
    metric: Metric
    weights: Floats | None = None
    target: Target | None = None
    groups: Ints | None = None  # rows with one number must not test each other, in choosing `auto`
    values: Matrix | None = None  # one for each cell, where a distance is learnt from them
    tuning: Tuning | None = None
    scaled: bool = False  # the amounts were brought to one unit, and did not come in one

    def take(self, rows: Ints) -> "Training":
        """Gives the input of a fit to these rows alone, in float64 and with nothing tuned."""
        return Training(
            widened(self.rows[rows]),
            self.metric,
            None if self.weights is None else self.weights[rows],
            None if self.target is None else self.target.take(rows),
            None if self.groups is None else self.groups[rows],
            scaled=self.scaled,
        )


class Shape(NamedTuple):
    """The size of a prepared table."""

    rows: int
    columns: int


class Output(NamedTuple):
    """Describes a result that has one value, or one list of values, for each row."""

    name: str  # its field in JSON; "group.field" stands inside the object "group"
    heading: str  # its column in CSV; a list's columns are HEADING_1, HEADING_2 and so on
    type: Any  # of one value
    description: str = ""  # of the output, and of its flag
    flag: str = ""  # the request's field that asks for it, if it does not always come
    by_default: bool = False  # the flag's default
    in_fit: bool = True
    in_prediction: bool = True
    keys: str = ""  # the `Layout` constant that names a list's columns, in place of 1, 2, ...
    refers_to_rows: bool = False  # its values number training rows, whose ids then come beside it


class Layout(NamedTuple):
    """What a prediction will hold, known before any work is done."""

    widths: Mapping[Output, int]  # the values that each row gets
    constants: Mapping[str, Any] = {}  # fields of the reply that are the same for all rows
    text_length: int = 0  # the most characters of text among a row's values


class Choice(NamedTuple):
    """The values that take the place of `auto`, by parameter, and notes on the choice."""

    values: Mapping[str, Any] = {}
    notes: tuple[Note, ...] = ()


Model = TypeVar("Model")
P = TypeVar("P", bound=Params)


@dataclass(frozen=True)
class Fit(Generic[Model]):
    """What a fit found.

    `model` is stored, so it is a frozen dataclass of arrays, JSON scalars and more such classes.
    `details` holds the values of the `Report` fields. One that is `ShownBy` a flag should be there
    whenever it is cheap; if a later request asks for one that is not, the fit runs again.
    """

    model: Model
    details: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    outputs: Outputs = field(default_factory=dict, kw_only=True)  # the algorithm's own, all of them
    # Parameters whose values are a by-product of the fit, and so cannot be chosen before it.
    chosen: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    notes: tuple[Note, ...] = field(default=(), kw_only=True)

    def row_outputs(self) -> Outputs:
        """Gives all that the fit found about each training row."""
        return self.outputs


@dataclass(frozen=True, kw_only=True, eq=False)
class Algorithm(ABC, Generic[P, Model]):
    """A way to fit a model. The fields describe one algorithm, and the rest its kind."""

    name: str  # as in the route
    summary: str
    example: Mapping[str, Any]  # a whole request that succeeds
    params: type[P]
    report: type[Report] = Report
    model: type[Model]
    fit: Callable[[Training, P], Fit[Model]]
    memory: Callable[[Shape, P], int]  # the peak bytes of a fit, beyond its prepared rows
    auto: Callable[[Training, P], Choice] = lambda training, params: Choice()  # runs before `fit`
    update: Callable[[Model, Training, P], Fit[Model]] | None = None
    outputs: tuple[Output, ...] = ()  # its own, beyond those of its kind
    weighted: bool = False  # takes `sample_weight`
    takes_float32: bool = False  # its `Training.rows` stay float32 if the table's are
    leaner: str = ""  # what to try when a fit needs too much memory
    revision: int = 1  # raise it when the same request gives another result

    takes_target: ClassVar[bool] = False
    kind_outputs: ClassVar[tuple[Output, ...]]
    overrides: ClassVar[type[BaseModel] | None] = None  # the parameters that a prediction may send

    @property
    def title(self) -> str:
        """Gives the name by which a message calls the algorithm."""
        return self.name

    @property
    def class_name(self) -> str:
        """Gives the start of the names of its schemas in OpenAPI."""
        return self.name.title().replace("-", "")

    def resolve(self, training: Training, params: P) -> tuple[P, tuple[Note, ...]]:
        """Gives the parameters with the values that `auto` chooses, and notes on the choice."""
        values, notes = self.auto(training, params)
        return params.model_copy(update=values) if values else params, notes

    @lazy
    def fit_outputs(self) -> tuple[Output, ...]:
        """Gives the outputs that the reply to a fit can have."""
        return tuple(output for output in self.kind_outputs + self.outputs if output.in_fit)

    @lazy
    def prediction_outputs(self) -> tuple[Output, ...]:
        """Gives the outputs that the reply to a prediction can have."""
        return tuple(output for output in self.kind_outputs + self.outputs if output.in_prediction)

    @lazy
    def prediction_fields(self) -> frozenset[str]:
        """Gives the names of the overrides and flags that a prediction takes."""
        flags = (output.flag for output in self.prediction_outputs if output.flag)
        return frozenset((*(self.overrides.model_fields if self.overrides else ()), *flags))

    def layout(self, model: Model, n_samples: int, options: Options) -> Layout:
        """Says which outputs a prediction with these options gives, or refuses the options."""
        shown = (o for o in self.prediction_outputs if not o.flag or options.get(o.flag))
        return Layout(dict.fromkeys(shown, 1))

    @abstractmethod
    def predict_outputs(self, model: Model, rows: Matrix, options: Options) -> Outputs:
        """Predicts prepared rows, of which there may be none. Gives at least the `layout`."""
