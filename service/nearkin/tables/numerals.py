"""Numbers and blanks as people write them."""

import math
import re
from collections.abc import Sequence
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
_PLAIN = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_CODE = re.compile(r"\n *(?:0[0-9]+|[-+]?[0-9]{16,}|\+[0-9]{7,}) *\n")
_STRETCH = 2**12  # words searched at a time, as the first of them usually tell
_WRAPPED = re.compile(r"""'([^']*)'|="([^"]*)\"""")


def _dressed(decimal: str, grouper: str) -> re.Pattern[str]:
    mark = f"[{grouper}{_GROUPERS}]"
    grouped = rf"[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+{mark}[0-9]{{3}}"
    return re.compile(
        rf"(?P<open>\()?(?P<sign>{_SIGN}){_CURRENCY}(?P<inner_sign>{_SIGN})"
        rf"(?P<whole>{grouped}|[0-9]+|(?=[{decimal}][0-9]))(?:[{decimal}](?P<fraction>[0-9]*))?"
        rf"(?:[eE](?P<power>[-+]?[0-9]{{1,3}}))?{_CURRENCY}(?P<percent>[{_SPACES}]?%)?"
        r"(?(open)\)|(?P<last_sign>-?))"
    )


_DRESSED = {".": _dressed(".", ","), ",": _dressed(",", ".")}


def parse(word: str, decimal: Decimal = ".") -> float:
    """The number that `word` spells, with any grouping, currency or percent sign; else NaN."""
    if decimal == "." and _PLAIN.fullmatch(word):
        number = float(word)
    elif match := _DRESSED[decimal].fullmatch(word):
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


def parse_all(words: Sequence[str], decimal: Decimal = ".") -> Floats:
    if (numbers := parse_plain(words, decimal)) is not None:
        return numbers
    return np.array([parse(word, decimal) for word in words], dtype=np.float64)


def parse_plain(words: Sequence[str], decimal: Decimal | None) -> Floats | None:
    """Quickly, if all are numbers with no grouping or other signs."""
    allowed = f"0123456789eE+- {decimal or ''}".encode()
    if "".join(words[:9]).encode().translate(None, allowed):
        return None
    text = " ".join(words).encode()
    if text.translate(None, allowed):
        return None
    if text.translate(None, b"0123456789") == b" " * (len(words) - 1):
        whole = np.fromstring(text, np.int64, sep=" ")  # several times as quick as `float`
        if len(whole) == len(words) and whole.max(initial=0) < 2**53:
            return whole.astype(np.float64)
    try:
        plain = words if decimal != "," else [word.replace(",", ".") for word in words]
        numbers = np.fromiter(map(float, plain), np.float64, len(words))
    except ValueError:
        return None
    return numbers if np.isfinite(numbers).all() else None


def has_codes(words: Sequence[str]) -> bool:
    """Whether something is lost when these are kept as floats: 007, or a 19-digit key."""
    parts = (words[start : start + _STRETCH] for start in range(0, len(words), _STRETCH))
    return any(_CODE.search("\n".join(["", *part, ""])) for part in parts)


def is_number(word: str) -> bool:
    """With either decimal mark."""
    return not (math.isnan(parse(word, ".")) and math.isnan(parse(word, ",")))


def is_blank(word: str) -> bool:
    return word.lower() in BLANK_NUMBERS


def bare(cell: str) -> str:
    """Without outer spaces, single quotes, or the ="007" that keeps Excel from dropping zeros."""
    word = cell.strip()
    if word.endswith(("'", '"')) and (match := _WRAPPED.fullmatch(word)):
        return (match[1] or match[2] or "").strip()
    return word
