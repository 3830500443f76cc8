"""Where the store's files live. Keys are relative paths that the store has checked."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from io import BufferedIOBase
from typing import NamedTuple, Protocol

Chunk = bytes | memoryview


class Entry(NamedTuple):
    name: str  # the last part of the key
    size: int
    modified: float  # seconds since the epoch
    version: str  # changes whenever the content does


class Backend(Protocol):
    """Any call may raise `Unavailable`, and a write `StoreFull`."""

    def write(self, key: str, chunks: Iterable[Chunk]) -> None:
        """Replaces the file all at once, and returns when it would survive a power cut."""

    def open(self, key: str) -> AbstractContextManager[tuple[BufferedIOBase, Entry]]:
        """Reads one version of the file, or raises `FileNotFoundError`."""

    def stat(self, key: str) -> Entry | None: ...

    def entries(self, folder: str, after: str = "") -> Iterator[Entry]:
        """The files in a folder that holds no other folders, in order of name."""

    def delete(self, key: str) -> None:
        """Does nothing if there is no such file."""

    def lock(self) -> AbstractContextManager[None]:
        """Keeps out all other holders, in every replica. It is not reentrant."""


def read(backend: Backend, key: str) -> bytes | None:
    try:
        with backend.open(key) as (file, _):
            return file.read()
    except FileNotFoundError:
        return None
