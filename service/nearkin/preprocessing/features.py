"""Which columns count, and how they become numbers."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.errors import Fault, InvalidInput
from nearkin.lazy import lazy
from nearkin.messages import Note, counted, listing, quote
from nearkin.preprocessing.fields import PreparationFields
from nearkin.runtime.memory import reserve
from nearkin.tables.column import Column
from nearkin.tables.names import LONGEST_TELLING_NAME, is_identifier_name
from nearkin.tables.table import Table

MAX_CATEGORIES = 1000

_LATITUDE = re.compile(r"(?i:(.*[\W_])?lat(itude)?([\W_].*)?)|.*[a-z]Lat(itude)?")
_LONGITUDE = re.compile(
    r"(?i:(.*[\W_])?(lon|lng|long|longitude)([\W_].*)?)|.*[a-z]L(on|ng|ongitude)"
)
_EMBEDDED = re.compile(r".*\[\d+\]")


@dataclass(frozen=True, eq=False)
class Features:
    columns: tuple[str, ...]  # those that count, in the order of the matrix
    categories: Mapping[str, tuple[str, ...]]  # of the one-hot columns
    booleans: tuple[str, ...]
    ignored: Mapping[str, str]
    table_columns: tuple[str, ...]  # all of the training table's
    named: bool

    @classmethod
    def choose(
        cls, table: Table, fields: PreparationFields, roles: Mapping[str, str], metric: str | None
    ) -> "Features":
        """`roles` maps a request's field to the column that it names."""
        ignored = dict.fromkeys(table.expand(fields.exclude or (), "exclude"), "in `exclude`")
        ignored |= {name: f"used as `{role}`" for role, name in roles.items()}
        if fields.features:
            columns = table.expand(fields.features, "features")
            for role, name in roles.items():
                if name in columns:
                    raise InvalidInput(f"{quote(name)} is `{role}`, so it cannot be in `features`.")
            ignored = dict.fromkeys(set(table.names) - set(columns), "not in `features`") | ignored
        else:
            columns = list(table.names)
            ignored = _unfit_columns(table, metric) | ignored
        columns = [name for name in columns if name not in ignored]
        if place := _coordinates(columns, metric, chosen=bool(fields.features)):
            ignored |= {name: "not a coordinate" for name in columns if name not in place}
            columns = place
        ignored = {name: ignored[name] for name in table.names if name in ignored}
        if not columns:
            reasons = "; ".join(f"{quote(n)}: {why}" for n, why in list(ignored.items())[:8])
            raise InvalidInput(
                f"No column is left to use ({reasons}). Name those that count in `features`.",
                code="no_features",
            )
        kinds = {name: table.texts[name].kind for name in columns if name in table.texts}
        return cls(
            tuple(columns),
            {name: _categories(table, name) for name, kind in kinds.items() if kind == "text"},
            tuple(name for name, kind in kinds.items() if kind == "boolean"),
            ignored,
            table.names,
            table.header is not None,
        )

    @lazy
    def names(self) -> tuple[str, ...]:
        """One for each column of the matrix."""
        if not self.categories:
            return self.columns
        return tuple(
            name if category is None else f"{name}={category}"
            for name in self.columns
            for category in self.categories.get(name, [None])
        )

    @lazy
    def sources(self) -> Ints:
        """For each column of the matrix, its place in `columns`."""
        widths = [len(self.categories.get(name, "1")) for name in self.columns]
        return np.repeat(np.arange(len(widths)), widths)

    @property
    def have_own_units(self) -> bool:
        """Not so a bare array or an embedding, whose columns share one."""
        return self.named and not all(map(_EMBEDDED.fullmatch, self.columns))

    def require_metric(self) -> None:
        """Refuses a request that names no metric, if these features are coordinates."""
        _coordinates(list(self.columns), None, chosen=True)

    def match(self, table: Table) -> Sequence[str]:
        """What a later table calls each of `columns`."""
        if self.named and table.header:
            found = [table.find(name) for name in self.columns]
            if absent := [name for name, f in zip(self.columns, found, strict=True) if f is None]:
                raise InvalidInput(
                    f"The model needs {listing(absent)}, but the columns sent are "
                    f"{listing(table.names)}.",
                    code="unknown_column",
                )
            return list(filter(None, found))
        if self._is_whole(table):
            renamed = dict(zip(self.table_columns, table.names, strict=True))
            return [renamed[name] for name in self.columns]
        if len(table.names) == len(self.columns):
            return table.names
        whole = len(self.table_columns)
        raise InvalidInput(
            f"The rows have {counted(len(table.names), 'column')}, but the model needs "
            f"{len(self.columns)} ({listing(self.columns)})"
            + (f", or all {whole} of its training table." if whole > len(self.columns) else "."),
            code="wrong_width",
        )

    def counterpart(self, table: Table, name: str) -> str | None:
        """What a later table calls any column of the training table, if it has it."""
        if self.named and table.header:
            return table.find(name)
        return table.names[self.table_columns.index(name)] if self._is_whole(table) else None

    def _is_whole(self, table: Table) -> bool:
        # When both widths fit, a named model takes the order of its features, as it reports them.
        width = len(table.names)
        return width == len(self.table_columns) and not (self.named and width == len(self.columns))

    def slots(self, table: Table, found: Sequence[str]) -> Ints | None:
        """Where the features are in `table.numbers`, if all are plain numbers."""
        if self.categories or not all(map(table.slots.__contains__, found)):
            return None
        return np.array([table.slots[name] for name in found])

    def encode(self, table: Table, found: Sequence[str], notes: list[Note]) -> Matrix:
        """The features, unscaled and with NaN for a blank. It may be the table's own array."""
        if (slots := self.slots(table, found)) is not None:
            return table.select(slots)
        reserve(8 * len(table) * len(self.names), "Encoding the features")
        matrix = np.zeros((len(table), len(self.names)))
        start = 0
        for name, own_name in zip(self.columns, found, strict=True):
            column = table.column(own_name)
            if categories := self.categories.get(name):
                if unseen := _one_hot(column, categories, matrix[:, start:][:, : len(categories)]):
                    notes.append(
                        f"Column {quote(own_name)} has {listing(unseen, 5)}, which no training row "
                        "had. Such a value counts as none of the known ones."
                    )
            elif column.kind == "boolean" and name in self.booleans:
                matrix[:, start] = np.array(column.tolist(), dtype=np.float64)
            else:
                matrix[:, start] = _numbers(column, own_name, table)
            start += len(categories or "1")
        return matrix


