"""The fields of an evaluation, and the checks that they go together."""

from typing import Annotated, Literal, TypeVar

from pydantic import Field, WithJsonSchema

from nearkin.base.neighbours import NeighbourParams
from nearkin.errors import InvalidInput
from nearkin.preprocessing.fields import (
    COLUMN_FIELDS,
    TABLE_SCHEMA,
    ColumnField,
    PreparationFields,
    TableField,
    table_validator,
)
from nearkin.readers.json_forms import table_of_json
from nearkin.selection.folds import SCHEMES, Scheme
from nearkin.services.requests import GroupFields, Keep, PositiveFields, WeightFields
from nearkin.services.scoring import SampleFields
from nearkin.tables.column import Column
from nearkin.tables.table import Table

Value = TypeVar("Value")


def _probabilities(value: object) -> Table | list[str]:
    if isinstance(value, str):
        return [value]
    if isinstance(value, list) and value:
        if all(isinstance(item, str) for item in value):
            return value
        if not isinstance(value[0], list | dict):
            return Table.of_columns([Column.of(value)])
    return value if isinstance(value, Table) else table_of_json(value)


_LIST = {"type": "array", "items": {"description": "A number or a name."}, "minItems": 1}
ProbabilitiesField = Annotated[
    Table | list[str],  # or the names of columns
    table_validator(_probabilities),
    WithJsonSchema({"anyOf": [*TABLE_SCHEMA["anyOf"], _LIST]}),
]


class EvaluateRequest(
    SampleFields, PositiveFields, GroupFields, WeightFields, NeighbourParams, PreparationFields
):
    """What to score: `labels`, `predictions` or `probabilities`, a `model_id`, or k-NN by `cv`."""

    data: TableField | None = Field(None, description="The rows, or the table of named columns.")
    labels: ColumnField | None = Field(None, description="Each row's cluster; -1 is noise.")
    predictions: ColumnField | None = Field(None, description="What was predicted for each row.")
    probabilities: ProbabilitiesField | None = Field(
        None,
        description="A column for each class or, of two classes, for the positive one: "
        "as a table, a list, or the names of columns of `data`.",
    )
    target: ColumnField | None = Field(None, description="Each row's true class or amount.")
    model_id: str | None = Field(None, description="A model, to be scored on `data`.")
    cv: Scheme | None = Field(None, description=f"Cross-validates k-NN. {SCHEMES}")
    noise: Literal["ignore", "cluster"] = Field(
        "ignore", description="`cluster` scores the noise as one more cluster."
    )
    return_samples: bool = Field(False, description="Adds each row's silhouette.")
    return_folds: bool = Field(False, description="Adds the fold in which each row was held out.")
    return_predictions: bool = Field(False, description="Adds the out-of-fold predictions.")
    return_probabilities: bool = Field(False, description="Adds the out-of-fold probabilities.")
    keep: Keep = None


_ALWAYS = {"data", "target", "task", "missing", "ids", "random_state"}
FEATURES = {*COLUMN_FIELDS, "scale", "metric", "p"}
CLUSTERS = {"noise", "sample_size", "return_samples"}
VOTE = {"n_neighbors", "weights"}
ROWS = {"return_folds", "return_predictions", "return_probabilities", "keep"}


def require(value: Value | None, way: str, what: str) -> Value:
    """Gives a field's value, or refuses a request that lacks `what` this way of scoring needs."""
    if value is None:
        raise InvalidInput(f"`{way}` needs {what}.")
    return value


def allow(request: EvaluateRequest, what: str, fields: set[str]) -> None:
    """Refuses a field that would be ignored, lest the scores pass for something else."""
    for name in sorted(request.model_fields_set - fields - _ALWAYS):
        if getattr(request, name) != EvaluateRequest.model_fields[name].default:
            raise InvalidInput(f"`{name}` has no effect on the scores of {what}. Leave it out.")
