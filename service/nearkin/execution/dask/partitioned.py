"""One value for each partition of a dataset, held by the workers and asked where it lives."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Generic, TypeVar

import numpy as np

from nearkin.execution.dask.client import DaskClient, Task
from nearkin.execution.dask.partitions import naming, read_partition
from nearkin.models.partitions import Partition, PartitionedTable
from nearkin.tables.table import Table

Value = TypeVar("Value")
Answer = TypeVar("Answer")

_FAN_IN = 16


@dataclass(frozen=True, eq=False)
class Partitioned(Generic[Value]):
    """Refers to values on the workers, which free them when this object goes."""

    client: DaskClient
    tasks: list[Task]

    @staticmethod
    def read(client: DaskClient, source: PartitionedTable) -> "Partitioned[Table]":
        """Has the workers read each partition's table from the store."""
        shared = client.store

        def read(partition: Partition) -> _Held:
            return _Held.of(partition, lambda: read_partition(shared.uncached(), partition))

        return Partitioned(client, client.start("read", read, source.partitions))

    def then(self, make: Callable[[Value, Partition], Answer]) -> "Partitioned[Answer]":
        """Makes a new value from each of these. It stays on the workers too."""
        tasks = self.client.start("make", lambda held: held.then(make), self.tasks)
        return Partitioned(self.client, tasks)

    def only(self, chosen: Sequence[object]) -> "Partitioned[Value]":
        """Keeps the partitions whose entry in `chosen` is true."""
        return replace(self, tasks=list(compress(self.tasks, chosen)))

    def is_lost(self) -> bool:
        """Tells whether the scheduler has forgotten the values, as after a broken connection."""
        return any(task.status in ("cancelled", "error") for task in self.tasks)

    def each(
        self, ask: Callable[[Value, Partition], Answer], *, report: bool = False, name: str = "ask"
    ) -> list[Answer]:
        """Asks each value where it lives. With `report`, the answers are this stage's progress."""
        return self.client.gather(self._asked(ask, name), report=report)

    def merged(
        self, ask: Callable[[Value, Partition], Answer], merge: Callable[..., Answer]
    ) -> Answer:
        """Asks each value, and has the workers merge the answers in order into one."""
        tasks = self._asked(ask)
        while len(tasks) > 1:
            groups = [tasks[start : start + _FAN_IN] for start in range(0, len(tasks), _FAN_IN)]
            tasks = self.client.start("merge", merge, groups)
        answer: Answer = self.client.gather(tasks)[0]
        return answer

    def _asked(self, ask: Callable[[Value, Partition], Any], name: str = "ask") -> list[Task]:
        return self.client.start(name, lambda held: held.ask(ask), self.tasks)


class _Held:
    """A value that Dask sees the size of, but that travels as the way to make it.

    So a partition that Dask spills, or moves to another worker, is read from the store again. That
    costs no disk, and no worker sends rows to another.
    """

    def __init__(
        self, partition: Partition, remake: Callable[[], Any], size: int, value: Any = None
    ):
        self._partition, self._remake, self._size, self._value = partition, remake, size, value
        self._making = threading.Lock()

    @classmethod
    def of(cls, partition: Partition, remake: Callable[[], Any], value: Any = None) -> "_Held":
        value = remake() if value is None else value
        return cls(partition, remake, sum(dict(_arrays(value)).values()), value)

    def ask(self, ask: Callable[[Any, Partition], Any]) -> Any:
        with self._making:
            if self._value is None:
                self._value = self._remake()
        with naming(self._partition):
            return ask(self._value, self._partition)

    def then(self, make: Callable[[Any, Partition], Any]) -> "_Held":
        partition, remake = self._partition, self._remake
        return _Held.of(partition, lambda: make(remake(), partition), self.ask(make))

    def __sizeof__(self) -> int:
        return self._size

    def __reduce__(self) -> tuple[Any, ...]:
        return _Held, (self._partition, self._remake, self._size)


def _arrays(value: Any) -> Iterator[tuple[int, int]]:
    """Yields the address and size of each array inside a value."""
    if isinstance(value, np.ndarray):
        yield value.ctypes.data, value.nbytes
    elif isinstance(value, tuple | dict) or hasattr(value, "__dict__"):
        members = value if isinstance(value, tuple | dict) else vars(value)
        for member in members.values() if isinstance(members, dict) else members:
            yield from _arrays(member)
