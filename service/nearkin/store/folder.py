"""A store in a folder, which several processes may share."""

import errno
import fcntl
import os
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path

from nearkin.errors import StoreFull, Unavailable
from nearkin.store.backend import STORE_LOCK, Chunk, Entry

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class FolderBackend:
    """Stores files in a folder. No reader ever sees a part of one."""

    def __init__(self, path: str) -> None:
        self._root = Path(path).expanduser().absolute()
        self._drafts = self._root / "drafts"
        with _translated():
            _make(self._drafts)
            (self._root / STORE_LOCK).touch()  # now, so that a full disk does not stop a deletion
            self._remove_abandoned_drafts()

    def write(self, key: str, chunks: Iterable[Chunk]) -> None:
        """Writes and syncs a draft, then renames it to the key."""
        path, draft = self._root / key, self._drafts / uuid.uuid4().hex
        with _translated():
            _make(self._drafts)
            try:
                with draft.open("xb") as file:
                    fcntl.flock(file, fcntl.LOCK_EX)  # shows that its writer is alive
                    file.writelines(chunks)
                    file.flush()
                    os.fsync(file.fileno())
                    _make(path.parent)
                    draft.replace(path)
            except BaseException:
                draft.unlink(missing_ok=True)
                raise
            _sync(path.parent)

    def touch(self, key: str) -> None:
        """Makes an empty file. It needs no draft, and so one sync in place of two."""
        path = self._root / key
        with _translated():
            _make(path.parent)
            path.touch()
            _sync(path.parent)

    @contextmanager
    def open(self, key: str) -> Iterator[tuple[BufferedIOBase, Entry]]:
        """Opens the file. A later write leaves the open version as it is."""
        path = self._root / key
        with _translated(FileNotFoundError), path.open("rb") as file:
            yield file, _entry(path.name, os.fstat(file.fileno()))

    def stat(self, key: str) -> Entry | None:
        """Describes the file, or returns None if there is none."""
        path = self._root / key
        with _translated(), suppress(FileNotFoundError):
            return _entry(path.name, path.stat())
        return None

    def entries(self, folder: str, after: str = "") -> Iterator[Entry]:
        """Lists a folder's files in order of name, and stats each only when it is reached."""
        names = []
        with _translated(), suppress(FileNotFoundError), os.scandir(self._root / folder) as files:
            names = sorted(file.name for file in files if file.name > after)
        return filter(None, (self.stat(f"{folder}/{name}") for name in names))

    def delete(self, key: str) -> None:
        """Deletes the file, if there is one, and syncs its folder."""
        path = self._root / key
        with _translated(), suppress(FileNotFoundError):
            path.unlink()
            _sync(path.parent)
            if key.count("/") > 1:  # a folder of references, which change only under the lock
                with suppress(OSError):  # it is not empty
                    path.parent.rmdir()

    @contextmanager
    def lock(self, key: str = STORE_LOCK) -> Iterator[None]:
        """Holds an `flock` on the key's file, which ends with its process."""
        path = self._root / key
        with _translated():
            _make(path.parent)
            with path.open("ab") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                yield

    def _remove_abandoned_drafts(self) -> None:
        for draft in self._drafts.iterdir():
            with (
                suppress(BlockingIOError, FileNotFoundError, PermissionError),
                draft.open("r+b") as file,
            ):
                found = os.fstat(file.fileno())
                # An empty new draft may be one that its writer is about to lock.
                if found.st_size or found.st_mtime < time.time() - 60:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    draft.unlink()


def _entry(name: str, found: os.stat_result) -> Entry:
    version = f"{found.st_ino}-{found.st_size}-{found.st_mtime_ns}"
    return Entry(name, found.st_size, found.st_mtime, version)


def _make(folder: Path) -> None:
    if not folder.is_dir():
        _make(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _translated(*expected: type[OSError]) -> Iterator[None]:
    try:
        yield
    except expected:
        raise
    except OSError as error:
        if error.errno in _FULL:
            raise StoreFull(
                "The store's disk is full. Delete models, datasets or jobs, or fit with "
                '`"store": false`.'
            ) from error
        raise Unavailable(
            f"The store's folder cannot be used: {error.strerror}. Check NEARKIN_STORE.",
            code="store_unavailable",
        ) from error
