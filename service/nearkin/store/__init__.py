"""Immutable models and datasets by id, with aliases and jobs, in a folder or an S3 bucket."""

import time

from nearkin.runtime.memory import Budget
from nearkin.settings import Settings
from nearkin.store.aliases import Aliases
from nearkin.store.backend import StorageBackend
from nearkin.store.cache import Cache
from nearkin.store.folder import FolderBackend
from nearkin.store.jobs import JobRecords
from nearkin.store.model_repository import ModelRepository
from nearkin.store.quota import Quota
from nearkin.store.repository import Page, Repository
from nearkin.store.result_pages import ResultPages
from nearkin.store.tensors import Damaged

__all__ = ["Damaged", "Page", "Repository", "Store"]


class Store:
    """Gives access to all that is stored. Any number of processes may share one location."""

    def __init__(self, settings: Settings, budget: Budget | None = None) -> None:
        """Opens the store. What is too large for its cache may use the idle part of `budget`."""
        self.settings = settings
        self.backend = backend = _backend_at(settings.store)
        self._cache = cache = Cache(settings.worker_cache, budget)
        self._quota = quota = Quota(backend, settings.max_store)
        self.results = ResultPages(backend, quota)
        self.models = ModelRepository(backend, cache, quota, settings, self.results.delete)
        self.datasets = Repository("dataset", backend, cache, quota, settings)
        self.aliases = Aliases(backend)
        self.jobs = JobRecords(backend, quota)

    @property
    def bytes_used(self) -> int | None:
        """Returns the bytes that count towards `max_store`, or None until they have been counted.

        It never waits. A count in the background learns of other replicas' changes once a minute.
        """
        return self._quota.used()

    @property
    def cache_hits(self) -> int:
        """Counts the times that this process found a model or dataset in memory."""
        return self._cache.hits

    @property
    def cache_misses(self) -> int:
        """Counts the times that this process had to load a model or dataset."""
        return self._cache.misses

    def expire(self) -> None:
        """Deletes what has gone unused for `expire_after`, if that is set."""
        if period := self.settings.expire_after:
            for records in (self.models, self.datasets, self.jobs):
                records.expire(time.time() - period)


def _backend_at(location: str) -> StorageBackend:
    if location.startswith("s3://"):
        from nearkin.store.bucket import BucketBackend  # obstore is slow to import

        return BucketBackend(location)
    return FolderBackend(location)
