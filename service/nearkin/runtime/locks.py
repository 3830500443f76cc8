"""Locks by key, so that requests which need the same result compute it once."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from nearkin.runtime.memory import wait_for

_held: set[Hashable] = set()
_released = threading.Condition()


@contextmanager
def one_at_a_time(key: Hashable) -> Iterator[None]:
    """Keeps out this process's other work with this key. It waits, and can be cancelled."""
    with _released:
        while key in _held:
            wait_for(_released)
        _held.add(key)
    try:
        yield
    finally:
        with _released:
            _held.remove(key)
            _released.notify_all()
