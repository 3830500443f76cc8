"""One value for each part of a dataset, held by the workers and asked where it lives."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, Generic, TypeVar

import numpy as np

from nearkin.execution.dask.cluster import Cluster, Task
from nearkin.execution.dask.source import Piece, Source
from nearkin.execution.dask.worker import Site
from nearkin.tables.table import Table

Value = TypeVar("Value")
Answer = TypeVar("Answer")

_FAN_IN = 16


@dataclass(frozen=True, eq=False)
class Spread(Generic[Value]):
    """The workers free the values when this object goes."""

    cluster: Cluster
    tasks: list[Task]

    @staticmethod
    def read(cluster: Cluster, source: Source) -> "Spread[Table]":
        site = cluster.site
        tasks = cluster.start("read", lambda p: _Held.of(p, partial(_read, site, p)), source.pieces)
        return Spread(cluster, tasks)

    def then(self, make: Callable[[Value, Piece], Answer]) -> "Spread[Answer]":
        """Values made from these, which stay on the workers too."""
        tasks = self.cluster.start("make", lambda held: held.then(make), self.tasks)
        return Spread(self.cluster, tasks)

    def only(self, chosen: Sequence[object]) -> "Spread[Value]":
        return replace(self, tasks=list(compress(self.tasks, chosen)))

    def is_lost(self) -> bool:
        """Whether the scheduler has forgotten the values, as it does when the connection breaks."""
        return any(task.status in ("cancelled", "error") for task in self.tasks)

    def each(self, ask: Callable[[Value, Piece], Answer], *, report: bool = False) -> list[Answer]:
        return self.cluster.gather(self._asked(ask), report=report)

    def merged(self, ask: Callable[[Value, Piece], Answer], merge: Callable[..., Answer]) -> Answer:
        """The workers merge the answers, in order, so that the service gets only one."""
        tasks = self._asked(ask)
        while len(tasks) > 1:
            groups = [tasks[start : start + _FAN_IN] for start in range(0, len(tasks), _FAN_IN)]
            tasks = self.cluster.start("merge", merge, groups)
        answer: Answer = self.cluster.gather(tasks)[0]
        return answer

    def _asked(self, ask: Callable[[Value, Piece], Any]) -> list[Task]:
        return self.cluster.start("ask", lambda held: held.ask(ask), self.tasks)


class _Held:
    """A value that Dask sees the size of, but that travels as the way to make it.

    So a part that Dask spills, or moves to another worker, is read from the store again. That costs
    no disk, and no worker sends rows to another.
    """

    def __init__(self, piece: Piece, recipe: Callable[[], Any], size: int, value: Any = None):
        self._piece, self._recipe, self._size, self._value = piece, recipe, size, value
        self._making = threading.Lock()

    @classmethod
    def of(cls, piece: Piece, recipe: Callable[[], Any], value: Any = None) -> "_Held":
        value = recipe() if value is None else value
        return cls(piece, recipe, sum(dict(_arrays(value)).values()), value)

    def ask(self, ask: Callable[[Any, Piece], Any]) -> Any:
        with self._making:
            if self._value is None:
                self._value = self._recipe()
        with self._piece.named():
            return ask(self._value, self._piece)

    def then(self, make: Callable[[Any, Piece], Any]) -> "_Held":
        piece, recipe = self._piece, self._recipe
        return _Held.of(piece, lambda: make(recipe(), piece), self.ask(make))

    def __sizeof__(self) -> int:
        return self._size

    def __reduce__(self) -> tuple[Any, ...]:
        return _Held, (self._piece, self._recipe, self._size)


def _read(site: Site, piece: Piece) -> Table:
    return piece.read(site.parts())


def _arrays(value: Any) -> Iterator[tuple[int, int]]:
    """The address and size of each array inside a value."""
    if isinstance(value, np.ndarray):
        yield value.ctypes.data, value.nbytes
    elif isinstance(value, tuple | dict) or hasattr(value, "__dict__"):
        members = value if isinstance(value, tuple | dict) else vars(value)
        for member in members.values() if isinstance(members, dict) else members:
            yield from _arrays(member)
