"""Multipart forms, parsed by Starlette."""

import asyncio
import functools
import io
import sys
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO

from python_multipart.multipart import parse_options_header
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from nearkin.api.decoding.forms import Entry
from nearkin.errors import TooLarge, Unreadable
from nearkin.readers import Upload
from nearkin.readers.file_part import FilePart
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint

MAX_FILES, MAX_FIELDS = 16, 100_000
_CHUNK = 2**20


@dataclass
class _Span:
    """Says where a file's bytes are in the body. Until that is known, the few so far are held."""

    start: int | None = None
    size: int = 0
    held: bytearray = field(default_factory=bytearray)

    def open(self, body: IO[bytes]) -> IO[bytes]:
        source = (io.BytesIO(self.held), 0) if self.start is None else (body, self.start)
        return io.BufferedReader(FilePart(*source, self.size))


class _Parser(MultiPartParser):
    """Notes where each file lies, in place of copying it, and reserves memory for text fields."""

    complete = False  # the form has reached its closing boundary
    chunk, offset = b"", 0  # what is being parsed, and where the body has it

    @functools.cached_property
    def spans(self) -> defaultdict[UploadFile, _Span]:
        return defaultdict(_Span)

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        if (file := self._current_part.file) is None:
            reserve(3 * (end - start), "Reading the form")
            super().on_part_data(data, start, end)
            return
        span = self.spans[file]
        if data is self.chunk:
            span.start = self.offset + start - span.size
        elif span.start is None:  # the parser's own copy of what looked like a boundary
            span.held += data[start:end]
        span.size += end - start

    def on_part_end(self) -> None:
        self._current_part.data.decode()  # Starlette would take any other bytes for Latin-1
        super().on_part_end()

    def on_end(self) -> None:
        self.complete = True


def read_multipart(body: IO[bytes], headers: Headers, files: ExitStack) -> list[Entry]:
    """Reads a form's fields and files, which stay open until `files` closes.

    It may wait for memory, so it runs in a worker thread, on an event loop of its own.
    """

    async def chunks() -> AsyncGenerator[bytes]:
        while chunk := body.read(_CHUNK):
            checkpoint()
            parser.chunk, parser.offset = chunk, body.tell() - len(chunk)
            yield chunk
        if not parser.complete:
            raise Unreadable(
                "The multipart form ends before its closing boundary. Was it cut short?"
            )

    parser = _Parser(
        headers, chunks(), max_files=MAX_FILES, max_fields=MAX_FIELDS, max_part_size=sys.maxsize
    )
    try:
        form = asyncio.run(parser.parse())
    except (MultiPartException, ValueError) as error:
        if (cause := str(error.__cause__ or error)).startswith("Too many"):
            raise TooLarge(
                f"A form may have {MAX_FILES} files and {MAX_FIELDS:,} fields at most."
            ) from None
        raise Unreadable(f"The multipart form cannot be read: {cause[:200]}") from None
    entries: list[Entry] = []
    for name, part in form.multi_items():
        if isinstance(part, str):
            entries.append((name, part))
            continue
        part.file.close()
        span = parser.spans[part]
        if part.filename or span.size:  # else it is a file input that was left empty
            file = files.enter_context(span.open(body))
            entries.append(
                (name, Upload(file, part.filename or "", *media_type(part.content_type)))
            )
    return entries


@functools.lru_cache(64)
def media_type(header: str | bytes | None) -> tuple[str, str | None]:
    """Returns the media type and the charset that a `Content-Type` header names."""
    media, parameters = parse_options_header(header)
    charset = parameters.get(b"charset", b"").decode("latin-1")
    return media.decode("latin-1").lower(), charset or None
