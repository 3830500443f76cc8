"""Neighbour search on parts: each is searched where it lives, and the best are merged."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.algorithms import knn
from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base.contract import Target
from nearkin.execution.dask.preparation import Recipe
from nearkin.execution.dask.source import Piece
from nearkin.execution.dask.spread import Spread
from nearkin.preprocessing.row_map import RowMap
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint
from nearkin.search.index import Index, Neighbours, index_memory
from nearkin.tables.column import Column, join_columns
from nearkin.tables.table import Table

_BATCH = 2**19  # numbers in the queries of one round, and in one part's answer to them


class Shard(NamedTuple):
    tree: Index
    target: Target | None
    weights: Floats | None
    kept: RowMap
    ids: Column | None


class Voters(NamedTuple):
    """The training rows that are some query's neighbours. The model has no coordinates of them."""

    rows: Ints  # as the caller counts them
    model: knn.Model
    ids: Column | None


def shard_of(recipe: Recipe, table: Table, piece: Piece) -> Shard:
    prepared = piece.prepare(table, recipe.preparation)
    training = recipe.training(prepared)
    reserve(max(index_memory(*training.rows.shape) - 2 * table.size, 0), "The search index")
    index = Index(training.rows, recipe.metric)
    return Shard(index, training.target, training.weights, prepared.kept, prepared.ids)


def class_sizes(shards: Spread[Shard], count: int) -> Ints:
    def of_shard(shard: Shard, _: Piece) -> Ints:
        assert shard.target
        return np.bincount(shard.target.values.astype(np.int64), minlength=count)

    return shards.merged(of_shard, lambda *sizes: np.sum(sizes, axis=0))


def search(
    shards: Spread[Shard], model: knn.Model, queries: Matrix, count: int
) -> tuple[Neighbours, Voters]:
    """Each query's neighbours, as places among the voters."""
    shape, step = (len(queries), count), 1 + _BATCH // max(queries.shape[1], 2 * count)
    rows, distances = np.empty(shape, np.int64), np.empty(shape)
    for start in range(0, len(queries), step):
        checkpoint(start / len(queries))
        batch = slice(start, start + step)
        ask = partial(_nearest, queries[batch], count)
        rows[batch], distances[batch] = shards.merged(ask, partial(_best, count))
    chosen, places = np.unique(rows, return_inverse=True)
    values, weights, ids = zip(*shards.each(partial(_describe, chosen)), strict=True)
    model = replace(
        model,
        target=model.target and replace(model.target, values=np.concatenate(values)),
        row_weights=None if weights[0] is None else np.concatenate(weights),
    )
    names = None if ids[0] is None else join_columns(ids)
    return Neighbours(places.reshape(shape), distances), Voters(chosen, model, names)


def _nearest(queries: Matrix, count: int, shard: Shard, piece: Piece) -> Neighbours:
    queries = np.require(queries, requirements="W")  # kernels take no other
    indices, distances = shard.tree.nearest(queries, min(count, len(shard.tree.rows)))
    return Neighbours(piece.start + shard.kept.renumber(indices), distances)


def _best(count: int, *found: Neighbours) -> Neighbours:
    """The parts come in order, so a stable sort gives equal distances to the earlier row."""
    indices, distances = map(np.hstack, zip(*found, strict=True))
    order = np.argsort(distances, axis=1, kind="stable")[:, :count]
    return Neighbours(*(np.take_along_axis(values, order, 1) for values in (indices, distances)))


def _describe(
    chosen: Ints, shard: Shard, piece: Piece
) -> tuple[Floats | None, Floats | None, Column | None]:
    low, high = np.searchsorted(chosen, [piece.start, piece.start + shard.kept.total])
    rows = chosen[low:high] - piece.start
    own = rows if shard.kept.rows is None else np.searchsorted(shard.kept.rows, rows)
    return (
        None if shard.target is None else shard.target.values[own],
        None if shard.weights is None else shard.weights[own],
        None if shard.ids is None else shard.ids.excerpt(rows),
    )
