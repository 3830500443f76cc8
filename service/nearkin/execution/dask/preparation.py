"""Learns from partitions what `preprocessing` learns from one table, and by the same rules.

The rules for columns and classes are run on a few witnesses from each partition: the rows on which
their outcome depends. The rest comes from merged statistics.
"""

from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base.contract import Params, Target, Task, Training
from nearkin.errors import InvalidInput, InvalidRow
from nearkin.execution.dask.partitioned import Partitioned
from nearkin.messages import Note, merged_notes
from nearkin.models.partitions import Partition, PartitionedTable
from nearkin.preprocessing import preparation as local
from nearkin.preprocessing.features import Features, witnesses
from nearkin.preprocessing.fields import PreparationFields
from nearkin.preprocessing.preparation import Preparation, Prepared
from nearkin.preprocessing.roles import lookalike_notes, to_target, to_weights
from nearkin.preprocessing.training import stated_metric
from nearkin.runtime.tasks import stage
from nearkin.search.metrics import Metric
from nearkin.tables.column import Column, join_columns
from nearkin.tables.statistics import Statistics, medians
from nearkin.tables.table import Table

SAMPLE_ROWS, _SAMPLE_CELLS = 50_000, 2**21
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
            return Training(prepared.rows, self.metric, _weights(prepared), target)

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


class _Survey(NamedTuple):
    kept: int
    statistics: Statistics
    sample: Matrix  # encoded, with its blanks
    sample_weights: Floats | None
    sample_target: Column | None
    target_witnesses: Column | None
    witness_rows: Ints  # as the caller counts them
    heaviest: float


