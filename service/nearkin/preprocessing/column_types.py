"""Infers each column's type from its name and from a sample of its values."""

import re
from collections.abc import Mapping
from itertools import groupby

import numpy as np

from nearkin.arrays import Floats, Ints
from nearkin.base.sampling import random_sample
from nearkin.errors import InvalidInput
from nearkin.lazy import lazy
from nearkin.messages import quote
from nearkin.preprocessing.dates import could_be_dates
from nearkin.preprocessing.encoders import BLANK, count_values, days_of
from nearkin.preprocessing.fields import ColumnType
from nearkin.tables import numerals
from nearkin.tables.column import Column
from nearkin.tables.names import is_identifier_name, words_of
from nearkin.tables.table import Table

SAMPLE_ROWS = 10_000

_DIGIT = re.compile("[0-9]")
_COMPONENT = re.compile(r"(.*)\[(\d+)\]", re.DOTALL)
_LONGEST_CATEGORY = 60  # characters on average; more is prose
# A name that ends in one of these holds codes, however few there are.
_CODE = re.compile(
    r"u?u?id|guid|identifier|code|(zip|post|postal|pin)(code|5)?|plz|fips|geoid|tract|sku|ssn|isbn"
    r"|ean|upc|iban|(tele)?phone|tel|mobile|fax|serial"
)
_PHONES = {"phone", "telephone", "tel", "mobile", "fax"}  # short numbers under these are amounts
_LATITUDES, _LONGITUDES = {"lat", "latitude"}, {"lon", "lng", "longitude"}
_DATED = {"date", "datetime", "timestamp", "dob", "birthdate"}
_NUMBERED = {"number", "no", "nr", "num", "nbr", "key", "ref"}  # these may hold amounts too
_NUMBERED_THINGS = re.compile(
    r"account|acct|card|case|census|claim|client|contract|cust(omer)?|employee|flight|invoice|member"
    r"|order|part|patient|policy|product|reference|store|student|ticket|transaction|user"
)
# A name with one of these before its end, as `lines_of_code` and `has_id`, holds no codes.
_COUNTING = re.compile(r"of|n|num|count|total|days|avg|mean|sum|per|has|is|flag")
_NOT_IN_KEYS = re.compile(r"[\s:\[{]")  # prose, times of day and JSON are text
# An axis or a time can run 1, 2, 3 as a row counter does.
_AXES = re.compile(r"[xyztnk]|time|step|(sec|min|hour|day|week|month|year|age|period|epoch|size).*")


class Survey:
    """Looks at a table, or at a sample of one that has `n_rows` in all."""

    def __init__(self, table: Table, n_rows: int | None = None) -> None:
        self.table, self.n_rows = table, n_rows or len(table)

    @lazy
    def _rows(self) -> Ints | None:
        count = len(self.table)
        return random_sample(count, SAMPLE_ROWS) if count > SAMPLE_ROWS else None

    def filled(self, name: str) -> Column:
        """Gives a column's cells in the sampled rows, without the blank ones."""
        column = self.table.column(name, self._rows)
        return column.excerpt(np.flatnonzero(~column.blank()))

    @lazy
    def vectors(self) -> dict[str, int]:
        """Gives the width of each embedding, whose numbers are the columns `name[0]` and on."""
        matches = (_COMPONENT.fullmatch(name) for name in self.table.header or ())
        found = {}
        for stem, group in groupby(matches, lambda match: match[1] if match else ""):
            indices = [match[2] for match in group if match and match[0] in self.table.slots]
            if stem and len(indices) > 1 and indices == list(map(str, range(len(indices)))):
                found[stem] = len(indices)
        return found

    @lazy
    def names_latitude(self) -> bool:
        """Tells whether some column is named as a latitude is."""
        return any(not _LATITUDES.isdisjoint(words_of(name)) for name in self.table.names)

    @lazy
    def empty(self) -> set[str]:
        """Gives the columns that have no values at all."""
        table = self.table
        names = {
            name for name in table.texts.keys() - table.slots if table.texts[name].blank().all()
        }
        if not table.complete:
            counts = zip(table.slots, table.statistics.count, strict=True)
            names.update(name for name, count in counts if not count)
        return names


def id_column(table: Table, types: Mapping[str, ColumnType]) -> str | None:
    """Gives the first column that names the rows, as no phone or account number does."""
    ids = (name for name, type in types.items() if type == "id" and table.header)
    unnamed = table.names[0] if table.row_names else None
    return next((name for name in ids if is_identifier_name(name) or name == unnamed), None)


def infer_types(survey: Survey, stated: Mapping[str, ColumnType]) -> dict[str, ColumnType]:
    """Gives the type of each of the table's columns. Those that are `stated` overrule."""
    table = survey.table
    types: dict[str, ColumnType] = dict.fromkeys(table.names, "number")
    for name, width in survey.vectors.items():
        types.update(dict.fromkeys((f"{name}[{index}]" for index in range(width)), "vector"))
    for name in table.names if table.header else {table.names[0], *table.texts}:
        if types[name] == "number" and name not in survey.empty:
            types[name] = _infer(survey, name)
    for name, stated_type in stated.items():
        for column in table.expand([name], "column_types"):
            if stated_type == "vector" and types[column] != "vector":
                raise InvalidInput(
                    f"`column_types` calls {quote(name)} a vector, but its cells are not equally "
                    "long lists of numbers."
                )
            types[column] = stated_type
    return types


