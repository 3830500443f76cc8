"""Fits k-means or k-NN to a dataset made of parts, on the cluster."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nearkin.algorithms import kmeans, knn
from nearkin.base import annotations
from nearkin.base.contract import Algorithm, Fit, Params, Shape, Target
from nearkin.errors import NearkinError
from nearkin.execution.dask import kmeans as spread_kmeans
from nearkin.execution.dask import neighbours
from nearkin.execution.dask.cluster import Cluster
from nearkin.execution.dask.preparation import Learnt, learn
from nearkin.execution.dask.source import Origin, Piece, Source
from nearkin.execution.dask.spread import Spread
from nearkin.models import sample
from nearkin.models import stored as records
from nearkin.models.results import Result, echoed, listed
from nearkin.models.stored import StoredModel
from nearkin.preprocessing.roles import Roles, check_length
from nearkin.preprocessing.row_map import RowMap
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import stage
from nearkin.services import auto, datasets
from nearkin.services import fit as local
from nearkin.services.engine import paged, shards
from nearkin.services.engine.paged import LABELS, Paged
from nearkin.services.engine.predictions import for_workers, on_workers
from nearkin.services.predict import place
from nearkin.services.training import params_of, roles_of, stated_metric
from nearkin.store import Store
from nearkin.tables.builtin import BUILTIN_NAMES
from nearkin.tables.column import Column
from nearkin.tables.table import Table

DISTRIBUTED = ("kmeans", "knn")


def source_of(store: Store, value: Table | str | None, roles: Roles) -> Source | None:
    """The dataset, if it is one for the cluster."""
    if not (store.settings.dask_scheduler and isinstance(value, str)) or value in BUILTIN_NAMES:
        return None
    if not (parts := datasets.describe(store, value).get("parts")):
        return None
    sizes = {part: datasets.describe(store, part)["n_samples"] for part in set(parts)}
    sent = {role: column for role, column in roles.items() if column is not None}
    source = Source(tuple(parts), tuple(sizes[part] for part in parts), sent)
    for role, column in sent.items():
        if isinstance(column, Column):
            check_length(role, column, "the table", len(source))
    return source


def training_source(store: Store, request: local.FitRequest) -> Source | None:
    return source_of(store, request.data, {**roles_of(request), "ids": request.ids})


def fit(
    store: Store, algorithm: Algorithm[Any, Any], request: local.FitRequest, source: Source
) -> Result | Paged:
    wanted = request if isinstance(request, local.LabelFields) else None
    if wanted and not request.store and (wanted.return_labels or wanted.return_distances):
        paged.require_short(source)
    with stage(0.0, 0.9 if wanted else 1.0):
        stored, cached = obtain(store, algorithm, request, source)
    reply = records.describe(stored, request) | {"cached": cached}
    try:
        with stage(0.9, 1.0):
            rows = _labels(store, stored, source, wanted) if wanted else None
    except BaseException:
        if stored.model_id and not cached:  # no model is left without its labels
            with suppress(NearkinError):
                store.models.delete(stored.model_id)
        raise
    if rows is None:
        return Result(reply, {}, stored.id_name)
    return rows._replace(reply=rows.reply | reply)


def obtain(
    store: Store,
    algorithm: Algorithm[Any, Any],
    request: local.FitRequest,
    source: Source,
    *,
    store_if_room: bool = False,
) -> tuple[StoredModel, bool]:
    """The model, and whether it was in the store."""
    params = params_of(request, algorithm.params)

    def compute(model_id: str | None) -> StoredModel:
        cluster = Cluster(store.settings)
        with cluster.all_or_nothing():
            return _compute(cluster, algorithm, request, params, source, model_id)

    if not request.store:
        return compute(None), False
    # Samples are drawn part by part, so this is not the model that one machine would make.
    fields = request.model_dump(include={"features", "exclude", "scale", "missing"})
    inputs = source.digest, fields, stated_metric(params)
    return local.stored_fit(store, algorithm, request, inputs, compute, store_if_room)


def _compute(
    cluster: Cluster,
    algorithm: Algorithm[Any, Any],
    request: local.FitRequest,
    asked: Params,
    source: Source,
    model_id: str | None,
) -> StoredModel:
    tables = Spread.read(cluster, source)
    with stage(0.0, 0.2):
        learnt = learn(tables, source, request, asked, stated_metric(asked))
    recipe, total = learnt.recipe, sum(learnt.counts)
    make = neighbours.shard_of if algorithm is knn.ALGORITHM else spread_kmeans.rows_of
    spread: Spread[Any] = tables.only(learnt.counts).then(partial(make, recipe))
    del tables  # so that the workers let go of each table once it is prepared
    with stage(0.2, 0.3):
        spread.each(lambda *_: None, report=True)  # an unusable row is named before any choosing

    params, chosen = _resolved(algorithm, learnt, annotations.scaled(asked, recipe.preparation))
    with stage(0.3, 1.0):
        if isinstance(params, kmeans.Params):
            _reserve_centres(source, Shape(total, learnt.sample.rows.shape[1]), params)
            found, sizes = spread_kmeans.fit(spread, recipe, params)
        else:
            found, sizes = _fit_knn(spread, learnt, params)
    stored = StoredModel(
        model_id=model_id,
        algorithm=algorithm.name,
        params=local.resolved(asked, params, found),
        preparation=recipe.preparation,
        metric=recipe.metric,
        model=found.model,
        n_samples=total,
        notes=(*learnt.notes, *chosen, *found.notes),
        details=dict(found.details),
        sizes=sizes if algorithm.predict else None,
        centers=found.centers,
        kept=RowMap(len(source)),
        ids=None,
        labels=None,
        sample=None,
        origin=None
        if algorithm.predict
        else Origin(source, (*learnt.counts,), recipe.classes, sizes),
    )
    if model_id:
        rows = learnt.sample.rows
        labels = place(stored, rows).labels if algorithm.predict else None
        stored = replace(stored, sample=sample.draw(rows, labels, learnt.sample.target))
    if algorithm is knn.ALGORITHM:
        shards.indexed[stored] = spread
    return stored


def _resolved(algorithm: Algorithm[Any, Any], learnt: Learnt, asked: Any) -> tuple[Any, list[str]]:
    drawn = learnt.sample
    if drawn.weights is not None and not drawn.weights.any():
        drawn = replace(drawn, weights=None)
    params, notes = auto.resolve(algorithm, drawn, asked)
    if params is not asked and len(drawn.rows) < sum(learnt.counts):
        notes = [*notes, f"`auto` chose from a sample of {len(drawn.rows):,} rows."]
    return params, notes


def _reserve_centres(source: Source, shape: Shape, params: kmeans.Params) -> None:
    """The service holds the driver's samples, and every part's sums of a step."""
    count = params.most_centres(shape.rows)
    sampled = min(shape.rows, 20_000 + count * (3200 if params.refines else 800))
    centres = count * (12 if params.init == "k-means||" else 1)
    sums = len(source.parts) * centres * (shape.columns + 2) * 32
    size = kmeans.memory(shape._replace(rows=sampled), params) + sums
    reserve(size, f"Finding {count:,} centres", "Ask for fewer, or send `refine`: false.")


def _fit_knn(
    spread: Spread[neighbours.Shard], learnt: Learnt, params: knn.Params
) -> tuple[Fit[Any], Any]:
    """The fit, without rows, and the sizes of its classes."""
    knn.check_count(int(params.n_neighbors), sum(learnt.counts))
    rows, metric, target = learnt.sample.rows, learnt.sample.metric, learnt.sample.target
    found = knn.fit(learnt.sample, params.model_copy(update={"n_neighbors": 1}))
    model = knn.Model(rows[:0], metric, target and Target(np.empty(0), target.classes), None)
    sizes = None
    if target and target.classes:
        sizes = neighbours.class_sizes(spread, len(target.classes))
    return replace(found, model=model), sizes


def _labels(
    store: Store, stored: StoredModel, source: Source, wanted: local.LabelFields
) -> Result | Paged | None:
    """Stores the labels, and gives what the reply is to say of each row."""
    run, label = partial(on_workers, store, source), partial(_label, for_workers(store, stored))
    asked = partial(label, wanted.return_distances, wanted.keep)
    shown = wanted.return_labels or wanted.return_distances
    if stored.model_id:
        labels = Paged.obtain(store, stored.model_id, LABELS, partial(label, False, None), run)
        if not (wanted.return_distances or wanted.keep):
            return labels if shown else None
        if shown and len(source) > paged.IN_REPLY:
            result_id = records.model_id_of(LABELS, wanted.return_distances, wanted.keep)
            return Paged.obtain(store, stored.model_id, result_id, asked, run)
    if not shown:
        return None
    rows = paged.unstored(source, asked, run)
    hidden = () if wanted.return_labels else ("labels", "ids")
    return rows._replace(reply={k: v for k, v in rows.reply.items() if k not in hidden})


def _label(
    model: Callable[[], StoredModel],
    with_distances: bool,
    keep: list[str] | None,
    store: Store,
    piece: Piece,
) -> Result:
    stored, table = model(), piece.read(store)
    prepared = piece.prepare(table, stored.preparation)
    labels, distances = place(stored, prepared.rows)
    reply = {"labels": prepared.kept.scatter(labels.astype(np.int32)), **listed(prepared.ids)}
    if with_distances:
        reply["distances"] = prepared.kept.scatter(distances)
    return Result(reply | {"notes": ()}, echoed(table, keep), stored.id_name)
