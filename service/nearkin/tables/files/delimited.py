"""CSV and other delimited text. Python's reader takes small files, and DuckDB large ones."""

import csv
import io
import itertools
import re
import tempfile
from array import array
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress

from nearkin.errors import InvalidInput, NearkinError, Unreadable
from nearkin.tables.files import layout as layouts
from nearkin.tables.files.bulk import Body, count_lines, read_columns
from nearkin.tables.files.cells import table_of_rows
from nearkin.tables.files.layout import DELIMITERS, HEAD_ROWS, ONE_COLUMN, Layout, Row
from nearkin.tables.files.options import FileOptions
from nearkin.tables.files.upload import Upload
from nearkin.tables.memory import claim
from nearkin.tables.table import Table
from nearkin.tables.wording import quote

MAX_LINE = 2**22
_SMALL = 2**18  # bytes that Python reads in the time that DuckDB takes to start
_WIDEST_BULK = 4096  # DuckDB's buffers grow with the columns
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

    head = list(itertools.islice(rows(), len(top)))
    layout = layouts.find_layout(head, options)
    body = layouts.body_rows(rows(), layout, options)
    if upload.size <= _SMALL or layout.width > _WIDEST_BULK or len(top) < 3:
        claim(4 * upload.size, "Reading the file")
        return table_of_rows(body, layout, options, delimiter, ids)
    sample = [cells for line, cells in head if line >= layout.first_line]
    sample = [cells for cells in sample if len(cells) == layout.width]
    if encoding.lower() in ("utf-8", "utf8") and _looks_regular(
        upload, top, layout, delimiter, options
    ):
        lines_left = range(layout.first_line, count_lines(upload) + 1)
        whole = Body(upload, delimiter, layout.first_line - 1, lines_left, cleaned=False)
        if table := read_columns(whole, sample, layout, options, delimiter, ids):
            return table
    with tempfile.TemporaryFile() as file:
        cleaned = _write_cleaned(body, Upload(file))
        table = read_columns(cleaned, sample, layout, options, delimiter, ids)
    assert table, "a cleaned body is regular"
    return table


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
        if filled >= HEAD_ROWS or size > (2**16 if filled >= 12 else MAX_LINE):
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
    """Whether DuckDB may try the file as it is: its first and last lines are plain rows."""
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


def _write_cleaned(rows: Iterable[Row], target: Upload) -> Body:
    lines = array("q")
    text = io.TextIOWrapper(target.file, "utf-8", newline="")
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    for line, cells in rows:
        writer.writerow(cells)
        lines.append(line)
        if not len(lines) % 2**17:
            claim(2**20, "Reading the file")
    text.detach()
    return Body(target, ",", 0, lines, cleaned=True)
