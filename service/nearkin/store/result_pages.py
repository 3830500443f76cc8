"""The files of results that are read by page. They belong to a model, and are deleted with it."""

import itertools
from typing import TypeVar, cast

from nearkin.store.backend import StorageBackend
from nearkin.store.quota import Quota
from nearkin.store.references import Address
from nearkin.store.repository import address_of
from nearkin.store.tensors import Reader, Writer

Record = TypeVar("Record")


class ResultPages:
    """Keeps each result as a manifest, which has no `number`, and a page for each partition."""

    def __init__(self, backend: StorageBackend, quota: Quota) -> None:
        self._backend = backend
        self._quota = quota

    def put(self, model_id: str, result_id: str, record: object, number: int | None = None) -> None:
        """Writes a page or a manifest, and removes it again if a deletion has overtaken it."""
        key, file = _key(model_id, result_id, number), Writer(record, {})
        with self._quota.reserve(key, file.size):
            self._backend.write(key, file)
        model = Address("model", model_id)
        if not (self._backend.stat(model.key) and self._backend.stat(_key(model_id, result_id))):
            self._quota.delete(key)
            raise Address("result", result_id).missing()

    def get(
        self, model_id: str, result_id: str, cls: type[Record], number: int | None = None
    ) -> Record:
        """Reads a page or a manifest. Raises `NotFound` or `Damaged`."""
        try:
            with self._backend.open(_key(model_id, result_id, number)) as (file, entry):
                return cast(Record, Reader(file, entry.size).record(cls))
        except FileNotFoundError:
            raise Address("result", result_id).missing() from None

    def size(self, model_id: str, result_id: str, number: int) -> int:
        """Gives the bytes of a page's file, or 0 if there is none."""
        entry = self._backend.stat(_key(model_id, result_id, number))
        return entry.size if entry else 0

    def delete_result(self, model_id: str, result_id: str) -> None:
        """Deletes one result, or raises `NotFound`."""
        if not self._backend.stat(_key(model_id, result_id)):
            raise Address("result", result_id).missing()
        self.delete(model_id, result_id)

    def delete(self, model_id: str, result_id: str = "") -> None:
        """Deletes whatever there is of one result, or of all the model's."""
        start = f"{model_id}.{result_id}." if result_id else f"{model_id}."
        if result_id:  # first, so that a page which is written later finds no manifest
            self._quota.delete(_key(model_id, result_id))
        names = (entry.name for entry in self._backend.entries("sheets", start))
        for name in list(itertools.takewhile(lambda name: name.startswith(start), names)):
            self._quota.delete(f"sheets/{name}")


def _key(model_id: str, result_id: str, number: int | None = None) -> str:
    """Names a file as every version has: a page is a sheet, and the manifest is their cover."""
    model, result = address_of("model", model_id), address_of("result", result_id)
    return f"sheets/{model.name}.{result.name}.{'cover' if number is None else number}.safetensors"
