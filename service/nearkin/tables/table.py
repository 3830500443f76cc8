"""A table as the caller sent it, the same whatever encoding it came in."""

import functools
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import orjson
import xxhash
from numpy.typing import NDArray

from nearkin.arrays import AnyMatrix, Ints, widened
from nearkin.errors import InvalidInput
from nearkin.lazy import lazy
from nearkin.messages import listing, quote
from nearkin.runtime.memory import reserve
from nearkin.runtime.threads import map_chunks
from nearkin.tables.column import EXACT_INTEGERS, Column, join_columns
from nearkin.tables.numbers import add_to_hash, float_type, is_finite, side_by_side
from nearkin.tables.statistics import Statistics

MAX_COLUMNS = 100_000


@dataclass(frozen=True, eq=False)
class Table:
    """Holds a table. It never changes, so its arrays are handed on without a copy."""

    numbers: AnyMatrix  # the number columns side by side, with NaN for a blank
    header: tuple[str, ...] | None = None  # None if the caller gave no names
    texts: Mapping[str, Column] = field(default_factory=dict)  # the columns that have strings
    complete: bool = True  # no NaN in `numbers`
    row_names: bool = False  # the first column had no name, though the others did
    lines: Sequence[int] | None = None  # each row's line in its file; never stored
    known_digest: str | None = None
    known_statistics: Statistics | None = None
    from_text_file: bool = False  # it is a text file or a sheet that has no header
    # The blanks that the request declared, by column name or "*". See `blanks.with_blanks`.
    na_values: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def of_array(cls, array: NDArray[Any], header: Sequence[str] | None = None) -> "Table":
        """Makes a table of a 2-D array. One of float32 or float64 in C order is not copied."""
        _check_shape(*array.shape)
        if array.dtype.kind in "iu" and max(int(array.max()), -int(array.min())) >= EXACT_INTEGERS:
            return cls.of_columns([Column.of(values) for values in array.T.tolist()], header)
        return cls._assemble(
            np.require(array, float_type(array.dtype), ["C", "A", "W"]), header, {}
        )

    @classmethod
    def of_columns(
        cls,
        columns: Sequence[Column],
        header: Sequence[str] | None = None,
        numbers: AnyMatrix | None = None,
        *,
        narrow: bool = False,
    ) -> "Table":
        """Makes a table of columns. `numbers` saves a copy, if it has their numbers already.

        With `narrow`, the copy is float32 if that loses nothing.
        """
        _check_shape(len(columns[0]) if columns else 1, len(columns))
        if numbers is None:
            numeric = [column.numbers for column in columns if column.numbers is not None]
            numbers = side_by_side(numeric, len(columns[0]), narrow=narrow)
        texts = {place: column for place, column in enumerate(columns) if column.codes is not None}
        return cls._assemble(numbers, header, texts)

    @classmethod
    def _assemble(
        cls, numbers: AnyMatrix, header: Sequence[str] | None, texts: Mapping[int, Column]
    ) -> "Table":
        width = numbers.shape[1] + sum(column.kind != "number" for column in texts.values())
        names = default_names(width) if header is None else _distinct_names(tuple(header))
        table = cls(
            numbers,
            None if header is None else names,
            {names[place]: replace(column, numbers=None) for place, column in texts.items()},
            row_names=header is not None and width > 1 and not header[0].strip(),
        )
        if is_finite(numbers):
            return table
        if (infinite := np.isinf(numbers)).any():
            row, slot = divmod(int(infinite.argmax()), numbers.shape[1])
            raise InvalidInput(
                f"Row {row} of column {quote(list(table.slots)[slot])} is infinite. "
                "Send a finite number, or leave it blank."
            )
        numbers[np.isnan(numbers)] = np.nan  # one bit pattern, for the digest
        return replace(table, complete=False)

    @classmethod
    def join(cls, parts: Sequence["Table"]) -> "Table":
        """Joins the rows of tables with the same columns, and merges their hashes."""
        if len(parts) == 1:
            return parts[0]
        first = parts[0]
        kind = np.result_type(*{part.numbers.dtype for part in parts})
        size, what = sum(part.numbers.size for part in parts), "Joining the dataset's parts"
        reserve(kind.itemsize * size, what)
        if any(part.texts for part in parts):
            reserve((8 - kind.itemsize) * size, what)  # a column is float64
            columns = [join_columns([part.column(name) for part in parts]) for name in first.names]
            table = cls.of_columns(columns, first.header, narrow=kind == np.float32)
        else:
            numbers = np.concatenate([part.numbers for part in parts])
            table = cls(numbers, first.header, complete=all(part.complete for part in parts))
        alike = all(part.slots == table.slots for part in parts)
        return replace(
            table,
            row_names=first.row_names,
            from_text_file=first.from_text_file,
            na_values=first.na_values,
            known_digest=digest_of_parts(part.digest for part in parts),
            known_statistics=Statistics.merge([p.statistics for p in parts]) if alike else None,
        )

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def size(self) -> int:
        """Gives the bytes that the table holds."""
        return self.numbers.nbytes + sum(column.size for column in self.texts.values())

    @lazy
    def names(self) -> tuple[str, ...]:
        """Gives the columns' names, which are x0, x1 and so on if there is no header."""
        others = sum(column.kind != "number" for column in self.texts.values())
        return self.header or default_names(self.numbers.shape[1] + others)

    @lazy
    def slots(self) -> dict[str, int]:
        """Gives where each number column is in `numbers`."""
        texts = self.texts
        numeric = [name for name in self.names if name not in texts or texts[name].kind == "number"]
        return {name: slot for slot, name in enumerate(numeric)}

    @lazy
    def statistics(self) -> Statistics:
        """Gives the statistics of the columns of `numbers`."""
        return self.known_statistics or Statistics.of(self.numbers)

    @lazy
    def digest(self) -> str:
        """Gives a hash of the content, which is the same in every encoding."""
        if self.known_digest:
            return self.known_digest
        texts = [(name, self.texts[name].digest) for name in sorted(self.texts)]
        digest = xxhash.xxh3_128(
            orjson.dumps([self.numbers.shape, self.header, self.row_names, texts])
        )
        add_to_hash(digest, self.numbers)
        if self.from_text_file or self.na_values:
            digest.update(orjson.dumps([self.from_text_file, sorted(self.na_values.items())]))
        return digest.hexdigest()

    def for_storage(self) -> "Table":
        """Gives the table with all that a later request would otherwise have to compute."""
        return replace(self, lines=None, known_digest=self.digest, known_statistics=self.statistics)

    @property
    def has_own_units(self) -> bool:
        """Tells whether each column may be a quantity of its own, as no bare array's is."""
        return self.header is not None or self.from_text_file

    def column(self, name: str, rows: Ints | None = None) -> Column:
        """Gives the column with this exact name, or these rows of it."""
        text = self.texts.get(name)
        text = text if text is None or rows is None else text.take(rows)
        if (slot := self.slots.get(name)) is None:
            assert text is not None
            return text
        cells = self._copy(np.array([slot])).ravel() if rows is None else self.numbers[rows, slot]
        numbers = widened(cells)
        return Column("number", numbers) if text is None else replace(text, numbers=numbers)

    def excerpt(self, rows: Ints) -> "Table":
        """Gives a table of these rows, which is small to send."""
        texts = {name: column.excerpt(rows) for name, column in self.texts.items()}
        unknown = replace(self, lines=None, known_digest=None, known_statistics=None)
        return replace(unknown, numbers=self.numbers[rows], texts=texts)

    def find(self, name: str) -> str | None:
        """Finds the column of this name, or else the one that differs in case or spaces."""
        if name in self.slots or name in self.texts:
            return name
        alike = self._folded.get(fold(name), [])
        if len(alike) > 1:
            raise InvalidInput(f"{quote(name)} could be any of {listing(alike)}. Rename one.")
        return alike[0] if alike else None

    def require(self, name: str, field: str) -> str:
        """Finds a column that the request's `field` names, or refuses the request."""
        if (found := self.find(name)) is None:
            raise InvalidInput(
                f"`{field}` names {quote(name)}, but the columns are {listing(self.names)}.",
                code="unknown_column",
            )
        return found

    def expand(self, names: Iterable[str], field: str) -> list[str]:
        """Requires each of these columns. An embedding's name stands for all of its own."""
        found: dict[str, None] = {}
        for name in dict.fromkeys(names):
            width = 0
            while (width or not self.find(name)) and (part := self.find(f"{name}[{width}]")):
                found[part] = None
                width += 1
            if not width:
                # In a form, "a,b" is the natural way to write a list.
                listed = [name] if self.find(name) else name.split(",")
                found |= dict.fromkeys(self.require(each, field) for each in listed)
        return list(found)

    def locate(self, row: int) -> str:
        """Says where a row is, for a message."""
        return f"row {row}" if self.lines is None else f"row {row} (line {self.lines[row]})"

    def select(self, slots: Ints, *, narrow: bool = False) -> AnyMatrix:
        """Gives these columns of `numbers`, copied only if they are not all of it.

        With `narrow`, the copy of a run of them is float32 if that loses nothing.
        """
        if len(slots) == self.numbers.shape[1] and (slots[1:] > slots[:-1]).all():
            return self.numbers
        reserve(self.numbers.itemsize * len(self) * len(slots), "Selecting the features")
        if narrow and (np.diff(slots) == 1).all():
            return side_by_side([self.numbers[:, slots[0] : slots[-1] + 1]], len(self), narrow=True)
        return self._copy(slots)

    def _copy(self, slots: Ints) -> AnyMatrix:
        selected = np.empty((len(self), len(slots)), self.numbers.dtype)
        # One column, or a long run, is a plain copy: several times as fast as picking each cell.
        is_run = not 1 < len(slots) < 8 and (np.diff(slots) == 1).all()

        def copy(start: int, stop: int) -> None:
            if is_run:
                selected[start:stop] = self.numbers[start:stop, slots[0] : slots[-1] + 1]
            else:
                self.numbers[start:stop].take(slots, 1, selected[start:stop], "clip")

        map_chunks(copy, len(self), 1 + 2**18 // len(slots))
        return selected

    @lazy
    def _folded(self) -> dict[str, list[str]]:
        folded: dict[str, list[str]] = {}
        for name in self.names:
            folded.setdefault(fold(name), []).append(name)
        return folded


def digest_of_parts(digests: Iterable[str]) -> str:
    """Gives the hash of a table that joins tables with these hashes."""
    return xxhash.xxh3_128_hexdigest(" ".join(digests).encode())


@functools.lru_cache(16)
def default_names(width: int) -> tuple[str, ...]:
    """Names the columns of a table that has no header."""
    return tuple(f"x{place}" for place in range(width))


def fold(name: str) -> str:
    """Gives a name without what does not tell it from another: case and outer spaces."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _distinct_names(header: tuple[str, ...]) -> tuple[str, ...]:
    """Names the unnamed, and numbers repeats as pandas does: a, a.1, a.2."""
    names = [name.strip() or f"x{place}" for place, name in enumerate(header)]
    if len(taken := set(names)) == len(names):
        return tuple(names)
    repeats: dict[str, int] = {}
    for place, name in enumerate(names):
        while name in repeats and names[place] in taken:
            repeats[name] += 1
            names[place] = f"{name}.{repeats[name]}"
        repeats.setdefault(name, 0)
        taken.add(names[place])
    return tuple(names)


def header_of_frame(names: list[str]) -> list[str] | None:
    """Gives a data frame's names, or None for the 0, 1, 2 of one that has no names."""
    return None if names == list(map(str, range(len(names)))) else names


def _check_shape(rows: int, columns: int) -> None:
    check_height(rows)
    if not columns:
        raise InvalidInput("The table has no columns.", code="empty_table")
    check_width(columns)


def check_height(rows: int) -> None:
    """Refuses a table with no rows."""
    if not rows:
        raise InvalidInput("The table has no rows.", code="empty_table")


def check_width(columns: int) -> None:
    """Refuses a table with too many columns."""
    if columns > MAX_COLUMNS:
        raise InvalidInput(f"The table has {columns:,} columns, and the most is {MAX_COLUMNS:,}.")
