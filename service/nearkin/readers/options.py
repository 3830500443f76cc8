"""The fields that say how to read a request's files."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, field_validator

from nearkin.tables.numerals import Decimal

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}

Lines = Annotated[int, Field(ge=0, le=2**31 - 1)]


class FileOptions(BaseModel):
    """Overrides what a reader would find, for every file of the request that it applies to."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    delimiter: str | None = Field(None, description="One character, or `tab` or `space`.")
    decimal: Decimal | None = Field(None, description="The decimal mark: a point or a comma.")
    header: bool | None = Field(None, description="Whether the first row names the columns.")
    skip_rows: Lines | None = Field(None, description="The lines above the table.")
    skip_footer: Lines | None = Field(None, description="The rows below it, empty ones aside.")
    na_values: list[str] | None = Field(None, description="The only words that mean a blank.")
    encoding: str | None = Field(None, description="Of text, such as cp1252; by default UTF-8.")
    sheet: str | None = Field(None, description="A worksheet's name, or its index from 0.")

    @property
    def blanks(self) -> frozenset[str] | None:
        """Gives the spellings of `na_values` in lower case, or None if it was not sent."""
        sent = self.na_values
        return None if sent is None else frozenset(value.strip().lower() for value in sent)

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str | None) -> str | None:
        if delimiter is not None:
            delimiter = _DELIMITER_NAMES.get(delimiter, delimiter)
            if len(delimiter) != 1 or delimiter in '"\r\n\0':
                raise ValueError("Send one character, or tab, space, comma or semicolon")
        return delimiter
