"""From a request in any of the three encodings to its route's schema."""

import asyncio
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from starlette.requests import ClientDisconnect, Request

from nearkin.api.decoding import forms
from nearkin.api.decoding.json_body import parse_json, read_json
from nearkin.api.decoding.multipart import media_type, read_multipart
from nearkin.api.decoding.validation import Schema, validate
from nearkin.api.encoding.replies import JSON
from nearkin.errors import InvalidInput, StoreFull, Unreadable, UnsupportedMedia
from nearkin.messages import quote
from nearkin.readers import MEDIA_TYPES, Upload
from nearkin.readers.compression import gunzip
from nearkin.readers.geojson import is_geojson
from nearkin.runtime.memory import reserve, scratch
from nearkin.tables.column import Column
from nearkin.tables.table import Table

MULTIPART = "multipart/form-data"
_INLINE_BYTES = 2**15  # bytes of JSON that parse in less time than a hop to a thread takes
_SPOOL_BYTES = 2**20  # a longer body waits in a file with no name, which even a crash cannot leave


async def decode(request: Request, schema: type[Schema], table_field: str = "data") -> Schema:
    """Reads a request's body and query string into `schema`, on the current reservation.

    A file that is sent as the whole body fills `table_field`.
    """
    media, charset = media_type(request.headers.get("content-type"))
    media = JSON if media.endswith("+json") else media
    query, gzipped = _query(request), _is_gzipped(request)
    head, more_body = await _receive(request)
    while more_body and len(head) <= _INLINE_BYTES:
        chunk, more_body = await _receive(request)
        head += chunk
    if len(head) <= _INLINE_BYTES and media == JSON and not query and not gzipped:
        return validate(schema, _as_fields(parse_json(head), table_field))
    if head and media not in (JSON, MULTIPART, *MEDIA_TYPES):
        raise _unsupported(media)
    settings = request.app.state.settings

    def read(body: IO[bytes]) -> Schema:
        with scratch(), ExitStack() as files:
            fields: dict[str, Any] = {}
            entries: list[forms.Entry] = list(query)
            if gzipped:
                limit = settings.max_json if media == JSON else settings.max_body
                body = files.enter_context(gunzip(body, limit))
            if media == MULTIPART:
                entries += read_multipart(body, request.headers, files)
            elif media == JSON and head:
                tables = forms.fields_of(schema).tables
                fields = _as_fields(read_json(body, tables, settings.max_json), table_field)
            elif media in MEDIA_TYPES and media != JSON:
                entries.append((table_field, Upload(body, "", media, charset)))
            more = forms.read_form(entries, schema, settings)
            if twice := fields.keys() & more.keys():
                raise InvalidInput(f"`{min(twice)}` is in both the body and the query string.")
            decoded = validate(schema, fields | more)
        reserve(sum(v.size for _, v in decoded if isinstance(v, Table | Column)), "The request")
        return decoded

    with _spool() as body:
        body.write(head)
        while more_body:
            chunk, more_body = await _receive(request)
            body.write(chunk)
        body.seek(0)
        return await asyncio.to_thread(read, body)


async def _receive(request: Request) -> tuple[bytes, bool]:
    """Returns a chunk of the body, and whether more follow. `Request.stream` is slower."""
    message = await request.receive()
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    return message.get("body", b""), message.get("more_body", False)


@contextmanager
def _spool() -> Iterator[IO[bytes]]:
    try:
        with tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as file:
            yield file
    except OSError as error:
        raise StoreFull(
            f"The temporary folder cannot hold the upload ({error.strerror}). "
            "Free some space, or point TMPDIR at a larger folder."
        ) from None


def _is_gzipped(request: Request) -> bool:
    coding = request.headers.get("content-encoding", "").strip().lower()
    if coding in ("br", "compress", "deflate", "zstd"):
        raise UnsupportedMedia(f"The Content-Encoding {quote(coding)} is not supported. Use gzip.")
    return coding in ("gzip", "x-gzip")


def _query(request: Request) -> list[tuple[str, str]]:
    if not request.scope["query_string"]:
        return []
    return [(name, text) for name, text in request.query_params.multi_items() if name != "async"]


def _as_fields(document: object, table_field: str) -> dict[str, Any]:
    if isinstance(document, list) or (isinstance(document, dict) and is_geojson(document)):
        return {table_field: document}
    if not isinstance(document, dict):
        raise Unreadable(f"The body must be a JSON object, not {quote(document)}.")
    return document


def _unsupported(media: str) -> UnsupportedMedia:
    sent = f"The Content-Type {quote(media)} is not supported" if media else "No Content-Type came"
    return UnsupportedMedia(
        f"{sent}. With curl, add -H 'Content-Type: application/json' for JSON (or use --json), "
        "or -H 'Content-Type: text/csv' for a CSV file sent with --data-binary. Other files are "
        "application/x-npy, application/vnd.apache.parquet or xlsx's type, or go in a form: "
        "-F data=@file."
    )
