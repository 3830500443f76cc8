"""From a request in any of the three encodings to its route's schema."""

import asyncio
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, Generic

from numpy.lib.format import ARRAY_ALIGN, MAGIC_PREFIX
from starlette.requests import ClientDisconnect, Request

from nearkin.api.decoding import forms
from nearkin.api.decoding.json_body import parse_json, read_json
from nearkin.api.decoding.multipart import media_type, read_multipart
from nearkin.api.decoding.validation import Schema, validate
from nearkin.api.media_types import JSON, MULTIPART
from nearkin.errors import InvalidInput, StoreFull, TooLarge, Unreadable, UnsupportedMedia
from nearkin.messages import quote
from nearkin.readers import MEDIA_TYPES, Upload
from nearkin.readers.compression import gunzip
from nearkin.readers.geojson import is_geojson
from nearkin.runtime.memory import Budget, Reservation, charging, reserve, scratch
from nearkin.runtime.scheduler import ALLOWANCE
from nearkin.services.models import id_column_of
from nearkin.tables.column import Column
from nearkin.tables.table import Table

_INLINE_BYTES = 2**15  # bytes of JSON that parse in less time than a hop to a thread takes
_INLINE_BUDGET = Budget(ALLOWANCE)
_SPOOL_BYTES = 2**20  # a longer body waits in a file with no name, which even a crash cannot leave
_SHORT_BYTES = 2**18  # a longer body holds no small prediction


class _Spool(tempfile.SpooledTemporaryFile[bytes]):
    """Stays open for the next run, though a reader that was stopped half way may close it."""

    def close(self) -> None:
        pass

    def discard(self) -> None:
        super().close()


@dataclass
class Body(Generic[Schema]):
    """Holds a request's body as it came, so that work which gives way can decode it again."""

    is_short: bool
    decoded: Schema | None  # small JSON is decoded as it arrives, and only once
    read: Callable[[], Schema]  # decodes it, on the current reservation
    close: Callable[[], None] = lambda: None

    def changed_by(self, change: Callable[[Schema], Schema]) -> "Body[Schema]":
        """Gives a body whose fields pass through `change` as they are decoded."""
        decoded = self.decoded and change(self.decoded)
        return Body(self.is_short, decoded, lambda: change(self.read()), self.close)


async def receive(
    request: Request, schema: type[Schema], table_field: str = "data"
) -> Body[Schema]:
    """Takes in a request's body and query string, which are to fill `schema`.

    A file that is sent as the whole body fills `table_field`.
    """
    headers = dict(request.scope["headers"])  # quicker than `request.headers`
    media, charset = media_type(headers.get(b"content-type"))
    media = JSON if media.endswith("+json") else media
    query, gzipped = _query(request), _is_gzipped(headers.get(b"content-encoding", b""))
    head, more_body = await _receive(request)
    while more_body and len(head) <= _INLINE_BYTES:
        chunk, more_body = await _receive(request)
        head += chunk
    if len(head) <= _INLINE_BYTES and media == JSON and not query and not gzipped:
        try:
            with charging(Reservation(_INLINE_BUDGET)):
                small = validate(schema, _as_fields(parse_json(head), table_field))
            return Body(True, small, lambda: small)
        except TooLarge:
            pass  # records with many different keys make a large table
    if head and media not in (JSON, MULTIPART, *MEDIA_TYPES):
        raise _unsupported(media)
    # A form is shifted to align its first .npy file, whose array can then be used where it lies.
    is_form = media == MULTIPART and not gzipped
    start = -max(head.find(MAGIC_PREFIX), 0) % ARRAY_ALIGN if is_form else 0
    spool = await _spooled(request, bytes(start) + head, more_body)
    body = _SpooledBody(
        request, schema, table_field, query, media, charset, gzipped, spool, start, spool.tell()
    )
    return Body(body.is_short, None, body.read, body.close)


@dataclass
class _SpooledBody(Generic[Schema]):
    """Decodes a body that waits in a spool, from `start` up to `stop`."""

    request: Request
    schema: type[Schema]
    table_field: str
    query: list[tuple[str, str]]
    media: str
    charset: str | None
    gzipped: bool
    spool: _Spool
    start: int
    stop: int
    kept: Schema | None = None

    @property
    def is_short(self) -> bool:
        return self.stop - self.start < _SHORT_BYTES

    def read(self) -> Schema:
        decoded = self.kept or self._decode()
        size = sum(value.size for _, value in decoded if isinstance(value, Table | Column))
        reserve(size, "The request")
        # Short JSON is often read again, in another queue. Meanwhile no budget counts its tables.
        if self.is_short and self.media == JSON and not self.gzipped and size <= ALLOWANCE:
            self.kept = decoded
        return decoded

    def close(self) -> None:
        self.kept = None
        self.spool.discard()

    def _decode(self) -> Schema:
        request, schema, media = self.request, self.schema, self.media
        settings = request.app.state.settings
        body: IO[bytes] = self.spool
        body.seek(self.start)
        with _naming_full_disk(), scratch(), ExitStack() as files:
            fields: dict[str, Any] = {}
            entries: list[forms.Entry] = list(self.query)
            if self.gzipped:
                limit = settings.max_json if media == JSON else settings.max_body
                body = files.enter_context(gunzip(body, limit))
            if media == MULTIPART:
                entries += read_multipart(body, request.headers, files)
            elif media == JSON and self.stop > self.start:
                document = read_json(body, forms.fields_of(schema).tables, settings.max_json)
                fields = _as_fields(document, self.table_field)
            elif media in MEDIA_TYPES and media != JSON:
                entries.append((self.table_field, Upload(body, "", media, self.charset)))
            more = forms.read_form(entries, schema, settings, partial(_id_column, request))
            if twice := fields.keys() & more.keys():
                raise InvalidInput(f"`{min(twice)}` is in both the body and the query string.")
            return validate(schema, fields | more)


async def _spooled(request: Request, head: bytes, more_body: bool) -> _Spool:
    """Writes the head of a body to a new spool, and then the rest as it arrives."""
    spool = _Spool(_SPOOL_BYTES)
    with _naming_full_disk(), ExitStack() as on_failure:
        on_failure.callback(spool.discard)
        spool.write(head)
        while more_body:
            chunk, more_body = await _receive(request)
            async with request.app.state.spooling:  # a chunk each turn of the loop, of all uploads
                spool.write(chunk)
                await asyncio.sleep(0)
        spool.flush()
        on_failure.pop_all()
    return spool


def _id_column(request: Request, sent: object) -> str | None:
    """Names the id column of the model that the path names, or else the field `model_id`."""
    model = request.path_params.get("model_id", sent)
    return id_column_of(request.app.state.store, model) if isinstance(model, str) else None


async def _receive(request: Request) -> tuple[bytes, bool]:
    """Returns a chunk of the body, and whether more follow. `Request.stream` is slower."""
    message = await request.receive()
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    return message.get("body", b""), message.get("more_body", False)


@contextmanager
def _naming_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreFull(
            f"The temporary folder cannot hold the upload ({error.strerror}). "
            "Free some space, or point TMPDIR at a larger folder."
        ) from None


def _is_gzipped(header: bytes) -> bool:
    coding = header.decode("latin-1").strip().lower()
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
