"""JSON bodies. A large matrix of numbers goes straight to an array, never through Python floats."""

import codecs
import io
import mmap
import os
import re
import secrets
from collections.abc import Collection
from contextlib import suppress
from itertools import chain
from typing import IO, Annotated, Any

import numpy as np
import orjson
from numpy.typing import NDArray

from nearkin.arrays import Matrix
from nearkin.errors import TooLarge, Unreadable
from nearkin.kernels.jit import kernel
from nearkin.messages import quote
from nearkin.readers.json_numbers import NumberParser
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint
from nearkin.runtime.threads import map_chunks
from nearkin.tables.column import EXACT_INTEGERS

Bytes = Annotated[NDArray[np.uint8], 1]
Text = mmap.mmap | bytearray

_IS_PUNCTUATION = np.array([byte not in b"0123456789.eE+- \t\r\n" for byte in range(256)], np.uint8)
_MATRIX_START = re.compile(rb"\s*:\s*(\[)\s*\[")
_SMALLEST_MATRIX = 2**14
_MAPPED = 2**21  # a longer text is in a real file, and is not copied out of it
_CHUNK = 2**18  # bytes parsed at a time: they stay in the cache, and the GIL is soon let go
_VALUE_BYTES, _CONTAINER_BYTES = 100, 250  # as Python objects, and then as a table


def parse_json(text: bytes, first_line: int = 1) -> Any:
    """Parses JSON, or raises an error that says where it is wrong."""
    try:
        return orjson.loads(text.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        near = error.doc[error.pos : error.pos + 20]
        advice = " A blank is null." if near.startswith(("NaN", "nan", "None")) else ""
        raise Unreadable(
            f"This is not valid JSON: {error.msg}, at line {first_line - 1 + error.lineno} "
            f"column {error.colno}"
            f"{f', before {quote(near)}' if near else ''}.{advice}",
            code="invalid_json",
        ) from None


def read_json(file: IO[bytes], table_fields: Collection[str], limit: int) -> Any:
    """Parses a JSON file. Those of `table_fields` that are large matrices become arrays."""
    size = _reserve_text(file, limit)
    if size < _MAPPED or isinstance(file, io.BytesIO):
        text: Text = bytearray(file.read())
    else:
        text = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY)
    rest, matrices = _extract_matrices(text, table_fields)
    if matrices:
        with suppress(Unreadable):  # the whole text gives the right place of the fault
            document = _parse_reserved(rest)
            if _insert_matrices(document, table_fields, matrices):
                return document
    return _parse_reserved(bytes(text))


def read_json_lines(file: IO[bytes], limit: int) -> tuple[list[Any], list[int]]:
    """Parses a file with a JSON value on each line. Gives the values, and the line of each."""
    _reserve_text(file, limit)
    values, lines = [], []
    for number, line in enumerate(chain.from_iterable(map(bytes.splitlines, file)), 1):
        checkpoint()
        if text := line.rstrip():
            values.append(_parse_reserved(text, number))
            lines.append(number)
    return values, lines


def _reserve_text(file: IO[bytes], limit: int) -> int:
    if (size := file.seek(0, os.SEEK_END)) > limit:
        raise TooLarge(
            f"The JSON has {size:,} bytes, and the limit is {limit:,}. Send a .npy or Parquet file."
        )
    reserve(size, "Reading the JSON")
    file.flush()
    file.seek(0)
    return size


def _parse_reserved(text: bytes, first_line: int = 1) -> Any:
    values, containers = text.count(b",") + text.count(b":"), text.count(b"[") + text.count(b"{")
    size = 2 * len(text) + _VALUE_BYTES * (values + 1) + _CONTAINER_BYTES * containers
    reserve(size, "Reading the JSON")
    return parse_json(text, first_line)


def _extract_matrices(text: Text, fields: Collection[str]) -> tuple[bytes, dict[str, Matrix]]:
    """Returns the text with a unique token in place of each matrix, and the matrices by token."""
    keys = {field.encode() for field in (*fields, "data")}  # "data" is the split form's too
    chunks, matrices = [], {}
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
            chunks += [bytes(text[done:opening]), f'"{token}"'.encode()]
            done = closing + 1
    return b"".join([*chunks, text[done:]]) if matrices else b"", matrices


def _next_matrix(text: Text, keys: set[bytes], position: int) -> int:
    pattern = b'"(?:' + b"|".join(sorted(keys)) + b')"' + _MATRIX_START.pattern
    match = re.compile(pattern).search(text, position)
    return match.start(1) if match else -1


def _find(text: Text, sought: bytes, start: int, stop: int) -> int:
    found = text.find(sought, start, stop)
    return stop if found < 0 else found


def _insert_matrices(document: Any, fields: Collection[str], matrices: dict[str, Matrix]) -> bool:
    """Puts the matrices in place of their tokens, and says whether each was a table field's."""
    for field in fields if isinstance(document, dict) else ():
        split = isinstance(document.get(field), dict)
        holder, key = (document[field], "data") if split else (document, field)
        if isinstance(holder.get(key), str) and holder[key] in matrices:
            holder[key] = matrices.pop(holder[key])
    return not matrices


def _matrix(text: Text, start: int, stop: int) -> Matrix | None:
    """Parses the rows in `text[start:stop]`, if all are flat, equally long and numeric."""
    view = np.frombuffer(text, np.uint8)
    width = 1 + int(np.count_nonzero(view[start : _find(text, b"]", start, stop)] == ord(",")))
    chunks, rows = [], 0
    while start <= stop:
        end = _find(text, b",", _find(text, b"]", start + _CHUNK, stop), stop)
        count = int(np.count_nonzero(view[start:end] == ord("[")))
        if not 0 < 2 * count * width <= end - start:
            return None
        chunks.append((view[start:end], slice(rows, rows + count)))
        start, rows = end + 1, rows + count
    reserve(8 * rows * width + 30 * max(len(chunk) for chunk, _ in chunks), "Reading the JSON")
    matrix = np.empty((rows, width))

    def fill(first: int, last: int) -> bool:
        parser = NumberParser()
        return all(_fill(matrix[span], chunk, parser) for chunk, span in chunks[first:last])

    return matrix if all(map_chunks(fill, len(chunks), 16)) else None


def _fill(rows: Matrix, chunk: Bytes, parser: NumberParser) -> bool:
    """Parses a chunk into `rows`. It checks the punctuation, as simdjson flattens any nesting."""
    marks = np.empty(len(chunk), np.uint8)
    punctuation = marks[: _punctuation(chunk, _IS_PUNCTUATION, marks)].tobytes()
    blanks = b"n" in punctuation
    expected = (b",[" + b"," * (rows.shape[1] - 1) + b"]") * len(rows)
    if (punctuation.replace(b"null", b"") if blanks else punctuation) != expected[1:]:
        return False
    text = b"".join([b"[", chunk.data, b"]"])
    numbers = parser.parse(text, has_nulls=blanks)
    if numbers is None or len(numbers) != rows.size:
        return False
    rows[:] = numbers.reshape(rows.shape)
    return not (np.abs(rows) >= EXACT_INTEGERS).any()


@kernel
def _punctuation(text: Bytes, is_punctuation: Bytes, marks: Bytes) -> int:
    """Copies all but the numbers and spaces of `text` to `marks`, and counts those bytes."""
    count = np.uint64(0)
    for byte in text:
        marks[count] = byte
        count += is_punctuation[byte]
    return int(count)
