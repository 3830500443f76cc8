"""Tells from a column's distinct strings what it holds: numbers, booleans, text or blanks."""

import re
import unicodedata
from collections.abc import Collection
from typing import Literal

import numpy as np

from nearkin.arrays import Flags, Floats, Ints, Ints32
from nearkin.tables import numerals
from nearkin.tables.string_pool import StringPool

# "mixed" is numbers with something else among them. It is an error only when used as numbers.
Kind = Literal["number", "text", "boolean", "mixed"]

_SAMPLE = 1000  # cells, from which a column is judged to be text
_MOST_BOOLEAN_SPELLINGS = 19
_WITH_UNIT = re.compile(r"[-+]?[0-9][0-9.,]*\s?([^\s0-9]{1,4})")


def classify(
    codes: Ints32,
    strings: list[str],
    decimal: numerals.Decimal = ".",
    blanks: Collection[str] | None = None,
) -> tuple[Kind, Floats | None]:
    """Gives a column's kind and, if every cell is a number or a blank, each row's number.

    `blanks` are in lower case, and take the place of the usual spellings.
    """
    spellings = numerals.BLANK_NUMBERS if blanks is None else blanks
    sampled = codes[:: 1 + len(codes) // _SAMPLE].tolist()
    sample = [strings[code].strip() for code in sampled if code >= 0]
    sample = [cell for cell in sample if cell.lower() not in spellings]
    if not _mostly_numbers(sample):
        return "mixed" if _share_a_unit(sample) else "text", None
    numbers = numerals.parse_plain(strings, decimal)
    blank = np.zeros(len(strings), dtype=bool)
    if numbers is None or blanks is not None:  # a declared blank may be a number
        strings = list(map(str.strip, strings))
        numbers = numerals.parse_all(strings, decimal)
        blank[:] = [cell.lower() in spellings for cell in strings]
    if (np.isnan(numbers) & ~blank).any():
        return "mixed" if any(map(numerals.is_number, strings)) else "text", None
    numbers[blank] = np.nan
    return "number", np.append(numbers, np.nan)[codes]


def tidied(strings: list[str]) -> list[str]:
    """Strips spaces and quotes, and spells alike the strings that differ only in Unicode form.

    Where it plainly has nothing to do, it gives back the very same list.
    """
    joined = "".join(strings)
    has_spaces = joined.split(maxsplit=1) != [joined]
    if "'" in joined or '"' in joined:
        strings = list(map(numerals.unwrap, strings))
    elif has_spaces and (bare := list(map(str.strip, strings))) != strings:
        strings = bare
    if unicodedata.is_normalized("NFC", joined):
        return strings
    first: dict[str, str] = {}
    return [first.setdefault(unicodedata.normalize("NFC", text), text) for text in strings]


def as_booleans(strings: list[str], blanks: Collection[str]) -> list[str] | None:
    """Spells each string as "true", "false" or "", or gives None unless they are booleans."""
    if len(strings) > _MOST_BOOLEAN_SPELLINGS:
        return None
    lowered = ["" if text.lower() in blanks else text.lower() for text in strings]
    return lowered if any(lowered) and set(lowered) <= {"true", "false", ""} else None


def spelling_matters(numbers: list[str], verbatim: bool) -> bool:
    """Tells whether floats would lose what tells these numbers apart, as 007 from 7.

    Of `verbatim` ones, only whole numbers are sure to be written back as they came.
    """
    if numerals.has_codes(numbers) or numerals.has_two_spellings(numbers):
        return True
    return verbatim and not all(text.removeprefix("-").isdecimal() for text in numbers)


def blank_codes(pool: StringPool, strings: list[str], blanks: Collection[str]) -> tuple[int, ...]:
    """Finds those of a pool's `strings` that spell a blank."""
    longest = max((len(blank.encode()) for blank in blanks), default=0)
    short = np.flatnonzero(pool.sizes <= longest).tolist()
    return tuple(code for code in short if strings[code].lower() in blanks)


def strays(strings: list[str], codes: Ints) -> Flags:
    """Marks the strings that are no numbers, under the decimal mark that suits more rows."""
    blank = np.array([text.lower() in numerals.BLANK_NUMBERS for text in strings])
    by_point = ~blank & np.isnan(numerals.parse_all(strings, "."))
    by_comma = ~blank & np.isnan(numerals.parse_all(strings, ","))
    found: Flags = by_comma if by_comma[codes].sum() < by_point[codes].sum() else by_point
    return found if found.any() else blank  # `na_values` has made a stray of a word such as NA


def _mostly_numbers(sample: list[str]) -> bool:
    """Tells whether most cells are numbers, or most distinct ones, as beside many "unknown"."""
    numeric = set(filter(numerals.is_number, set(sample)))
    by_cells = 2 * sum(cell in numeric for cell in sample) >= len(sample)
    return by_cells or 3 * len(numeric) > 2 * len(set(sample))


def _share_a_unit(sample: list[str]) -> bool:
    """Tells whether these are amounts such as "12 kg", which must not pass for text."""
    matches = [_WITH_UNIT.fullmatch(cell) for cell in set(sample)]
    units = {match and match[1] for match in matches}
    return len(matches) > 2 and len(units) == 1 and None not in units
