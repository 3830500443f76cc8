"""The fast path for delimited text in which every line is a row.

The file is cut into blocks of lines, which are parsed on the service's own threads. NumPy finds the
cells, and pyarrow converts them where they lie. The result is exactly that of reading line by line,
and whatever might read differently raises `IrregularFile`.

`pyarrow.csv` is not used: it has a cost for each column of each block, which outweighs the parsing
in a wide file, and it passes over misplaced quotes.
"""

import threading
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.arrays import Flags, Floats, Ints32, Matrix
from nearkin.readers.arrow import to_shared_strings
from nearkin.readers.cells import BYTES_PER_STRING, IrregularFile, ParsedColumns, ParsePlan
from nearkin.readers.layout import Layout
from nearkin.readers.rows import MAX_LINE
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint
from nearkin.runtime.threads import map_items, thread_count
from nearkin.tables import numerals

_BLOCK_BYTES = 2**18  # so that a block's arrays stay in the cache
_SCRATCH_PER_BYTE, _SCRATCH_PER_CELL = 10, 100
_BREAK, _RETURN, _QUOTE, _SPACE = b'\n\r" '

Bytes = NDArray[np.uint8]


class _Block(NamedTuple):
    offset: int
    size: int
    rows: slice


def parse_blocks(
    file: IO[bytes], offset: int, layout: Layout, delimiter: str, plan: ParsePlan
) -> ParsedColumns:
    """Parses the rows of a UTF-8 file, which begin at byte `offset`."""
    blocks = _find_blocks(file, offset)
    rows = blocks[-1].rows.stop if blocks else 0
    # Without numbers nothing tells a row from a note, and empty lines must not be reserved as rows.
    if len(plan.texts) == layout.width or not 0 < rows * layout.width <= file.tell():
        raise IrregularFile
    scratch = max(
        _SCRATCH_PER_BYTE * size + _SCRATCH_PER_CELL * (part.stop - part.start) * layout.width
        for _, size, part in blocks
    )
    # The table may need a copy of the matrix.
    row_bytes = 16 * len(plan.numbers) + BYTES_PER_STRING * len(plan.texts)
    reserve(rows * row_bytes + min(thread_count(), len(blocks)) * scratch, "Reading the file")
    matrix, reading = np.empty((rows, len(plan.numbers))), threading.Lock()
    texts = np.empty((len(plan.texts), rows), object)
    number_columns, text_columns = np.array(plan.numbers, int), np.array(plan.texts, int)
    unpadded_slots = np.searchsorted(number_columns, plan.unpadded)

    def parse(block: _Block) -> None:
        with reading:
            file.seek(block.offset)
            text = file.read(block.size)
        numbers = matrix[block.rows]
        data, bounds = _find_cells(text, delimiter, len(numbers), layout.width)
        if plan.numbers:
            parsed = _parse_numbers(data, bounds.take(number_columns, 1).ravel(), plan)
            numbers[:] = parsed.reshape(numbers.shape)
            for slot, column in zip(unpadded_slots, plan.unpadded, strict=True):
                ends_in_zero = np.flatnonzero(data.take(bounds[:, column, 1] - 1) == ord("0"))
                values = numbers[ends_in_zero, slot]
                numbers[ends_in_zero[values > np.floor(values)], slot] = np.inf
        if plan.texts:
            cells = _strings(data, bounds.take(text_columns, 1).ravel()).drop_null()
            reserve(2 * cells.nbytes, "Reading the file")
            if _QUOTE in text and _QUOTE in cells.buffers()[2].to_pybytes():
                cells = pc.replace_substring(cells, '""', '"')
            texts[:, block.rows] = to_shared_strings(cells).reshape(len(numbers), -1).T

    try:
        map_items(parse, blocks)
    except (pa.ArrowInvalid, UnicodeError):
        raise IrregularFile from None
    _check_rows(matrix, layout, plan)
    return ParsedColumns(matrix, texts.tolist(), range(layout.first_line, layout.first_line + rows))


def _find_blocks(file: IO[bytes], offset: int) -> list[_Block]:
    """Cuts the file at line ends, and leaves out the empty lines at its end."""
    blocks, rows = list[_Block](), 0
    file.seek(offset)
    while text := file.read(_BLOCK_BYTES) + file.readline(MAX_LINE):
        checkpoint()
        if len(text) >= MAX_LINE:
            raise IrregularFile
        breaks = int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
        if size := len(text.rstrip(b"\r\n")):
            if blocks and blocks[-1].rows.stop != rows:
                raise IrregularFile
            filled = 1 + breaks - text.count(b"\n", size)
            blocks.append(_Block(offset, size, slice(rows, rows + filled)))
        offset, rows = offset + len(text), rows + breaks
    return blocks