def _infer(survey: Survey, name: str) -> ColumnType:
    """Gives the type of one column that has values and is no part of an embedding."""
    table = survey.table
    if table.row_names and name == table.names[0]:
        return "id"
    words = words_of(name) if table.header else []
    if name in table.slots:
        return _of_numbers(survey, name, words)
    column = survey.filled(name)
    if column.kind == "boolean" or not len(column):
        return "category"
    counts = count_values(column)
    counts.pop(BLANK, None)
    if column.kind == "mixed" and not _names_codes(words) and _are_spoilt_numbers(counts):
        return "number"  # so that encoding it fails, and names the cell
    if any(map(_DIGIT.search, counts)) and _are_dates(column):
        return "date"
    if sum(map(len, counts)) > _LONGEST_CATEGORY * len(counts):
        return "text"
    if _repeat(len(counts), len(column)):
        return "category"
    is_key = len(counts) >= 0.9 * len(column) and not any(map(_NOT_IN_KEYS.search, counts))
    return "id" if is_key or _names_codes(words) else "text"


def _of_numbers(survey: Survey, name: str, words: list[str]) -> ColumnType:
    """Tells amounts from the codes, dates and coordinates that are written as numbers."""
    table = survey.table
    axis, is_code = _coordinate(words, survey), _names_codes(words)
    is_dated = not _DATED.isdisjoint(words) and words[-2:] != ["to", "date"]
    is_first = name == table.names[0] and table.has_own_units and len(table.names) > 2
    is_numbered = bool(words) and (words[-1] in _NUMBERED or "id" in words)
    is_index = bool(words) and is_identifier_name(name)
    # Most columns give no cause to look at their values, which keeps a wide table quick.
    if not any((axis, is_dated, is_code, is_first, is_numbered, is_index, name in table.texts)):
        return "number"
    column = survey.filled(name)
    values = column.numbers
    if values is None or not len(values):
        return "number"
    if axis:
        return axis if np.abs(values).max() <= (90 if axis == "latitude" else 360) else "number"
    if is_dated and could_be_dates(values):
        return "date"
    if (values % 1).any():
        return "number"
    distinct = len(np.unique(values if column.codes is None else column.codes))
    mostly_differ = distinct >= 0.9 * len(values)
    # Two digits, as in 01, are a month or an hour more often than a code.
    is_padded = column.has_codes and column.strings is not None and column.strings.sizes.max() > 2
    is_code = is_code and values.min() >= -1 and (words[-1] not in _PHONES or values.max() >= 1e6)
    if is_code or is_padded:
        return "category" if _repeat(distinct, len(values)) and not mostly_differ else "id"
    if mostly_differ and (is_index or (is_numbered and len(values) >= 20)):
        return "number" if any(map(_COUNTING.fullmatch, words[:-1])) else "id"
    if is_first and mostly_differ and not any(map(_AXES.fullmatch, words)):
        is_counter = _count_rows(values, distinct, survey.n_rows)
        return "id" if is_counter or (not table.header and _are_serials(values)) else "number"
    return "number"


def _are_dates(column: Column) -> bool:
    """Tells whether nine in ten of a hundred cells are dates, with the day first or second."""
    some = column.excerpt(slice(None, None, 1 + len(column) // 100))
    return bool(np.mean(np.isnan(days_of(some, True)) & np.isnan(days_of(some, False))) <= 0.1)


def _coordinate(words: list[str], survey: Survey) -> ColumnType | None:
    """Gives the axis that a name stands for. `how_long` is none, unless there is a latitude."""
    if not _LATITUDES.isdisjoint(words):
        return "latitude"
    if not _LONGITUDES.isdisjoint(words) or words == ["long"]:
        return "longitude"
    if words[-1:] == ["long"] and survey.names_latitude:
        return "longitude"
    return None


def _names_codes(words: list[str]) -> bool:
    """Tells whether a name is like `store_id`, `zip`, `census_block` or `Customer Number`."""
    if not words or any(map(_COUNTING.fullmatch, words[:-1])):
        return False
    if len(words) > 1 and words[-1] in {*_NUMBERED, "block"}:
        return bool(_NUMBERED_THINGS.fullmatch(words[-2]) or _CODE.fullmatch(words[-2]))
    if words[0] == "id":
        return not _COUNTING.fullmatch(words[-1])
    return bool(_CODE.fullmatch(words[-1]))


def _repeat(distinct: int, rows: int) -> bool:
    """Tells whether values come often enough for rows to be alike in them."""
    return distinct < rows and distinct <= max(rows / 2, 10)


def _count_rows(values: Floats, distinct: int, n_rows: int) -> bool:
    """Tells whether these values, or those of which they are a sample, number the rows."""
    margin = 1 + n_rows // 100
    spans = 0 <= values.min() <= margin and n_rows - margin <= values.max() <= n_rows
    return bool(n_rows >= 10 and distinct == len(values) and spans)


def _are_serials(values: Floats) -> bool:
    """Tells whether whole numbers were handed out in turn: long, mostly rising, and not round."""
    if len(values) < 50 or np.median(values) < 1e5:
        return False
    return bool(np.mean(np.diff(values) > 0) > 0.6 and np.mean(values % 10 == 0) < 0.25)


def _are_spoilt_numbers(counts: Mapping[str, int]) -> bool:
    """Tells amounts with a stray word or a unit from tickets ("PC 17599") and levels ("3+")."""
    strays = [v for v in counts if not (numerals.is_number(v) or numerals.is_blank(v))]
    cells, total = sum(counts[value] for value in strays), sum(counts.values())
    if len(strays) == len(counts):  # all have one unit
        return True
    # Few values, of which words are a fair part, are levels. "3+" is one sooner than "unknown" is.
    with_digits = [value for value in strays if any(map(str.isdigit, value))]
    if len(counts) <= 10 and cells >= 3 and cells >= (0.02 if with_digits else 0.25) * total:
        return False
    # Many different cells with letters are codes, and a few are slips.
    lettered = [value for value in strays if value[:1].isalpha() or value[-1:].isupper()]
    return len(lettered) < max(3, 0.1 * len(counts))
