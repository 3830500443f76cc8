"""Numbers and blanks as people write them."""

import math
import re
from collections.abc import Collection, Sequence
from itertools import compress
from typing import Literal

import numpy as np

from nearkin.arrays import Floats

Decimal = Literal[".", ","]

# In lower case. "None" or "-" may well be a class, so those are blank only among numbers.
BLANK_WORDS = frozenset({"", "na", "n/a", "#n/a", "#na", "<na>", "nan", "null", "\\n", "?"})
BLANK_NUMBERS = BLANK_WORDS | {"none", "nil", "missing", "n.a.", "-nan", "#nv", ".", "-", "--"}
BLANK_NUMBERS |= {"\N{EN DASH}", "\N{EM DASH}"}

_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_GROUPERS = _SPACES + "'\N{RIGHT SINGLE QUOTATION MARK}"
_CURRENCY = rf"(?:[{_SPACES}]*(?:[A-Z]{{0,2}}\$|[€£¥₹₩₽])[{_SPACES}]*)?"
_SIGN = "[-+\N{MINUS SIGN}]?"
PLAIN = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_CODE = re.compile(r"\n *(?:0[0-9]+|[-+]?[0-9]{16,}|\+[0-9]{7,}) *\n")
_TO_POINT = {".": {}, ",": str.maketrans(",.", "._"), None: str.maketrans(".", "_")}
_PADDED = re.compile(r"[.,][0-9]*[1-9]0+ *$", re.MULTILINE)
_BATCH = 2**12  # cells searched at a time, as the first of them usually tell
_WRAPPED = re.compile(r"""'([^']*)'|="([^"]*)\"""")


def _formatted(decimal: str, grouper: str) -> re.Pattern[str]:
    mark = f"[{grouper}{_GROUPERS}]"
    grouped = rf"[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+{mark}[0-9]{{3}}"
    return re.compile(
        rf"(?P<open>\()?(?P<sign>{_SIGN}){_CURRENCY}(?P<inner_sign>{_SIGN})"
        rf"(?P<whole>{grouped}|[0-9]+|(?=[{decimal}][0-9]))(?:[{decimal}](?P<fraction>[0-9]*))?"
        rf"(?:[eE](?P<power>[-+]?[0-9]{{1,3}}))?{_CURRENCY}(?P<percent>[{_SPACES}]?%)?"
        r"(?(open)\)|(?P<last_sign>-?))"
    )


_FORMATTED = {".": _formatted(".", ","), ",": _formatted(",", ".")}


def parse(cell: str, decimal: Decimal = ".") -> float:
    """Parses a number with any grouping, currency or percent sign, and gives NaN for all else."""
    if decimal == "." and PLAIN.fullmatch(cell):
        number = float(cell)
    elif match := _FORMATTED[decimal].fullmatch(cell):
        signs = "".join(filter(None, match.group("open", "sign", "inner_sign", "last_sign")))
        if len(signs) > 1:
            return math.nan
        power = int(match["power"] or 0) - (2 if match["percent"] else 0)
        whole = "".join(filter(str.isdigit, match["whole"]))
        number = float(f"0{whole}.{match['fraction'] or 0}e{power}")
        number = number if signs in ("", "+") else -number
    else:
        return math.nan
    return number if math.isfinite(number) else math.nan


def parse_all(cells: Sequence[str], decimal: Decimal = ".") -> Floats:
    """Parses each cell as `parse` does."""
    if (numbers := parse_plain(cells, decimal)) is not None:
        return numbers
    return np.array([parse(cell, decimal) for cell in cells], dtype=np.float64)


def parse_plain(cells: Sequence[str], decimal: Decimal | None) -> Floats | None:
    """Parses cells quickly, or gives None unless all are numbers with no grouping or symbols."""
    allowed = f"0123456789eE+- {decimal or ''}".encode()
    if "".join(cells[:9]).encode().translate(None, allowed):
        return None
    text = " ".join(cells).encode()
    if text.translate(None, allowed):
        return None
    if text.translate(None, b"0123456789") == b" " * (len(cells) - 1):
        whole = np.fromstring(text, np.int64, sep=" ")  # several times as quick as `float`
        if len(whole) == len(cells) and whole.max(initial=0) < 2**53:
            return whole.astype(np.float64)
    try:
        plain = cells if decimal != "," else [cell.replace(",", ".") for cell in cells]
        numbers = np.fromiter(map(float, plain), np.float64, len(cells))
    except ValueError:
        return None
    return numbers if np.isfinite(numbers).all() else None


def parse_cell(cell: str, decimal: Decimal | None, blanks: Collection[str]) -> float:
    """Parses a plain number. A blank gives NaN, and all else infinity, a code such as 007 too."""
    if cell.strip().lower() in blanks:
        return math.nan
    text = cell.strip(" ").translate(_TO_POINT[decimal])
    return float(text) if PLAIN.fullmatch(text) and not _CODE.match(f"\n{cell}\n") else math.inf


def parse_cells(cells: Sequence[str], decimal: Decimal | None, blanks: Collection[str]) -> Floats:
    """Parses each cell as `parse_cell` does, all at once where it can."""
    numbers, filled = parse_plain(cells, decimal), None
    if numbers is None:
        filled = [cell.strip().lower() not in blanks for cell in cells]
        numbers = parse_plain(list(compress(cells, filled)), decimal)
    if numbers is None or has_codes(cells):
        return np.array([parse_cell(cell, decimal, blanks) for cell in cells])
    if filled is None:
        return numbers
    with_blanks = np.full(len(cells), math.nan)
    with_blanks[filled] = numbers
    return with_blanks


def has_codes(cells: Sequence[str]) -> bool:
    """Tells whether floats would lose some of these cells, such as 007 or a 19-digit key."""
    parts = (cells[start : start + _BATCH] for start in range(0, len(cells), _BATCH))
    return any(_CODE.search("\n".join(["", *part, ""])) for part in parts)


def has_padding(cells: Sequence[str]) -> bool:
    """Tells whether some cell has a fraction that ends in a needless zero, as 250.10 does."""
    return bool(_PADDED.search("\n".join(cells)))


def has_two_spellings(distinct: Sequence[str]) -> bool:
    """Tells whether two of these distinct cells differ only as 250.1 and 250.10 do."""
    if not has_padding(distinct):
        return False
    return len({c.rstrip("0") if _PADDED.search(c) else c for c in distinct}) < len(distinct)


def is_number(cell: str) -> bool:
    """Tells whether a cell is a number with either decimal mark."""
    return not (math.isnan(parse(cell, ".")) and math.isnan(parse(cell, ",")))


def is_blank(cell: str) -> bool:
    """Tells whether a cell among numbers is one of the usual spellings of a blank."""
    return cell.lower() in BLANK_NUMBERS


def unwrap(cell: str) -> str:
    """Strips outer spaces, single quotes, and the ="007" that makes Excel keep zeros."""
    cell = cell.strip()
    if cell.endswith(("'", '"')) and (match := _WRAPPED.fullmatch(cell)):
        return (match[1] or match[2] or "").strip()
    return cell
