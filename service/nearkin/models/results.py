"""The table of per-row results, which every reply, page and stored model shares."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from nearkin.arrays import Ints
from nearkin.base.clustering import LABELS
from nearkin.base.contract import Output, Outputs
from nearkin.messages import Note, merged_notes
from nearkin.preprocessing.row_map import RowMap
from nearkin.tables.column import Column, join_columns

Values = Column | NDArray[Any] | list[Any]


class ResultColumn(NamedTuple):
    """The values of one `Output`, for the rows that were not dropped."""

    name: str
    heading: str  # empty if CSV leaves it out
    values: NDArray[Any]
    keys: str = ""


def columns_of(outputs: Iterable[Output], values: Outputs) -> tuple[ResultColumn, ...]:
    """Makes a column of each of these outputs that `values` has."""
    found = (output for output in outputs if output.name in values)
    return tuple(ResultColumn(o.name, o.heading, values[o.name], o.keys) for o in found)


class RowResults(NamedTuple):
    """Named columns with an entry for each of the caller's rows; a dropped row's is null."""

    row_map: RowMap
    ids: Column | None = None
    id_name: str = "id"  # the heading of `ids` in CSV
    columns: tuple[ResultColumn, ...] = ()
    constants: Mapping[str, Any] = {}  # the same for all rows, such as `classes`
    inputs: Mapping[str, Column] = {}  # the caller's columns: `keep`'s, or a model's attributes
    notes: tuple[Note, ...] = ()
    # Each row's neighbours, if some have too few. A list ends there; with none, the rest is null.
    lengths: Ints | None = None

    @property
    def total(self) -> int:
        """Gives the number of the caller's rows."""
        return self.row_map.total

    def labels(self) -> Ints:
        """Gives the cluster of each row that was not dropped, from a clustering's results."""
        values = next(column.values for column in self.columns if column.name == LABELS.name)
        return values.astype(np.int64, copy=False)  # a Dask fit keeps them narrower

    def ids_or_blanks(self) -> Column:
        """Gives the ids of the caller's rows, or blanks if they came without."""
        if self.ids is None:
            return Column("number", np.broadcast_to(np.nan, self.total))
        return self.ids

    def select(self, names: Collection[str]) -> "RowResults":
        """Keeps only the columns with these names, and the ids if "ids" is among them."""
        columns = tuple(column for column in self.columns if column.name in names)
        return self._replace(columns=columns, ids=self.ids if "ids" in names else None)

    def slice(self, start: int, stop: int) -> "RowResults":
        """Gives the caller's rows from `start` up to `stop`, without copying them."""
        row_map, remaining = self.row_map.slice(start, stop)
        rows = slice(start, stop)
        ids = None if self.ids is None else self.ids.take(rows)
        # Not `_replace`, which would slow each member of a micro-batch.
        columns = tuple([ResultColumn(n, h, v[remaining], k) for n, h, v, k in self.columns])
        inputs = self.inputs and {name: column.take(rows) for name, column in self.inputs.items()}
        lengths = None if self.lengths is None else self.lengths[remaining]
        return RowResults(
            row_map, ids, self.id_name, columns, self.constants, inputs, self.notes, lengths
        )

    def identify(self, indices: Ints) -> tuple[Ints, Column | None]:
        """Gives the caller's numbers of these prepared rows, and their ids in one flat column."""
        numbers = self.row_map.renumber(indices)
        return numbers, None if self.ids is None else self.ids.take(numbers.ravel())

    def inputs_of(self, indices: Ints) -> dict[str, Column]:
        """Gives the input columns of these prepared rows."""
        return {name: c.take(self.row_map.renumber(indices)) for name, c in self.inputs.items()}

    def compacted(self) -> "RowResults":
        """Lets go of the strings of all other rows, which a slice still holds."""
        return self._replace(
            ids=None if self.ids is None else self.ids.excerpt(slice(None)),
            inputs={name: column.excerpt(slice(None)) for name, column in self.inputs.items()},
        )

    def as_json(self) -> dict[str, Any]:
        """Gives the fields of a JSON reply, without the notes."""
        fields = dict(self.constants)
        for name, _, values, keys in self.columns:
            parent, (*groups, member) = fields, name.split(".", 2)  # an attribute may have dots
            for group in groups:
                parent = parent.setdefault(group, {})
            if self.lengths is None or values.ndim == 1 or keys:
                parent[member] = self._scattered(values)
            else:
                lists = zip(values.tolist(), self.lengths.tolist(), strict=True)
                parent[member] = self.row_map.scatter([items[:length] for items, length in lists])
        if self.ids is not None:
            fields["ids"] = self.ids.tolist()
        return fields

    def as_csv(self) -> list[tuple[str, Values]]:
        """Gives the headed columns of a CSV reply. An object's lists take turns, in pairs."""
        outputs: dict[str, Values] = {}
        # A list in an inner object, such as an attribute's, stands by itself.
        for _, group in groupby(self.columns, lambda column: column.name.split(".", 2)[::2]):
            members = [self._headed(column) for column in group if column.heading]
            for first in range(0, len(members), 2):  # so that adding a pair moves no column
                outputs.update(chain.from_iterable(zip(*members[first : first + 2], strict=True)))
        inputs = [*([] if self.ids is None else [(self.id_name, self.ids)]), *self.inputs.items()]
        renamed = [(f"input_{name}" if name in outputs else name, cells) for name, cells in inputs]
        return [*renamed, *outputs.items()]

    def is_ascii(self) -> bool:
        """Tells whether all text in the rows is ASCII."""
        pools = [column.strings for column in (self.ids, *self.inputs.values()) if column]
        texts = [pool.tolist() for pool in pools if pool]
        texts += [c.values.tolist() for c in self.columns if c.values.dtype == object]
        return orjson.dumps(texts).isascii()

    def _headed(self, column: ResultColumn) -> Iterator[tuple[str, Values]]:
        if column.values.ndim == 1:
            yield column.heading, self._scattered(column.values)
            return
        keys = self.constants.get(column.keys) or range(1, column.values.shape[1] + 1)
        for rank, (key, values) in enumerate(zip(keys, column.values.T, strict=True)):
            yield f"{column.heading}_{key}", self._scattered(values, 0 if column.keys else rank)

    def _scattered(self, values: NDArray[Any], rank: int = 0) -> Any:
        """Gives each of the caller's rows its value, or None if it lacks this rank's neighbour."""
        if self.lengths is None or (has := self.lengths > rank).all():
            return self.row_map.scatter(values)
        return RowMap(self.total, self.row_map.renumber(np.flatnonzero(has))).scatter(values[has])


