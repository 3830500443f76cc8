"""Immutable models and datasets by id, with aliases and jobs, in a folder or an S3 bucket."""

import time

from nearkin.settings import Settings
from nearkin.store.aliases import Aliases
from nearkin.store.backend import Backend
from nearkin.store.cache import Cache
from nearkin.store.folder import Folder
from nearkin.store.jobs import Jobs
from nearkin.store.quota import Quota
from nearkin.store.sheets import Sheets
from nearkin.store.shelf import Page, Shelf
from nearkin.store.tensors import Damaged

__all__ = ["Damaged", "Page", "Shelf", "Store"]


class Store:
    """Any number of these, in any processes, may share one place."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.backend = backend = _backend_at(settings.store)
        cache, quota = Cache(settings.worker_cache), Quota(backend, settings.max_store)
        self.sheets = Sheets(backend, quota)
        self.models = Shelf("model", backend, cache, quota, settings, self.sheets.delete)
        self.datasets = Shelf("dataset", backend, cache, quota, settings)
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
