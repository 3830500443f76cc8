"""A store in an S3 bucket. Its endpoint, region and keys come from the usual `AWS_*` variables."""

import functools
import io
import itertools
import logging
import math
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import S3Store

from nearkin.errors import StoreFull, Unavailable
from nearkin.store.backend import STORE_LOCK, Chunk, Entry
from nearkin.store.bucket_lock import BucketLock, Versioned

if TYPE_CHECKING:
    from obstore import ObjectMeta, PutMode

_PART = 8 * 2**20
_TIMEOUT = 20.0  # seconds of silence after which a request fails
_SLOWEST_UPLOAD = 32 * 2**10  # bytes a second for each of 4 parts, or 1 Mbit/s in all
_FULL = ("QuotaExceeded", "StorageFull", "507 Insufficient Storage")


class BucketBackend:
    """Stores each file as an object under the prefix of an `s3://` URL."""

    def __init__(self, url: str) -> None:
        self._client = functools.cache(functools.partial(_client, url))
        self._s3 = self._client(0)
        self._locks: dict[str, BucketLock] = {}

    def write(self, key: str, chunks: Iterable[Chunk]) -> None:
        """Uploads the object, in parts if it is large."""
        parts = _parts(chunks)
        first = next(parts)
        content = first if len(first) < _PART else itertools.chain([first], parts)
        self._check_locks()
        with _translated():
            client = self._client(_upload_seconds(min(len(first), _PART)))
            client.put(key, content, chunk_size=_PART, max_concurrency=4)

    def touch(self, key: str) -> None:
        """Uploads an empty object."""
        self.write(key, [])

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
        self._check_locks()
        with _translated(), suppress(FileNotFoundError):
            self._s3.delete(key)

    def lock(self, key: str = STORE_LOCK) -> AbstractContextManager[None]:
        """Holds a lock, which is the key's object. A holder that loses it can write no more."""
        return self._locks.setdefault(key, BucketLock(self, key)).held()

    def fetch(self, key: str) -> Versioned | None:
        """Reads a small object with its version, or returns None if there is none."""
        with suppress(FileNotFoundError), self.open(key) as (file, entry):
            return Versioned(file.read(), entry.version, entry.modified)
        return None

    def replace(self, key: str, content: bytes, version: str | None) -> str | None:
        """Writes over this version, or over no object. Returns the new version, or None if not."""
        mode: PutMode = {"e_tag": version} if version else "create"
        with _translated(), suppress(AlreadyExistsError, PreconditionError):
            return self._s3.put(key, content, mode=mode)["e_tag"]
        return None

    def _check_locks(self) -> None:
        for lock in list(self._locks.values()):
            lock.check()


def _client(url: str, upload_seconds: int) -> S3Store:
    """Makes a client. Its timeout also runs while it sends, so a large body needs its own."""
    timeout = timedelta(seconds=_TIMEOUT + upload_seconds)
    with _translated():
        return S3Store.from_url(
            url,
            disable_bulk_delete=True,  # some services lack it, and we delete one object at a time
            # The defaults would keep a caller waiting for minutes, and cut long downloads off.
            retry_config={
                "max_retries": 4,
                "retry_timeout": timeout / 2,
                # The pauses add up to over a second, as R2 takes one write a second to a key.
                "backoff": {
                    "init_backoff": timedelta(seconds=0.3),
                    "max_backoff": timedelta(seconds=1),
                },
            },
            client_options={
                "connect_timeout": "3s",
                "read_timeout": timeout,
                "timeout": "1h",
                "allow_http": True,  # it takes an endpoint that says http://, too
            },
        )


def _upload_seconds(size: int) -> int:
    """Allows for sending `size` bytes, rounded up to a power of 4 so that few clients are made."""
    seconds = size / _SLOWEST_UPLOAD
    return 0 if seconds < 1 else int(4 ** math.ceil(math.log2(seconds) / 2))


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