def concatenate(results: Sequence[RowResults]) -> RowResults:
    """Joins tables with the same columns, one's rows after another's, and adds up their notes."""
    first = results[0]
    columns = []
    for position, column in enumerate(first.columns):
        arrays = [each.columns[position].values for each in results]
        filled = [values for values in arrays if len(values)] or [column.values]
        columns.append(column._replace(values=np.concatenate(filled)))
    return first._replace(
        row_map=RowMap.concatenate([each.row_map for each in results]),
        ids=_joined_ids(results),
        columns=tuple(columns),
        inputs={name: join_columns([r.inputs[name] for r in results]) for name in first.inputs},
        notes=merged_notes(chain.from_iterable(each.notes for each in results)),
        lengths=_joined_lengths(results),
    )


def _joined_lengths(results: Sequence[RowResults]) -> Ints | None:
    """Joins the lengths of lists, with no end for those of a table whose lists are all full."""
    if all(each.lengths is None for each in results):
        return None
    lengths = [
        np.full(len(each.columns[0].values), 2**31) if each.lengths is None else each.lengths
        for each in results
    ]
    return np.concatenate(lengths)


def _joined_ids(results: Sequence[RowResults]) -> Column | None:
    """Joins ids, with blanks for the rows of a table that has none."""
    if all(each.ids is None for each in results):
        return None
    return join_columns([each.ids_or_blanks() for each in results])
