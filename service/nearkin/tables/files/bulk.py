"""The body of a large delimited file, by DuckDB. It is told everything, and guesses nothing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.errors import InvalidInput, Unreadable
from nearkin.kernels.pool import thread_count
from nearkin.tables import numerals
from nearkin.tables.column import Column
from nearkin.tables.files.cells import assemble, is_verbatim
from nearkin.tables.files.database import database, literal
from nearkin.tables.files.layout import Layout, find_decimal
from nearkin.tables.files.options import FileOptions
from nearkin.tables.files.upload import Upload
from nearkin.tables.memory import claim
from nearkin.tables.numerals import Decimal
from nearkin.tables.table import Table

_BUFFER = 2**23  # twice the longest line
_BYTES_A_STRING = 130


class Body(NamedTuple):
    upload: Upload
    delimiter: str
    skipped: int  # lines
    lines: Sequence[int]  # where the rows stood in the caller's file
    cleaned: bool  # it holds the rows of data and nothing else


def count_lines(upload: Upload) -> int:
    """Up to the last that is not empty."""
    file, breaks, trailing = upload.rewound(), 0, 0
    while chunk := file.read(2**20):
        breaks += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
        filled = len(chunk.rstrip(b"\r\n"))
        trailing = chunk.count(b"\n", filled) + (0 if filled else trailing)
    return breaks - trailing + 1


def read_columns(
    body: Body,
    sample: list[list[str]],
    layout: Layout,
    options: FileOptions,
    delimiter: str,
    ids: str | None,
) -> Table | None:
    """None if the body is not cleaned, and has a line that may be no plain row."""
    import duckdb

    if not body.lines:
        raise InvalidInput("The file has a header but no rows.", code="empty_table")
    first = list(zip(*sample, strict=True)) or [()] * layout.width
    decimal = options.decimal or _certain_decimal(first)
    plain = {
        place: _as_number(f"c{place}", first[place], decimal, options)
        for place in sorted(layout.numeric)
        if place < layout.width and not is_verbatim(layout, place, ids)
    }
    try:
        fetched = _fetch(body, layout.width, dict(enumerate([None] * layout.width)) | plain)
        numbers = {place: fetched.pop(place) for place in plain}
        if not body.cleaned and not _all_rows_have_numbers(list(numbers.values()), len(body.lines)):
            return None
        if dressed := [place for place in plain if np.isinf(numbers[place]).any()]:
            fetched |= _fetch(body, layout.width, dict.fromkeys(dressed))
    except duckdb.Error as error:
        if not body.cleaned:
            return None
        raise Unreadable(f"The file cannot be read: {str(error).splitlines()[0][:200]}") from None
    texts = {place: cells.tolist() for place, cells in fetched.items()}
    decimal = decimal or find_decimal(texts.values(), delimiter) or "."
    columns = [
        Column.of_cells(
            texts.pop(place), decimal, options.blanks, verbatim=is_verbatim(layout, place, ids)
        )
        if place in texts
        else Column("number", numbers[place])
        for place in range(layout.width)
    ]
    return assemble(columns, layout, body.lines)


def _certain_decimal(columns: Sequence[Sequence[str]]) -> Decimal | None:
    try:
        return find_decimal(columns, ";")
    except InvalidInput:  # later rows may tell
        return None


def _as_number(
    name: str, first: Sequence[str], decimal: Decimal | None, options: FileOptions
) -> str:
    """SQL that gives NaN for a blank, and infinity for a cell that needs a closer look."""
    blanks = numerals.BLANK_NUMBERS if options.blanks is None else options.blanks
    words = ", ".join(literal(word.replace("\0", "")) for word in sorted(blanks | {""}))
    blank = f"{name} IS NULL OR lower(trim({name})) IN ({words})"
    odd = ["false" if options.blanks is None else blank]
    if decimal != ".":
        odd.append(f"contains({name}, '.')")
    if not any("." in cell or "," in cell for cell in first):  # perhaps codes, such as 007
        odd.append(
            f"strlen({name}) > 15 OR ({name} < '1' AND regexp_matches({name}, '^ *(0\\d|\\+)'))"
        )
    text = f"replace({name}, ',', '.')" if decimal == "," else name
    number = f"CASE WHEN {' OR '.join(odd)} THEN NULL ELSE TRY_CAST({text} AS DOUBLE) END"
    return f"coalesce({number}, CASE WHEN {blank} THEN 'nan'::DOUBLE ELSE 'inf'::DOUBLE END)"


def _fetch(body: Body, width: int, wanted: dict[int, str | None]) -> dict[int, Any]:
    """Each wanted column by its SQL, or as text if it has none."""
    n_texts, size = sum(sql is None for sql in wanted.values()), body.upload.size
    row_bytes = 24 * (len(wanted) - n_texts) + _BYTES_A_STRING * n_texts
    claim(len(body.lines) * row_bytes + (2 * size if n_texts else 0), "Reading the file")
    selected = [
        f"{sql or f'coalesce(c{place}, {literal(str())})'} AS v{place}"
        for place, sql in wanted.items()
    ]
    columns = ", ".join(f"'c{place}': 'VARCHAR'" for place in range(width))
    path = body.upload.path()
    buffers = thread_count() * (min(4 * _BUFFER, 4 * size) + 2**17 * width)
    with database(path, 4 * _BUFFER + buffers) as connection:
        result = connection.execute(
            f"SELECT {', '.join(selected)} FROM read_csv({literal(path)}, auto_detect = false, "
            f"columns = {{{columns}}}, header = false, skip = {body.skipped}, strict_mode = true, "
            f"delim = {literal(body.delimiter)}, quote = '\"', escape = '\"', compression = 'none', "
            f"buffer_size = {_BUFFER}, max_line_size = {_BUFFER})"
        ).fetchnumpy()
    return {place: result[f"v{place}"] for place in wanted}


def _all_rows_have_numbers(columns: list[Any], rows: int) -> bool:
    """So no line was skipped or joined, and none is a note, a repeated header or empty."""
    if not columns or len(columns[0]) != rows:
        return False
    lacking = np.flatnonzero(~np.isfinite(columns[0]))
    for numbers in columns[1:]:
        lacking = lacking[~np.isfinite(numbers[lacking])]
    return not len(lacking)
