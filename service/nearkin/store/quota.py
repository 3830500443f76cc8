"""The bound on the bytes that the store holds."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ByteSize

from nearkin.errors import StoreFull
from nearkin.store.backend import StorageBackend

_COUNTED = ("models", "datasets", "results", "sheets")


class Quota:
    """Bounds the bytes in the store.

    It adds up its own writes, and lists the files now and then to learn of other replicas'.
    """

    def __init__(self, backend: StorageBackend, limit: int) -> None:
        self._backend = backend
        self._limit = limit
        self._stored = self._writing = 0
        self._trusted_until = 0.0
        self._counting = threading.Lock()

    @contextmanager
    def reserve(self, key: str, size: int) -> Iterator[None]:
        """Reserves room for the write inside, or raises `StoreFull`."""
        replaced = self._backend.stat(key)
        growth = size - (replaced.size if replaced else 0)
        with self._counting:
            used = self._used()
            if growth > 0 and used + growth > self._limit:
                raise StoreFull(
                    f"This needs {_shown(growth)} in the store, which holds {_shown(used)} of its "
                    f"{_shown(self._limit)}. Delete models, datasets or jobs, fit with "
                    '`"store": false`, or raise NEARKIN_MAX_STORE.'
                )
            self._writing += growth
        written = 0
        try:
            yield
            written = growth
        finally:
            with self._counting:
                self._writing -= growth
                self._stored += written

    def invalidate(self) -> None:
        """Has the next write count the files anew, as after a deletion."""
        with self._counting:
            self._trusted_until = 0.0

    def _used(self) -> int:
        if (start := time.monotonic()) >= self._trusted_until:
            sizes = (entry.size for name in _COUNTED for entry in self._backend.entries(name))
            self._stored = sum(sizes)
            # However many files there are, counting them takes at most a twentieth of the time.
            self._trusted_until = start + 20 * (time.monotonic() - start)
        return self._stored + self._writing


def _shown(size: int) -> str:
    return ByteSize(size).human_readable(separator=" ")
