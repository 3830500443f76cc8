"""Reads CSV and other delimited text: in blocks if it is large and regular, and else by line."""

import csv
import functools
import io
import itertools
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress

from nearkin.errors import InvalidInput, NearkinError, Unreadable
from nearkin.messages import quote
from nearkin.readers.body import body_rows
from nearkin.readers.cells import IrregularFile, parse_rows, table_of_cells
from nearkin.readers.dialect import DELIMITERS, ONE_COLUMN, find_delimiter
from nearkin.readers.embeddings import VECTOR
from nearkin.readers.layout import Layout, find_layout
from nearkin.readers.options import FileOptions, TableUse
from nearkin.readers.rows import HEAD_ROWS, MAX_LINE, Row
from nearkin.readers.upload import Upload
from nearkin.runtime.memory import scratch
from nearkin.tables.table import Table

_SMALL = 2**16  # bytes that Python's own parser reads about as soon as pyarrow
_NUMBERS_ONLY = re.compile(r"[-+.\deE\s]+")
_STATED_DELIMITER = re.compile(r'"?sep=(.)"?\s*')  # a first line that Excel understands


def read_delimited(upload: Upload, options: FileOptions, use: TableUse) -> Table:
    """Reads a text file, finding its delimiter and layout unless `options` give them."""
    encoding = options.encoding or upload.charset or "utf-8"
    skipped, delimiter = options.skip_rows or 0, options.delimiter
    with closing(_decode_lines(upload, encoding, skipped)) as lines:
        top = _first_lines(lines)
    if top and (stated := _STATED_DELIMITER.fullmatch(top[0])) and stated[1] != '"':
        top, skipped, delimiter = top[1:], skipped + 1, delimiter or stated[1]
    delimiter = delimiter or _find_delimiter(top, options)

    def rows() -> Iterator[Row]:
        with closing(_decode_lines(upload, encoding, skipped)) as lines:
            yield from _split_rows(lines, delimiter, skipped)

    head = itertools.takewhile(lambda row: row.line <= skipped + len(top), rows())
    layout = find_layout(list(head), options, use)

    large = upload.size > _SMALL and encoding.lower() == "utf-8"
    if large and _looks_regular(upload, top, layout, delimiter, options):
        from nearkin.readers.blocks import parse_blocks  # pyarrow is slow to import

        offset = _offset_of_line(upload, layout.first_line)
        parse = functools.partial(parse_blocks, upload.file, offset, layout, delimiter)
        with suppress(IrregularFile), scratch() as keep:
            table = table_of_cells(parse, layout, options, delimiter, use)
            keep(table.size)
            return table
    return table_of_cells(
        lambda plan: parse_rows(body_rows(rows(), layout, options, use), plan),
        layout,
        options,
        delimiter,
        use,
    )


def _decode_lines(upload: Upload, encoding: str, skipped: int) -> Generator[str, None, None]:
    try:
        if encoding.lower() in ("idna", "punycode"):  # codecs, but not of files
            raise LookupError
        text = io.TextIOWrapper(upload.rewound(), encoding, newline="")
    except (LookupError, ValueError):
        raise InvalidInput(f"{quote(encoding)} is no `encoding`. Try cp1252 or utf-16.") from None
    try:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), "")):
            if "\0" in line:
                raise UnicodeError
            if not line.isascii():
                line.encode()  # refuses a lone surrogate, which a codec such as UTF-7 lets through
            if len(line) == MAX_LINE:
                raise Unreadable(f"Line {number + 1} is longer than {MAX_LINE:,} characters.")
            if number >= skipped:
                yield line if number else line.lstrip("\ufeff")
    except UnicodeError:
        raise Unreadable(
            f"The file is not {encoding[:30]} text, or holds NUL bytes. Send its `encoding`, such "
            "as cp1252 for Excel's CSV or utf-16 for its Unicode text.",
            code="wrong_encoding",
        ) from None
    finally:
        if not text.closed:
            text.detach()  # or it would close the upload


def _offset_of_line(upload: Upload, line: int) -> int:
    """Finds the byte at which a line of a UTF-8 file begins."""
    if line == 1:
        start = upload.rewound().read(60).decode(errors="replace")
        return 3 * (len(start) - len(start.lstrip("\ufeff")))
    text = io.TextIOWrapper(upload.rewound(), "latin-1", newline="")  # a character a byte
    offset = sum(map(len, itertools.islice(text, line - 1)))
    text.detach()
    return offset


def _first_lines(lines: Iterable[str]) -> list[str]:
    """Takes enough lines to judge the layout by, and few if they are long."""
    top, size, filled, in_embedding = [], 0, 0, False
    for line in lines:
        top.append(line)
        size += len(line)
        _, opening, rest = line.rpartition('"[')
        in_embedding = bool((opening or in_embedding) and _NUMBERS_ONLY.fullmatch(rest))
        if in_embedding and size < MAX_LINE:  # NumPy breaks a long one into lines
            continue
        filled += bool(line.strip(f"{DELIMITERS} \r\n"))
        enough = filled >= HEAD_ROWS or (filled and len(top) >= 20 * HEAD_ROWS)
        if enough or size > (2**16 if filled >= 12 else MAX_LINE):
            break
    return top


def _split_rows(lines: Iterable[str], delimiter: str, skipped: int = 0) -> Iterator[Row]:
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
    text = VECTOR.sub("0", "".join(top))  # the commas and spaces of an embedding divide no cells
    top = io.StringIO(text, newline="").readlines()
    readings: dict[str, list[Row]] = {}
    for delimiter in [mark for mark in f"{DELIMITERS} " if mark in text] + [ONE_COLUMN]:
        readings[delimiter] = []
        with suppress(Unreadable):  # the rows up to the fault are kept
            readings[delimiter].extend(_split_rows(top, delimiter))
    return find_delimiter(readings, options)


def _looks_regular(
    upload: Upload, top: list[str], layout: Layout, delimiter: str, options: FileOptions
) -> bool:
    """Tells whether blocks are worth a try: the first and last lines are plain rows."""
    if options.skip_footer or not delimiter.isascii():
        return False
    if any(f'{delimiter} "' in line or line.endswith("\r") for line in top):
        return False
    upload.file.seek(max(0, upload.size - 4 * max(map(len, top)) - 4096))
    last = upload.file.read().rstrip(b"\r\n").rpartition(b"\n")[2].decode(errors="replace")
    try:
        rows = _split_rows([last], delimiter, layout.first_line)
        return bool(list(body_rows(rows, layout, options, TableUse())))
    except NearkinError:
        return False
