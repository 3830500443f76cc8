"""A store in an S3 bucket. Its endpoint, region and keys come from the usual `AWS_*` variables."""

import io
import itertools
import logging
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import S3Store

from nearkin.errors import StoreFull, Unavailable
from nearkin.store.backend import Chunk, Entry

if TYPE_CHECKING:
    from obstore import ObjectMeta, PutMode

_PART = 8 * 2**20
_LEASE = 30  # seconds after which a lock's holder counts as dead
_FULL = ("QuotaExceeded", "StorageFull", "507 Insufficient Storage")


class BucketBackend:
    """Stores each file as an object under the prefix of an `s3://` URL."""

    def __init__(self, url: str) -> None:
        with _translated():
            self._s3 = S3Store.from_url(
                url,
                # The defaults would keep a caller waiting for minutes, and cut long downloads off.
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
                client_options={
                    "connect_timeout": "3s",
                    "read_timeout": "20s",
                    "timeout": "1h",
                    "allow_http": True,  # it takes an endpoint that says http://, too
                },
            )

    def write(self, key: str, chunks: Iterable[Chunk]) -> None:
        """Uploads the object, in parts if it is large."""
        parts = _parts(chunks)
        first = next(parts)
        content = first if len(first) < _PART else itertools.chain([first], parts)
        with _translated():
            self._s3.put(key, content, chunk_size=_PART, max_concurrency=4)

    @contextmanager
    def open(self, key: str) -> Iterator[tuple[io.BufferedIOBase, Entry]]:
        """Opens the object as a stream."""
        with _translated(FileNotFoundError):
            found = self._s3.get(key)
            entry = _entry(found.meta)
            yield io.BufferedReader(_Download(iter(found.stream(2**16)))), entry

    def stat(self, key: str) -> Entry | None:
        """Describes the object, with its ETag as the version, or returns None."""
        with _translated(), suppress(FileNotFoundError):
            return _entry(self._s3.head(key))
        return None

    def entries(self, folder: str, after: str = "") -> Iterator[Entry]:
        """Lists the objects under a prefix, a page at a time."""
        with _translated():
            for page in self._s3.list(folder, offset=f"{folder}/{after}" if after else None):
                yield from map(_entry, page)

    def delete(self, key: str) -> None:
        """Deletes the object, if there is one."""
        with _translated(), suppress(FileNotFoundError):
            self._s3.delete(key)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Holds the lock, by creating the object `lock` or replacing one whose lease is over."""
        mode: PutMode = "create"
        while not self._take_lock(mode):
            time.sleep(0.05)
            held = self.stat("lock")
            abandoned = held and held.modified < time.time() - _LEASE
            mode = {"e_tag": held.version} if held and abandoned else "create"
        taken = time.monotonic()
        try:
            yield
        finally:
            if time.monotonic() - taken < _LEASE:  # or else it may be another's by now
                self.delete("lock")

    def _take_lock(self, mode: "PutMode") -> bool:
        with _translated(), suppress(AlreadyExistsError, PreconditionError):
            self._s3.put("lock", uuid.uuid4().bytes, mode=mode)
            return True
        return False


class _Download(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(self._left))
        buffer[:count], self._left = self._left[:count], self._left[count:]
        return count


def _parts(chunks: Iterable[Chunk]) -> Iterator[bytes]:
    """Joins chunks until they fill a part, so that a small file takes one request."""
    part = bytearray()
    for chunk in chunks:
        part += chunk
        if len(part) >= _PART:
            yield bytes(part)
            part.clear()
    yield bytes(part)


def _entry(found: "ObjectMeta") -> Entry:
    name = found["path"].rpartition("/")[2]
    return Entry(name, found["size"], found["last_modified"].timestamp(), found["e_tag"] or "")


@contextmanager
def _translated(*expected: type[OSError]) -> Iterator[None]:
    try:
        yield
    except expected:
        raise
    except (BaseError, OSError) as error:
        logging.getLogger("nearkin").warning("S3: %s", str(error).partition("\n")[0])
        if any(sign in str(error) for sign in _FULL):
            raise StoreFull("The store's bucket is full. Delete models or datasets.") from error
        raise Unavailable(
            "The store's bucket is out of reach or refused the request. Try again; if this lasts, "
            "check NEARKIN_STORE and the AWS_* variables.",
            code="store_unavailable",
        ) from error
