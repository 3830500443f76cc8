"""Names that stand for model ids."""

import re

from nearkin.errors import InvalidInput, NotFound
from nearkin.store.backend import StorageBackend, read
from nearkin.store.cache import Cache
from nearkin.store.references import Address, referring
from nearkin.store.repository import address_of

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
_MODEL_ID = re.compile(r"[0-9a-f]{32}")
_CACHE_SIZE = 4 * 2**20  # some 4,000 names


class Aliases:
    """Maps names to model ids. Names ignore case, as some file systems do.

    All methods but `peek` may wait for the store.
    """

    def __init__(self, backend: StorageBackend) -> None:
        self._backend = backend
        self._cache = Cache(_CACHE_SIZE)

    def put(self, name: str, model: str) -> str:
        """Points the name at a model, given by id or by another alias, and returns that id."""
        address = Address("alias", name.lower())
        if not _is_alias(name):
            raise InvalidInput(
                "An alias is up to 100 letters, digits, dots, dashes and underscores. It starts "
                "with a letter or digit, and must not look like a model's id.",
                code="invalid_alias",
            )
        target = address_of("model", self.resolve(model))
        with referring(self._backend, address, [target]):
            self._backend.write(address.key, [target.name.encode()])
            self._cache.drop(address.key)
        return target.name

    def get(self, name: str) -> str:
        """Reads the model id that the name points at, or raises `NotFound`."""
        address = Address("alias", name.lower())
        stored = read(self._backend, address.key) if _is_alias(name) else None
        if stored is None:
            self._cache.drop(address.key)
            raise address.missing()
        model_id = stored.decode(errors="replace")
        self._cache.put(address.key, model_id, "", 0)
        return model_id

    def delete(self, name: str) -> None:
        """Deletes the name but not its model, or raises `NotFound`."""
        self.get(name)
        key = Address("alias", name.lower()).key
        self._backend.delete(key)
        self._cache.drop(key)

    def resolve(self, model: str) -> str:
        """Returns the id that `model` stands for: itself, unless it is an alias."""
        try:
            return self.get(model)
        except NotFound:
            return model

    def peek(self, model: str) -> str:
        """Resolves an alias from the cache alone. Any other name comes back as it is."""
        return self._cache.peek(f"aliases/{model.lower()}") or model


def _is_alias(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and not _MODEL_ID.fullmatch(name.lower())
