"""Blanks that the caller declares, such as -999 for a reading that is missing."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from nearkin.runtime.memory import reserve
from nearkin.tables import numerals
from nearkin.tables.column import Column
from nearkin.tables.table import Table, fold

NaValues = Mapping[str, tuple[str, ...]]  # by column name, with "*" for all columns


def with_blanks(table: Table, na_values: NaValues) -> Table:
    """Blanks the declared values in any table, and records them in its `na_values`.

    Text matches in any case, and a number however it is spelt. Names that the table lacks are
    passed over. Doing it again changes nothing.
    """
    if not na_values:
        return table
    reserve(16 * table.numbers.size, "Blanking `na_values`")
    by_name = blanks_by_column(na_values, table.names)
    columns = [
        _blanked(table.column(name), blanks or ())
        for name, blanks in zip(table.names, by_name, strict=True)
    ]
    recorded = {
        name: tuple(sorted({*table.na_values.get(name, ()), *na_values.get(name, ())}))
        for name in sorted({*table.na_values, *na_values})
    }
    return replace(
        Table.of_columns(columns, table.header, narrow=table.numbers.dtype == np.float32),
        row_names=table.row_names,
        lines=table.lines,
        from_text_file=table.from_text_file,
        na_values=recorded,
    )


def blanks_by_column(na_values: NaValues, names: Collection[str]) -> list[frozenset[str] | None]:
    """Gives each column's declared blanks in lower case, or None if none were declared for it.

    An embedding's name stands for all its columns.
    """
    declared: dict[str, set[str]] = {}
    for name, values in na_values.items():
        declared.setdefault(fold(name), set()).update(value.strip().lower() for value in values)
    shared = frozenset(declared.pop("*")) if "*" in declared else None
    if not declared:
        return [shared] * len(names)
    own = (declared.get(name, declared.get(name.rpartition("[")[0])) for name in map(fold, names))
    return [shared if values is None else frozenset(values).union(shared or ()) for values in own]


def _blanked(column: Column, blanks: Collection[str]) -> Column:
    """Blanks these values in a column, which becomes one of numbers if only those are left."""
    sentinels = _sentinels(blanks)
    numbers = column.numbers
    if numbers is not None and sentinels:
        numbers = np.where(np.isin(numbers, list(sentinels)), np.nan, numbers)
    if column.strings is None or column.codes is None or not blanks:
        return replace(column, numbers=numbers)
    reserve(100 * len(column) + 2 * column.strings.encoded.size, "Blanking `na_values`")
    strings = [
        text.strip('" ' if column.literal else " ").lower() for text in column.strings.tolist()
    ]
    absent = set(column.absent)
    absent.update(
        code
        for code, text in enumerate(strings)
        if text in blanks or (sentinels and _number(text) in sentinels)
    )
    blanked = replace(column, numbers=numbers, absent=tuple(sorted(absent)))
    if numbers is not None or blanked.absent == column.absent:
        return blanked
    rest = (text for code, text in enumerate(strings) if code not in absent)
    if column.kind == "mixed" or all(map(numerals.is_number, rest)):  # its kind may change
        emptied = replace(column, codes=np.where(blanked.blank(), -1, column.codes))
        return Column.of(emptied.tolist())
    return blanked


def _sentinels(blanks: Collection[str]) -> set[float]:
    """Gives the numbers among the blanks, and what a float32 file holds for those like -99.9."""
    exact = {number for number in map(_number, blanks) if not math.isnan(number)}
    rounded = [
        number
        for number in exact
        if (number % 1 or abs(number) > 1e15) and 1e-30 < abs(number) < 3.4028236e38
    ]
    return exact.union(np.array(rounded, np.float32).tolist())


def _number(text: str) -> float:
    return numerals.parse(text, ",") if math.isnan(number := numerals.parse(text)) else number
