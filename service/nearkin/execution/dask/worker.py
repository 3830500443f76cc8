"""Where every task starts on a worker. The scheduler imports this too, so it imports little."""

import functools
import hashlib
import pickle
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from nearkin.errors import NearkinError, Unavailable
from nearkin.runtime.memory import Budget, Reservation, charging
from nearkin.runtime.threads import set_threads
from nearkin.settings import Settings

if TYPE_CHECKING:
    from nearkin.store import Store

# Shares of a worker's memory limit. Dask starts to drop partitions at 60%, and pauses at 80%.
_FOR_TASKS, _FOR_MODELS = 0.4, 0.2


class SharedStore(NamedTuple):
    """All that a worker learns of the service's settings. Keys come from its own environment."""

    store: str
    max_store: int

    @classmethod
    def of(cls, settings: Settings) -> "SharedStore":
        """Takes the store's address, made absolute, and its quota from the settings."""
        location = settings.store
        location = location if "://" in location else str(Path(location).expanduser().absolute())
        return cls(location, settings.max_store)

    def uncached(self) -> "Store":
        """Opens the store with no cache, as Dask decides which partitions stay in memory."""
        return _store_at(self, 1)

    def cached(self) -> "Store":
        """Opens the store with a cache, for models."""
        return _store_at(self, int(_FOR_MODELS * _memory_limit()))


@functools.cache
def version() -> str:
    """Hashes the sources, since a release number says nothing of a checkout."""
    paths = sorted(Path(__file__).parents[2].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]


def apply(call: list[Any]) -> Any:
    """Runs pickled work on its inputs, but unpickles nothing unless the versions agree.

    A refusal is returned and handed on, not raised, or Dask would log the caller's data in it.
    """
    service_version, work, *inputs = call
    try:
        if service_version != version():
            raise Unavailable(
                f"A Dask worker runs another build of Nearkin ({version()}) than the service "
                f"({service_version}). Install the same one on both, and restart them.",
                code="cluster_version",
            )
        for value in inputs:
            if isinstance(value, NearkinError):
                return value
        _keep_to_one_thread()
        with charging(Reservation(_TaskBudget())):
            return pickle.loads(work)(*(pickle.loads(v) if type(v) is bytes else v for v in inputs))
    except NearkinError as refusal:
        refusal.__cause__ = refusal.__context__ = None
        return refusal.with_traceback(None)


class _TaskBudget(Budget):
    """Refuses a partition that would get its worker killed, or paused for good."""

    def __init__(self) -> None:
        from distributed import get_worker

        super().__init__(int(_FOR_TASKS * _memory_limit() / get_worker().state.nthreads))

    def refusal(self, what: str, total: int, advice: str) -> str:
        """Words the error with the remedies that a cluster has."""
        return (
            f"{what} brings one task to about {total:,} bytes, but a thread of a Dask worker has "
            f"{self.limit:,}. Upload smaller parts, or raise the workers' --memory-limit."
        )


def _memory_limit() -> int:
    from distributed import get_worker, system

    return int(get_worker().memory_manager.memory_limit or system.MEMORY_LIMIT)


@functools.cache
def _keep_to_one_thread() -> None:
    """Dask runs a task on each of the worker's threads, so a task must not start more."""
    from threadpoolctl import threadpool_limits

    set_threads(1)
    threadpool_limits(1)


@functools.lru_cache(8)
def _store_at(shared: SharedStore, cache: int) -> "Store":
    from nearkin.store import Store

    return Store(Settings(**shared._asdict(), max_cache=cache, workers=1))
