"""Learns from partitions what `preprocessing.learning` learns from one table, by the same code.

The rules see a sample of each partition's rows, and counts and statistics that are merged from all.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix, widened
from nearkin.base.contract import Params, Target, Task, Training
from nearkin.errors import InvalidInput, InvalidRow
from nearkin.execution.dask.partitioned import Partitioned
from nearkin.messages import Note, merged_notes
from nearkin.models.partitions import Partition, PartitionedTable
from nearkin.preprocessing import column_types
from nearkin.preprocessing.column_types import Survey
from nearkin.preprocessing.encoders import count_values
from nearkin.preprocessing.feature_choice import choose_features
from nearkin.preprocessing.features import Features
from nearkin.preprocessing.fields import FitSettings, Missing
from nearkin.preprocessing.learning import has_embedding, learn_preparation
from nearkin.preprocessing.missing import encode_remaining, fill_notes, missing_for, no_rows_left
from nearkin.preprocessing.preparation import Preparation, Prepared
from nearkin.preprocessing.roles import (
    lookalike_notes,
    named_roles,
    split_ids,
    to_target,
    to_weights,
)
from nearkin.preprocessing.row_map import restating
from nearkin.runtime.tasks import stage
from nearkin.search.metrics import Metric
from nearkin.selection.learning.learner import tune
from nearkin.tables.column import Column, join_columns
from nearkin.tables.statistics import Statistics, medians
from nearkin.tables.table import Table

SAMPLE_ROWS, _SAMPLE_CELLS = 50_000, 2**21
_WIDE = 200  # columns, beyond which fewer rows are drawn to infer types from
_MOST_AMOUNTS = 1000  # of a partition, to show that whole numbers are too many to be classes


class Pipeline(NamedTuple):
    """How a partition becomes the input of an algorithm."""

    preparation: Preparation
    metric: Metric
    classes: Column | None  # a row of the target for each class

    def training(self, prepared: Prepared) -> Training:
        """Makes an algorithm's input from prepared rows."""
        with prepared.restating():
            self.metric.check(prepared.rows)
            target = self.target(prepared.roles.get("target"))
            return Training(prepared.rows, self.metric, _weights(prepared.roles), target)

    def target(self, column: Column | None) -> Target | None:
        """Reads a column as the target, with the classes of all partitions."""
        if column is None or self.classes is None:
            return None if column is None else to_target(column, "regression")
        both = to_target(join_columns([self.classes, column]), "classification")
        return Target(both.values[len(self.classes) :], both.classes)


class Learnt(NamedTuple):
    """What the service knows of a partitioned table once it has learnt to prepare it."""

    source: PartitionedTable
    pipeline: Pipeline
    counts: list[int]  # each partition's rows that were not dropped
    sample: Training  # an even share of each partition, or all rows if they are few
    notes: tuple[Note, ...]


class _Summary(NamedTuple):
    """What the service needs to know of one partition's encoded rows."""

    kept: int
    statistics: Statistics
    sample: Matrix  # encoded, with its blanks
    sample_weights: Floats | None
    sample_target: Column | None
    target_values: Column | None  # a row for each value
    target_rows: Ints  # those rows, as the caller counts them
    heaviest: float


