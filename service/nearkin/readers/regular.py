"""What the readers of large text files share: they take each line for one row of data."""

import numpy as np

from nearkin.arrays import Floats
from nearkin.readers.cells import Order
from nearkin.readers.layout import Layout
from nearkin.readers.upload import Upload
from nearkin.tables import numerals


class Irregular(Exception):
    """Some line may be no plain row, so the file has to be read line by line."""


def body_lines(upload: Upload, layout: Layout, order: Order) -> range:
    lines = range(layout.first_line, _count_lines(upload) + 1)
    if len(order.texts) == layout.width:  # nothing would tell a row from a note
        raise Irregular
    if len(lines) * layout.width > upload.size:  # so many rows must not even be reserved
        raise Irregular
    return lines


def _count_lines(upload: Upload) -> int:
    """Up to the last that is not empty."""
    file, breaks, trailing = upload.rewound(), 0, 0
    while chunk := file.read(2**20):
        breaks += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
        filled = len(chunk.rstrip(b"\r\n"))
        trailing = chunk.count(b"\n", filled) + (0 if filled else trailing)
    return breaks - trailing + 1


def check_rows(columns: list[Floats], layout: Layout, order: Order) -> None:
    """A row with no number but the header's could be a note, an empty row or the header again."""
    rows = None
    for place, column in zip(order.numbers, columns, strict=True):
        name = numerals.parse(layout.header[place] if layout.header else "", order.decimal or ".")
        numbers = column if rows is None else column[rows]
        doubtful = ~np.isfinite(numbers) | (numbers == name)
        rows = np.flatnonzero(doubtful) if rows is None else rows[doubtful]
    if rows is not None and len(rows):
        raise Irregular
