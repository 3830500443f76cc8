"""Builds a table from JSON: rows, records, columns, GeoJSON and all of pandas' `to_json` forms."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from nearkin.arrays import Matrix
from nearkin.errors import InvalidInput
from nearkin.messages import counted, listing, quote
from nearkin.readers.embeddings import expand_embeddings
from nearkin.readers.geojson import is_feature, is_geojson, point_records
from nearkin.runtime.memory import reserve
from nearkin.tables.column import EXACT_INTEGERS, Column
from nearkin.tables.table import MAX_COLUMNS, Table, check_height, check_width, header_of_frame

_NUMBER_TYPES = {int, float}


def table_of_json(value: object) -> Table:
    """Builds a table from parsed JSON, in which a matrix of numbers may be an array already."""
    if isinstance(value, np.ndarray):
        return Table.of_array(value)
    if isinstance(value, dict):
        return _of_object(value)
    if not isinstance(value, list):
        raise InvalidInput(
            'A table is rows [[1, 2]], records [{"a": 1}], {"columns": [...], "data": [...]}, '
            "a dataset's id or a file."
        )
    if value and is_feature(value[0]):
        return table_of_json(point_records(value))
    return _of_records(value) if value and type(value[0]) is dict else _of_rows(value, None)


def _of_object(table: dict[str, Any]) -> Table:
    if is_geojson(table):
        return table_of_json(point_records([table] if is_feature(table) else table.get("features")))
    match table:
        case {"schema": {"fields": list()} as schema, "data": [dict(), *_] as records}:
            # pandas' table form, in which an index that has no name is called "index"
            return _of_records(records, "index" if schema.get("primaryKey") == ["index"] else None)
        case {"columns": _, "data": _}:
            return _of_split(table)
    members = list(table.values())
    if members and all(type(member) is dict for member in members):
        return _of_nested(table)
    if not members or not all(isinstance(member, list | np.ndarray) for member in members):
        return _of_split(table)
    if len(members) == 1 and len(members[0]) and type(members[0][0]) is dict:
        return table_of_json(members[0])  # records under one key
    for name, values in table.items():
        if len(values) != len(members[0]):
            raise InvalidInput(
                f"Column {quote(name)} has {counted(len(values), 'value')}, "
                f"but {quote(next(iter(table)))} has {len(members[0]):,}."
            )
    columns = [values if isinstance(values, list) else values.tolist() for values in members]
    return table_of_values(columns, header_of_frame(list(table)))


def _of_nested(table: dict[str, dict[str, Any]]) -> Table:
    """Reads pandas' `columns` form, {column: {row: value}}, or its `index` form, the transpose."""
    outer, inner = list(table), list(dict.fromkeys(chain.from_iterable(table.values())))
    _reserve_cells(len(outer) * len(inner), sum(map(len, table.values())))
    grid = [list(map(member.get, inner)) for member in table.values()]
    transpose = list(zip(*grid, strict=True))
    # A column holds one type, and rows are numbered more often than columns.
    clues = (
        (_are_uniform(grid, {int: float}), _are_uniform(transpose, {int: float})),
        (_are_row_numbers(inner), _are_row_numbers(outer)),
        (_are_uniform(grid, {}), _are_uniform(transpose, {})),
    )
    by_column = next((columns for columns, rows in clues if columns != rows), None)
    if by_column is None and inner:
        raise InvalidInput(
            f"The keys {listing(outer, 3)} could name the columns or the rows. Send records or "
            'the split form: in pandas, `to_json(orient="split")`.',
            code="ambiguous_file",
        )
    names, labels, columns = (outer, inner, grid) if by_column else (inner, outer, transpose)
    if _are_row_numbers(labels):
        return table_of_values(columns, header_of_frame(names))
    return table_of_values([labels, *columns], ["", *names])


def _are_uniform(groups: Sequence[Sequence[Any]], alike: dict[type, type]) -> bool:
    kinds = ({alike.get(kind, kind) for kind in set(map(type, group))} for group in groups)
    return all(len(found - {type(None)}) < 2 for found in kinds)


def _are_row_numbers(keys: list[str]) -> bool:
    years = all(len(key) == 4 and key.startswith(("19", "20")) for key in keys)
    return all(map(str.isdecimal, keys)) and not years


