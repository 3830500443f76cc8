"""Multipart forms, parsed by Starlette."""

import asyncio
import functools
import sys
from collections.abc import AsyncGenerator
from contextlib import ExitStack
from typing import IO

from python_multipart.multipart import parse_options_header
from starlette.datastructures import Headers
from starlette.formparsers import MultiPartException, MultiPartParser

from nearkin.api.decoding.forms import Entry
from nearkin.errors import TooLarge, Unreadable
from nearkin.readers import Upload
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint

MAX_FILES, MAX_FIELDS = 16, 100_000
_CHUNK = 2**20


class _Parser(MultiPartParser):
    """Reserves memory for text fields, and notes whether the form reached its closing boundary."""

    complete = False

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        if self._current_part.file is None:
            reserve(3 * (end - start), "Reading the form")
        super().on_part_data(data, start, end)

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
        file = files.enter_context(part.file)
        if part.filename or part.size:  # else it is a file input that was left empty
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
