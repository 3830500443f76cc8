"""The request fields that hold tables and columns, and those that steer the preparation."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, WithJsonSchema
from pydantic_core import PydanticCustomError

from nearkin.errors import InvalidInput
from nearkin.messages import quote
from nearkin.readers.json_forms import table_of_json
from nearkin.tables.column import Column
from nearkin.tables.table import Table

Scale = Literal["auto", "none", "minmax", "standard"]
Missing = Literal["error", "drop", "mean", "median"]

TABLE_ERROR = "table"  # the type of the Pydantic errors that carry a `code`


def _table(value: object) -> Table | str:
    return value if isinstance(value, Table | str) else table_of_json(value)


def _column(value: object) -> Column | str:
    if isinstance(value, Column | str):
        return value
    if not isinstance(value, list) or not value:
        raise InvalidInput("Send a column's name, or a list with one value a row.")
    if not {list, dict}.isdisjoint(map(type, value)):
        row = next(row for row, item in enumerate(value) if isinstance(item, list | dict))
        raise InvalidInput(f"Row {row} is {quote(value[row])}, but must be a single value.")
    return Column.of(value)


def _validator(convert: Callable[[object], object]) -> PlainValidator:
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
    ]
}
COLUMN_SCHEMA = {
    "anyOf": [{"type": "string", "title": "Column name"}, _array(_CELL, title="One value a row")]
}

# A string is a dataset's id or a built-in name.
TableField = Annotated[Table | str, _validator(_table), WithJsonSchema(TABLE_SCHEMA)]
# A string is a column's name.
ColumnField = Annotated[Column | str, _validator(_column), WithJsonSchema(COLUMN_SCHEMA)]


class PreparationFields(BaseModel):
    """How a table becomes a matrix. It is learnt at the fit, and applied to every later query."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    features: list[str] | None = Field(
        None,
        min_length=1,
        description="The columns that count; by default the numeric ones. Text is one-hot encoded.",
    )
    exclude: list[str] | None = Field(None, description="Columns to leave out.")
    ids: ColumnField | None = Field(None, description="Your own row names, returned as `ids`.")
    scale: Scale = Field(
        "auto", description="`auto` standardises named columns whose spreads differ tenfold."
    )
    missing: Missing = Field("error", description="What to do about blank cells.")