def _of_split(split: dict[str, Any]) -> Table:
    names, rows = split.get("columns"), split.get("data")
    if (
        split.keys() - {"columns", "data", "index", "index_names", "column_names"}
        or not isinstance(names, list)
        or not isinstance(rows, list | np.ndarray)
        or not set(map(type, names)) <= {str, int, float}
    ):
        raise InvalidInput(
            'A table that is an object is {"columns": [names], "data": [rows]}, or has a list '
            'for each column: {"a": [1, 2]}. A single record goes in a list.'
        )
    if len(rows) and isinstance(rows[0], list | np.ndarray) and len(rows[0]) != len(names):
        raise InvalidInput(
            f"`columns` has {counted(len(names), 'name')}, "
            f"but row 0 has {counted(len(rows[0]), 'value')}."
        )
    # A data frame with no names numbers its columns.
    header = None if names == list(range(len(names))) else list(map(str, names))
    return Table.of_array(rows, header) if isinstance(rows, np.ndarray) else _of_rows(rows, header)


def _of_records(records: list[Any], without: str | None = None) -> Table:
    if set(map(type, records)) != {dict}:
        row = next(row for row, record in enumerate(records) if type(record) is not dict)
        raise InvalidInput(f"Row 0 is a record, but row {row} is {quote(records[row])}.")
    names = [name for name in dict.fromkeys(chain.from_iterable(records)) if name != without]
    check_width(len(names))
    _reserve_cells(len(records) * len(names), sum(map(len, records)))
    return _of_rows([list(map(record.get, names)) for record in records], names)


def _of_rows(rows: list[Any], header: list[str] | None) -> Table:
    check_height(len(rows))
    width = len(rows[0]) if type(rows[0]) is list else -1
    for row, values in enumerate(rows):
        if type(values) is not list:
            raise InvalidInput(
                f"Row {row} is {quote(values)}, not a list. "
                "One row is [[1, 2]], and one column is [[1], [2]]."
            )
        if len(values) != width:
            raise InvalidInput(
                f"Row {row} has {counted(len(values), 'value')}, but row 0 has {width}."
            )
    types = set(map(type, chain.from_iterable(rows)))
    if types <= _NUMBER_TYPES and 0 < width <= MAX_COLUMNS:
        numbers = np.array(rows, dtype=np.float64)
        # Comparing in Python is quicker than NumPy for the one-row query.
        largest = max(map(abs, rows[0])) if len(rows) == 1 else np.abs(numbers).max()
        if largest < EXACT_INTEGERS:
            return Table(numbers) if header is None else Table.of_array(numbers, header)
    check_width(width)
    if header is None and types & {list, dict}:
        row = next(row for row, values in enumerate(rows) if {list, dict} & set(map(type, values)))
        raise InvalidInput(f"Row {row} is nested: {quote(rows[row])}. A row is a flat list.")
    return table_of_values(list(zip(*rows, strict=True)), header)


def table_of_values(columns: Sequence[Sequence[Any]], header: Sequence[str] | None) -> Table:
    """Builds a table from each column's JSON values. Lists of numbers are embeddings."""
    if header is None:
        return Table.of_columns([Column.of(values) for values in columns])
    names, expanded = expand_embeddings(
        (name, _converted(name, values)) for name, values in zip(header, columns, strict=True)
    )
    return Table.of_columns(expanded, names)


def _converted(name: str, values: Sequence[Any]) -> Column | Matrix:
    """Converts one column's values: to a matrix, if they are an embedding."""
    lists = [value for value in values if type(value) is list]
    first = next((value for value in lists if not _NUMBER_TYPES.isdisjoint(map(type, value))), None)
    # One odd length is a fault in an embedding. Lists of many lengths are none, and become text.
    if first is None or len(set(map(len, lists)) - {0}) > 2:
        return Column.of(values)
    check_width(len(first))
    _reserve_cells(len(values) * len(first), sum(map(len, lists)))
    numbers = np.full((len(values), len(first)), np.nan)
    for row, value in enumerate(values):
        if value is None:
            continue
        if (
            type(value) is not list
            or len(value) != len(first)
            or not set(map(type, value)) <= {int, float, type(None)}
        ):
            raise InvalidInput(
                f"Column {quote(name)} holds lists of {counted(len(first), 'number')}, "
                f"but row {row} is {quote(value)}."
            )
        numbers[row] = value
    return numbers


def _reserve_cells(cells: int, sent: int) -> None:
    """Reserves a table's cells. Those left out cost the caller nothing, so they are limited."""
    if cells > 50 * sent + 2**14:
        raise InvalidInput(
            f"The table has {cells:,} cells, of which only {sent:,} were sent. "
            "Do the records use the same names?"
        )
    reserve(24 * cells, "Reading the records")
