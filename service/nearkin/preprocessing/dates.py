"""Dates as people write them, to and from days since 1970. A time with no zone is taken as UTC."""

import calendar
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np

from nearkin.arrays import Floats
from nearkin.tables.string_pool import StringPool

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = timedelta(days=1)
_FIRST_DAY, _END_DAY = -719_162, 2_932_897  # 1 January of the years 1 and 10000
_SHEET_EPOCH = 25_569  # the serial number that spreadsheets give to 1 January 1970
# A month is the start of its name, so that "Octane 95" and "Market 12" are no dates.
_MONTHS = {
    name[:length].lower(): number
    for number, name in enumerate(calendar.month_name)
    for length in range(3, len(name) + 1)
}
_MONTH = r"(?P<name>[a-z]{3,9})\.?"
_DAY_NUMBER, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<year>\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = (
    r"(?:,?[ T](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:Z|UTC|GMT|(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_FORMS = [
    re.compile(_WEEKDAY + form + _TIME, re.IGNORECASE | re.ASCII)
    for form in (
        r"(?P<year>[12]\d{3})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<year>[12]\d{3})[-/](?P<month>\d\d)",
        rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<next>\d\d?)(?P=mark){_YEAR}",
        rf"(?:{_DAY_NUMBER}[- /])?{_MONTH}[- /,] ?{_YEAR}",
        rf"{_MONTH}[- ]{_DAY_NUMBER}[- ,] ?{_YEAR}",
    )
]
_FORMS.append(  # ISO 8601's basic form, as in 20240131T093000
    re.compile(
        r"(?P<year>[12]\d{3})(?P<month>\d\d)(?P<day>\d\d)"
        r"(?:t(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)?z?)?",
        re.ASCII,
    )
)
# Up to the year 2099: a sheet's serials, numbers like 20240131, and Unix times in s and in ms.
_LIKELY_NUMBERS = ((1e4, 73_050), (1.8e7, 2.1e7), (3.2e8, 4.1e9), (3.2e11, 4.1e12))
_PLAIN_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")


def parse_date(text: str, day_first: bool) -> float:
    """Gives the days that `text` spells, or NaN. `day_first` says how to read 01/02/2024."""
    if not (found := _fields(text)):
        return math.nan
    day, month = found.get("day") or 1, found.get("month") or _MONTHS.get(found.get("name", ""))
    if "first" in found:
        first, second = found["first"], found["next"]
        day, month = (first, second) if day_first else (second, first)
    if (year := int(found["year"])) < 100:
        year += 1900 if year > 68 else 2000  # as in POSIX
    hour = int(found.get("hour") or 0)
    if half := found.get("half"):
        hour = hour % 12 + 12 * (half == "pm")
    try:
        moment = datetime(
            year, int(month or 0), int(day), hour, int(found.get("minute") or 0), tzinfo=UTC
        )
    except ValueError:
        return math.nan
    seconds = float(found.get("second") or 0)
    if zone := found.get("zone"):
        seconds -= 3600 * int(zone) + 60 * int(zone[0] + (found.get("zone_minute") or "0"))
    return (moment - _EPOCH + timedelta(seconds=seconds)) / _DAY


def parse_dates(pool: StringPool, day_first: bool) -> Floats:
    """Parses each string of a pool. NumPy takes over where all are ISO dates of one length."""
    if len(sizes := pool.sizes) > 100 and are_plain_iso(pool):
        cells = pool.encoded.reshape(len(sizes), -1)[:, :-1]
        with suppress(ValueError):
            moments = cells.copy().view(f"S{sizes[0]}").ravel().astype("datetime64[us]")
            days: Floats = moments.astype(np.int64) / (_DAY / timedelta(microseconds=1))
            return days
    return np.array([parse_date(text, day_first) for text in pool.tolist()], np.float64)


def are_plain_iso(pool: StringPool) -> bool:
    """Tells whether the strings, of which there are some, look like ISO dates of one length."""
    if np.ptp(sizes := pool.sizes):
        return False
    cells = pool.encoded.reshape(len(sizes), -1)[:, :-1]
    return bool(
        _PLAIN_ISO.fullmatch(cells[0].tobytes().decode()) and (cells[:, 4] == ord("-")).all()
    )


def dates_of_numbers(numbers: Floats) -> Floats:
    """Reads numbers by their size: as a sheet's serial, as 20240131, or as Unix time in s or ms.

    One that falls outside the years 1 to 9999 gives NaN.
    """
    size = np.abs(numbers)
    days = np.select(
        [size < 1e6, size < 1e11], [numbers - _SHEET_EPOCH, numbers / 86_400], numbers / 864e5
    )
    days[(days < _FIRST_DAY) | (days >= _END_DAY)] = np.nan
    compact = (numbers > 1e7) & (numbers < 3e7)
    values, inverse = np.unique(numbers[compact].astype(np.int64), return_inverse=True)
    days[compact] = np.array([parse_date(str(value), False) for value in values.tolist()])[inverse]
    return days


def could_be_dates(numbers: Floats) -> bool:
    """Tells whether all these numbers are likely dates, in one way of `dates_of_numbers`."""
    low, high = numbers.min(), numbers.max()
    likely = any(first <= low and high <= last for first, last in _LIKELY_NUMBERS)
    return likely and not np.isnan(dates_of_numbers(numbers)).any()


def day_orders(texts: Iterable[str]) -> set[bool]:
    """Gives the values of `day_first` that these dates allow; just one if it changes nothing."""
    fields = [found for found in map(_fields, texts) if "first" in found]
    late_first = sum(int(found["first"]) > 12 for found in fields)
    late_next = sum(int(found["next"]) > 12 for found in fields)
    if late_first or late_next:
        return {late_first >= late_next}
    # Nobody writes the month first with dots.
    return {True} if all(found["mark"] == "." for found in fields) else {True, False}


def is_day_order_needed(text: str) -> bool:
    """Tells whether `day_first` changes how this date is read."""
    found = _fields(text)
    return "first" in found and int(found["first"]) != int(found["next"])


def days_named(text: str, start: float) -> int:
    """Counts the days of the day or month that begins at `start`. A moment has none."""
    if not (found := _fields(text)) or found.get("hour"):
        return 0
    if found.get("day") or "first" in found:
        return 1
    first = _EPOCH + start * _DAY
    return calendar.monthrange(first.year, first.month)[1]


def format_date(days: float, with_time: bool) -> str:
    """Writes days as an ISO 8601 date, to the nearest day or second."""
    seconds = np.datetime64(round(days * 86_400), "s")
    return str(seconds if with_time else np.datetime64(round(days), "D"))


def _fields(text: str) -> dict[str, str]:
    """Splits a date into the named groups of its form, or gives nothing if it has none."""
    text = text.strip().lower() if len(text) < 60 else ""
    for form in _FORMS:
        if match := form.fullmatch(text):
            found = match.groupdict("")
            return found if "name" not in found or found["name"] in _MONTHS else {}
    return {}
