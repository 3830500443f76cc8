"""A lock made of one S3 object, which changes only by conditional writes.

The object holds its holder's name, or says that it is free. A holder rewrites it to renew its
lease, and anyone may replace one whose lease is over. So a request that is retried or arrives late
cannot undo a later one, as a deletion could.
"""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, Protocol

from nearkin.errors import NearkinError, Unavailable

_LEASE = 30.0  # seconds without a renewal, after which a holder counts as dead
_RENEWALS = 6  # in one lease, so that a renewal which times out leaves time for another
_PATIENCE = 60.0  # seconds to wait for the lock
_FREE = "free"


class Versioned(NamedTuple):
    """Holds an object's content, with its ETag and the time at which it was written."""

    content: bytes
    version: str
    modified: float


class ConditionalStore(Protocol):
    """Reads small objects, and replaces them atomically."""

    def fetch(self, key: str) -> Versioned | None:
        """Reads the object, or returns None if there is none."""

    def replace(self, key: str, content: bytes, version: str | None) -> str | None:
        """Writes over this version, or over no object. Returns the new version, or None if not."""


class BucketLock:
    """Keeps out all other threads and replicas, for as long as its holder lives."""

    def __init__(self, store: ConditionalStore, key: str) -> None:
        self._store = store
        self._key = key
        self._turn = threading.Lock()  # one thread of a process asks the bucket, not all
        self._own = threading.local()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Holds the lock and renews its lease, or raises `Unavailable` after a long wait."""
        deadline = time.monotonic() + _PATIENCE
        if not self._turn.acquire(timeout=_PATIENCE):
            raise _unavailable("stayed taken")
        try:
            lease = _Lease(self._store, self._key)
            while not lease.take():
                if time.monotonic() > deadline:
                    raise _unavailable("stayed taken")
                time.sleep(0.05)
            self._own.lease = lease
            try:
                yield
            finally:
                self._own.lease = None
                lease.release()
        finally:
            self._turn.release()

    def check(self) -> None:
        """Raises `Unavailable` if this thread took the lock, and may since have lost it."""
        if lease := getattr(self._own, "lease", None):
            lease.check()


class _Lease:
    def __init__(self, store: ConditionalStore, key: str) -> None:
        self._store = store
        self._key = key
        self._holder = uuid.uuid4().hex
        self._version: str | None = None
        self._renewed_at = 0.0
        self._released = threading.Event()
        self._writing = threading.Lock()

    def take(self) -> bool:
        now = time.time()  # before the read, whose reply may be slow to arrive
        found = self._store.fetch(self._key)
        if found and not _names(found, _FREE) and found.modified > now - _LEASE:
            return False
        self._version = found.version if found else None
        if taken := self._write(self._holder):
            threading.Thread(target=self._renew_until_released, daemon=True).start()
        return taken

    def check(self) -> None:
        if time.monotonic() - self._renewed_at > _LEASE / 2 and not self._write(self._holder):
            raise _unavailable("was lost while the bucket did not answer")

    def release(self) -> None:
        self._released.set()
        with suppress(NearkinError):  # the work is done, and the lease will run out
            self._write(_FREE)

    def _renew_until_released(self) -> None:
        while not self._released.wait(_LEASE / _RENEWALS):
            with suppress(NearkinError):
                if not self._write(self._holder):
                    return

    def _write(self, name: str) -> bool:
        """Writes the name over the version last seen, or over a later one of this holder's."""
        with self._writing:
            if self._released.is_set() and name != _FREE:
                return False
            while True:
                # Each content is new, since an ETag is a hash of it and must never come back.
                content, sent_at = f"{name} {uuid.uuid4().hex}".encode(), time.monotonic()
                if version := self._store.replace(self._key, content, self._version):
                    break
                # An attempt whose reply was lost makes the next one fail its condition.
                found = self._store.fetch(self._key)
                if not found or not _names(found, self._holder):
                    return False
                if found.content == content:
                    version = found.version
                    break
                if found.version == self._version:  # the bucket refuses a condition that holds
                    return False
                self._version = found.version
            self._version, self._renewed_at = version, sent_at
            return True


def _names(found: Versioned, name: str) -> bool:
    return found.content.startswith(f"{name} ".encode())


def _unavailable(cause: str) -> Unavailable:
    return Unavailable(f"The store's lock {cause}. Try again.", code="store_unavailable")
