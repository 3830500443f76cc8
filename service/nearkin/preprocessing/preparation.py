"""From a table to the matrix that an algorithm sees, in the way that a fit has learnt."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import AnyMatrix, Floats, Ints, Matrix, widened
from nearkin.base.contract import Target, Task
from nearkin.errors import InvalidInput
from nearkin.lazy import lazy
from nearkin.messages import Note, counted, listing, quote
from nearkin.preprocessing.attributes import Attribute
from nearkin.preprocessing.encoders import NUMBER
from nearkin.preprocessing.features import Features, all_widened
from nearkin.preprocessing.fields import Missing, Scale
from nearkin.preprocessing.imputation import Imputer
from nearkin.preprocessing.missing import Blanks, encode_remaining, fill, fill_notes, missing_for
from nearkin.preprocessing.roles import Roles, role_columns, split_ids, to_target, to_weights
from nearkin.preprocessing.row_map import RowMap, restating
from nearkin.preprocessing.scaling import Scaling
from nearkin.preprocessing.splines import Splines
from nearkin.readers.json_forms import table_of_json
from nearkin.runtime.memory import reserve
from nearkin.tables.blanks import NaValues, with_blanks
from nearkin.tables.column import Column
from nearkin.tables.table import Table


@dataclass(frozen=True, eq=False)
class Preparation:
    """All that a fit has learnt about turning a table into a matrix."""

    features: Features
    scale: Scale  # never `auto`
    scaling: Scaling | None
    missing: Missing
    means: Floats  # these two have a value for each column of the matrix
    medians: Floats
    exact_medians: bool
    roles: Mapping[str, str]  # the training columns that `ids`, `target` and so on named
    weights: Mapping[str, float] = field(default_factory=dict)  # of the blocks where it is not 1
    shares: Floats | None = None  # each block's, of the typical distance
    na_values: NaValues = field(default_factory=dict)
    choices: Mapping[str, Any] = field(default_factory=dict)  # the request's fields about columns
    splines: Splines | None = None  # a learnt distance, which takes the place of the scaling
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    imputer: Imputer | None = None  # under `missing: auto`, it improves on the medians

    @property
    def id_name(self) -> str:
        """Gives the heading of the ids in a CSV reply."""
        return self.roles.get("ids", "id")

    @property
    def params(self) -> dict[str, Any]:
        """Gives the fields with which a fit would learn this preparation again."""
        return {**self.choices, "scale": self.scale, "missing": self.missing}

    def describe(self) -> dict[str, Any]:
        """Gives the fields of a reply that say which columns count, and how much."""
        assert self.shares is not None
        encoders, weights = self.features.encoders, self.weights
        shares = zip(self.features.columns, self.shares.round(4).tolist(), strict=True)
        columns = {
            name: {
                "type": encoders.get(name, NUMBER).type,
                "weight": weights.get(name, 1.0),
                "share": share,
            }
            for name, share in shares
        }
        return {
            "features": self.features.sources if self.splines else self.features.names,
            "ignored": self.features.ignored,
            "columns": columns,
        }

    def learnt(self, splines: Splines, explained: Floats, spreads: Floats) -> "Preparation":
        """Gives the preparation that maps rows by a learnt distance's splines.

        For each of `features.sources`, `explained` is the variance of the targets that it explains,
        and `spreads` the variance that it gives the learnt coordinates.
        """
        sizes = [len(encoder.sources(name)) for name, encoder, _ in self.features.blocks.values()]
        starts = np.cumsum([0, *sizes[:-1]])
        explained, spreads = np.add.reduceat(explained, starts), np.add.reduceat(spreads, starts)
        weights = np.sqrt(explained / (explained.max() or 1)).round(4).tolist()
        return replace(
            self,
            splines=splines,
            scaling=None,
            weights=dict(zip(self.features.columns, weights, strict=True)),
            shares=spreads / (spreads.sum() or 1),
            choices={**self.choices, "feature_weights": "auto"},
        )

    def without_learning(self) -> "Preparation":
        """Gives this preparation without `feature_weights`, so that its `params` learn nothing."""
        choices = {name: sent for name, sent in self.choices.items() if name != "feature_weights"}
        return replace(self, choices=choices)

    def apply(
        self,
        table: Table,
        roles: Roles,
        missing: Missing | None = None,
        *,
        keep_float32: bool = False,
    ) -> "Prepared":
        """Prepares later rows as the training rows were. If rows are dropped, none may be left."""
        ids, roles = split_ids(roles)
        table = self._with_blanks(table)
        # A query laid out like an earlier one of just the features needs no matching or encoding.
        plain = table.complete and not table.texts and not roles and ids is None
        layout = table.header or table.numbers.shape[1]
        if plain and layout in self._plain_layouts:
            notes = self._constant_notes(table.numbers)
            rows, values = self._finished(table.numbers, {}, "error", table, keep_float32)
            return Prepared(self, table, rows, RowMap(len(rows)), notes=notes, values=values)
        missing, found = missing_for(table, missing or self.missing), self.features.match(table)
        if ids is None and "ids" in self.roles:
            ids = self.features.counterpart(table, self.roles["ids"])
        encoded, blanks, row_map, columns, said = encode_remaining(
            self.features, table, found, roles, missing
        )
        if plain and encoded is table.numbers and ids is None and len(self._plain_layouts) < 8:
            self._plain_layouts.add(layout)
        said += self.fill_notes(blanks, missing) if blanks else []
        notes, names = (*said, *self._constant_notes(encoded)), role_columns(table, {"ids": ids})
        rows, values = self._finished(encoded, blanks, missing, table, keep_float32)
        return Prepared(self, table, rows, row_map, names.get("ids"), columns, notes, values)

    def values(self, rows: AnyMatrix, missing: Missing) -> Matrix:
        """Gives what a learnt distance takes from encoded rows. Under `auto` it sees the blanks."""
        if missing in ("mean", "median"):
            reserve(16 * rows.size, "Preparing the rows")
            rows = np.where(np.isnan(rows), self.fills(missing), rows)
        return self.features.values(rows)

    def finish(
        self,
        rows: AnyMatrix,
        blanks: Blanks,
        missing: Missing,
        table: Table,
        keep_float32: bool = False,
    ) -> Matrix:
        """Fills in and scales encoded rows: in place, if they are a float64 copy of the table's.

        The result is float64. Only with `keep_float32` do rows that need neither stay as they are.
        """
        if not (blanks or self.scaling):
            return cast(Matrix, rows) if keep_float32 else all_widened(rows)
        if rows is table.numbers or rows.dtype != np.float64:
            reserve(8 * rows.size, "Preparing the rows")
            result = rows.astype(np.float64) if blanks else np.empty(rows.shape)
        else:
            result = widened(rows)
        if blanks:
            fill(rows := result, blanks, self.features, self.fills(missing))
        result = self.scaling.apply(rows, result) if self.scaling else result
        if self.imputer and missing == "auto":
            self.imputer.fill(result, blanks, self.features)
        return result

    def fill_notes(self, blanks: Blanks, missing: Missing) -> list[Note]:
        """Counts the blanks that `finish` fills in."""
        imputed = self.imputer is not None
        return fill_notes(blanks, self.features, missing, not self.exact_medians, imputed=imputed)

    def fills(self, missing: Missing) -> Floats:
        """Gives what a blank becomes in each column of the matrix."""
        values = (self.means if missing == "mean" else self.medians).copy()
        if missing == "auto":
            for name, encoder in self.features.encoders.items():
                span = self.features.blocks[name].span
                values[span] = encoder.fill(self.medians[span])
        return values

    def scale_points(self, points: Sequence[Any], field: str) -> Matrix:
        """Prepares the points in a request's `field`: lists in the caller's units, or records."""
        if isinstance(points[0], dict):
            try:
                return self.apply(table_of_json(list(points)), {}, "median").rows
            except InvalidInput as error:
                raise InvalidInput(f"`{field}`: {error.detail}", code=error.code) from None
        names = self.features.names
        if any(len(point) != len(names) for point in points):
            raise InvalidInput(
                f"Each point of `{field}` needs {counted(len(names), 'value')}: {listing(names)}. "
                "Or send records, as in `named_centers`.",
                code="wrong_width",
            )
        rows = np.array(points, dtype=np.float64, order="C")
        return self.scaling.apply(rows, rows) if self.scaling else rows

    def unscale_points(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Turns points back into the caller's units. The last axis is the features."""
        return self.scaling.undo(points) if self.scaling else points

    def _finished(
        self, rows: AnyMatrix, blanks: Blanks, missing: Missing, table: Table, keep_float32: bool
    ) -> tuple[Matrix, Matrix | None]:
        """Gives the prepared rows, and the values that a learnt distance has made them from."""
        if self.splines is None:
            return self.finish(rows, blanks, missing, table, keep_float32), None
        values = self.values(rows, missing)
        reserve(8 * len(rows) * self.splines.table.shape[1], "Preparing the rows")
        return self.splines.apply(values), values

    @lazy
    def _plain_layouts(self) -> set[object]:
        """Holds the headers or widths of earlier tables whose numbers were just the features."""
        return set()

    @lazy
    def _constants(self) -> Ints:
        return np.flatnonzero(self.scaling.unit == 0) if self.scaling else np.empty(0, np.int64)

    def _constant_notes(self, rows: AnyMatrix) -> tuple[Note, ...]:
        """Names the columns that were constant at the fit, and have other values in these rows."""
        if not (len(constants := self._constants) and self.scaling):
            return ()
        changed = (np.abs(rows[:, constants] - self.scaling.origin[constants]) > 0).any(axis=0)
        if not (names := [self.features.names[column] for column in constants[changed].tolist()]):
            return ()
        return (
            f"All training rows had one value in {listing(names, 5)}, so other values there do not "
            "count. Fit again on all the rows to count them.",
        )

    def _with_blanks(self, table: Table) -> Table:
        """Blanks the values that the fit's `na_values` declared."""
        if not self.na_values or self.na_values == table.na_values:
            return table
        own = dict(zip(self.features.sources, self.features.match(table), strict=True))
        return with_blanks(table, {own.get(name, name): v for name, v in self.na_values.items()})


