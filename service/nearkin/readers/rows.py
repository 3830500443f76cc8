"""A row of text cells, and the measures by which the rows of a file are told apart."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nearkin.readers.embeddings import VECTOR
from nearkin.tables.numerals import is_blank, is_number

HEAD_ROWS = 200  # how many rows the layout is judged by
MAX_LINE = 2**22  # characters

_NOTE = re.compile(
    r"(?i)#|```|\*|©|\(?\d+ (rows?|records?)\b|(source|notes?|generated|exported)\b.*[: ]"
)


class Row(NamedTuple):
    """Holds the cells of one row, and the line, counted from 1, on which it begins."""

    line: int
    cells: list[str]


def is_numeric(cell: str) -> bool:
    """Tells whether a cell is a number or a list of numbers."""
    return bool(VECTOR.fullmatch(cell)) if cell.startswith("[") else is_number(cell)


def count_filled(cells: Sequence[str]) -> int:
    """Counts the cells that hold more than spaces."""
    return sum(map(bool, map(str.strip, cells)))


def first_filled(cells: Sequence[str]) -> tuple[int, str]:
    """Gives the index and the text of the first cell that holds more than spaces."""
    return next(((i, cell.strip()) for i, cell in enumerate(cells) if cell.strip()), (0, ""))


def count_numbers_and_text(cells: Sequence[str], columns: Iterable[int]) -> tuple[int, int]:
    """Counts the numbers, and the other cells that are not blank, in these columns."""
    filled = [cells[i] for i in columns if i < len(cells) and not is_blank(cells[i])]
    numbers = sum(map(is_numeric, filled))
    return numbers, len(filled) - numbers


def usual_width(rows: list[list[str]]) -> int:
    """Gives the commonest number of cells. Later rows count for more, as titles come first."""
    weights: defaultdict[int, float] = defaultdict(float)
    for index, cells in enumerate(rows):
        weights[len(cells)] += (1 + index / len(rows)) * min(len(cells), 3)
    return max(weights, key=weights.__getitem__, default=0)


def is_note(cells: list[str], width: int, numeric: frozenset[int], apart: bool) -> bool:
    """Tells whether a row is prose above or below the table. `apart`: a gap sets it off."""
    column, text = first_filled(cells)
    short, alone = len(cells) < width, count_filled(cells) == 1
    if is_blank(text) or is_numeric(text) or width == 1:
        return False
    if text.startswith("# ") or (_NOTE.match(text) and (short or alone)):
        return True
    if apart and short and not any(is_number(cell.strip()) for cell in cells):
        return True
    prose = text.count(" ") > 1
    return alone and (apart or prose if column in numeric else apart and prose and width > 2)


def is_caption(cells: list[str]) -> bool:
    """Tells whether a row is like "# a comment" or "Year:, 2026"."""
    return cells[0].startswith("# ") or (cells[0].endswith(":") and count_filled(cells) <= 2)