def learn(
    tables: Partitioned[Table],
    source: PartitionedTable,
    fields: PreparationFields,
    params: Params,
) -> Learnt:
    """Learns a pipeline from all partitions, in two passes over them."""
    metric_name = stated_metric(params)
    with stage(0.0, 0.7):
        few = Table.join(tables.each(lambda table, _: witnesses(table, fields), report=True))
    named = local.named_roles(few, source.roles)
    features = Features.choose(few, fields, named, metric_name)
    scale = local.settle_scale(fields.scale, features, metric_name, distance=False)

    unknown = np.full(len(features.names), np.nan)  # to fill blanks with, so that they stay blank
    share = min(SAMPLE_ROWS, max(_SAMPLE_CELLS // len(unknown), 500)) / len(source)
    bare = Preparation(features, "none", None, fields.missing, unknown, unknown, share >= 1, named)
    task: Task = vars(params).get("task", "auto")
    with stage(0.7, 1.0):
        found, said = zip(
            *tables.each(partial(_survey, bare, task, share), report=True), strict=True
        )
    notes = list(merged_notes(chain.from_iterable(said)))
    counts = [survey.kept if survey else 0 for survey in found]
    if not (surveys := [survey for survey in found if survey]):
        raise local.no_rows_left()
    if "sample_weight" in source.roles:
        to_weights(Column("number", np.array([survey.heaviest for survey in surveys])))

    rows, total = np.concatenate([survey.sample for survey in surveys]), sum(counts)
    statistics = Statistics.merge([survey.statistics for survey in surveys])
    if fields.missing == "median":
        middles = medians(rows)
        middles = np.where(np.isnan(middles), statistics.median, middles)
        statistics = replace(statistics, median=middles, exact_median=share >= 1)
    if (statistics.count < total).any():
        unscaled = Preparation.of_statistics(features, statistics, "none", fields.missing, named)
        fills = unscaled.medians if fields.missing == "median" else unscaled.means
        rows = np.where(np.isnan(rows), fills, rows)
        statistics = statistics.filled(total, fields.missing == "median")
    preparation = Preparation.of_statistics(features, statistics, scale, fields.missing, named)
    if scale == "auto" and preparation.scaling:
        notes.append(local.STANDARDISED)

    classes = _classes(surveys, task)
    notes += lookalike_notes({} if classes is None else {"target": classes})
    rows = preparation.scale_points(rows)
    metric = _metric(tables.only(counts), preparation, params, rows, total)
    pipeline = Pipeline(preparation, metric, classes)
    return Learnt(source, pipeline, counts, _sample(pipeline, rows, surveys), tuple(notes))


def _survey(
    bare: Preparation, task: Task, share: float, table: Table, partition: Partition
) -> tuple[_Survey | None, tuple[Note, ...]]:
    prepared = partition.prepare(table, bare)
    if not (count := len(rows := prepared.rows)):
        return None, prepared.notes
    whole = prepared.row_map.rows is None
    slots = bare.features.slots(table, bare.features.columns) if whole else None
    statistics = Statistics.of(rows) if slots is None else table.statistics.take(slots)
    random = np.random.default_rng(partition.number)
    chosen = np.sort(random.choice(count, min(int(share * count) + 1, count), replace=False))
    target = prepared.roles.get("target")
    with prepared.restating():
        weights = _weights(prepared)
        telling = np.empty(0, np.int64) if target is None else _target_witnesses(target, task)
    survey = _Survey(
        count,
        statistics,
        rows[chosen],
        None if weights is None else weights[chosen],
        None if target is None else target.excerpt(chosen),
        None if target is None else target.excerpt(telling),
        partition.start + prepared.row_map.renumber(telling),
        1.0 if weights is None else float(weights.max()),
    )
    return survey, prepared.notes


def _weights(prepared: Prepared) -> Floats | None:
    """Gives the rows' weights. In one partition, all may be 0."""
    if (column := prepared.roles.get("sample_weight")) is None:
        return None
    weightless = column.numbers is not None and not column.numbers.any()
    return column.numbers if weightless else to_weights(column)


def _target_witnesses(target: Column, task: Task) -> Ints:
    """Finds the first row of each value, or of a fraction if one shows that they are amounts."""
    if task == "regression" or (task == "auto" and target.codes is None):
        amounts = to_target(target, "regression").values
        if (fractions := amounts != np.rint(amounts)).any() or task == "regression":
            return np.array([fractions.argmax()])
    rows = np.sort(np.unique(target.distinct()[0], return_index=True)[1])
    return rows[:_MOST_AMOUNTS] if task == "auto" and target.codes is None else rows


def _classes(surveys: list[_Survey], task: Task) -> Column | None:
    if not (columns := [s.target_witnesses for s in surveys if s.target_witnesses is not None]):
        return None
    column = join_columns(columns)
    try:
        target = to_target(column, task)
    except InvalidRow as error:
        rows = np.concatenate([survey.witness_rows for survey in surveys])
        raise InvalidInput(f"Row {rows[error.row]} {error.reason}", code=error.code) from None
    if target.classes is None:
        return None
    return column.excerpt(np.sort(np.unique(target.values, return_index=True)[1]))


def _metric(
    tables: Partitioned[Table], preparation: Preparation, params: Params, sample: Matrix, total: int
) -> Metric:
    name, power = vars(params)["metric"], vars(params).get("p")
    if name == "mahalanobis" and len(sample) < total:
        mean = preparation.scale_points(preparation.means[None])
        root = tables.merged(
            lambda t, partition: _root(partition.prepare(t, preparation).rows - mean), _root
        )
        # A few rows with the covariance of all.
        sample = np.concatenate([root, -root]) * np.sqrt((len(root) - 0.5) / (total - 1))
    try:
        return Metric.learn(name, sample, power)
    except InvalidRow:  # the pass that prepares the partitions names the first such row
        return Metric(name)


def _root(*blocks: Matrix) -> Matrix:
    """Gives a small R, for which R.T @ R is that of the blocks' rows."""
    return np.ascontiguousarray(np.linalg.qr(np.concatenate(blocks), mode="r"))


def _sample(pipeline: Pipeline, rows: Matrix, surveys: list[_Survey]) -> Training:
    weights = [survey.sample_weights for survey in surveys if survey.sample_weights is not None]
    targets = [survey.sample_target for survey in surveys if survey.sample_target is not None]
    target = pipeline.target(join_columns(targets)) if targets else None
    return Training(rows, pipeline.metric, np.concatenate(weights) if weights else None, target)
