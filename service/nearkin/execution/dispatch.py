"""Chooses the backend: a dataset made of parts goes to the Dask cluster, if there is one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nearkin.base.contract import Algorithm
from nearkin.errors import TooLarge
from nearkin.execution.backend import Backend
from nearkin.execution.dask.backend import FITS, DaskBackend
from nearkin.execution.local import LocalBackend
from nearkin.models.partitions import PartitionedTable
from nearkin.preprocessing.roles import Roles, check_length
from nearkin.store import Store
from nearkin.store.datasets import PREFIX, table_of
from nearkin.tables.column import Column
from nearkin.tables.table import Table


def backend_for(store: Store, data: Table | str, roles: Roles) -> Backend:
    """Gives the backend for a request's table. Raises `NotFound` for an unknown dataset."""
    if not (parts := _parts_for_cluster(store, data)):
        return LocalBackend(store, table_of(store, data), roles)
    sizes = {part: store.datasets.summary(part)["n_samples"] for part in set(parts)}
    sent = {role: column for role, column in roles.items() if column is not None}
    source = PartitionedTable(tuple(parts), tuple(sizes[part] for part in parts), sent)
    for role, column in sent.items():
        if isinstance(column, Column):
            check_length(role, column, "the table", len(source))
    return DaskBackend(store, source)


@contextmanager
def backend_to_fit(
    store: Store,
    algorithm: Algorithm[Any, Any],
    data: Table | str,
    roles: Roles,
    limited: bool = False,
) -> Iterator[Backend]:
    """Gives the backend for a fit, which is local if the algorithm has no distributed form.

    Nor has a fit whose clusters' sizes are `limited`.
    """
    if algorithm.name in FITS and not limited:
        yield backend_for(store, data, roles)
        return
    try:
        yield LocalBackend(store, table_of(store, data), roles)
    except TooLarge as error:
        if _parts_for_cluster(store, data):
            error.detail += (
                " A fit with size limits runs on one machine."
                if limited
                else f" {algorithm.name} runs on one machine; only {' and '.join(FITS)} are fitted "
                "on the cluster."
            )
        raise


def _parts_for_cluster(store: Store, data: Table | str) -> list[str] | None:
    if store.settings.dask_scheduler and isinstance(data, str) and data.startswith(PREFIX):
        return store.datasets.summary(data).get("parts")
    return None
