"""The state and the result of long work, where every replica can read them.

A job's state is rewritten in `jobs/` while it runs. Its final state is written once, to
`outcomes/`, so that a heartbeat which reaches the store late cannot undo it.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, cast

import orjson

from nearkin.errors import NotFound
from nearkin.store.backend import StorageBackend, read
from nearkin.store.quota import Quota
from nearkin.store.repository import ID, address_of
from nearkin.store.tensors import Damaged


class JobRecords:
    """Stores each job's state, result and cancellation request.

    Only the process that runs a job writes its state. Others ask it to stop through `cancel`.
    States are small, and so are written even beyond the quota.
    """

    def __init__(self, backend: StorageBackend, quota: Quota) -> None:
        self._backend = backend
        self._quota = quota

    def put(self, id: str, state: Mapping[str, Any]) -> None:
        """Replaces the state of a job that is queued or running."""
        self._backend.write(_key("jobs", id), [orjson.dumps(state)])

    def put_outcome(self, id: str, state: Mapping[str, Any]) -> None:
        """Stores a job's final state, which outranks any that `put` writes."""
        self._backend.write(_key("outcomes", id), [orjson.dumps(state)])

    def has_outcome(self, id: str) -> bool:
        """Tells whether the job's final state is stored."""
        return self._backend.stat(_key("outcomes", id)) is not None

    def get(self, id: str) -> tuple[dict[str, Any], float]:
        """Reads a job's state and its age in seconds, or raises `NotFound` or `Damaged`."""
        now = time.time()  # before the reads, so that a slow one does not add to the age
        for folder in ("outcomes", "jobs"):
            with suppress(FileNotFoundError), self._backend.open(_key(folder, id)) as (file, entry):
                return _parse(id, file.read()), now - entry.modified
        raise address_of("job", id).missing()

    def ids(self, after: str = "", since: float = 0.0) -> Iterator[str]:
        """Lists in order the ids beyond `after`, of jobs that had a heartbeat `since` then."""
        for entry in self._backend.entries("jobs", after):
            if ID.fullmatch(entry.name) and entry.modified >= since:
                yield entry.name

    def put_result(self, id: str, result: bytes) -> None:
        """Stores the body of a job's reply, or raises `StoreFull`."""
        key = _key("results", id)
        with self._quota.reserve(key, len(result)):
            self._backend.write(key, [result])

    def result(self, id: str) -> bytes:
        """Reads the body of a job's reply, or raises `NotFound`."""
        if (content := read(self._backend, _key("results", id))) is None:
            raise address_of("job", id).missing()
        return content

    def cancel(self, id: str) -> None:
        """Stores a request that the job be cancelled, unless there is one."""
        if not self.is_cancelled(id):
            self._backend.touch(_key("cancellations", id))

    def is_cancelled(self, id: str) -> bool:
        """Tells whether any replica has asked to cancel the job."""
        return self._backend.stat(_key("cancellations", id)) is not None

    def delete(self, id: str) -> None:
        """Deletes all that is stored of a job, its state last."""
        self._quota.delete(_key("results", id))
        for folder in ("cancellations", "outcomes", "jobs"):
            self._backend.delete(_key(folder, id))

    def expire(self, cutoff: float) -> None:
        """Deletes the jobs whose state last changed before `cutoff`."""
        for entry in list(self._backend.entries("jobs")):
            if entry.modified < cutoff:
                with suppress(NotFound):  # a file that is not ours
                    self.delete(entry.name)


def _parse(id: str, content: bytes) -> dict[str, Any]:
    try:
        return cast(dict[str, Any], orjson.loads(content))
    except orjson.JSONDecodeError:
        raise Damaged(f"The record of the job `{id}` is damaged. Delete the job.") from None


def _key(folder: str, id: str) -> str:
    return f"{folder}/{address_of('job', id).name}"
