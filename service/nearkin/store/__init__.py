"""Immutable models and datasets by id, with aliases and jobs, in a folder or an S3 bucket."""

import time

from nearkin.settings import Settings
from nearkin.store.aliases import Aliases
from nearkin.store.backend import Backend
from nearkin.store.cache import Cache
from nearkin.store.folder import Folder
from nearkin.store.jobs import Jobs
from nearkin.store.quota import Quota
from nearkin.store.repository import Page, Repository
from nearkin.store.result_pages import ResultPages
from nearkin.store.tensors import Damaged

__all__ = ["Damaged", "Page", "Repository", "Store"]


class Store:
    """Any number of these, in any processes, may share one place."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.backend = backend = _backend_at(settings.store)
        cache, quota = Cache(settings.worker_cache), Quota(backend, settings.max_store)
        self.results = ResultPages(backend, quota)
        self.models = Repository("model", backend, cache, quota, settings, self.results.delete)
        self.datasets = Repository("dataset", backend, cache, quota, settings)
        self.aliases = Aliases(backend, cache)
        self.jobs = Jobs(backend, quota)

    def expire(self) -> None:
        """Deletes what has gone unused for `expire_after`, if that is set."""
        if period := self.settings.expire_after:
            for part in (self.models, self.datasets, self.jobs):
                part.expire(time.time() - period)


def _backend_at(place: str) -> Backend:
    if place.startswith("s3://"):
        from nearkin.store.bucket import Bucket  # obstore is slow to import

        return Bucket(place)
    return Folder(place)
