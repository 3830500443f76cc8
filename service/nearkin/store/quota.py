"""The bound on the bytes that the store holds."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from nearkin.errors import StoreFull
from nearkin.messages import byte_size
from nearkin.store.backend import StorageBackend

_COUNTED = ("models", "segments", "datasets", "results", "sheets")
_DUTY = 1 / 20  # the most of the time that goes to counting, however many files there are
_NEGLIGIBLE = 1 / 1000  # the share of the free room that a write may take on an outdated count
_REPORT_AGE = 60.0  # seconds for which a count is good enough to report


class Quota:
    """Bounds the bytes in the store.

    It adds up its own writes and deletions, and lists the files in the background now and then to
    learn of other replicas'. Only a write that could matter to the limit waits for that count.
    """

    def __init__(self, backend: StorageBackend, limit: int) -> None:
        self._backend = backend
        self._limit = limit
        self._stored = self._writing = 0
        self._counted = False
        self._outdated_at = 0.0
        self._count: Future[None] | None = None  # the one under way
        self._changed: dict[str, int] = {}  # the new sizes of files changed during that count
        self._lock = threading.Lock()

    @contextmanager
    def reserve(self, key: str, size: int) -> Iterator[None]:
        """Reserves room for the write inside, or raises `StoreFull`."""
        growth = size - self._size_of(key)
        free = self._limit - self._stored - self._writing if self._counted else 0
        if (count := self._recount()) and growth > _NEGLIGIBLE * free:
            count.result()
        with self._lock:
            used = self._stored + self._writing
            if growth > 0 and used + growth > self._limit:
                raise StoreFull(
                    f"This needs {byte_size(growth)} in the store, which holds {byte_size(used)} "
                    f"of its {byte_size(self._limit)}. Delete models, datasets or jobs, fit with "
                    '`"store": false`, or raise NEARKIN_MAX_STORE.'
                )
            self._writing += growth
        try:
            yield
            self._record(key, size, growth)
        finally:
            with self._lock:
                self._writing -= growth

    def delete(self, key: str) -> None:
        """Deletes a file that counts towards the limit, if there is one, and frees its room."""
        size = self._size_of(key)
        self._backend.delete(key)
        self._record(key, 0, -size)

    def used(self) -> int | None:
        """Returns the bytes stored without waiting, or None until the first count has ended."""
        self._recount(_REPORT_AGE)
        return self._stored if self._counted else None

    def _size_of(self, key: str) -> int:
        entry = self._backend.stat(key)
        return entry.size if entry else 0

    def _record(self, key: str, size: int, growth: int) -> None:
        with self._lock:
            self._stored += growth
            if self._count:
                self._changed[key] = size

    def _recount(self, grace: float = 0.0) -> Future[None] | None:
        """Returns the count under way. It starts one if the last has been outdated for `grace`."""
        with self._lock:
            due = not self._counted or time.monotonic() >= self._outdated_at + grace
            if due and not self._count:
                self._count, self._changed = Future(), {}
                threading.Thread(target=self._count_files, args=[self._count], daemon=True).start()
            return self._count

    def _count_files(self, count: Future[None]) -> None:
        start = time.monotonic()
        try:
            sizes = {
                f"{folder}/{entry.name}": entry.size
                for folder in _COUNTED
                for entry in self._backend.entries(folder)
            }
        except Exception as error:
            self._count = None
            count.set_exception(error)
            return
        with self._lock:
            self._stored = sum((sizes | self._changed).values())
            self._outdated_at = start + (time.monotonic() - start) / _DUTY
            self._counted, self._count = True, None
        count.set_result(None)
