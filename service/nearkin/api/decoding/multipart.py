"""The parts of a multipart form. Starlette's reader lets a form that was cut short pass."""

import tempfile
from contextlib import ExitStack
from typing import IO

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from nearkin.api.decoding.forms import Entry
from nearkin.errors import TooLarge, Unreadable
from nearkin.readers import Upload
from nearkin.runtime.memory import reserve

MAX_FILES, MAX_PARTS = 16, 100_000
_CHUNK = 2**20


def read_parts(body: IO[bytes], boundary: str, files: ExitStack) -> list[Entry]:
    """The uploads stay open until `files` closes."""
    form = _Form(files)
    try:
        parser = MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, start, end: form.name.extend(data[start:end]),
                "on_header_value": lambda data, start, end: form.value.extend(data[start:end]),
                "on_header_end": form.end_header,
                "on_headers_finished": form.begin_part,
                "on_part_data": form.add,
                "on_part_end": form.end_part,
                "on_end": form.end,
            },
        )
        while chunk := body.read(_CHUNK):
            parser.write(chunk)
    except (FormParserError, ValueError) as error:
        raise Unreadable(f"The multipart form cannot be read: {str(error)[:200]}") from None
    if not form.ended:
        raise Unreadable("The multipart form ends before its closing boundary. Was it cut short?")
    return form.entries


class _Form:
    def __init__(self, files: ExitStack) -> None:
        self.entries: list[Entry] = []
        self.ended = False
        self.name, self.value = bytearray(), bytearray()
        self._files, self._n_files = files, 0
        self._headers: dict[bytes, bytes] = {}
        self._field = ""
        self._content: Upload | bytearray = bytearray()

    def end_header(self) -> None:
        self._headers[bytes(self.name).lower()] = bytes(self.value)
        self.name, self.value = bytearray(), bytearray()

    def begin_part(self) -> None:
        _, disposition = parse_options_header(self._headers.pop(b"content-disposition", b""))
        media, parameters = parse_options_header(self._headers.pop(b"content-type", b""))
        if b"name" not in disposition:
            raise ValueError("a part has no name.")
        self._field, self._content = disposition[b"name"].decode(), bytearray()
        self._n_files += b"filename" in disposition
        if self._n_files > MAX_FILES or len(self.entries) >= MAX_PARTS:
            raise TooLarge(f"A form may have {MAX_FILES} files and {MAX_PARTS:,} fields at most.")
        if b"filename" in disposition:
            self._content = Upload(
                self._files.enter_context(tempfile.SpooledTemporaryFile(_CHUNK)),  # noqa: SIM115
                disposition[b"filename"].decode(errors="replace"),
                media.decode("latin-1").lower(),
                parameters.get(b"charset", b"").decode("latin-1") or None,
            )

    def add(self, data: bytes, start: int, end: int) -> None:
        if isinstance(self._content, Upload):
            self._content.file.write(memoryview(data)[start:end])
        else:
            reserve(3 * (end - start), "Reading the form")
            self._content += data[start:end]

    def end_part(self) -> None:
        if not isinstance(self._content, Upload):
            self.entries.append((self._field, self._content.decode()))
        elif self._content.name or self._content.size:  # else a file input that was left empty
            self.entries.append((self._field, self._content))

    def end(self) -> None:
        self.ended = True
