"""Names that stand for model ids."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from nearkin.errors import InvalidInput, NotFound
from nearkin.runtime.locks import one_at_a_time
from nearkin.store.backend import StorageBackend, read
from nearkin.store.cache import Cache
from nearkin.store.references import Address, referring
from nearkin.store.repository import address_of

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
_MODEL_ID = re.compile(r"[0-9a-f]{32}")
_CACHE_SIZE = 4 * 2**20  # some 4,000 names


class Aliases:
    """Maps names to model ids. Names ignore case, as some file systems do.

    The changes of one name take turns, on all replicas. All methods but `peek` may wait.
    """

    def __init__(self, backend: StorageBackend) -> None:
        self._backend = backend
        self._cache = Cache(_CACHE_SIZE)
        self._changes = 0  # so that a read which a change has overtaken is not cached
        self._caching = threading.Lock()

    def put(self, name: str, model: str) -> str:
        """Points the name at a model, given by id or by another alias, and returns that id."""
        if not _is_alias(name):
            raise InvalidInput(
                "An alias is up to 100 letters, digits, dots, dashes and underscores. It starts "
                "with a letter or digit, and must not look like a model's id.",
                code="invalid_alias",
            )
        with self._changing(name) as address:
            self._point(address, model_id := self.resolve(model))
        return model_id

    @contextmanager
    def moving(self, name: str) -> Iterator[tuple[str, Callable[[str], None]]]:
        """Gives the name's model id and the means to change it, and lets no other change between.

        Raises `NotFound` if there is no such name.
        """
        self.get(name)
        with self._changing(name) as address:
            yield self.get(name), partial(self._point, address)

    def get(self, name: str) -> str:
        """Reads the model id that the name points at, or raises `NotFound`."""
        address, changes = Address("alias", name.lower()), self._changes
        stored = read(self._backend, address.key) if _is_alias(name) else None
        if stored is None:
            self._cache.drop(address.key)
            raise address.missing()
        model_id = stored.decode(errors="replace")
        with self._caching:
            if self._changes == changes:
                self._cache.put(address.key, model_id, "", 0)
        return model_id

    def delete(self, name: str) -> None:
        """Deletes the name but not its model, or raises `NotFound`."""
        self.get(name)
        with self._changing(name) as address:
            self._backend.delete(address.key)

    def resolve(self, model: str) -> str:
        """Returns the id that `model` stands for: itself, unless it is an alias."""
        try:
            return self.get(model)
        except NotFound:
            return model

    def peek(self, model: str) -> str:
        """Resolves an alias from the cache alone. Any other name comes back as it is."""
        return self._cache.peek(f"aliases/{model.lower()}") or model

    @contextmanager
    def _changing(self, name: str) -> Iterator[Address]:
        """Holds the name's lock. One thread of a process waits for it, and the others give way."""
        address = Address("alias", name.lower())
        with one_at_a_time((self, address)), self._backend.lock(f"locks/{address.name}"):
            try:
                yield address
            finally:
                with self._caching:
                    self._changes += 1
                    self._cache.drop(address.key)

    def _point(self, address: Address, model_id: str) -> None:
        with referring(self._backend, address, [address_of("model", model_id)]):
            self._backend.write(address.key, [model_id.encode()])


def _is_alias(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and not _MODEL_ID.fullmatch(name.lower())
