"""JSON bodies. A large matrix of numbers goes straight to an array, never through Python floats."""

import codecs
import os
import re
import secrets
from collections.abc import Collection
from contextlib import suppress
from typing import IO, Any

import numpy as np
import orjson

from nearkin.arrays import Floats, Matrix
from nearkin.errors import TooLarge, Unreadable
from nearkin.tables.column import EXACT_INTEGERS
from nearkin.tables.memory import claim
from nearkin.tables.wording import quote

try:
    from simdjson import Parser
except ImportError:  # it has no build for the newest Python
    Parser = None  # type: ignore[assignment, misc]

_MATRIX_START = re.compile(rb"\s*:\s*(\[)\s*\[")
_SMALLEST_MATRIX = 2**14
_PIECE = 2**18  # bytes parsed at a time: they stay in the cache, and the GIL is soon let go
_BYTES_A_VALUE, _BYTES_A_CONTAINER = 100, 250  # as Python objects, and then as a table


def parse_json(text: bytes) -> Any:
    try:
        return orjson.loads(text.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        near = error.doc[error.pos : error.pos + 20]
        advice = " A blank is null." if near.startswith(("NaN", "nan", "None")) else ""
        raise Unreadable(
            f"This is not valid JSON: {error.msg}, at line {error.lineno} column {error.colno}"
            f"{f', before {quote(near)}' if near else ''}.{advice}",
            code="invalid_json",
        ) from None


def read_json(file: IO[bytes], table_fields: Collection[str], limit: int) -> Any:
    """The document, with an array for each of `table_fields` that is a large matrix of numbers."""
    if (size := file.seek(0, os.SEEK_END)) > limit:
        raise TooLarge(
            f"The JSON has {size:,} bytes, and the limit is {limit:,}. Send a .npy or Parquet file."
        )
    claim(size, "Reading the JSON")
    file.seek(0)
    text = file.read()
    rest, matrices = _cut_matrices(text, table_fields)
    if matrices:
        with suppress(Unreadable):  # the whole text gives the right place of the fault
            document = _parse_claimed(rest)
            if _put_back(document, table_fields, matrices):
                return document
    return _parse_claimed(text)


def _parse_claimed(text: bytes) -> Any:
    values, containers = text.count(b",") + text.count(b":"), text.count(b"[") + text.count(b"{")
    size = 2 * len(text) + _BYTES_A_VALUE * values + _BYTES_A_CONTAINER * containers
    claim(size, "Reading the JSON")
    return parse_json(text)


def _cut_matrices(text: bytes, fields: Collection[str]) -> tuple[bytes, dict[str, Matrix]]:
    """The text with a unique string in place of each matrix, and the matrices by those strings."""
    keys = {field.encode() for field in (*fields, "data")}  # "data" is the split form's too
    pieces, matrices = [], {}
    done = position = 0
    for _ in range(len(keys) + 2):
        opening = _next_matrix(text, keys, position)
        if opening < 0:
            break
        # Numbers hold no quote or brace, so the matrix ends before the next of these.
        stop = _find(text, b"}", opening, _find(text, b'"', opening, len(text)))
        closing, position = text.rfind(b"]", opening, stop), stop
        large = closing - opening > _SMALLEST_MATRIX
        if large and (matrix := _matrix(text, opening + 1, closing)) is not None:
            matrices[token := secrets.token_hex(16)] = matrix
            pieces += [text[done:opening], f'"{token}"'.encode()]
            done = closing + 1
    return b"".join([*pieces, text[done:]]) if matrices else text, matrices


def _next_matrix(text: bytes, keys: set[bytes], position: int) -> int:
    pattern = b'"(?:' + b"|".join(sorted(keys)) + b')"' + _MATRIX_START.pattern
    match = re.compile(pattern).search(text, position)
    return match.start(1) if match else -1


def _find(text: bytes, sought: bytes, start: int, stop: int) -> int:
    found = text.find(sought, start, stop)
    return stop if found < 0 else found


def _put_back(document: Any, fields: Collection[str], matrices: dict[str, Matrix]) -> bool:
    """Whether every matrix turned out to be a table's."""
    for field in fields if isinstance(document, dict) else ():
        split = isinstance(document.get(field), dict)
        holder, key = (document[field], "data") if split else (document, field)
        if isinstance(holder.get(key), str) and holder[key] in matrices:
            holder[key] = matrices.pop(holder[key])
    return not matrices


def _matrix(text: bytes, start: int, stop: int) -> Matrix | None:
    """The rows in `text[start:stop]`, or None unless all are flat, equally long and numeric."""
    width = text.count(b",", start, _find(text, b"]", start, stop)) + 1
    view = np.frombuffer(text, np.uint8)[:stop]
    steps = range(start, stop, _PIECE)
    rows = sum(int(np.count_nonzero(view[at : at + _PIECE] == ord("["))) for at in steps)
    if 2 * rows * width > stop - start:
        return None
    claim(8 * rows * width + 16 * width, "Reading the JSON")
    matrix, filled = np.empty(rows * width), 0
    parser = Parser() if Parser is not None else None
    while start <= stop:
        end = _find(text, b",", _find(text, b"]", start + _PIECE, stop), stop)
        piece = b"".join([b"[", view[start:end].data, b"]"])
        numbers = _numbers(piece, width, parser)
        if numbers is None or (np.abs(numbers) >= EXACT_INTEGERS).any():
            return None
        matrix[filled : filled + len(numbers)] = numbers
        start, filled = end + 1, filled + len(numbers)
    return matrix.reshape(rows, width)


def _numbers(piece: bytes, width: int, parser: Any) -> Floats | None:
    """simdjson flattens any nesting without complaint, so the punctuation is checked here."""
    view = np.frombuffer(piece, np.uint8)[1:-1]
    opens, closes, commas = (np.flatnonzero(view == mark) for mark in b"[],")
    between = commas[width - 1 :: width]
    if not (
        len(opens) == len(closes) > 0
        and len(commas) == len(opens) * width - 1
        and (closes[:-1] < between).all()
        and (between < opens[1:]).all()
        and (width == 1 or (opens[0] < commas[0] and commas[-1] < closes[-1]))
        and b"t" not in piece  # true and false, which NumPy would take for numbers
        and b"f" not in piece
    ):
        return None
    try:
        if parser is None or b"n" in piece:
            numbers = np.array(orjson.loads(piece), dtype=np.float64).reshape(-1)
        else:
            numbers = np.frombuffer(parser.parse(piece).as_buffer(of_type="d"))
    except (ValueError, TypeError, RuntimeError):
        return None
    return numbers if len(numbers) == len(opens) * width else None
