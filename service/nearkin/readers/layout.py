"""Where the table is in a file of rows: its delimiter, titles, header, footer and decimal mark.

A row is only ever left out when it cannot be data. All else that does not fit is an error.
"""

import itertools
import math
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nearkin.errors import InvalidInput, Unreadable
from nearkin.messages import counted, quote
from nearkin.readers.options import FileOptions
from nearkin.tables import numerals
from nearkin.tables.numerals import Decimal, is_blank, is_number
from nearkin.tables.table import check_width

DELIMITERS = "\t;|,"  # the rarer in ordinary text, the earlier
ONE_COLUMN = "\x1f"  # a delimiter that does not occur
HEAD_ROWS = 200  # what the layout is judged by
MAX_LINE = 2**22

_FOREIGN_DELIMITER = re.compile(f"[{DELIMITERS}]")
_NOTE = re.compile(
    r"(?i)#|```|\*|©|\(?\d+ (rows?|records?)\b|(source|notes?|generated|exported)\b.*[: ]"
)
_PADDED_FRACTION = re.compile(r"-?\d+,0\d+")
_USUAL_NAME = re.compile(r"(?i)(\w+[ _])?(id|name)|label|class|sample|country|region|date|time")
_UNIT = re.compile(r"-*|\[.*\]|\(\D.*\)")
_TOTAL = re.compile(r"(?i)(grand |overall )?(totals?|sum|summe|gesamt|totale|totaal):?")


class Row(NamedTuple):
    line: int  # from 1
    cells: list[str]


class Layout(NamedTuple):
    first_line: int  # of the body
    width: int
    header: list[str] | None
    numeric: frozenset[int]  # the columns that begin with numbers
    sample: list[tuple[str, ...]]  # each column's first cells


def find_delimiter(readings: Mapping[str, list[Row]], options: FileOptions) -> str:
    """The best of the file's first rows as read with each possible delimiter."""
    merits = {mark: _merit(rows, mark) for mark, rows in readings.items() if mark != ONE_COLUMN}
    best = max(merits, key=merits.__getitem__, default=ONE_COLUMN)
    if merits.get(best, -math.inf) == -math.inf:
        return ONE_COLUMN
    # "1,5" and "1 500" are one number or two.
    lines = [row.cells[0].strip() for row in readings[ONE_COLUMN] if _filled(row.cells)]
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


def _merit(rows: list[Row], delimiter: str) -> float:
    """High for rows of one width whose cells are numbers, and hold no other delimiter."""
    table = [row.cells for row in rows if _filled(row.cells)]
    width = _usual_width(table)
    regular = [cells for cells in table if len(cells) == width]
    if width < 2:
        return -math.inf
    sample = [cell.strip() for cells in regular[-10:] for cell in cells[:100]]
    numbers = sum(map(is_number, sample))
    if delimiter == " " and 2 * numbers <= len(sample):
        return -math.inf
    if not numbers and 2 * len(regular) <= len(table):
        return -math.inf
    spoilt = sum(not is_number(cell) for cell in sample if _FOREIGN_DELIMITER.search(cell))
    return (numbers - spoilt) / len(regular[-10:]) + 2 * len(regular) / len(table)


