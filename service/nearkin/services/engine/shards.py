"""A k-NN model that was fitted on the cluster. It holds no rows, and refers to its parts."""

from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

from nearkin.algorithms import knn
from nearkin.arrays import Matrix
from nearkin.errors import TooLarge, Unavailable
from nearkin.execution.dask import neighbours
from nearkin.execution.dask.cluster import Cluster
from nearkin.execution.dask.neighbours import Shard
from nearkin.execution.dask.preparation import Recipe
from nearkin.execution.dask.spread import Spread
from nearkin.models.stored import StoredModel
from nearkin.preprocessing.row_map import RowMap
from nearkin.runtime.memory import reserve
from nearkin.search.index import Neighbours, search_memory
from nearkin.services import datasets
from nearkin.services.predict import search_rows
from nearkin.store import Store
from nearkin.tables.table import Table

# The workers keep a model's indexes for as long as this process keeps the model in memory.
indexed: WeakKeyDictionary[StoredModel, Spread[Shard]] = WeakKeyDictionary()


def search(
    store: Store, stored: StoredModel, rows: Matrix, count: int
) -> tuple[StoredModel, Neighbours]:
    """As `search_rows`. From the cluster, the model that comes back is that of the voters alone."""
    if stored.origin is None or not store.settings.dask_scheduler:
        return search_rows(whole(store, stored), rows, count)
    knn.check_count(count, stored.n_samples)
    size = search_memory(len(rows), rows.shape[1], 4 * count)
    reserve(size, f"Searching for the neighbours of {len(rows):,} rows")
    cluster = Cluster(store.settings)
    if (shards := indexed.get(stored)) is None or shards.is_lost():
        tables = Spread.read(cluster, stored.origin.source).only(stored.origin.counts)
        shards = indexed[stored] = tables.then(partial(neighbours.shard_of, _recipe(stored)))
        del tables
    try:
        found, voters = neighbours.search(shards, stored.model, rows, count)
    except (Unavailable, TooLarge):  # the workers may hold the failure in place of a shard
        indexed.pop(stored, None)
        raise
    kept = RowMap(stored.kept.total, voters.rows)
    return replace(stored, model=voters.model, kept=kept, ids=voters.ids), found


def whole(store: Store, stored: StoredModel) -> StoredModel:
    """The model with all its rows in this process, if they fit."""
    if stored.origin is None:
        return stored
    source = stored.origin.source
    table = Table.join([datasets.resolve(store, part) for part in source.parts])
    roles = dict(source.roles)
    prepared = stored.preparation.apply(table, None, roles.pop("ids", None), roles)
    training = _recipe(stored).training(prepared)
    model = knn.Model(training.rows, training.metric, training.target, training.weights)
    return replace(stored, model=model, kept=prepared.kept, ids=prepared.ids, origin=None)


def _recipe(stored: StoredModel) -> Recipe:
    assert stored.origin
    return Recipe(stored.preparation, stored.metric, stored.origin.classes)
