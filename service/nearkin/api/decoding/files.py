"""Reads the files of a request into tables and columns."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePath
from typing import Any, NamedTuple

from nearkin.api.decoding.json_body import read_json, read_json_lines
from nearkin.readers import Upload, only_column, read_column, read_table
from nearkin.readers.compression import GZIP_SIGNATURE, gunzip
from nearkin.readers.formats import find_format
from nearkin.readers.json_forms import table_of_json
from nearkin.readers.options import FileOptions, TableUse
from nearkin.settings import Settings
from nearkin.tables.blanks import with_blanks
from nearkin.tables.column import Column
from nearkin.tables.table import Table


class _Json(NamedTuple):
    value: Any
    lines: list[int] | None = None  # in a JSON Lines file, the line of each item of `value`


class FileReader:
    """Reads one request's files. Together they may unpack to the size that a body may have."""

    def __init__(self, options: FileOptions, settings: Settings) -> None:
        self._options = options
        self._max_json, self._room = settings.max_json, settings.max_body

    def table(self, upload: Upload, use: TableUse) -> Table | str:
        """Reads a table in any format. A JSON file may hold a dataset's id instead."""
        with self._unpacked(upload) as upload:
            if (parsed := self._json(upload)) is None:
                return read_table(upload, self._options, use)
        return parsed.value if isinstance(parsed.value, str) else self._json_table(parsed)

    def column(self, upload: Upload, field: str, rows: int | None) -> Column | Any:
        """Reads one value a row. A flat JSON list is left for the field's own validation."""
        with self._unpacked(upload) as upload:
            if (parsed := self._json(upload)) is None:
                return read_column(upload, self._options, field, rows)
        match parsed.value:
            case dict() | [dict(), *_]:
                return only_column(self._json_table(parsed), field)
        return parsed.value

    def _json(self, upload: Upload) -> _Json | None:
        """Parses a file of JSON, or gives None for any other format."""
        match find_format(upload):
            case "json":
                return _Json(read_json(upload.file, (), self._max_json))
            case "json_lines":
                return _Json(*read_json_lines(upload.file, self._max_json))
        return None

    def _json_table(self, parsed: _Json) -> Table:
        table = replace(table_of_json(parsed.value), lines=parsed.lines)
        return with_blanks(table, self._options.na_values or {})

    @contextmanager
    def _unpacked(self, upload: Upload) -> Iterator[Upload]:
        if upload.rewound().read(len(GZIP_SIGNATURE)) != GZIP_SIGNATURE:
            yield upload
            return
        name = PurePath(upload.name).stem if upload.extension == ".gz" else upload.name
        with gunzip(upload.file, self._room) as file:
            upload = replace(upload, file=file, name=name)
            self._room -= upload.size
            yield upload
