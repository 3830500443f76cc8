"""Reads a partition's table, and words its errors by the rows of the whole dataset."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields

from nearkin.errors import Fault, InvalidInput, NotFound, Unavailable
from nearkin.models.partitions import Partition
from nearkin.runtime.memory import reserve, scratch
from nearkin.store import Store
from nearkin.store.datasets import table_of
from nearkin.tables.table import Table

_COPIES = 3  # a partition's table, its prepared rows, and their sketch or index


def read_partition(store: Store, partition: Partition) -> Table:
    """Reads a partition from the store, unless working on it could not fit in memory."""
    try:
        with scratch():
            size = store.datasets.size(partition.dataset_id)
            reserve(_COPIES * size, f"The part `{partition.dataset_id}`")
        table = table_of(store, partition.dataset_id)
    except NotFound:
        raise Unavailable(
            f"The part `{partition.dataset_id}` is not in the store that the Dask workers see. "
            "They need the service's bucket, or its folder under the same path.",
            code="cluster_store",
        ) from None
    same = {each.name: getattr(table, each.name) for each in fields(table)}
    return _OffsetTable(**same, start=partition.start)


@contextmanager
def naming(partition: Partition) -> Iterator[None]:
    """Adds to a refusal where its rows are, as its counts are those of this partition alone."""
    try:
        yield
    except InvalidInput as error:
        start = partition.start
        faults = [
            Fault((loc[0] + start, *loc[1:]) if isinstance(loc[0], int) else loc, message)
            for loc, message in error.faults
        ]
        where = f"This is in the part `{partition.dataset_id}`, which starts at row {start}."
        raise InvalidInput(f"{error.detail} {where}", code=error.code, faults=faults) from None


@dataclass(frozen=True, eq=False)
class _OffsetTable(Table):
    start: int = field(default=0, kw_only=True)

    def locate(self, row: int) -> str:
        return f"row {self.start + row}"
