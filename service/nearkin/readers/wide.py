"""The body of a large, regular text file of many columns.

With its words and blanks wiped out, a block of lines is a JSON list of numbers. JSON spells them
more strictly than `float` does and rounds alike, so whatever it accepts has been read rightly.
"""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import IO

import numpy as np

from nearkin.arrays import Floats, Ints
from nearkin.readers.cells import BYTES_A_STRING, Fetched, Order, parse_cells
from nearkin.readers.json_numbers import NumberParser
from nearkin.readers.layout import MAX_LINE, Layout
from nearkin.readers.regular import Irregular, body_lines, check_rows
from nearkin.readers.upload import Upload
from nearkin.runtime.memory import reserve
from nearkin.tables.numerals import Decimal
from nearkin.tables.string_pool import factorize

_BLOCK = 2**18  # bytes parsed at a time: they stay in the cache, and the GIL is soon let go
_MOST_ODD = 1000  # different cells of a block that are worth parsing one by one
_LONG = 1e15  # from here on, a whole number may be a key whose digits must be kept
_WELL_QUOTED = re.compile(r'(?:"(?:[^"\n]++|"")*+"\n|[^"\n]*+\n)*+')
_BREAK, _RETURN, _QUOTE = b'\n\r"'


def fetch_wide(upload: Upload, layout: Layout, delimiter: str, order: Order) -> Fetched:
    lines, parser = body_lines(upload, layout, order), NumberParser()
    row_bytes = 8 * len(order.numbers) + BYTES_A_STRING * len(order.texts)
    reserve(len(lines) * row_bytes, "Reading the file")
    matrix, cells, done = np.empty((len(lines), len(order.numbers))), [], 0
    number_places, text_places = np.array(order.numbers, int), np.array(order.texts, int)
    for block in _blocks(upload.rewound(), layout.first_line):
        grid = _Grid(block, delimiter, layout.width)
        if order.numbers:
            _fill(matrix[done : done + grid.rows].reshape(-1), grid, number_places, order, parser)
        words = grid.cells((layout.width * np.arange(grid.rows)[:, None] + text_places).ravel())
        reserve(2 * sum(map(len, words)), "Reading the file")
        cells += words
        done += grid.rows
    if done != len(lines):
        raise Irregular
    check_rows(columns := list(matrix.T), layout, order)
    reserve(matrix.nbytes, "Reading the file")  # for the table, which may need a copy
    texts = [cells[at :: len(order.texts)] for at in range(len(order.texts))]
    return Fetched(columns, texts, lines, matrix)


def _blocks(file: IO[bytes], first_line: int) -> Iterator[bytes]:
    """Runs of whole lines, without their last line breaks."""
    start = 0
    while file.read(len(BOM_UTF8)) == BOM_UTF8:
        start = file.tell()
    file.seek(start)
    for _ in range(first_line - 1):
        _with_plain_breaks(file.readline(MAX_LINE))
    while text := file.read(_BLOCK) + file.readline(MAX_LINE):
        if len(text) >= MAX_LINE or b"\0" in text:
            raise Irregular
        if filled := _with_plain_breaks(text).rstrip(b"\n"):
            yield filled


def _with_plain_breaks(text: bytes) -> bytes:
    if _RETURN not in text:
        return text
    view, plain = np.frombuffer(text, np.uint8), text.replace(b"\r", b"")
    if np.count_nonzero((view[:-1] == _RETURN) & (view[1:] == _BREAK)) != len(text) - len(plain):
        raise Irregular
    return plain


class _Grid:
    """The cells of a block, numbered row by row. Cell i lies between bounds i and i + 1."""

    def __init__(self, block: bytes, delimiter: str, width: int) -> None:
        self.text, self.delimiter, self.width = b"\n%b\n" % block, delimiter, width
        self.view = view = np.frombuffer(self.text, np.uint8)
        breaks = view == _BREAK
        self.rows = int(np.count_nonzero(breaks)) - 1
        bounds = np.flatnonzero(breaks | (view == ord(delimiter)))
        if _QUOTE in block:
            quotes = np.searchsorted(bounds, np.flatnonzero(view == _QUOTE))
            if len(quotes) % 2:
                raise Irregular
            bounds = np.delete(bounds, _ranges(quotes[::2], quotes[1::2]))
        if len(bounds) != 1 + self.rows * width or not breaks[bounds[::width]].all():
            raise Irregular
        steps = np.diff(bounds)
        has_run = delimiter == " " and steps.min() == 1  # of spaces, which counts as one
        if has_run or steps.max() > csv.field_size_limit():
            raise Irregular
        self.bounds = bounds

    def bytes_of(self, cells: Ints) -> Ints:
        """With the delimiter after each."""
        return _ranges(self.bounds[cells] + 1, self.bounds[cells + 1] + 1)

    def cells(self, cells: Ints) -> list[str]:
        if not len(cells):
            return []
        picked = self.view[self.bytes_of(cells)]
        picked[np.cumsum(self.bounds[cells + 1] - self.bounds[cells]) - 1] = _BREAK
        try:
            text = str(picked.data, "utf-8")
        except UnicodeError:
            raise Irregular from None
        words = text.split("\n")[:-1]
        if '"' not in text:
            return words
        if not _WELL_QUOTED.fullmatch(text):
            raise Irregular
        return [word[1:-1].replace('""', '"') if '"' in word else word for word in words]


def _fill(numbers: Floats, grid: _Grid, places: Ints, order: Order, parser: NumberParser) -> None:
    """With the cells of these columns, row by row."""
    # Blanks and words end in no digit, and JSON would read -0 as 0.
    before, last = grid.view[:-2], grid.view[1:-1]
    may_end = np.zeros(len(grid.view), bool)
    may_end[2:] = (last - ord("0") < 10) & ((last != ord("0")) | (before != ord("-")))
    plain = may_end.take(grid.bounds[1:]).reshape(-1, grid.width)
    plain[:, order.texts] = False
    known = plain.take(places, axis=1).ravel()
    if (parsed := parser.parse(_as_json(grid, np.flatnonzero(~plain), order.decimal))) is None:
        raise Irregular
    numbers[known] = parsed[:-1]
    odd = np.flatnonzero(~known | (np.abs(numbers) >= _LONG))
    rows, slots = np.divmod(odd, len(places))
    codes, words = factorize(grid.cells(rows * grid.width + places[slots]), "")
    if len(words) > _MOST_ODD:
        raise Irregular
    values = [parse_cells([word], order.decimal, order.blanks)[0] for word in words]
    numbers[odd] = np.append(values, np.nan)[codes]


def _as_json(grid: _Grid, wiped: Ints, decimal: Decimal | None) -> bytearray:
    """A list of all cells but the wiped ones, with a 0 after its last comma."""
    text, spaces = bytearray(grid.text), grid.bytes_of(wiped)
    np.frombuffer(text, np.uint8)[spaces] = ord(" ")
    if any(ord(mark) in text for mark in ".," if mark not in (decimal, grid.delimiter)):
        raise Irregular
    if decimal == ",":
        text = text.replace(b",", b".")
    text += b"0]"
    view = np.frombuffer(text, np.uint8)
    view[grid.bounds] = ord(",")
    view[spaces], view[0] = ord(" "), ord("[")
    return text


def _ranges(starts: Ints, stops: Ints) -> Ints:
    """Each `range(start, stop)`, one after another."""
    sizes = stops - starts
    return np.repeat(stops - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
