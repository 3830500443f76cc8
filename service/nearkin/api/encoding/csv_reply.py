"""Results as CSV that is safe to open in a spreadsheet."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray
from starlette.responses import Response

from nearkin.api.encoding.replies import model_header
from nearkin.api.media_types import CSV
from nearkin.messages import Note
from nearkin.models.results import Values
from nearkin.tables.column import Column

_BLOCK = 2**15  # rows at a time, so that few strings are alive at once
_MAX_NOTES = 3000
# Text that a spreadsheet would run: it starts with a sign, also a full-width one, and is no number.
_FORMULA = re.compile(
    r"(?![-+]?[0-9.]+([eE][-+]?[0-9]+)?\Z)(\s*[-+=@\uff0b\uff0d\uff1d\uff20]|[\t\r])"
)
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
# Text that is neither a formula nor in need of quotes, which one match tells sooner than two.
_PLAIN = re.compile(r'[^-+=@\uff0b\uff0d\uff1d\uff20",;\s][^",;\t\r\n]*')


def csv_reply(
    columns: Sequence[tuple[str, Values]], model_id: str | None = None, notes: Sequence[Note] = ()
) -> Response:
    """Writes a header and one line a row. None and NaN are empty cells."""
    header = ",".join(_cell(name) for name, _ in columns)
    text = "\n".join([header, *csv_lines([values for _, values in columns]), ""])
    # Without the mark, Excel reads UTF-8 as its local code page.
    body = text.encode() if text.isascii() else codecs.BOM_UTF8 + text.encode()
    headers = model_header(model_id)
    if said := _header_text(" ".join(map(str, notes))):
        headers["Nearkin-Notes"] = said
    return Response(body, headers=headers, media_type=CSV)


def csv_lines(columns: Sequence[Values]) -> Iterator[str]:
    """Yields blocks of lines, each without its last line break."""
    for start in range(0, len(columns[0]), _BLOCK):
        cells = [_cells(values, slice(start, start + _BLOCK)) for values in columns]
        if len(cells) == 1:  # readers skip an empty line, and the rows would shift
            yield "\n".join([cell or '""' for cell in cells[0]])
        else:
            yield "\n".join(map(",".join, zip(*cells, strict=True)))


def _cells(values: Values, rows: slice) -> list[str]:
    if isinstance(values, Column):
        plain = values.numbers if values.codes is None else None
        block = values.take(rows).tolist() if plain is None else plain[rows]
    else:
        block = values[rows]
    if isinstance(block, np.ndarray) and block.dtype.kind in "biuf":
        return _number_cells(np.ascontiguousarray(block))
    items = block.tolist() if isinstance(block, np.ndarray) else block
    types = set(map(type, items)) - {type(None)}
    if types <= {int, float}:
        return _number_cells(items)
    if types != {str}:
        return list(map(_cell, items))
    if all(items) and "".join(items).isalnum():
        return items
    cells = {text: _cell(text) for text in set(items)}
    return list(map(cells.__getitem__, items))


def _number_cells(numbers: NDArray[Any] | list[Any]) -> list[str]:
    text = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    return f"{text[1:-1]},".replace("null", "").replace(".0,", ",").split(",")[:-1]


def _cell(value: object) -> str:
    if not isinstance(value, str):
        value = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()
        if value == "null":
            return ""
    if value.isalnum() or _PLAIN.fullmatch(value):
        return value
    text = f"'{value}" if _FORMULA.match(value) else value
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _header_text(text: str) -> str:
    """Escapes all but printable ASCII, as a JSON string would."""
    escaped = re.sub(r"[^ -~]", lambda match: json.dumps(match[0])[1:-1], text.replace("\x7f", ""))
    return (escaped if len(escaped) <= _MAX_NOTES else f"{escaped[:_MAX_NOTES]}...").strip()
