"""Locks by key, so that requests which need the same result compute it once."""

from collections.abc import Hashable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from nearkin.runtime.tasks import TaskContext, current_task

_held: dict[Hashable, tuple[TaskContext, Future[None]]] = {}


@contextmanager
def one_at_a_time(key: Hashable) -> Iterator[None]:
    """Keeps out this process's other work with this key. Waiting for it can be cancelled."""
    task, released = current_task(), Future[None]()
    claim = task, released
    while (holder := _held.setdefault(key, claim)) is not claim:
        if holder[0] is task:  # another of its own threads, to which it cannot give way
            holder[1].result()
        else:
            task.wait_for(holder[1])
    try:
        yield
    finally:
        del _held[key]
        released.set_result(None)
