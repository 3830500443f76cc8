"""Writes figures as a person would round them."""

import calendar
import math
from collections.abc import Sequence

import numpy as np

from nearkin.preprocessing.dates import format_date


def amount(value: float, spread: float = 0.0, *, is_year: bool = False) -> str:
    """Rounds to two digits, or three from 100 on, and to more if the column's `spread` is narrow.

    Digits that are nothing beside the spread are left off.
    """
    if not math.isfinite(value):
        return ""
    size = abs(value)
    place = _place(size) - (2 if size >= 100 else 1) if size else 0
    if 0 < spread < math.inf:
        place = max(min(place, _place(spread / 4)), min(_place(spread / 1000), 0))
    value = round(value, -place) or 0.0  # never -0
    if value and not 1e-6 <= abs(value) < 1e15:
        return f"{value:.{max(_place(abs(value)) - place, 0) + 1}g}"
    text = f"{value:{'' if is_year else ','}.{max(-place, 0)}f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def percentage(share: float) -> str:
    """Writes a share in whole percent, or tenths below 1%. Only all is 100%, and only none 0%."""
    if not math.isfinite(share):
        return ""
    if 1e-9 < share < 0.0005 or 0.995 <= share < 1 - 1e-9:
        return "under 0.1%" if share < 0.5 else "over 99%"
    return f"{share:.1%}" if 1e-9 < share < 0.0095 else f"{abs(share):.0%}"


def date(days: float, spread: float) -> str:
    """Writes days since 1970 to the year, month, day or minute, as suits their `spread`."""
    if not math.isfinite(days):
        return ""
    moment = format_date(days, with_time=spread < 2)
    day, _, time = moment.partition("T")
    year, month, number = day.rsplit("-", 2)
    parts = [str(int(number)), calendar.month_abbr[int(month)], year]
    if spread < 2:
        return f"{' '.join(parts)} {time[:5]}"
    return " ".join(parts[int(np.searchsorted([90, 1500], spread)) :])


def length(metres: float) -> str:
    """Writes a distance on the ground."""
    return f"{amount(metres / 1000)} km" if metres >= 995 else f"{amount(metres)} m"


def position(latitude: float, longitude: float, radius: float) -> str:
    """Writes a place to as many decimals as tell apart places that are `radius` metres wide."""
    decimals = min(max(5 - _place(radius or 1), 1), 5)
    north = f"{abs(latitude):.{decimals}f}°{'S' if latitude < 0 else 'N'}"
    return f"{north} {abs(longitude):.{decimals}f}°{'W' if longitude < 0 else 'E'}"


def joined(phrases: Sequence[str]) -> str:
    """Joins phrases as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def _place(size: float) -> int:
    """Gives the power of ten of a positive number's first digit."""
    return math.floor(math.log10(max(size, 1e-300)))
