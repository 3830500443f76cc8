"""The request fields that hold tables and columns, and those that steer the preparation."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, WithJsonSchema
from pydantic_core import PydanticCustomError

from nearkin.base.fields import NotBoolean
from nearkin.errors import InvalidInput
from nearkin.messages import quote
from nearkin.readers.json_forms import table_of_json
from nearkin.tables.column import Column
from nearkin.tables.table import Table

if TYPE_CHECKING:
    from nearkin.preprocessing.earlier import EarlierScaling

Scale = Literal["auto", "none", "minmax", "standard", "robust"]
Missing = Literal["auto", "error", "drop", "mean", "median"]
ColumnType = Literal["number", "category", "date", "vector", "latitude", "longitude", "id", "text"]
Weight = Annotated[float, Field(ge=0, le=1e9), NotBoolean]
FeatureWeights = dict[str, Weight] | Literal["auto"]

TABLE_ERROR = "table"  # the type of the Pydantic errors that carry a `code`


def _table(value: object) -> Table | str:
    return value if isinstance(value, Table | str) else table_of_json(value)


def _column(value: object) -> Column | str:
    if isinstance(value, Column | str):
        return value
    if not isinstance(value, list) or not value:
        raise InvalidInput("Send a column's name, or a list with one value a row.")
    column = Column.of(value)
    if column.literal:  # else it holds plain numbers or text, and needs no second look
        for row, item in enumerate(value):
            if type(item) in (list, dict):
                raise InvalidInput(f"Row {row} is {quote(item)}, but must be a single value.")
    return column


def table_validator(convert: Callable[[object], object]) -> PlainValidator:
    """Makes a validator whose refusals keep their `code`."""

    def validate(value: object) -> object:
        try:
            return convert(value)
        except InvalidInput as error:  # as Pydantic's own, it gets the field's name
            context = {"code": error.code, "detail": error.detail}
            raise PydanticCustomError(TABLE_ERROR, "{detail}", context) from None

    return PlainValidator(validate)


def _array(items: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {"type": "array", "items": items, "minItems": 1, **more}


_CELL = {"type": ["number", "string", "boolean", "null"]}
_NAMED_CELL = {"anyOf": [_CELL, _array({"type": "number"}, title="Embedding")]}
TABLE_SCHEMA = {
    "anyOf": [
        {"type": "string", "title": "Dataset", "description": "An id, or iris, wine or digits."},
        _array(_array(_CELL), title="Rows"),
        _array({"type": "object", "additionalProperties": _NAMED_CELL}, title="Records"),
        {  # with `properties`, generated TypeScript would write every table in this form
            "type": "object",
            "title": "Split",
            "description": "The names as `columns`, and the rows as `data`. `index` is not used.",
            "required": ["columns", "data"],
        },
        {"type": "object", "title": "Columns", "additionalProperties": _array(_NAMED_CELL)},
        {"type": "object", "title": "GeoJSON points, or another of pandas' forms"},
    ]
}
COLUMN_SCHEMA = {
    "anyOf": [{"type": "string", "title": "Column name"}, _array(_CELL, title="One value a row")]
}

# A string is a dataset's id or a built-in name.
TableField = Annotated[Table | str, table_validator(_table), WithJsonSchema(TABLE_SCHEMA)]
# A string is a column's name.
ColumnField = Annotated[Column | str, table_validator(_column), WithJsonSchema(COLUMN_SCHEMA)]


class PreparationFields(BaseModel):
    """How a table becomes a matrix. It is learnt at the fit, and applied to every later query."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    features: list[str] | None = Field(
        None,
        min_length=1,
        description="The columns that count. By default they are chosen by their types.",
    )
    include: list[str] | str | None = Field(
        None, description='Columns that count beside the default ones, or "*" for all that can.'
    )
    exclude: list[str] | None = Field(None, description="Columns to leave out.")
    column_types: dict[str, ColumnType] | None = Field(
        None, description='Overrules the inferred type of columns, as in {"zip": "category"}.'
    )
    feature_weights: FeatureWeights | None = Field(
        None,
        description='Multiplies the differences in columns, as in {"age": 2}. '
        "For k-NN with a target, `auto` learns the distance.",
    )
    day_first: bool | None = Field(
        None, description="Whether 01/02/2024 is 1 February, where no date of a column shows it."
    )
    ids: ColumnField | None = Field(None, description="Your own row names, returned as `ids`.")
    scale: Scale = Field(
        "auto", description="`auto` lets no named column drown in another's unit or its extremes."
    )
    missing: Missing = Field(
        "auto", description="`auto` fills in blanks, except in a bare array or a vector."
    )

    @property
    def named_weights(self) -> dict[str, float]:
        """Gives the weights that were sent by name."""
        return self.feature_weights if isinstance(self.feature_weights, dict) else {}

    def choices(self) -> dict[str, Any]:
        """Gives those of the fields about columns that were sent."""
        sent = {name: getattr(self, name, None) for name in (*COLUMN_FIELDS, "attributes")}
        return {name: value for name, value in sent.items() if value is not None}


class AttributeFields(BaseModel):
    """The field of an algorithm whose predictions show training rows."""

    attributes: list[str] | None = Field(
        None,
        description="Columns to keep with the model, to filter neighbours by and to return with "
        "them. Whether they count as features does not change.",
    )


COLUMN_FIELDS = ("features", "include", "exclude", "column_types", "feature_weights", "day_first")


class FitSettings(NamedTuple):
    """All that a preparation takes from a request: its own fields, and what the rows are for."""

    fields: PreparationFields
    metric: str | None = None  # None if the caller could have chosen one, and did not
    p: float | None = None
    states_distance: bool = False  # such as an `eps`, which is in the caller's units
    supervised: bool = False  # the rows are to predict a target
    untuned: bool = False  # a k-NN request that states nothing of its distance or its vote
    for_outliers: bool = False  # the rows are searched for outliers, which nothing may hide
    rescales: bool = False  # for outliers by distance: arrays too, and without their far values
    earlier: "EarlierScaling | None" = None  # of the fit whose centres this one starts from

    @property
    def power(self) -> float:
        """Gives the power to which the metric raises each column's difference."""
        return {"manhattan": 1, "chebyshev": float("inf")}.get(self.metric or "", self.p or 2)

    def learns(self, table: Table, is_embedding: bool = False) -> bool:
        """Tells whether the distance is to be learnt from the target."""
        by_default = self.untuned and table.has_own_units and not is_embedding
        return by_default or self.fields.feature_weights == "auto"

    @property
    def is_scalable(self) -> bool:
        """Tells whether the metric depends on the columns' units, and on nothing else of them."""
        return self.metric in (None, "euclidean", "manhattan", "chebyshev", "minkowski")
