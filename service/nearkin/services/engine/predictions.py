"""Predictions where the query is made of parts, or the k-NN model is."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nearkin.execution.dask.cluster import Cluster
from nearkin.execution.dask.source import Piece, Source
from nearkin.execution.dask.worker import Site
from nearkin.models import stored as records
from nearkin.models.results import Result
from nearkin.models.stored import StoredModel
from nearkin.runtime.memory import scratch
from nearkin.runtime.tasks import stage
from nearkin.services.engine import paged
from nearkin.services.engine.paged import Paged, Runner
from nearkin.services.engine.shards import search
from nearkin.services.predict import Wishes, predict
from nearkin.store import Store
from nearkin.tables.table import Table


def of_table(store: Store, stored: StoredModel, table: Table, wishes: Wishes) -> Result:
    return predict(stored, table, wishes, partial(search, store))


def of_parts(store: Store, stored: StoredModel, source: Source, wishes: Wishes) -> Result | Paged:
    wishes = wishes._replace(ids=None)  # each piece has its own
    if stored.origin:
        # Each part of the query meets each part of the model, so the service takes them in turn.
        run: Runner = partial(_in_turn, store, source)
        make = partial(_predict, lambda: stored, wishes)
    else:
        run = partial(on_workers, store, source)
        make = partial(_predict, for_workers(store, stored), wishes)
    if len(source) <= paged.IN_REPLY or stored.model_id is None:
        return paged.unstored(source, make, run, _width(stored, wishes))
    result_id = records.model_id_of(source.digest, list(wishes))
    return Paged.obtain(store, stored.model_id, result_id, make, run)


def on_workers(store: Store, source: Source, work: Callable[[Store, Piece], Any]) -> list[Any]:
    cluster = Cluster(store.settings)
    tasks = cluster.start("predict", partial(_on_worker, cluster.site, work), source.pieces)
    return cluster.gather(tasks, report=True)


def for_workers(store: Store, stored: StoredModel) -> Callable[[], StoredModel]:
    """How a worker gets the model: from the store if it is there, since it may be large."""
    site, model_id = Site.of(store.settings), stored.model_id
    return (lambda: records.load(site.models(), model_id)) if model_id else (lambda: stored)


def _on_worker(site: Site, work: Callable[[Store, Piece], Any], piece: Piece) -> Any:
    with piece.named():
        return work(site.parts(), piece)


def _in_turn(store: Store, source: Source, work: Callable[[Store, Piece], Any]) -> list[Any]:
    answers, count = [], len(source.pieces)
    for piece in source.pieces:
        with scratch(), stage(piece.number / count, (piece.number + 1) / count), piece.named():
            answers.append(work(store, piece))
    return answers


def _predict(
    model: Callable[[], StoredModel], wishes: Wishes, store: Store, piece: Piece
) -> Result:
    table = piece.read(store)
    return of_table(store, model(), table, wishes._replace(ids=piece.roles.get("ids")))


def _width(stored: StoredModel, wishes: Wishes) -> int:
    """The further values that k-NN gives a row."""
    if stored.kind.predict:
        return 0
    count = min(wishes.n_neighbors or stored.params["n_neighbors"], stored.n_samples)
    shown = wishes.return_neighbors or stored.model.target is None
    classes = stored.details.get("classes", ()) if wishes.return_probabilities else ()
    return int(4 * count * shown + len(classes))
