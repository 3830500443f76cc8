"""A dataset made of parts, and each part as a table that knows its place in the whole."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields

from nearkin.arrays import Ints
from nearkin.errors import Fault, InvalidInput, NotFound, Unavailable
from nearkin.lazy import lazy
from nearkin.preprocessing.preparation import Preparation, Prepared
from nearkin.runtime.memory import reserve
from nearkin.store import Store
from nearkin.tables.column import Column
from nearkin.tables.table import Table, digest_of_parts

_COPIES = 3  # a part's table, its prepared rows, and their sketch or index


@dataclass(frozen=True, eq=False)
class Source:
    parts: tuple[str, ...]
    sizes: tuple[int, ...]  # each part's rows
    roles: Mapping[str, Column | str]  # `ids`, `target` and `sample_weight`, as they were sent

    def __len__(self) -> int:
        return sum(self.sizes)

    @property
    def digest(self) -> str:
        roles = [
            (r, v if isinstance(v, str) else [v.digest]) for r, v in sorted(self.roles.items())
        ]
        return digest_of_parts([*self.parts, repr(roles)])

    @lazy
    def pieces(self) -> list["Piece"]:
        pieces, start = [], 0
        for number, (id, size) in enumerate(zip(self.parts, self.sizes, strict=True)):
            roles = {
                role: sent if isinstance(sent, str) else sent.excerpt(slice(start, start + size))
                for role, sent in self.roles.items()
            }
            pieces.append(Piece(id, number, start, roles))
            start += size
        return pieces


@dataclass(frozen=True, eq=False)
class Origin:
    """What a k-NN model keeps in place of its rows."""

    source: Source
    counts: tuple[int, ...]  # each part's rows that were not dropped
    classes: Column | None  # a row of the target for each class
    class_sizes: Ints | None


@dataclass(frozen=True, eq=False)
class Piece:
    id: str
    number: int
    start: int  # its first row in the whole
    roles: Mapping[str, Column | str]

    def read(self, store: Store) -> Table:
        try:
            reserve(_COPIES * store.datasets.size(self.id), f"The part `{self.id}`")
            table = store.datasets.get(self.id, _Stored).table
        except NotFound:
            raise Unavailable(
                f"The part `{self.id}` is not in the store that the Dask workers see. They need "
                "the service's bucket, or its folder under the same path.",
                code="cluster_store",
            ) from None
        return _Placed(**{f.name: getattr(table, f.name) for f in fields(table)}, start=self.start)

    def prepare(self, table: Table, preparation: Preparation) -> Prepared:
        roles = dict(self.roles)
        return preparation.apply(table, None, roles.pop("ids", None), roles)

    @contextmanager
    def named(self) -> Iterator[None]:
        """Adds to a refusal where its rows are, as its counts are those of this part alone."""
        try:
            yield
        except InvalidInput as error:
            faults = [
                Fault((loc[0] + self.start, *loc[1:]) if isinstance(loc[0], int) else loc, message)
                for loc, message in error.faults
            ]
            place = f"This is in the part `{self.id}`, which starts at row {self.start}."
            raise InvalidInput(f"{error.detail} {place}", code=error.code, faults=faults) from None


@dataclass(frozen=True)
class _Stored:
    """As much of a dataset's record as a part has."""

    table: Table
    parts: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class _Placed(Table):
    start: int = field(default=0, kw_only=True)

    def place(self, row: int) -> str:
        return f"row {self.start + row}"
