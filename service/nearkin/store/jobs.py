"""The state and the result of long work, where every replica can read them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, cast

import orjson

from nearkin.errors import NotFound
from nearkin.store.backend import StorageBackend, read
from nearkin.store.quota import Quota
from nearkin.store.repository import address_of
from nearkin.store.tensors import Damaged


class JobRecords:
    """Stores each job's state, result and cancellation request.

    Only the process that runs a job writes its state. Others ask it to stop through `cancel`.
    """

    def __init__(self, backend: StorageBackend, quota: Quota) -> None:
        self._backend = backend
        self._quota = quota

    def put(self, id: str, state: Mapping[str, Any]) -> None:
        """Replaces a job's state, which is small, and so is written even beyond the quota."""
        self._backend.write(_key("jobs", id), [orjson.dumps(state)])

    def get(self, id: str) -> dict[str, Any]:
        """Reads a job's state, or raises `NotFound` or `Damaged`."""
        try:
            return cast(dict[str, Any], orjson.loads(self._read("jobs", id)))
        except orjson.JSONDecodeError:
            raise Damaged(f"The record of the job `{id}` is damaged. Delete the job.") from None

    def put_result(self, id: str, result: bytes) -> None:
        """Stores the body of a job's reply, or raises `StoreFull`."""
        key = _key("results", id)
        with self._quota.reserve(key, len(result)):
            self._backend.write(key, [result])

    def result(self, id: str) -> bytes:
        """Reads the body of a job's reply, or raises `NotFound`."""
        return self._read("results", id)

    def cancel(self, id: str) -> None:
        """Stores a request that the job be cancelled."""
        self._backend.write(_key("cancellations", id), [])

    def is_cancelled(self, id: str) -> bool:
        """Tells whether any replica has asked to cancel the job."""
        return self._backend.stat(_key("cancellations", id)) is not None

    def delete(self, id: str) -> None:
        """Deletes all that is stored of a job, its state last."""
        for folder in ("results", "cancellations", "jobs"):
            self._backend.delete(_key(folder, id))
        self._quota.invalidate()

    def expire(self, cutoff: float) -> None:
        """Deletes the jobs whose state last changed before `cutoff`."""
        for entry in list(self._backend.entries("jobs")):
            if entry.modified < cutoff:
                with suppress(NotFound):  # a file that is not ours
                    self.delete(entry.name)

    def _read(self, folder: str, id: str) -> bytes:
        if (content := read(self._backend, _key(folder, id))) is None:
            raise address_of("job", id).missing()
        return content


def _key(folder: str, id: str) -> str:
    return f"{folder}/{address_of('job', id).name}"
