"""CSV and other delimited text. Large, regular files are read in bulk, and all others by line."""

import csv
import functools
import io
import itertools
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress

from nearkin.errors import InvalidInput, NearkinError, Unreadable
from nearkin.messages import quote
from nearkin.readers import layout as layouts
from nearkin.readers.bulk import fetch_bulk
from nearkin.readers.cells import Fetched, Order, fetch_rows, table_of_cells
from nearkin.readers.layout import DELIMITERS, HEAD_ROWS, MAX_LINE, ONE_COLUMN, Layout, Row
from nearkin.readers.options import FileOptions
from nearkin.readers.regular import Irregular
from nearkin.readers.upload import Upload
from nearkin.readers.wide import fetch_wide
from nearkin.tables.table import Table

_SMALL = 2**18  # bytes that Python reads in the time that DuckDB takes to start
_NARROW = 64  # DuckDB slows down with the square of the columns
_STATED_DELIMITER = re.compile(r'"?sep=(.)"?\s*')  # a first line that Excel understands


def read_delimited(upload: Upload, options: FileOptions, ids: str | None) -> Table:
    encoding = options.encoding or upload.charset or "utf-8"
    skipped, delimiter = options.skip_rows or 0, options.delimiter
    with closing(_lines(upload, encoding, skipped)) as lines:
        top = _top(lines)
    if top and (stated := _STATED_DELIMITER.fullmatch(top[0])) and stated[1] != '"':
        top, skipped, delimiter = top[1:], skipped + 1, delimiter or stated[1]
    delimiter = delimiter or _find_delimiter(top, options)

    def rows() -> Iterator[Row]:
        with closing(_lines(upload, encoding, skipped)) as lines:
            yield from _rows(lines, delimiter, skipped)

    head = itertools.takewhile(lambda row: row.line <= skipped + len(top), rows())
    layout = layouts.find_layout(list(head), options)

    bulky = upload.size > _SMALL and encoding.lower() == "utf-8"
    if bulky and _looks_regular(upload, top, layout, delimiter, options):
        fetch_regular = fetch_bulk if layout.width <= _NARROW else fetch_wide
        with suppress(Irregular):
            in_bulk = functools.partial(fetch_regular, upload, layout, delimiter)
            return table_of_cells(in_bulk, layout, options, delimiter, ids)

    def fetch(order: Order) -> Fetched:
        return fetch_rows(layouts.body_rows(rows(), layout, options), order)

    return table_of_cells(fetch, layout, options, delimiter, ids)


def _lines(upload: Upload, encoding: str, skipped: int) -> Generator[str, None, None]:
    try:
        if encoding.lower() in ("idna", "punycode"):  # codecs, but not of files
            raise LookupError
        text = io.TextIOWrapper(upload.rewound(), encoding, newline="")
    except (LookupError, ValueError):
        raise InvalidInput(f"{quote(encoding)} is no `encoding`. Try cp1252 or utf-16.") from None
    try:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), "")):
            if "\0" in line or (not line.isascii() and not line.encode()):
                raise UnicodeError
            if len(line) == MAX_LINE:
                raise Unreadable(f"Line {number + 1} is longer than {MAX_LINE:,} characters.")
            if number >= skipped:
                yield line if number else line.lstrip("\ufeff")
    except UnicodeError:
        raise Unreadable(
            f"The file is not {encoding[:30]} text, or holds NUL bytes. Send its `encoding`, such "
            "as cp1252 for Excel's CSV or utf-16 for its Unicode text. A .npy, .parquet or .xlsx "
            "file needs that extension or its media type, and an archive must be unpacked first.",
            code="wrong_encoding",
        ) from None
    finally:
        if not text.closed:
            text.detach()  # or it would close the upload


def _top(lines: Iterable[str]) -> list[str]:
    """Enough lines to judge the layout by, and few if they are long."""
    top, size, filled = [], 0, 0
    for line in lines:
        top.append(line)
        size += len(line)
        filled += bool(line.strip(f"{DELIMITERS} \r\n"))
        enough = filled >= HEAD_ROWS or (filled and len(top) >= 20 * HEAD_ROWS)
        if enough or size > (2**16 if filled >= 12 else MAX_LINE):
            break
    return top


def _rows(lines: Iterable[str], delimiter: str, skipped: int = 0) -> Iterator[Row]:
    padding = re.compile(rf'(?<=[^"]") +(?={re.escape(delimiter)}|[\r\n]|$)')
    if delimiter == " ":
        lines = (line.strip(" \r\n") + "\n" for line in lines)
    else:
        lines = (padding.sub("", line) if '" ' in line else line for line in lines)
    # Unless it is strict, the reader lets a quote that is never closed swallow all later rows.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            if cells:
                yield Row(line, cells)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise Unreadable(
            f"Line {line} cannot be read ({error}). Is a quote left open? A cell with a quote in "
            'it is written "like ""this"" one".',
            code="ragged_file",
        ) from None


def _find_delimiter(top: list[str], options: FileOptions) -> str:
    text = "".join(top)
    readings: dict[str, list[Row]] = {}
    for delimiter in [mark for mark in f"{DELIMITERS} " if mark in text] + [ONE_COLUMN]:
        readings[delimiter] = []
        with suppress(Unreadable):  # the rows up to the fault are kept
            readings[delimiter].extend(_rows(top, delimiter))
    return layouts.find_delimiter(readings, options)


def _looks_regular(
    upload: Upload, top: list[str], layout: Layout, delimiter: str, options: FileOptions
) -> bool:
    """Whether the file may be tried in bulk: its first and last lines are plain rows."""
    if options.skip_footer or not delimiter.isascii():
        return False
    if any(f'{delimiter} "' in line or line.endswith("\r") for line in top):
        return False
    upload.file.seek(max(0, upload.size - 4 * max(map(len, top)) - 4096))
    last = upload.file.read().rstrip(b"\r\n").rpartition(b"\n")[2].decode(errors="replace")
    try:
        rows = _rows([last], delimiter, layout.first_line)
        return bool(list(layouts.body_rows(rows, layout, options)))
    except NearkinError:
        return False
