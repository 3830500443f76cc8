"""Immutable records of one kind, models or datasets, by id."""

import itertools
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar, cast

from nearkin.errors import Conflict, InvalidInput, NotFound, StoreFull, Unavailable
from nearkin.runtime.locks import one_at_a_time
from nearkin.settings import Settings
from nearkin.store.backend import Entry, StorageBackend
from nearkin.store.cache import TTL, Cache
from nearkin.store.quota import Quota
from nearkin.store.references import Address, referring, unreferenced
from nearkin.store.tensors import Damaged, Reader, Writer

Record = TypeVar("Record")
Summary = dict[str, Any]

ID = re.compile(r"[a-z0-9][a-z0-9_-]{0,99}")

_SUFFIX = ".safetensors"
_IN_MEMORY = 2  # a record's cost in the cache as a multiple of its file, for its search index


class Page(NamedTuple):
    """One page of a list of records."""

    summaries: list[Summary]
    next_token: str | None


class Repository:
    """Keeps the records of one kind. Every method but `peek` may wait for a disk or a network."""

    def __init__(
        self,
        noun: str,
        backend: StorageBackend,
        cache: Cache,
        quota: Quota,
        settings: Settings,
        remove_belongings: Callable[[str], None] = lambda id: None,
    ) -> None:
        self._noun = noun
        self._backend = backend
        self._cache = cache
        self._quota = quota
        self._remove_belongings = remove_belongings
        # A use is written down this often at most, also while nothing expires: that may change.
        self._use_interval = min(3600, (settings.expire_after or 36_000) / 10)
        self._uses: dict[str, float] = {}

    def put(
        self, id: str, record: object, summary: Mapping[str, Any], needs: Sequence[str] = ()
    ) -> None:
        """Stores or replaces a record. It keeps the datasets that it `needs` from deletion."""
        address = address_of(self._noun, id)
        self._write(address, record, summary, needs)
        if entry := self._backend.stat(address.key):
            self._keep(address.key, record, entry)
            self._uses[id] = time.monotonic()

    def peek(self, id: str) -> Any:
        """Gives the record if it can be had at once, or else None; `get` then has to wait."""
        return self._cache.peek(f"{self._noun}s/{id}{_SUFFIX}")

    def get(
        self, id: str, cls: type[Record], inner: Callable[[Summary], type] | None = None
    ) -> Record:
        """Reads a record, or raises `NotFound` or `Damaged`. `inner` types an `Any` field."""
        key = address_of(self._noun, id).key
        version = self._stat(id).version
        if (record := self._cache.get(key, version)) is None:
            with one_at_a_time((self, id)):  # many callers, one copy and one reservation for it
                if (record := self._cache.get(key, version)) is None:
                    record = self._load(id, cls, inner(self.summary(id)) if inner else None)
        self._note_use(id)
        return cast(Record, record)

    def size(self, id: str) -> int:
        """Gives the bytes of the record's file, which is about the memory that it takes."""
        return self._stat(id).size

    def summary(self, id: str) -> Summary:
        """Reads a record's summary, without its arrays."""
        with self._opened(id) as (reader, _):
            return reader.summary

    def page(self, size: int, token: str | None = None) -> Page:
        """Lists summaries in order of id. An unreadable one is its id and `"damaged": true`."""
        check_page_token(token)
        ids = [id for id, _ in itertools.islice(self._entries(token), size + 1)]
        summaries = []
        for id in ids[:size]:
            try:
                summaries.append(self.summary(id))
            except NotFound:
                continue  # deleted meanwhile
            except Conflict:
                summaries.append({f"{self._noun}_id": id, "damaged": True})
        return Page(summaries, ids[size - 1] if len(ids) > size else None)

    def delete(self, id: str) -> None:
        """Deletes a record, or raises `NotFound`, or a `Conflict` that names what refers to it."""
        with unreferenced(self._backend, address_of(self._noun, id)):
            self._stat(id)
            self._remove(id)

    def expire(self, cutoff: float) -> None:
        """Deletes the records that nothing refers to and that were last used before `cutoff`."""
        cutoff -= self._use_interval + TTL  # a later use may not have been written down
        for id, entry in list(self._entries()):
            if entry.modified < cutoff and self._last_use(id) < cutoff:
                address = Address(self._noun, id)
                with suppress(Conflict, NotFound), unreferenced(self._backend, address):
                    if max(self._stat(id).modified, self._last_use(id)) < cutoff:
                        self._remove(id)

    def _write(
        self, address: Address, record: object, summary: Mapping[str, Any], needs: Sequence[str]
    ) -> None:
        file = Writer(record, summary)
        targets = [address_of("dataset", needed) for needed in dict.fromkeys(needs)]
        with (
            self._quota.reserve(address.key, file.size),
            referring(self._backend, address, targets),
        ):
            self._backend.write(address.key, file)

    def _load(self, id: str, cls: type, inner: type | None) -> Any:
        key = Address(self._noun, id).key
        self._cache.drop(key)
        with self._opened(id) as (reader, entry):
            record = reader.record(cls, inner)
        record = self._completed(id, record, reader.summary)
        self._keep(key, record, entry, missed=True)
        return record

    def _completed(self, id: str, record: Any, summary: Summary) -> Any:
        """Adds to a record the parts that other files hold."""
        return record

    def _shared_parts(self, record: Any) -> list[tuple[object, int]]:
        """Lists the parts of a record that other files hold, with those files' sizes."""
        return []

    def _keep(self, key: str, record: object, entry: Entry, *, missed: bool = False) -> None:
        shared = [(part, _IN_MEMORY * size) for part, size in self._shared_parts(record)]
        self._cache.put(key, record, entry.version, _IN_MEMORY * entry.size, shared, missed=missed)

    def _remove(self, id: str) -> None:
        key = Address(self._noun, id).key
        self._remove_belongings(id)  # first, so that a crash leaves none without their record
        self._quota.delete(key)
        self._remove_belongings(id)  # those that were written meanwhile
        self._cache.drop(key)
        self._uses.pop(id, None)
        self._backend.delete(self._use_key(id))

    def _stat(self, id: str) -> Entry:
        address = address_of(self._noun, id)
        if entry := self._backend.stat(address.key):
            return entry
        self._cache.drop(address.key)
        raise address.missing()

    @contextmanager
    def _opened(self, id: str) -> Iterator[tuple[Reader, Entry]]:
        address = address_of(self._noun, id)
        try:
            with self._backend.open(address.key) as (file, entry):
                yield Reader(file, entry.size), entry
        except FileNotFoundError:
            raise address.missing() from None
        except Damaged as damage:
            remedy = "fit" if self._noun == "model" else "upload"
            raise Damaged(
                f"The file of the {self._noun} `{id}` is damaged: {damage.detail}. Send the same "
                f"{remedy} again to mend it, or delete it."
            ) from None

    def _entries(self, after: str | None = None) -> Iterator[tuple[str, Entry]]:
        for entry in self._backend.entries(f"{self._noun}s", after + _SUFFIX if after else ""):
            if entry.name.endswith(_SUFFIX) and ID.fullmatch(id := entry.name[: -len(_SUFFIX)]):
                yield id, entry

    def _note_use(self, id: str) -> None:
        now = time.monotonic()
        if id not in self._uses or now - self._uses[id] >= self._use_interval:
            self._uses[id] = now
            with suppress(StoreFull, Unavailable):  # reading goes on where writing cannot
                self._backend.write(self._use_key(id), [])

    def _last_use(self, id: str) -> float:
        entry = self._backend.stat(self._use_key(id))
        return entry.modified if entry else 0.0

    def _use_key(self, id: str) -> str:
        return f"uses/{self._noun}.{id}"


def check_page_token(token: str | None) -> None:
    """Raises `InvalidInput` for a token that no page of a list could have given."""
    if token and not ID.fullmatch(token):
        raise InvalidInput("`page_token` must be the `next_page_token` of an earlier page.")


def address_of(noun: str, id: str) -> Address:
    """Gives the address of a record. An id that could leave its folder is `NotFound`."""
    if not ID.fullmatch(id):
        raise Address(noun, id).missing()
    return Address(noun, id)