def _find_cells(text: bytes, delimiter: str, rows: int, width: int) -> tuple[Bytes, Ints32]:
    """Gives a block's bytes, and the start and stop of each cell, without any quotes around it."""
    data = np.frombuffer(b"\n%b\n" % text, np.uint8)
    breaks = data == _BREAK
    separators = breaks | (data == ord(delimiter))
    if not text.isascii():
        text.decode()  # refuses what is no UTF-8
    if b"\0" in text or (_RETURN in text and not breaks[1:][data[:-1] == _RETURN].all()):
        raise IrregularFile
    if _QUOTE in text:
        marks = np.flatnonzero(separators | (data == _QUOTE))
        is_quote = data.take(marks) == _QUOTE
        quotes = marks.compress(is_quote)
        outside = data.take(np.append(quotes[::2] - 1, quotes[1::2] + 1))
        if outside.tobytes().translate(None, b'\r\n"' + delimiter.encode()):
            raise IrregularFile
        edges = marks.compress(~(is_quote | np.logical_xor.accumulate(is_quote)))
    else:
        edges = np.flatnonzero(separators)
    found, left_over = divmod(len(edges) - 1, rows)
    if left_over or found < width or not breaks[edges[::found]].all():
        raise IrregularFile
    bounds = np.empty((rows, found, 2), np.int32)
    starts, stops = bounds[..., 0], bounds[..., 1]
    starts[:], stops[:] = edges[:-1].reshape(rows, -1) + 1, edges[1:].reshape(rows, -1)
    if _RETURN in text:
        stops[:, -1] -= data[stops[:, -1] - 1] == _RETURN
    # A trailing delimiter leaves empty cells past the width, but a run of spaces is one delimiter.
    has_run = delimiter == " " and (starts == stops)[:, :width].any()
    if has_run or (starts != stops)[:, width:].any():
        raise IrregularFile
    if _QUOTE in text:
        quoted = data.take(starts) == _QUOTE
        starts += quoted
        stops -= quoted
    return data, bounds


def _strings(data: Bytes, bounds: Ints32, wanted: Flags | bool = True) -> pa.StringArray:
    """Views cells as an Arrow array. The gaps between them, and unwanted cells, are nulls."""
    valid = np.zeros(len(bounds), bool)
    valid[::2] = wanted
    buffers = bounds, data, np.packbits(valid, bitorder="little")
    return pa.StringArray.from_buffers(len(bounds) - 1, *map(pa.py_buffer, buffers))


def _parse_numbers(data: Bytes, bounds: Ints32, plan: ParsePlan) -> Floats:
    """Parses the cells as `numerals.parse_cell` would."""
    first, last = data.take(bounds[::2]), data.take(bounds[1::2] - 1)
    if ((first == _SPACE) | (last == _SPACE)).any():
        _, offsets, trimmed = pc.ascii_trim(_strings(data, bounds), " ").buffers()
        bounds = np.frombuffer(offsets, np.int32, len(bounds))
        data = np.frombuffer(trimmed.to_pybytes() + b"\n", np.uint8)
        first, last = data.take(bounds[::2]), data.take(bounds[1::2] - 1)
    pointed = data
    if plan.decimal != ".":
        marks = bytes.maketrans(b".,", b"_." if plan.decimal else b"__")
        pointed = np.frombuffer(data.tobytes().translate(marks), np.uint8)
    sizes = bounds[1::2] - bounds[::2]
    plain = (sizes > 0) & (last - ord("0") < 10)
    try:
        parsed = _strings(pointed, bounds, plain).cast(pa.float64())
    except pa.ArrowInvalid:
        pattern = f"^{numerals.PLAIN.pattern}$"
        matches = pc.match_substring_regex(_strings(pointed, bounds), pattern)
        plain = matches.drop_null().to_numpy(zero_copy_only=False)
        parsed = _strings(pointed, bounds, plain).cast(pa.float64())
    numbers = np.frombuffer(parsed.buffers()[1], np.float64, len(parsed))[::2]
    # Left for Python are blanks, words, and whole numbers that may be codes such as 007.
    code = (sizes > 15) | ((sizes > 1) & ((first == ord("0")) | (first == ord("+"))))
    if (others := ~plain | (code & (numbers == np.rint(numbers)))).any():
        encoded = _strings(data, bounds, others).drop_null().dictionary_encode()
        distinct = encoded.dictionary.to_pylist()
        values = [numerals.parse_cell(cell, plan.decimal, plan.blanks) for cell in distinct]
        numbers[others] = np.array(values)[encoded.indices.to_numpy()]
    return numbers


def _check_rows(matrix: Matrix, layout: Layout, plan: ParsePlan) -> None:
    """Refuses a row with no number but the header's: a note, an empty row or the header again."""
    suspects: np.ndarray | None = None
    for column, numbers in zip(plan.numbers, matrix.T, strict=True):
        name = numerals.parse(layout.header[column] if layout.header else "", plan.decimal or ".")
        values = numbers if suspects is None else numbers[suspects]
        unlike_data = np.flatnonzero(~np.isfinite(values) | (values == name))
        if not len(suspects := unlike_data if suspects is None else suspects[unlike_data]):
            return
    if plan.numbers:
        raise IrregularFile