def learn(
    tables: Partitioned[Table], source: PartitionedTable, settings: FitSettings, params: Params
) -> Learnt:
    """Learns a pipeline from all partitions."""
    with stage(0.0, 0.7):
        share = column_types.SAMPLE_ROWS / len(source)
        few = Table.join(tables.each(partial(_sample_table, share), report=True))
    named, missing = named_roles(few, source.roles), missing_for(few, settings.fields.missing)
    features, notes = choose_features(
        Survey(few, len(source)), settings, named, partial(_count_values, tables)
    )
    share = min(SAMPLE_ROWS, max(_SAMPLE_CELLS // len(features.names), 500)) / len(source)
    task: Task = vars(params).get("task", "auto")
    with stage(0.7, 1.0):
        summarise = partial(_summarise, features, missing, task, share)
        found, said = zip(*tables.each(summarise, report=True), strict=True)
    counts = [summary.kept if summary else 0 for summary in found]
    if not (summaries := [summary for summary in found if summary]):
        raise no_rows_left()
    if "sample_weight" in source.roles:
        to_weights(Column("number", np.array([summary.heaviest for summary in summaries])))

    rows, total = np.concatenate([summary.sample for summary in summaries]), sum(counts)
    statistics = Statistics.merge([summary.statistics for summary in summaries])
    if missing in ("auto", "median"):
        middles = medians(rows)
        middles = np.where(np.isnan(middles), statistics.median, middles)
        statistics = replace(statistics, median=middles, exact_median=share >= 1)
    preparation, chosen = learn_preparation(features, few, settings, named, statistics, rows, total)
    classes = _classes(summaries, task, total)
    learns = settings.learns(few, has_embedding(features, statistics))
    values = preparation.values(rows, missing) if learns else None
    rows = preparation.finish(
        np.where(np.isnan(rows), preparation.fills(missing), rows), {}, missing, few
    )
    metric = _metric(tables.only(counts), preparation, params, rows, total)
    pipeline = Pipeline(preparation, metric, classes)
    sample = replace(_sample(pipeline, rows, summaries), values=values)
    sample, preparation, tuned = tune(sample, preparation, params)
    notes += tuned if preparation.splines else [*chosen, *tuned]
    notes += lookalike_notes({} if classes is None else {"target": classes})
    every = (*merged_notes(chain.from_iterable(said)), *notes)
    return Learnt(source, Pipeline(preparation, sample.metric, classes), counts, sample, every)


def _draw(count: int, share: float, partition: Partition) -> Ints:
    random = np.random.default_rng(partition.number)
    return np.sort(random.choice(count, min(int(share * count) + 1, count), replace=False))


def _sample_table(share: float, table: Table, partition: Partition) -> Table:
    """Draws rows to infer types from, among them one with a value in each column that has any."""
    share *= min(1, _WIDE / len(table.names))
    filled = [] if table.complete else np.isnan(table.numbers).argmin(axis=0).tolist()
    filled += [column.blank().argmin() for column in table.texts.values()]
    return table.excerpt(
        np.union1d(_draw(len(table), share, partition), np.array(filled, np.int64))
    )


def _count_values(tables: Partitioned[Table], names: list[str]) -> list[Counter[str]]:
    return tables.merged(
        lambda table, _: [count_values(table.column(name)) for name in names],
        lambda *counts: [sum(each, Counter()) for each in zip(*counts, strict=True)],
    )


def _summarise(
    features: Features,
    missing: Missing,
    task: Task,
    share: float,
    table: Table,
    partition: Partition,
) -> tuple[_Summary | None, list[Note]]:
    roles = split_ids(partition.roles)[1]
    rows, blanks, row_map, columns, notes = encode_remaining(
        features, table, features.sources, roles, missing
    )
    notes += fill_notes(blanks, features, missing, share < 1)
    if not len(rows):
        return None, notes
    slots = features.slots(table, features.sources) if row_map.rows is None else None
    chosen, target = _draw(len(rows), share, partition), columns.get("target")
    with restating(table, row_map):
        weights = _weights(columns)
        telling = np.empty(0, np.int64) if target is None else _telling_rows(target, task)
    summary = _Summary(
        len(rows),
        Statistics.of(rows) if slots is None else table.statistics.take(slots),
        widened(rows[chosen]),
        None if weights is None else weights[chosen],
        None if target is None else target.excerpt(chosen),
        None if target is None else target.excerpt(telling),
        partition.start + row_map.renumber(telling),
        1.0 if weights is None else float(weights.max()),
    )
    return summary, notes


def _weights(roles: Mapping[str, Column]) -> Floats | None:
    """Gives the rows' weights. In one partition, all may be 0."""
    if (column := roles.get("sample_weight")) is None:
        return None
    weightless = column.numbers is not None and not column.numbers.any()
    return column.numbers if weightless else to_weights(column)


def _telling_rows(target: Column, task: Task) -> Ints:
    """Finds the first row of each value, or of a fraction if one shows that they are amounts."""
    if task == "regression" or (task == "auto" and target.codes is None):
        amounts = to_target(target, "regression").values
        if (fractions := amounts != np.rint(amounts)).any() or task == "regression":
            return np.array([fractions.argmax()])
    rows = np.sort(np.unique(target.distinct()[0], return_index=True)[1])
    return rows[:_MOST_AMOUNTS] if task == "auto" and target.codes is None else rows


def _classes(summaries: list[_Summary], task: Task, total: int) -> Column | None:
    """Gives a row of the target for each class, or None if there is no target or it is amounts."""
    if not (columns := [s.target_values for s in summaries if s.target_values is not None]):
        return None
    column = join_columns(columns)
    try:
        target = to_target(column, task, rows=total)
    except InvalidRow as error:
        rows = np.concatenate([summary.target_rows for summary in summaries])
        raise InvalidInput(f"Row {rows[error.row]} {error.reason}", code=error.code) from None
    if target.classes is None:
        return None
    return column.excerpt(np.sort(np.unique(target.values, return_index=True)[1]))


def _metric(
    tables: Partitioned[Table], preparation: Preparation, params: Params, sample: Matrix, total: int
) -> Metric:
    name, power = vars(params)["metric"], vars(params).get("p")
    if name == "mahalanobis" and len(sample) < total:

        def rows_of(table: Table, partition: Partition) -> Matrix:
            return preparation.apply(table, partition.roles).rows

        mean = np.sum(tables.each(lambda *each: rows_of(*each).sum(axis=0)), axis=0) / total
        root = tables.merged(lambda *each: _root(rows_of(*each) - mean), _root)
        # A few rows with the covariance of all.
        sample = np.concatenate([root, -root]) * np.sqrt((len(root) - 0.5) / (total - 1))
    try:
        return Metric.learn(name, sample, power)
    except InvalidRow:  # the pass that prepares the partitions names the first such row
        return Metric(name)


def _root(*blocks: Matrix) -> Matrix:
    """Gives a small R, for which R.T @ R is that of the blocks' rows."""
    return np.ascontiguousarray(np.linalg.qr(np.concatenate(blocks), mode="r"))


def _sample(pipeline: Pipeline, rows: Matrix, summaries: list[_Summary]) -> Training:
    weights = [
        summary.sample_weights for summary in summaries if summary.sample_weights is not None
    ]
    targets = [summary.sample_target for summary in summaries if summary.sample_target is not None]
    target = pipeline.target(join_columns(targets)) if targets else None
    return Training(rows, pipeline.metric, np.concatenate(weights) if weights else None, target)
