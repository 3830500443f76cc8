"""Finds how a text file is written: its delimiter and its decimal mark."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from nearkin.errors import InvalidInput
from nearkin.messages import quote
from nearkin.readers.options import FileOptions
from nearkin.readers.rows import Row, count_filled, count_numbers_and_text, usual_width
from nearkin.tables import numerals
from nearkin.tables.numerals import Decimal, is_number

DELIMITERS = "\t;|,"  # the rarer in ordinary text, the earlier
ONE_COLUMN = "\x1f"  # a delimiter that does not occur

_FOREIGN_DELIMITER = re.compile(f"[{DELIMITERS}]")
_PADDED_FRACTION = re.compile(r"-?\d+,0\d+")


def find_delimiter(readings: Mapping[str, list[Row]], options: FileOptions) -> str:
    """Chooses the delimiter, given the file's first rows as each candidate splits them."""
    scores = {mark: _score(rows, mark) for mark, rows in readings.items() if mark != ONE_COLUMN}
    best = max(scores, key=scores.__getitem__, default=ONE_COLUMN)
    if scores.get(best, -math.inf) == -math.inf:
        return ONE_COLUMN
    # "1,5" and "1 500" are one number or two.
    lines = [row.cells[0].strip() for row in readings[ONE_COLUMN] if count_filled(row.cells)]
    if best not in ", " or not lines[1:] or not all(map(is_number, lines[1:])):
        return best
    if options.decimal or not all(best in line for line in lines[1:]):
        return best if best in lines[0] and not is_number(lines[0]) else ONE_COLUMN
    if best not in lines[0]:
        raise InvalidInput(
            f"The header names one column, so {quote(lines[1])} could be one number or two. "
            "Send `decimal` (a comma or a point) for one, or `delimiter` for two.",
            code="ambiguous_file",
        )
    if is_number(lines[0]) and (padded := next(filter(_PADDED_FRACTION.fullmatch, lines), None)):
        raise InvalidInput(
            f"{quote(padded)} could be one number or two. Send `decimal`: a comma for one, or "
            "`delimiter`: a comma for two.",
            code="ambiguous_file",
        )
    return best


def _score(rows: list[Row], delimiter: str) -> float:
    """Rates a reading: high for rows of one width, with numbers and no other delimiter."""
    table = [row.cells for row in rows if count_filled(row.cells)]
    width = usual_width(table)
    regular = [cells for cells in table if len(cells) == width]
    if width < 2:
        return -math.inf
    sample = [cell.strip() for cells in regular[-10:] for cell in cells[:100]]
    numbers = sum(map(is_number, sample))
    if delimiter == " " and 2 * numbers <= len(sample):
        return -math.inf
    if not numbers and 2 * len(regular) <= len(table):
        return -math.inf
    unsplit = sum(not is_number(cell) for cell in sample if _FOREIGN_DELIMITER.search(cell))
    return (numbers - unsplit) / len(regular[-10:]) + 2 * len(regular) / len(table)


def find_decimal(columns: Iterable[Sequence[str]], delimiter: str | None) -> Decimal | None:
    """Finds the decimal mark of these columns' numbers, or None if they have no mark at all."""
    votes: Counter[Decimal] = Counter()
    ambiguous = ""
    for cells in columns:
        numbers, texts = count_numbers_and_text([cell.strip() for cell in cells[:20]], range(20))
        if texts > 3 * numbers:
            continue
        marked = (cell.strip() for cell in cells if "." in cell or "," in cell)
        for cell in marked:
            point, comma = (not math.isnan(numerals.parse(cell, mark)) for mark in (".", ","))
            if point != comma:
                votes["." if point else ","] += 1
                break
            ambiguous = ambiguous or (cell if point else "")
    if votes:
        return "," if votes[","] > votes["."] else "."
    if ambiguous and (
        delimiter == ";" or ("," in ambiguous and delimiter not in (",", ONE_COLUMN))
    ):
        raise InvalidInput(
            f"In {quote(ambiguous)}, the mark could set off thousands or decimals, and no other "
            "number tells. Send `decimal`: a point or a comma.",
            code="ambiguous_file",
        )
    return "." if ambiguous else None
