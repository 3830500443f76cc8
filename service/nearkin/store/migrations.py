"""How the records of earlier format versions become today's.

A migration is a function that takes an old record's fields, by their stored names and with their
types, and gives today's record. A class whose fields never changed needs none.
"""

from collections.abc import Callable
from typing import Any

from nearkin.arrays import Floats, Ints32
from nearkin.tables.column import Column, Kind
from nearkin.tables.string_pool import StringPool


def _column(
    kind: Kind,
    numbers: Floats | None,
    codes: Ints32 | None,
    words: StringPool | None,
    literal: bool,
    absent: tuple[int, ...],
) -> Column:
    return Column(kind, numbers, codes, words, literal, absent)


# For each earlier format version, the migration of each class.
MIGRATIONS: dict[int, dict[type, Callable[..., Any]]] = {1: {Column: _column}}