def find_layout(head: Sequence[Row], options: FileOptions) -> Layout:
    """From the first rows that `skip_rows` leaves."""
    rows = [Row(line, list(map(numerals.bare, cells))) for line, cells in head]
    rows = [row for row in rows if any(row.cells)]
    if not rows:
        raise InvalidInput("The file has no rows.", code="empty_table")
    width = _usual_width([row.cells for row in rows])
    check_width(width)
    full = [row.cells for row in rows if len(row.cells) == width]
    numeric = _numeric_columns(full[len(full) // 2 :][-10:])
    start = 0 if options.skip_rows is not None else _start(rows, width, numeric, options.header)
    top, below = rows[start], [row.cells for row in rows[start + 1 :]]
    if not (_is_header(top, below, numeric) if options.header is None else options.header):
        return Layout(top.line, width, None, numeric, _sample([top.cells, *below], width))
    header = [top.cells[0].removeprefix("# "), *top.cells[1:]]
    if len(header) == width + 1 and header[0] == "#":
        del header[0]  # as NumPy writes it
    if len(header) == width - 1 and _has_row_names(below):
        header.insert(0, "")  # as R writes it
    if len(below) > 1 and numeric and all(map(_UNIT.fullmatch, below[0])):
        top, below = rows[start + 1], below[1:]
    return Layout(top.line + 1, len(header), header, numeric, _sample(below, len(header)))


def _start(rows: list[Row], width: int, numeric: frozenset[int], header: bool | None) -> int:
    """The place of the header or, if there is none, of the first row of data."""
    used = max(_filled(row.cells) for row in rows if len(row.cells) == width)

    def is_wide(cells: list[str]) -> bool:
        return 2 * _filled(cells) > used or (not cells[0] and _filled(cells) == used - 1)

    def is_data(cells: list[str]) -> bool:
        numbers, words = _census(cells, numeric)
        return len(cells) >= used and numbers >= max(words, 1) and not _is_caption(cells)

    wide = [place for place, row in enumerate(rows) if is_wide(row.cells)]
    first = next((place for place in wide if is_data(rows[place].cells)), wide[0] + 1)
    headers = [
        place
        for place in range(first)
        if (place in wide or (place == first - 1 and _filled(rows[place].cells) > 1))
        and len(rows[place].cells) >= used - 1
        and (not numeric or _census(rows[place].cells, numeric)[1])
    ]
    if headers and (header is not False or not numeric):
        # Of equally full rows that touch, the first has the names and the next their units.
        def rank(place: int) -> tuple[bool, bool, int, int]:
            line, cells = rows[place]
            return not _is_caption(cells), len(cells) == width, 1 + _filled(cells[1:]), line - place

        return max(headers, key=rank)
    titles = itertools.takewhile(
        lambda row: _is_note(row.cells, width, numeric, True), rows[:first]
    )
    return min(len(list(titles)), len(rows) - 1)


def _is_header(top: Row, below: list[list[str]], numeric: frozenset[int]) -> bool:
    numbers, words = _census(top.cells, numeric)
    unique = all(cells[0] != top.cells[0] for cells in below)  # a name does not recur as a value
    if not numeric:
        return unique
    if not numbers or words > numbers:
        return words > 0
    if unique and _USUAL_NAME.fullmatch(top.cells[0]):
        return True
    return _is_numbered_header(top, below, numeric)


def _is_numbered_header(top: Row, below: list[list[str]], numeric: frozenset[int]) -> bool:
    """Names can be years, or the 0, 1, 2 of a data frame that has none."""

    def series(cells: list[str]) -> list[int] | None:
        names = [cell for place, cell in enumerate(cells) if place in numeric and is_number(cell)]
        if len(names) < 2 or not all(name.isdecimal() and len(name) < 9 for name in names):
            return None
        steps = set(np.diff(values := list(map(int, names))).tolist())
        return values if min(steps) > 0 and (len(steps) == 1 or _are_years(values)) else None

    if not (values := series(top.cells)) or not below:
        return False
    if _are_years(values):
        beneath = [cells[max(numeric)] for cells in below if len(cells) > max(numeric)]
        return not any(1800 <= numerals.parse(cell) <= 2200 for cell in beneath[:3])
    counts = values == list(range(len(values)))
    if counts and not top.cells[0]:
        return True
    if 2 * sum(series(cells) is not None for cells in below) >= len(below):
        return False
    fractions = all(any("." in cell or "," in cell for cell in cells) for cells in below)
    if len(below) < 5:  # too few to tell, as in a query
        if not (counts and fractions and len(values) > 2):
            return False
    elif len(values) < (4 if not counts else 2 if fractions else 3):
        return False
    elif counts and fractions:
        return True
    raise InvalidInput(
        f"Line {top.line} counts up from {values[0]} to {values[-1]}, so it could be the columns' "
        "names or a row of data. Send `header`: true or false.",
        code="ambiguous_file",
    )


def body_rows(rows: Iterable[Row], layout: Layout, options: FileOptions) -> Iterator[Row]:
    """The rows of data, each as wide as the table."""
    width, header = layout.width, layout.header
    held: deque[Row] = deque()  # the last rows so far, which may yet prove to be a footer
    notes = 0
    for row in rows:
        cells = row.cells
        if row.line < layout.first_line:
            continue
        ordinary = len(cells) == width > 1 and cells[0].strip() and cells[-1].strip()
        if not ordinary and _is_padding(cells, width):
            continue
        if header and width > 1 and cells[-1].strip() == header[-1] and _is_repeat(cells, header):
            continue
        held.append(row)
        apart = len(held) > 1 and (notes > 0 or row.line > held[-2].line + 1)
        notes = notes + 1 if not ordinary and _is_note(cells, width, layout.numeric, apart) else 0
        while len(held) > (options.skip_footer or 0) + notes + 1:
            yield _fitted(held.popleft(), width)
    footer = options.skip_footer
    if footer is None:
        footer = notes + (len(held) > notes and _is_total(held[-notes - 1], layout))
    for row in list(held)[: max(len(held) - footer, 0)]:
        yield _fitted(row, width)


def _is_padding(cells: list[str], width: int) -> bool:
    if not _filled(cells):
        return not (width == 1 and cells == [""])  # "" is how one column's blank is written
    if len(cells) < width:
        return cells[0].startswith("#")
    return cells[0].startswith("# ") and _filled(cells) == 1 < width


def _is_caption(cells: list[str]) -> bool:
    """Such as "# a comment" or "Year:, 2026"."""
    return cells[0].startswith("# ") or (cells[0].endswith(":") and _filled(cells) <= 2)


def _is_repeat(cells: list[str], header: list[str]) -> bool:
    """Files that were joined end to end repeat their header."""
    same = [numerals.bare(cell.removeprefix("\ufeff")) for cell in cells] == header
    return same and not all(is_number(name) or not name for name in header)


def _is_note(cells: list[str], width: int, numeric: frozenset[int], apart: bool) -> bool:
    """Whether this is a line of prose above or below the table."""
    place, text = next(((i, cell.strip()) for i, cell in enumerate(cells) if cell.strip()), (0, ""))
    short, alone = len(cells) < width, _filled(cells) == 1
    if is_blank(text) or is_number(text) or width == 1:
        return False
    if text.startswith("# ") or (_NOTE.match(text) and (short or alone)):
        return True
    if apart and short and not any(is_number(cell.strip()) for cell in cells):
        return True
    prose = text.count(" ") > 1
    return alone and (apart or prose if place in numeric else apart and prose and width > 2)


def _is_total(row: Row, layout: Layout) -> bool:
    place, label = next(((i, c.strip()) for i, c in enumerate(row.cells) if c.strip()), (0, ""))
    if not layout.numeric or not _TOTAL.fullmatch(label):
        return False
    if place not in layout.numeric:
        raise InvalidInput(
            f"The last row, on line {row.line}, is called {quote(label)}. Send `skip_footer`: 1 if "
            "it sums up the others, or 0 if it is a row like them.",
            code="ambiguous_file",
        )
    return True


def _fitted(row: Row, width: int) -> Row:
    cells = row.cells
    if len(cells) == width:
        return row
    if len(cells) > width and not _filled(cells[width:]):
        return Row(row.line, cells[:width])
    raise Unreadable(
        f"Line {row.line} has {counted(len(cells), 'cell')}, but the table has "
        f"{counted(width, 'column')}: {quote(cells[:8])}. Was the file cut short, or does a cell "
        "hold a delimiter without quotes? `delimiter`, `skip_rows` and `skip_footer` say where the "
        "table is.",
        code="ragged_file",
    )


def find_decimal(columns: Iterable[Sequence[str]], delimiter: str | None) -> Decimal | None:
    """The mark that the numbers of these columns use, or None if none of them has any."""
    votes: Counter[Decimal] = Counter()
    doubtful = ""
    for cells in columns:
        numbers, words = _census([cell.strip() for cell in cells[:20]], range(20))
        if words > 3 * numbers:
            continue
        marked = (cell.strip() for cell in cells if "." in cell or "," in cell)
        for cell in marked:
            point, comma = (not math.isnan(numerals.parse(cell, mark)) for mark in (".", ","))
            if point != comma:
                votes["." if point else ","] += 1
                break
            doubtful = doubtful or (cell if point else "")
    if votes:
        return "," if votes[","] > votes["."] else "."
    if doubtful and (delimiter == ";" or ("," in doubtful and delimiter not in (",", ONE_COLUMN))):
        raise InvalidInput(
            f"In {quote(doubtful)}, the mark could set off thousands or decimals, and no other "
            "number tells. Send `decimal`: a point or a comma.",
            code="ambiguous_file",
        )
    return "." if doubtful else None


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def _usual_width(rows: list[list[str]]) -> int:
    """Later rows count for more, as titles come first."""
    weights: defaultdict[int, float] = defaultdict(float)
    for place, cells in enumerate(rows):
        weights[len(cells)] += (1 + place / len(rows)) * min(len(cells), 3)
    return max(weights, key=weights.__getitem__, default=0)


def _sample(rows: list[list[str]], width: int) -> list[tuple[str, ...]]:
    full = [cells[:width] for cells in rows if len(cells) >= width]
    return list(zip(*full, strict=True)) or [()] * width


def _numeric_columns(rows: list[list[str]]) -> frozenset[int]:
    counts = (_census(list(cells), range(len(rows))) for cells in zip(*rows, strict=True))
    return frozenset(i for i, (numbers, words) in enumerate(counts) if numbers >= max(words, 1))


def _census(cells: list[str], places: Iterable[int]) -> tuple[int, int]:
    """How many of these cells are numbers, and how many are words."""
    filled = [cells[place] for place in places if place < len(cells) and not is_blank(cells[place])]
    numbers = sum(map(is_number, filled))
    return numbers, len(filled) - numbers


def _has_row_names(rows: list[list[str]]) -> bool:
    names = [cells[0] for cells in rows]
    counting = len(names) > 4 and names == [str(number + 1) for number in range(len(names))]
    named = len(set(names)) == len(names) and not any(map(is_number, names))
    return (counting or named) and any(cells[-1] for cells in rows)


def _are_years(values: list[int]) -> bool:
    return values[0] >= 1900 and values[-1] <= 2100