def witnesses(part: Table, fields: PreparationFields) -> Table:
    """A few rows of a part, such that all parts' lead `choose` to what it finds in the whole.

    Only a repeat among ids can go unseen, if no one part has it.
    """
    rows = {0} if part.complete else {0, *np.isnan(part.numbers).argmin(axis=0).tolist()}
    wanted = set(part.expand(fields.features or (), "features"))
    for name in part.texts:
        column = part.column(name)
        filled = np.flatnonzero(~column.blank())
        rows.update(filled[:1])
        if name in wanted and column.kind == "text" and _categories(part, name):
            rows.update(filled[np.unique(column.take(filled).distinct()[0], return_index=True)[1]])
    for name in filter(is_identifier_name, part.header or ()):
        rows.update(_unlike_an_id(part.column(name)))
    chosen = np.array(sorted(rows))
    texts = {name: column.excerpt(chosen) for name, column in part.texts.items()}
    return Table(part.numbers[chosen], part.header, texts, part.complete, part.row_names)


def _numbers(column: Column, name: str, table: Table) -> Floats:
    if column.numbers is not None:
        return column.numbers
    row, value = column.first_stray()
    raise InvalidInput(
        f"Column {quote(name)} must hold numbers, but {table.locate(row)} is {quote(value)}. "
        "Correct that cell, or leave the column out of the fit with `exclude`."
        + (
            ""
            if table.lines is None
            else " For a file, see `decimal`, `na_values` and `skip_rows`."
        ),
        code="not_a_number",
        faults=[Fault((row, name[:100]), f"{quote(value)} is not a number")],
    )


