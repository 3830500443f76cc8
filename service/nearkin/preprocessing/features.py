"""The columns that count. Each is one block of the matrix, which its encoder writes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import AnyMatrix, Flags, Floats, Ints, Matrix, widened
from nearkin.errors import InvalidInput
from nearkin.kernels.jit import kernel
from nearkin.lazy import lazy
from nearkin.messages import Note, counted, listing
from nearkin.preprocessing.coordinates import metric_needed, typed_pair
from nearkin.preprocessing.encoders import NUMBER, AnyEncoder, Encoder
from nearkin.runtime.memory import reserve
from nearkin.runtime.threads import map_chunks
from nearkin.tables.table import Table


class Block(NamedTuple):
    """One of the columns that count, and where it is in the matrix."""

    name: str
    encoder: Encoder
    span: slice


class EncodedRows(NamedTuple):
    """A table's features, unscaled and with NaN for a blank."""

    matrix: AnyMatrix  # it may be the table's own array
    blanks: dict[str, Flags]  # the rows that are blank in each column that has any
    notes: list[Note]


@dataclass(frozen=True, eq=False)
class Features:
    """The columns that count, and the reason for each of the training table's that does not."""

    columns: tuple[str, ...]  # in the order of the matrix; an embedding is one
    encoders: Mapping[str, AnyEncoder]  # of those that are no plain numbers
    ignored: Mapping[str, str]
    table_columns: tuple[str, ...]  # all of the training table's
    named: bool

    @lazy
    def blocks(self) -> dict[str, Block]:
        """Gives the block of each of `columns`."""
        encoders = [self.encoders.get(name, NUMBER) for name in self.columns]
        widths = [len(each.names(name)) for name, each in zip(self.columns, encoders, strict=True)]
        ends = zip(self.columns, encoders, widths, accumulate(widths), strict=True)
        return {name: Block(name, each, slice(end - width, end)) for name, each, width, end in ends}

    @lazy
    def names(self) -> tuple[str, ...]:
        """Names each column of the matrix."""
        if not self.encoders:  # a wide table of numbers is spared an object for each column
            return self.columns
        return tuple(n for name, encoder, _ in self.blocks.values() for n in encoder.names(name))

    @lazy
    def sources(self) -> tuple[str, ...]:
        """Names the training table's columns that the blocks are made from."""
        if not self.encoders:
            return self.columns
        return tuple(n for name, encoder, _ in self.blocks.values() for n in encoder.sources(name))

    @lazy
    def coordinates(self) -> list[str]:
        """Gives the latitude and the longitude, if they are all that counts."""
        types = {name: encoder.type for name, encoder in self.encoders.items()}
        return typed_pair(types) if len(self.columns) == 2 else []

    def of_type(self, *types: str) -> Flags:
        """Marks the columns of the matrix whose block has one of these types."""
        marked = np.full(len(self.names), "number" in types)
        for name, encoder in self.encoders.items():
            marked[self.blocks[name].span] = encoder.type in types
        return marked

    def require_metric(self) -> None:
        """Refuses a request that names no metric, if these features are places."""
        if self.coordinates:
            raise metric_needed(self.coordinates)

    def match(self, table: Table) -> Sequence[str]:
        """Gives what a later table calls each of `sources`."""
        if self.named and table.header:
            found = [table.find(name) for name in self.sources]
            if absent := [name for name, f in zip(self.sources, found, strict=True) if f is None]:
                raise InvalidInput(
                    f"The model needs {listing(absent)}, but the columns sent are "
                    f"{listing(table.names)}. A fit can leave columns out with `exclude`.",
                    code="unknown_column",
                )
            return list(filter(None, found))
        if self._is_whole(table):
            renamed = dict(zip(self.table_columns, table.names, strict=True))
            return [renamed[name] for name in self.sources]
        if len(table.names) == len(self.sources):
            return table.names
        whole = len(self.table_columns)
        raise InvalidInput(
            f"The rows have {counted(len(table.names), 'column')}, but the model needs "
            f"{len(self.sources)} ({listing(self.sources)})"
            + (f", or all {whole} of its training table." if whole > len(self.sources) else "."),
            code="wrong_width",
        )

    def counterpart(self, table: Table, name: str) -> str | None:
        """Gives what a later table calls any column of the training table, if it has it."""
        if self.named and table.header:
            return table.find(name)
        return table.names[self.table_columns.index(name)] if self._is_whole(table) else None

    def slots(self, table: Table, found: Sequence[str]) -> Ints | None:
        """Gives where the features are in `table.numbers`, if all are copied from there."""
        if len(found) != len(self.names) or not all(e.copies for e in self.encoders.values()):
            return None
        if found == table.names and not table.texts:
            return np.arange(len(found))
        slots = [table.slots.get(name, -1) for name in found]
        return None if -1 in slots else np.array(slots)

    def encode(self, table: Table, found: Sequence[str]) -> EncodedRows:
        """Builds the unscaled matrix from the columns that `match` has found."""
        if (slots := self.slots(table, found)) is not None:
            # An embedding may have come in float32, beside a column that needs float64.
            matrix = table.select(slots, narrow=bool(self.of_type("vector").all()))
            return EncodedRows(matrix, self._blanks(table, slots, range(len(slots))), [])
        reserve(
            len(table) * (8 * len(self.names) + 24 * len(self.encoders)), "Encoding the features"
        )
        copied, positions, written = [], [], []
        for own_name, (block, position) in zip(found, self._targets, strict=True):
            if block.encoder.copies and own_name in table.slots:
                copied.append(table.slots[own_name])
                positions.append(position)
            else:
                written.append((block, block.encoder.encode(table, own_name)))
        matrix = np.zeros((len(table), len(self.names)))

        def write(start: int, stop: int) -> None:
            matrix[start:stop, positions] = table.numbers[start:stop].take(copied, axis=1)
            for block, encoded in written:
                encoded.write(slice(start, stop), matrix[start:stop, block.span])

        map_chunks(write, len(table), 256 + 2**17 // len(self.names))  # a chunk stays in the cache
        blanks = self._blanks(table, copied, positions)
        blanks |= {block.name: encoded.blank for block, encoded in written if encoded.blank.any()}
        ordered = {name: blanks[name] for name in self.columns if name in blanks} if blanks else {}
        return EncodedRows(matrix, ordered, [note for _, each in written for note in each.notes])

    @lazy
    def coded(self) -> Flags:
        """Marks those of `sources` whose `values` are the codes of a category."""
        return np.array([block.encoder.code_weights() is not None for block, _ in self._targets])

    def values(self, matrix: AnyMatrix) -> Matrix:
        """Turns encoded rows into a number for each of `sources`: an amount, NaN, or a code."""
        if not self.coded.any():
            return all_widened(matrix)
        reserve(8 * len(matrix) * len(self.sources), "Encoding the features")
        values, (starts, weights) = np.empty((len(matrix), len(self.sources))), self._coding

        def sum_chunk(start: int, stop: int) -> None:
            _sum_blocks(
                widened(matrix[start:stop]), starts, weights, self.coded, values[start:stop]
            )

        map_chunks(sum_chunk, len(matrix), 1 + 2**18 // len(weights))
        return values

    def decode(self, points: Matrix) -> list[dict[str, Any]]:
        """Turns unscaled points, such as centres, into records that a person can read."""
        values = [encoder.decode(points[:, span]) for _, encoder, span in self.blocks.values()]
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*values, strict=True)]

    @lazy
    def _targets(self) -> list[tuple[Block, int]]:
        """Gives the block of each of `sources`, and its first column in the matrix."""
        return [
            (block, block.span.start + offset)
            for block in self.blocks.values()
            for offset in range(len(block.encoder.sources(block.name)))
        ]

    @lazy
    def _coding(self) -> tuple[Ints, Floats]:
        weights = np.ones(len(self.names))
        for _, encoder, span in self.blocks.values():
            if (own := encoder.code_weights()) is not None:
                weights[span] = own
        return np.array([*(start for _, start in self._targets), len(weights)]), weights

    def _blanks(self, table: Table, slots: Any, positions: Sequence[int]) -> dict[str, Flags]:
        """Finds the blanks in the columns that were copied from these slots of the table."""
        blanks: dict[str, Flags] = {}
        if not table.complete:
            names = {position: block.name for block, position in self._targets}
            blank: Any = np.isnan(table.numbers)
            for index in np.flatnonzero(blank.any(axis=0)[slots]).tolist():
                name = names[positions[index]]
                blanks[name] = blanks.get(name, False) | blank[:, slots[index]]
        return blanks

    def _is_whole(self, table: Table) -> bool:
        # When both widths fit, a named model takes the order of its features, as it reports them.
        width = len(table.names)
        return width == len(self.table_columns) and not (self.named and width == len(self.sources))


def all_widened(rows: AnyMatrix) -> Matrix:
    """Does `widened` for a whole table: on all cores, and with its memory reserved."""
    if rows.dtype == np.float64:
        return widened(rows)
    reserve(8 * rows.size, "Preparing the rows")
    wide = np.empty(rows.shape)
    map_chunks(lambda a, b: np.copyto(wide[a:b], rows[a:b]), len(rows), 1 + 2**18 // rows.shape[1])
    return wide


@kernel
def _sum_blocks(matrix: Matrix, starts: Ints, weights: Floats, coded: Flags, sums: Matrix) -> None:
    for row in range(len(matrix)):
        for block in range(len(coded)):
            total = 0.0
            for column in range(starts[block], starts[block + 1]):
                total += weights[column] * matrix[row, column]
            sums[row, block] = -1.0 if coded[block] and np.isnan(total) else total  # a blank's code
