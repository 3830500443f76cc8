"""What becomes of blank cells: they are refused, their rows are dropped, or they are filled in."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from nearkin.arrays import AnyMatrix, Flags, Floats, Ints, Matrix
from nearkin.errors import Fault, InvalidInput
from nearkin.messages import CountNote, Note, counted, quote
from nearkin.preprocessing.features import Features
from nearkin.preprocessing.fields import Missing
from nearkin.preprocessing.roles import Roles, as_called, role_columns
from nearkin.preprocessing.row_map import RowMap
from nearkin.runtime.memory import reserve
from nearkin.tables.column import Column
from nearkin.tables.table import Table

Blanks = Mapping[str, Flags]  # the blank rows of each column that has any

_CELLS_NAMED = 10


class Remaining(NamedTuple):
    """The encoded rows that are not dropped. Their blanks have yet to be filled in."""

    rows: AnyMatrix
    blanks: Blanks
    row_map: RowMap
    roles: dict[str, Column]
    notes: list[Note]


def missing_for(table: Table, missing: Missing) -> Missing:
    """Gives what `missing` means for this table: a bare array's blanks are not guessed at."""
    return "error" if missing == "auto" and not table.has_own_units else missing


def encode_remaining(
    features: Features, table: Table, found: Sequence[str], roles: Roles, missing: Missing
) -> Remaining:
    """Encodes the table's `found` columns, and drops or refuses the rows that cannot be filled."""
    rows, blanks, notes = features.encode(table, found)
    columns = role_columns(table, roles)
    if not (blanks or columns):
        return Remaining(rows, blanks, RowMap(len(table)), columns, notes)
    unfilled: Blanks = blanks if missing in ("error", "drop") else {}
    if missing == "auto":
        unfilled = _unfillable(features, blanks, table)
    row_map, note = keep_rows(len(table), unfilled, as_called(columns, roles), missing, table)
    if (kept := row_map.rows) is None:
        return Remaining(rows, blanks, row_map, columns, notes)
    reserve(rows.nbytes, "Dropping rows")
    columns = {role: column.take(kept) for role, column in columns.items()}
    left = blanks_among(blanks, kept)
    return Remaining(rows.take(kept, axis=0), left, row_map, columns, [*notes, note])


def blanks_among(blanks: Blanks, rows: Ints) -> Blanks:
    """Gives the blanks of these rows alone, without the columns that then have none."""
    return {name: among for name, flags in blanks.items() if (among := flags[rows]).any()}


def keep_rows(
    total: int, features: Blanks, roles: Mapping[str, Column], missing: Missing, table: Table | None
) -> tuple[RowMap, Note]:
    """Drops or refuses the rows with these blanks or a blank role, and counts them in a note."""
    in_roles = {role: flags for role, column in roles.items() if (flags := column.blank()).any()}
    if not (blanks := {**features, **in_roles}):
        return RowMap(total), ""
    if missing not in ("drop", "auto"):
        raise _refusal(blanks, table, fillable=not in_roles)
    kept = np.flatnonzero(~reduce(np.logical_or, blanks.values()))
    by_column = _counts(blanks) if missing == "auto" else ()
    note = CountNote("Left out", total - len(kept), "row", "with blank cells.", by_column)
    return RowMap(total, kept), note


def fill(rows: Matrix, blanks: Blanks, features: Features, values: Floats) -> None:
    """Writes each matrix column's value into its blank cells."""
    for name, flags in blanks.items():
        cells = np.flatnonzero(flags), (span := features.blocks[name].span)
        rows[cells] = np.where(np.isnan(rows[cells]), values[span], rows[cells])


def fill_notes(
    blanks: Blanks, features: Features, missing: Missing, sampled: bool, *, imputed: bool = False
) -> list[Note]:
    """Counts the blanks that are filled in. `sampled` says that the medians are a sample's."""
    if missing != "auto":
        source = "a sample of the" if sampled and missing == "median" else "the"
        how = f"with the {missing} of {source} training rows."
        count = sum(count for _, count in _counts(blanks))
        return [CountNote("Filled in", count, "blank value", how)] if count else []
    notes: list[Note] = []
    fill = "what the rest of the row predicts" if imputed else "the median of the training rows"
    for verb, how, categorical in (
        ("Filled in", f"with {fill}.", False),
        ("Counted", "as a category of their own.", True),
    ):
        own = [n for n in blanks if (features.blocks[n].encoder.type == "category") == categorical]
        if by_column := _counts({name: blanks[name] for name in own}):
            count = sum(count for _, count in by_column)
            notes.append(CountNote(verb, count, "blank value", how, by_column))
    return notes


def require_rows(count: int) -> None:
    """Refuses a later table, such as an update's, all of whose rows were dropped."""
    if not count:
        raise InvalidInput("Every row has a blank cell, so none is left.", code="missing_values")


def no_rows_left() -> InvalidInput:
    """Makes the error for a training table all of whose rows were dropped, with advice."""
    return InvalidInput(
        "Every row has a blank cell, so none is left. Leave out the emptiest columns with "
        "`exclude`, or send `missing`: mean or median.",
        code="missing_values",
    )


def _unfillable(features: Features, blanks: Blanks, table: Table) -> Blanks:
    """Gives the blanks that cost a row under `auto`: half a place, and a row with no features."""
    if in_vectors := {n: blanks[n] for n in blanks if features.blocks[n].encoder.type == "vector"}:
        raise _refusal(in_vectors, table, fillable=True)
    if features.coordinates:
        return blanks
    if len(blanks) < len(features.columns):
        return {}
    empty = reduce(np.logical_and, blanks.values())
    return dict.fromkeys(blanks, empty) if empty.any() else {}


def _counts(blanks: Blanks) -> tuple[tuple[str, int], ...]:
    return tuple((name, int(np.count_nonzero(flags))) for name, flags in blanks.items())


def _refusal(blanks: Blanks, table: Table | None, *, fillable: bool) -> InvalidInput:
    rows = np.flatnonzero(reduce(np.logical_or, blanks.values()))[:_CELLS_NAMED].tolist()
    cells = [(row, name) for row in rows for name in blanks if blanks[name][row]][:_CELLS_NAMED]
    where = {row: f"row {row}" if table is None else table.locate(row) for row in rows}
    named = "; ".join(f"{quote(name)} in {where[row]}" for row, name in cells)
    count = sum(count for _, count in _counts(blanks))
    return InvalidInput(
        f"Found {counted(count, 'blank cell')}: {named}{'; ...' if count > len(cells) else '.'} "
        "Send `missing`: drop leaves those rows out"
        + (", and mean or median fills them in." if fillable else "."),
        code="missing_values",
        faults=[Fault((row, name[:100]), f"blank in {where[row]}") for row, name in cells],
    )