def _unfit_columns(table: Table, metric: str | None) -> dict[str, str]:
    reasons = {}
    for name, column in table.texts.items():
        if column.kind == "text":
            reasons[name] = "text; name it in `features` to one-hot encode it"
        elif column.kind == "boolean" and metric not in ("hamming", "jaccard"):
            reasons[name] = "true or false; name it in `features` to count it as 1 or 0"
    if not table.complete:
        counts = zip(table.slots, table.statistics.count, strict=True)
        reasons |= {name: "empty" for name, count in counts if not count}
    for name in table.header or ():
        if (table.row_names and name == table.names[0]) or _is_identifier(table, name):
            reasons[name] = "an identifier; name it in `ids` to get it back"
    return reasons


def _is_identifier(table: Table, name: str) -> bool:
    if not is_identifier_name(name):
        return False
    column = table.column(name)
    return not (column.blank().all() or _unlike_an_id(column))


def _unlike_an_id(column: Column) -> list[int]:
    """A row with a fraction, or two rows with one value, if there are any."""
    rows = np.flatnonzero(~column.blank())
    filled = column.take(rows)
    if filled.numbers is not None and (fractions := filled.numbers % 1 > 0).any():
        return [rows[fractions.argmax()]]
    held: Any = filled.numbers if filled.codes is None else filled.codes
    ordered = np.sort(held)
    repeated = ordered[1:][np.diff(ordered) == 0]
    return list(rows[held == repeated[0]][:2]) if len(repeated) else []


def _coordinates(columns: list[str], metric: str | None, *, chosen: bool) -> list[str] | None:
    """Latitude and longitude, if the metric is haversine and their names tell which they are."""
    if metric != "haversine" and (metric or len(columns) != 2):
        return None
    names = [name for name in columns if len(name) <= LONGEST_TELLING_NAME]
    north = list(filter(_LATITUDE.fullmatch, names))
    east = list(filter(_LONGITUDE.fullmatch, names))
    if len(north) != 1 or len(east) != 1 or north == east or (chosen and len(columns) > 2):
        return None
    if metric is None:
        raise InvalidInput(
            f"{quote(north[0])} and {quote(east[0])} look like coordinates, so send `metric`: "
            "haversine measures metres on the globe, and euclidean takes degrees as plain numbers.",
            code="metric_needed",
        )
    return north + east


def _spelled(values: list[Any]) -> list[str]:
    words = (str(value).lower() if type(value) is bool else str(value) for value in values)
    return [unicodedata.normalize("NFC", word).strip() for word in words]


def _categories(table: Table, name: str) -> tuple[str, ...]:
    column = table.column(name)
    categories = set(_spelled(column.take(np.flatnonzero(~column.blank())).distinct()[1]))
    if len(categories) > MAX_CATEGORIES:
        raise InvalidInput(
            f"Column {quote(name)} has {len(categories):,} different values, and one-hot encoding "
            f"takes at most {MAX_CATEGORIES:,}. Leave it out of `features`."
        )
    return tuple(sorted(categories))


def _one_hot(column: Column, categories: tuple[str, ...], block: Matrix) -> list[str]:
    """Fills in a block of zeros, and returns the values that are no category."""
    blank = column.blank()
    block[blank] = np.nan
    rows = np.flatnonzero(~blank)
    codes, values = column.take(rows).distinct()
    words = _spelled(values)
    places = {category: place for place, category in enumerate(categories)}
    hot = np.array([places.get(word, -1) for word in words], dtype=np.int64)[codes]
    block[rows[hot >= 0], hot[hot >= 0]] = 1
    return [word for word in words if word not in places]
