"""The fields that say how to read a request's files."""

from typing import Annotated, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, field_validator

from nearkin.tables.numerals import Decimal

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_MAX_NA_VALUES = 1000

Lines = Annotated[int, Field(ge=0, le=2**31 - 1)]


class TableUse(NamedTuple):
    """Says what a request does with a table, as far as that bears on reading it."""

    ids: str | None = None  # the column that is to be kept as it is written
    is_query: bool = False  # its answers go by position, so a row of blanks stays a row


class FileOptions(BaseModel):
    """Overrides what a reader would find, for every file of the request that it applies to."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    delimiter: str | None = Field(None, description="One character, or `tab` or `space`.")
    decimal: Decimal | None = Field(None, description="The decimal mark: a point or a comma.")
    header: bool | None = Field(None, description="Whether the first row names the columns.")
    skip_rows: Lines | None = Field(None, description="The lines above the table.")
    skip_footer: Lines | None = Field(None, description="The rows below it, empty ones aside.")
    na_values: dict[str, tuple[str, ...]] | None = Field(
        None,
        description="The only values that mean a blank: one, a list, or lists by column name. "
        "With `[]`, only an empty cell is one.",
    )
    encoding: str | None = Field(None, description="Of text, such as cp1252; by default UTF-8.")
    sheet: str | None = Field(None, description="A worksheet's name, or its index from 0.")

    @field_validator("na_values", mode="before")
    @classmethod
    def _by_column(cls, sent: object) -> object:
        if sent is None:
            return None
        if isinstance(sent, str) and sent.lstrip().startswith("{"):
            raise ValueError('This is no JSON object, such as {"age": [-999]}')
        by_column = sent if isinstance(sent, dict) else {"*": sent}
        lists = {name: v if isinstance(v, list | tuple) else [v] for name, v in by_column.items()}
        if sum(map(len, lists.values())) > _MAX_NA_VALUES:
            raise ValueError(f"Send {_MAX_NA_VALUES:,} values at most")
        return {
            name: [str(value) if type(value) in (int, float) else value for value in values]
            for name, values in lists.items()
        }

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str | None) -> str | None:
        if delimiter is not None:
            delimiter = _DELIMITER_NAMES.get(delimiter, delimiter)
            if len(delimiter) != 1 or delimiter in '"\r\n\0':
                raise ValueError("Send one character, or tab, space, comma or semicolon")
        return delimiter
