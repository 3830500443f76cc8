"""From a table to the matrix that an algorithm sees: learnt at a fit, applied to each query."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import orjson
import xxhash
from numpy.typing import ArrayLike, NDArray

from nearkin.arrays import Flags, Floats, Ints, Matrix
from nearkin.base.contract import Target, Task
from nearkin.errors import InvalidInput, InvalidRow
from nearkin.lazy import lazy
from nearkin.messages import CountNote, Note, counted, listing, quote
from nearkin.preprocessing.features import Features
from nearkin.preprocessing.fields import Missing, PreparationFields, Scale
from nearkin.preprocessing.roles import (
    Roles,
    as_called,
    lookalike_notes,
    role_columns,
    to_target,
    to_weights,
)
from nearkin.preprocessing.row_map import RowMap, keep_rows
from nearkin.preprocessing.scaling import Scaling, is_uneven
from nearkin.runtime.memory import reserve
from nearkin.tables.column import Column
from nearkin.tables.statistics import Statistics, medians
from nearkin.tables.table import Table

_SCALED_BY_DEFAULT = (None, "euclidean", "manhattan", "chebyshev", "minkowski")
_NEVER_SCALED = ("haversine", "hamming", "jaccard")

STANDARDISED = (
    "The columns were standardised, as their spreads differ more than tenfold. "
    "Send `scale`: none to keep their units."
)


@dataclass(frozen=True, eq=False)
class Preparation:
    """All that a fit has learnt about turning a table into a matrix."""

    features: Features
    scale: Scale  # never `auto`
    scaling: Scaling | None
    missing: Missing
    means: Floats
    medians: Floats
    exact_medians: bool
    roles: Mapping[str, str]  # the training columns that `ids`, `target` and so on named

    @classmethod
    def of_statistics(
        cls,
        features: Features,
        statistics: Statistics,
        scale: Scale,
        missing: Missing,
        roles: Mapping[str, str],
    ) -> "Preparation":
        """Learns from the encoded rows' statistics, which may be merged from partitions'."""
        if not statistics.count.all():
            name = features.names[statistics.count.argmin()]
            raise InvalidInput(f"Column {quote(name)} has no values. Leave it out.")
        means, middles, exact = statistics.mean, statistics.median, statistics.exact_median
        if scale == "auto":
            scale = "standard" if is_uneven(statistics) else "none"
        scaling = None if scale == "none" else Scaling.learn(scale, statistics, features.names)
        return cls(features, scale, scaling, missing, means, middles, exact, roles)

    @property
    def id_name(self) -> str:
        """Gives the heading of the ids in a CSV reply."""
        return self.roles.get("ids", "id")

    def apply(self, table: Table, roles: Roles, missing: Missing | None = None) -> "Prepared":
        """Prepares later rows as the training rows were. With `missing: drop`, none may be left."""
        ids, roles = _split_ids(roles)
        plain = table.complete and not table.texts and not roles and ids is None
        layout = table.header or table.numbers.shape[1]
        if plain and layout in self._plain_layouts:
            rows = self._scaled(table.numbers, table)
            return Prepared(self, table, rows, RowMap(len(rows)))
        missing = missing or self.missing
        found, notes = self.features.match(table), list[Note]()
        if ids is None and "ids" in self.roles:
            ids = self.features.counterpart(table, self.roles["ids"])
        encoded = self.features.encode(table, found, notes)
        if plain and encoded is table.numbers and ids is None and len(self._plain_layouts) < 8:
            self._plain_layouts.add(layout)
        rows, row_map, columns = _drop_blanks(encoded, self.features, table, roles, missing, notes)
        if missing in ("mean", "median"):
            rows = self._filled(rows, missing, table, notes)
        names = role_columns(table, {"ids": ids}).get("ids")
        return Prepared(
            self, table, self._scaled(rows, table), row_map, names, columns, tuple(notes)
        )

    def scale_points(self, points: ArrayLike, field: str = "init") -> Matrix:
        """Scales points in the caller's units, such as starting centres."""
        names = self.features.names
        if any(len(point) != len(names) for point in points):  # type: ignore[arg-type, union-attr]
            raise InvalidInput(
                f"Each point of `{field}` needs {counted(len(names), 'value')}: {listing(names)}.",
                code="wrong_width",
            )
        rows = np.array(points, dtype=np.float64, order="C").reshape(-1, len(names))
        return self.scaling.apply(rows, rows) if self.scaling else rows

    def unscale_points(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Turns points back into the caller's units. The last axis is the features."""
        return self.scaling.undo(points) if self.scaling else points

    @lazy
    def _plain_layouts(self) -> set[object]:
        """The headers or widths of earlier tables whose numbers were just the features."""
        return set()

    def _filled(self, rows: Matrix, missing: Missing, table: Table, notes: list[Note]) -> Matrix:
        if not (blank := np.isnan(rows)).any():
            return rows
        firsts = np.diff(self.features.sources, prepend=-1) > 0  # a one-hot cell counts once
        count = np.count_nonzero(blank, axis=0)[firsts].sum()
        sampled = missing == "median" and not self.exact_medians
        how = f"with the {missing} of {'a sample of ' if sampled else ''}the training rows."
        notes.append(CountNote("Filled in", int(count), "blank value", how))
        filled = _own(rows, table)
        if filled is not rows:
            filled[:] = rows
        np.copyto(filled, self.means if missing == "mean" else self.medians, where=blank)
        return filled

    def _scaled(self, rows: Matrix, table: Table) -> Matrix:
        return self.scaling.apply(rows, _own(rows, table)) if self.scaling else rows


@dataclass(eq=False)
class Prepared:
    """A table's rows, ready for an algorithm, and the way back to the table."""

    preparation: Preparation
    table: Table
    rows: Matrix
    row_map: RowMap
    ids: Column | None = None  # one for each of the caller's rows, dropped or not
    roles: Mapping[str, Column] = field(default_factory=dict)  # one value for each of `rows`
    notes: tuple[Note, ...] = ()
    asked_scale: Scale = "none"  # `auto` if the rows decided it

    def target(self, task: Task = "auto", role: str = "target") -> Target | None:
        """Reads a role's column as classes or amounts, if it was sent."""
        with self.restating():
            return to_target(self.roles[role], task, role) if role in self.roles else None

    def weights(self) -> Floats | None:
        """Gives the rows' `sample_weight`, if it was sent."""
        with self.restating():
            column = self.roles.get("sample_weight")
            return None if column is None else to_weights(column)

    def restate(self, error: InvalidRow, subset: Ints | None = None) -> InvalidInput:
        """Words an error about one of `rows`, or of `rows[subset]`, by the caller's row."""
        row = error.row if subset is None else subset[error.row]
        place = self.table.locate(int(row if self.row_map.rows is None else self.row_map.rows[row]))
        return InvalidInput(f"{place.capitalize()} {error.reason}", code=error.code)

    @contextmanager
    def restating(self, subset: Ints | None = None) -> Iterator[None]:
        """Restates any error about a row that is raised inside."""
        try:
            yield
        except InvalidRow as error:
            raise self.restate(error, subset) from None

    def fold(self, train: Ints, test: Ints) -> tuple[Matrix, Matrix]:
        """Gives two subsets of `rows`, prepared by what is learnt from the first alone."""
        whole = self.preparation
        if self.asked_scale == "none" and whole.missing in ("error", "drop"):
            return self.rows.take(train, axis=0), self.rows.take(test, axis=0)
        seen, unseen = self._encoded.take(train, axis=0), self._encoded.take(test, axis=0)
        preparation, seen = _learn(
            whole.features, seen, None, self.asked_scale, whole.missing, {}, self.table, []
        )
        unseen = preparation._filled(unseen, whole.missing, self.table, [])
        return seen, preparation._scaled(unseen, self.table)

    @lazy
    def _encoded(self) -> Matrix:
        features = self.preparation.features
        encoded = features.encode(self.table, features.columns, [])
        return encoded if self.row_map.rows is None else encoded[self.row_map.rows]


def prepare(
    table: Table,
    fields: PreparationFields,
    *,
    metric: str | None,
    states_distance: bool = False,
    roles: Roles | None = None,
) -> Prepared:
    """Learns a preparation from training rows. `metric` is None if the caller left it out."""
    named = named_roles(table, roles or {})
    ids, roles = _split_ids(roles or {})
    features = Features.choose(table, fields, named, metric)
    scale = settle_scale(fields.scale, features, metric, states_distance)
    notes: list[Note] = []
    encoded = features.encode(table, features.columns, notes)
    rows, row_map, columns = _drop_blanks(encoded, features, table, roles, fields.missing, notes)
    if not len(rows):
        raise no_rows_left()
    slots = features.slots(table, features.columns) if row_map.rows is None else None
    known = None if slots is None else table.statistics.take(slots)
    preparation, rows = _learn(features, rows, known, scale, fields.missing, named, table, notes)
    if scale == "auto" and preparation.scaling:
        notes.append(STANDARDISED)
    notes += lookalike_notes(columns)
    names = role_columns(table, {"ids": ids}).get("ids")
    return Prepared(preparation, table, rows, row_map, names, columns, tuple(notes), scale)


def no_rows_left() -> InvalidInput:
    """Makes the error for a table all of whose rows were dropped."""
    return InvalidInput(
        "Every row has a blank cell, so none is left. Leave out the emptiest columns with "
        "`exclude`, or send `missing`: mean or median.",
        code="missing_values",
    )


def settle_scale(scale: Scale, features: Features, metric: str | None, distance: bool) -> Scale:
    """Checks `scale` against the metric. It stays `auto` only if the spreads are to decide."""
    if scale in ("minmax", "standard") and metric in _NEVER_SCALED:
        raise InvalidInput(f"Scaling would spoil the {metric} metric. Leave `scale` out.")
    free = features.have_own_units and metric in _SCALED_BY_DEFAULT and not distance
    return "none" if scale == "auto" and not free else scale


def input_digest(table: Table, fields: PreparationFields, roles: Roles) -> str:
    """Hashes all that `prepare` reads from a request, without preparing anything."""
    sent: list[Any] = [table.digest, fields.features, fields.exclude, fields.scale, fields.missing]
    sent += [
        (role, value if isinstance(value, str) else [value.digest])
        for role, value in sorted(roles.items())
        if value is not None
    ]
    return xxhash.xxh3_128_hexdigest(orjson.dumps(sent))


def _learn(
    features: Features,
    rows: Matrix,
    statistics: Statistics | None,
    scale: Scale,
    missing: Missing,
    roles: Mapping[str, str],
    table: Table,
    notes: list[Note],
) -> tuple[Preparation, Matrix]:
    statistics = statistics or Statistics.of(rows)
    if missing == "median" and not statistics.exact_median:
        reserve(rows.nbytes, "Finding the medians")
        statistics = replace(statistics, median=medians(rows), exact_median=True)
    if (statistics.count < len(rows)).any():
        # As in a scikit-learn pipeline, the scale is that of the rows once they are filled in.
        unscaled = Preparation.of_statistics(features, statistics, "none", missing, roles)
        rows = unscaled._filled(rows, missing, table, notes)
        statistics = statistics.filled(len(rows), missing == "median")
    preparation = Preparation.of_statistics(features, statistics, scale, missing, roles)
    return preparation, preparation._scaled(rows, table)


def named_roles(table: Table, roles: Roles) -> dict[str, str]:
    """Gives the table's own name of each column that a role names."""
    return {role: table.require(v, role) for role, v in roles.items() if isinstance(v, str)}


def _split_ids(roles: Roles) -> tuple[Column | str | None, Roles]:
    """Sets the ids apart from the other roles: they may be blank, and a dropped row has one."""
    return roles.get("ids"), {role: value for role, value in roles.items() if role != "ids"}


def _drop_blanks(
    encoded: Matrix,
    features: Features,
    table: Table,
    roles: Roles,
    missing: Missing,
    notes: list[Note],
) -> tuple[Matrix, RowMap, dict[str, Column]]:
    columns = role_columns(table, roles)
    complete = table.complete and not features.categories and not features.booleans
    blank_cells = {} if complete else _blank_cells(encoded, features.columns, features.sources)
    row_map = keep_rows(len(table), blank_cells, as_called(columns, roles), missing, table)
    if row_map.rows is None:
        return encoded, row_map, columns
    notes.append(row_map.note())
    reserve(encoded.nbytes, "Dropping rows")
    columns = {role: column.take(row_map.rows) for role, column in columns.items()}
    return encoded[row_map.rows], row_map, columns


def _blank_cells(encoded: Matrix, names: Sequence[str], sources: Ints) -> dict[str, Flags]:
    blank = np.isnan(encoded)
    return {names[sources[place]]: blank[:, place] for place in np.flatnonzero(blank.any(axis=0))}


def _own(rows: Matrix, table: Table) -> Matrix:
    """Where to write changed rows: in place, unless they are the table's own array."""
    if rows is not table.numbers:
        return rows
    reserve(rows.nbytes, "Preparing the rows")
    return np.empty_like(rows)
