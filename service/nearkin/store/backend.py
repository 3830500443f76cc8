"""Where the store's files live. Keys are relative paths that the store has checked."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from io import BufferedIOBase
from typing import NamedTuple, Protocol

Chunk = bytes | memoryview

STORE_LOCK = "lock"  # guards deletions and new references. Take no other lock while holding it


class Entry(NamedTuple):
    """Describes one stored file."""

    name: str  # the last part of the key
    size: int
    modified: float  # seconds since the epoch
    version: str  # changes whenever the content does


class StorageBackend(Protocol):
    """Stores files by key. Any call may raise `Unavailable`, and a write `StoreFull`."""

    def write(self, key: str, chunks: Iterable[Chunk]) -> None:
        """Replaces the file all at once, and returns when it would survive a power cut."""

    def touch(self, key: str) -> None:
        """Makes an empty file, as durably as `write` would."""

    def open(self, key: str) -> AbstractContextManager[tuple[BufferedIOBase, Entry]]:
        """Opens one version of the file for reading, or raises `FileNotFoundError`."""

    def stat(self, key: str) -> Entry | None:
        """Describes the file, or returns None if there is none."""

    def entries(self, folder: str, after: str = "") -> Iterator[Entry]:
        """Lists, in order of name, the files named after `after` in a folder with no subfolders."""

    def delete(self, key: str) -> None:
        """Deletes the file, if there is one."""

    def lock(self, key: str = STORE_LOCK) -> AbstractContextManager[None]:
        """Holds the lock with this key, against all threads and replicas. It is not reentrant."""


def read(backend: StorageBackend, key: str) -> bytes | None:
    """Reads a whole file, or returns None if there is none."""
    try:
        with backend.open(key) as (file, _):
            return file.read()
    except FileNotFoundError:
        return None
