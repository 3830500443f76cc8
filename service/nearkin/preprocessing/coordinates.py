"""Finds out which column is the latitude and which the longitude."""

from collections.abc import Mapping

import numpy as np

from nearkin.errors import InvalidInput
from nearkin.messages import quote
from nearkin.preprocessing.column_types import Survey
from nearkin.preprocessing.fields import ColumnType
from nearkin.tables.names import words_of


def typed_pair(types: Mapping[str, str]) -> list[str]:
    """Gives the latitude and the longitude, if these columns have just one of each."""
    north, east = ([n for n in types if types[n] == axis] for axis in ("latitude", "longitude"))
    return north + east if len(north) == len(east) == 1 else []


def coordinate_pair(survey: Survey, types: Mapping[str, ColumnType], ordered: bool) -> list[str]:
    """Gives the latitude and the longitude among these columns, or none if there are too many.

    Names decide first, and then values. If neither does, the latitude is the first of columns that
    the caller has `ordered`, and otherwise the caller is asked.
    """
    if pair := typed_pair(types):
        return pair
    endings = {name: words_of(name)[-1:] if survey.table.header else [] for name in types}
    north, east = (
        [name for name in types if types[name] == axis]
        or [n for n in types if endings[n] == [letter]]
        for axis, letter in (("latitude", "y"), ("longitude", "x"))
    )
    if len(north) == len(east) == 1 and north != east:
        return north + east
    if len(columns := list(types)) != 2:
        return []
    if len(north) + len(east) == 1:
        return columns if columns[0] in north or columns[1] in east else columns[::-1]
    values = [survey.filled(name).numbers for name in columns]
    first, second = (v is not None and np.abs(v).max(initial=0) > 90 for v in values)
    if ordered or second:
        return columns
    if first:
        return columns[::-1]
    raise InvalidInput(
        f"Either of {quote(columns[0])} and {quote(columns[1])} could be the latitude. Send both "
        "in `features` with the latitude first, or name it in `column_types`.",
        code="coordinates_unclear",
    )


def metric_needed(pair: list[str]) -> InvalidInput:
    """Makes the error for a table of places, when the request names no metric."""
    return InvalidInput(
        f"{quote(pair[0])} and {quote(pair[1])} look like coordinates, so send `metric`: haversine "
        "measures metres on the globe, and euclidean takes degrees as plain numbers.",
        code="metric_needed",
    )
