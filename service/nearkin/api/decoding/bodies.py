"""From a request in any of the three encodings to its route's schema."""

import asyncio
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, TypeVar

from pydantic import BaseModel, ValidationError
from python_multipart.multipart import parse_options_header
from starlette.requests import Request

from nearkin.api.decoding import forms
from nearkin.api.decoding.json_body import parse_json, read_json
from nearkin.api.decoding.multipart import read_parts
from nearkin.api.decoding.validation import invalid
from nearkin.errors import InvalidInput, StoreFull, Unreadable, UnsupportedMedia
from nearkin.messages import quote
from nearkin.readers import READERS, Upload
from nearkin.runtime.memory import reserve, scratch
from nearkin.tables.column import Column
from nearkin.tables.table import Table

Schema = TypeVar("Schema", bound=BaseModel)

JSON, MULTIPART = "application/json", "multipart/form-data"
_ON_THE_LOOP = 2**15  # bytes of JSON that parse in less time than a hop to a thread takes
_IN_MEMORY = 2**20  # a longer body waits in a file with no name, which even a crash cannot leave


async def decode(request: Request, schema: type[Schema], table_field: str = "data") -> Schema:
    """`table_field` is the field that a file sent as the whole body fills."""
    media, parameters = _content_type(request)
    query = _query(request)
    chunks, head = request.stream(), b""
    async for chunk in chunks:
        head += chunk
        if len(head) > _ON_THE_LOOP:
            break
    else:
        if media == JSON and not query:
            return _validate(schema, _as_fields(parse_json(head), table_field))
    if head and media not in (JSON, MULTIPART, *READERS):
        raise _unsupported(media)

    def read(body: IO[bytes]) -> Schema:
        with scratch(), ExitStack() as files:
            fields: dict[str, Any] = {}
            entries: list[forms.Entry] = list(query)
            if media == MULTIPART:
                entries += read_parts(body, parameters.get("boundary", ""), files)
            elif media == JSON and head:
                tables = forms.fields_of(schema).tables
                limit = request.app.state.settings.max_json
                fields = _as_fields(read_json(body, tables, limit), table_field)
            elif media in READERS:
                entries.append((table_field, Upload(body, "", media, parameters.get("charset"))))
            more = forms.read_form(entries, schema, request.app.state.settings.max_json)
            if twice := fields.keys() & more.keys():
                raise InvalidInput(f"`{min(twice)}` is in both the body and the query string.")
            decoded = _validate(schema, fields | more)
        reserve(sum(v.size for _, v in decoded if isinstance(v, Table | Column)), "The request")
        return decoded

    with _spool() as body:
        body.write(head)
        async for chunk in chunks:
            body.write(chunk)
        body.seek(0)
        return await asyncio.to_thread(read, body)


@contextmanager
def _spool() -> Iterator[IO[bytes]]:
    try:
        with tempfile.SpooledTemporaryFile(_IN_MEMORY) as file:
            yield file
    except OSError as error:
        raise StoreFull(
            f"The temporary folder cannot hold the upload ({error.strerror}). "
            "Free some space, or point TMPDIR at a larger folder."
        ) from None


def _content_type(request: Request) -> tuple[str, dict[str, str]]:
    header = request.headers.get("content-type", "")
    if header == JSON:
        return JSON, {}
    media, parameters = parse_options_header(header)
    name = media.decode("latin-1").lower()
    decoded = {key.decode("latin-1"): value.decode("latin-1") for key, value in parameters.items()}
    return JSON if name.endswith("+json") else name, decoded


def _query(request: Request) -> list[tuple[str, str]]:
    if not request.scope["query_string"]:
        return []
    return [(name, text) for name, text in request.query_params.multi_items() if name != "async"]


def _as_fields(document: object, table_field: str) -> dict[str, Any]:
    if isinstance(document, list):
        return {table_field: document}
    if not isinstance(document, dict):
        raise Unreadable(f"The body must be a JSON object, not {quote(document)}.")
    return document


def _validate(schema: type[Schema], fields: dict[str, Any]) -> Schema:
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        raise invalid(error, schema) from None


def _unsupported(media: str) -> UnsupportedMedia:
    sent = f"The Content-Type {quote(media)} is not supported" if media else "No Content-Type came"
    return UnsupportedMedia(
        f"{sent}. With curl, add -H 'Content-Type: application/json' for JSON (or use --json), "
        "or -H 'Content-Type: text/csv' for a CSV file sent with --data-binary. Other files are "
        "application/x-npy, application/vnd.apache.parquet or xlsx's type, or go in a form: "
        "-F data=@file."
    )
