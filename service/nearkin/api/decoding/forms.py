"""The text and files of a form or query string, as the values that JSON would have carried."""

import functools
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import BaseModel

from nearkin.api.decoding.files import FileReader
from nearkin.api.decoding.json_body import read_json
from nearkin.api.decoding.validation import validate
from nearkin.errors import Fault, InvalidInput, NearkinError, Unreadable
from nearkin.preprocessing.fields import COLUMN_SCHEMA, TABLE_SCHEMA
from nearkin.readers import Upload
from nearkin.readers.options import FileOptions, TableUse
from nearkin.settings import Settings
from nearkin.tables.column import Column
from nearkin.tables.table import Table

Entry = tuple[str, str | Upload]


class Fields(NamedTuple):
    """Names the fields of a schema that hold tables, columns and lists."""

    tables: tuple[str, ...]
    columns: tuple[str, ...]
    lists: tuple[str, ...]


@functools.cache
def fields_of(schema: type[BaseModel]) -> Fields:
    """Sorts a schema's fields by what they hold."""
    properties = schema.model_json_schema()["properties"]
    options = {name: field.get("anyOf", [field]) for name, field in properties.items()}

    def holding(kind: dict[str, Any]) -> tuple[str, ...]:
        return tuple(name for name in options if kind["anyOf"][0] in options[name])

    types = {name: {option.get("type") for option in options[name]} for name in options}
    lists = tuple(name for name in types if types[name] - {"null"} == {"array"})
    return Fields(holding(TABLE_SCHEMA), holding(COLUMN_SCHEMA), lists)


def read_form(
    entries: Sequence[Entry],
    schema: type[BaseModel],
    settings: Settings,
    id_column: Callable[[object], str | None],
) -> dict[str, Any]:
    """Turns the entries of a form or query string into values for the fields of `schema`.

    A file's ids are kept as they are written. Unless `ids` names their column, the model does.
    """
    fields, max_json = fields_of(schema), settings.max_json
    texts: dict[str, list[str]] = {}
    uploads: dict[str, Upload] = {}
    for name, value in entries:
        if name in uploads or (isinstance(value, Upload) and name in texts):
            raise InvalidInput(f"`{name[:60]}` was sent twice, but takes one file.")
        if isinstance(value, Upload):
            uploads[name] = value
        elif value or name in texts:  # a blank form field was not sent
            texts.setdefault(name, []).append(value)
    options = _take_options(texts, max_json) if uploads else FileOptions()
    values = {}
    for name, sent in texts.items():
        with _naming_field(name):
            values[name] = _value(name, sent, fields, max_json)
    reader = FileReader(options, settings)
    ids = values.get("ids") or (id_column(values.get("model_id")) if uploads else None)
    ids = ids if isinstance(ids, str) else None
    transient = str(values.get("store")).lower() == "false"
    for name in sorted(uploads, key=lambda name: name not in fields.tables):
        with _naming_field(name):
            upload = replace(uploads[name], transient=transient)
            if name not in fields.tables + fields.columns:
                names = ", ".join(fields.tables + fields.columns)
                raise InvalidInput(f"This field takes no file. Those that do are {names}.")
            if name in fields.tables:
                values[name] = reader.table(upload, TableUse(ids, is_query=name == "query"))
            else:
                rows = len(values["data"]) if isinstance(values.get("data"), Table) else None
                values[name] = reader.column(upload, name, rows)
    if isinstance(table := values.get("data", values.get("query")), Table):
        table.expand(table.na_values.keys() - {"*"}, "na_values")  # refuses a misspelt name
    return values


def _take_options(texts: dict[str, list[str]], max_json: int) -> FileOptions:
    sent = {
        name: _value(name, texts.pop(name), fields_of(FileOptions), max_json)
        for name in FileOptions.model_fields
        if name in texts
    }
    return validate(FileOptions, sent)


def _value(name: str, texts: list[str], fields: Fields, max_json: int) -> Any:
    if len(texts) > 1:
        return Column.of_cells(texts) if name in fields.columns else texts
    (text,) = texts
    if text.lstrip().startswith(("[", "{")) or text == "null":
        try:
            return read_json(io.BytesIO(text.encode()), (), max_json)
        except Unreadable:
            if name in fields.tables:  # elsewhere it may be a column's name, such as "[mm]"
                raise
    return texts if name in fields.lists else text


@contextmanager
def _naming_field(name: str) -> Iterator[None]:
    try:
        yield
    except NearkinError as error:
        error.faults = error.faults or [Fault((name,), error.detail)]
        error.detail = f"`{name[:60]}`: {error.detail}"
        raise