@dataclass(eq=False)
class Prepared:
    """A table's rows, ready for an algorithm, and the way back to the table."""

    preparation: Preparation
    table: Table
    rows: Matrix  # or float32, if `keep_float32` was asked for
    row_map: RowMap
    ids: Column | None = None  # one for each of the caller's rows, dropped or not
    roles: Mapping[str, Column] = field(default_factory=dict)  # one value for each of `rows`
    notes: tuple[Note, ...] = ()
    values: Matrix | None = None  # of `rows`, where a distance is or will be learnt from them

    def target(self, task: Task = "auto", role: str = "target") -> Target | None:
        """Reads a role's column as classes or amounts, if it was sent."""
        with self.restating():
            return to_target(self.roles[role], task, role) if role in self.roles else None

    def weights(self) -> Floats | None:
        """Gives the rows' `sample_weight`, if it was sent."""
        with self.restating():
            column = self.roles.get("sample_weight")
            return None if column is None else to_weights(column)

    def attributes(self) -> dict[str, Column]:
        """Gives the attributes of all the caller's rows, dropped or not."""
        names = self.preparation.attributes
        reserve(8 * len(self.table) * len(names), "The attributes")
        return {name: self.column(name, "The model's `attributes`") for name in names}

    def column(self, name: str, needed_by: str) -> Column:
        """Gives the table's counterpart of a training column, or refuses a table without one."""
        features, table = self.preparation.features, self.table
        was_sent = name in features.table_columns
        found = features.counterpart(table, name) if was_sent else table.find(name)
        if found is None and name in features.sources:  # it is matched by position
            found = features.match(table)[features.sources.index(name)]
        if found is None:
            raise InvalidInput(
                f"{needed_by} names {quote(name)}, but the columns sent are "
                f"{listing(table.names)}.",
                code="unknown_column",
            )
        return table.column(found)

    def restating(self, subset: Ints | None = None) -> AbstractContextManager[None]:
        """Words any error inside about one of `rows`, or of `rows[subset]`, by the caller's row."""
        return restating(self.table, self.row_map, subset)
