"""Adds, replaces and removes the rows of a k-NN model, at a cost that follows the change alone."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import cast

import numpy as np

from nearkin.arrays import Flags, Ints, Matrix
from nearkin.base.contract import Class, Fit, Target
from nearkin.base.neighbours import NeighbourModel
from nearkin.errors import InvalidInput
from nearkin.execution.local import results_of
from nearkin.filters.keys import Keys
from nearkin.messages import counted, listing
from nearkin.models.sample import Sample, draw
from nearkin.models.segment import Segment, keys_of_ids
from nearkin.models.segmented_rows import SegmentedRows
from nearkin.models.stored import StoredModel
from nearkin.models.versions import next_version
from nearkin.preprocessing.preparation import Prepared
from nearkin.preprocessing.roles import spelled_like
from nearkin.preprocessing.row_map import RowMap
from nearkin.preprocessing.training import training_of
from nearkin.runtime.memory import reserve
from nearkin.tables.column import Column
from nearkin.tables.numbers import side_by_side


def changed(
    old: StoredModel,
    model_id: str | None,
    batch: Prepared | None,
    remove: Sequence[Class],
    replaces: bool,
) -> StoredModel:
    """Gives the model without the rows that are removed or replaced, and with the batch's last."""
    rows = old.segmented
    assert rows
    if remove and not rows.has_ids:
        raise InvalidInput("`remove` needs a model with ids. Fit one with `ids`.", code="no_ids")
    if replaces and batch and batch.ids is None:
        raise InvalidInput(
            "`replace` needs the new rows' ids. Send `ids`, or the model's id column in `data`.",
            code="no_ids",
        )
    segment = _no_rows(rows) if batch is None else _segment_of(old, batch)
    removed, said = _removed(rows, segment.results.ids, remove, replaces)
    segment = replace(segment, removed=removed)
    _check_remaining(old, SegmentedRows((*rows.segments, segment)).n_samples)
    notes = (*(batch.notes if batch else ()), *said)
    return next_version(replace(old, model_id=model_id, notes=notes), rows.pushed(segment))


def _segment_of(old: StoredModel, batch: Prepared) -> Segment:
    training = training_of(batch, old.algorithm.params.model_construct(**old.params), old.metric)
    known, target = old.model.target, training.target
    if known and target:
        target = spelled_like(target, known)
    _check_target(known, target)
    rows = training.rows
    if old.model.rows.itemsize < rows.itemsize:  # or a merge would widen all the model's rows
        reserve(rows.nbytes, "The new rows")
        rows = cast(Matrix, side_by_side([rows], len(rows), narrow=True))
    model = NeighbourModel(rows, old.metric, target, training.weights)
    sample = None if batch.values is None else draw(batch.values, None, target)
    return Segment(model, results_of(old.algorithm, Fit(model), batch), sample)


def _check_target(old: Target | None, new: Target | None) -> None:
    if old is None and new is not None:
        raise InvalidInput("The model has no target, so an update takes none.")
    if old is not None and new is None:
        raise InvalidInput("The model has a target, so the new rows need `target` too.")
    if old and new and old.classes and new.classes and not old.has_classes_like(new):
        raise InvalidInput(
            f"The model's classes are like {old.classes[0]!r}, but the new ones are like "
            f"{new.classes[0]!r}. Send them with the same type."
        )


def _no_rows(rows: SegmentedRows) -> Segment:
    first, none = rows.segments[0], np.empty(0, np.int64)
    model, results = rows.take(none), first.results._replace(inputs=rows.attributes(none))
    sample = first.sample and Sample(first.sample.rows[none])
    return Segment(model, results._replace(row_map=RowMap(0), ids=None), sample)


def _removed(
    rows: SegmentedRows, new: Column | None, remove: Sequence[Class], replaces: bool
) -> tuple[Ints, list[str]]:
    """Finds the rows that must go, and words what the caller may not have meant."""
    numbers, notes, asked = np.empty(0, np.int64), [], None
    if remove:
        numbers, found = rows.find(asked := keys_of_ids(Column.of(remove)))
        if unknown := list(dict.fromkeys(compress(remove, ~found))):
            ids = counted(len(unknown), "id")
            notes.append(f"Skipped {ids} of `remove` that no row has: {listing(unknown, 5)}.")
    if new is None:
        return numbers, notes
    earlier, known = rows.find(sent := keys_of_ids(new))
    if replaces:
        _check_distinct(new, sent)
        return np.union1d(numbers, earlier), notes
    if asked:
        known &= asked.codes_of(sent) < 0
    if known.any():
        twins = _distinct(new, known)
        notes.append(
            f"The model had {counted(len(twins), 'id')} of the new rows already, and keeps the old "
            f"rows too: {listing(twins, 5)}. To replace them, send `replace`: true."
        )
    return numbers, notes


def _check_distinct(ids: Column, keys: Keys) -> None:
    if (repeated := (keys.counts[keys.codes] > 1) & (keys.codes != keys.blank)).any():
        raise InvalidInput(
            "With `replace`, an id may come only once, but several new rows have "
            f"{listing(_distinct(ids, repeated), 5)}. To put them all in the place of the old "
            "ones, send their ids in `remove` instead.",
            code="duplicate_ids",
        )


def _distinct(ids: Column, flags: Flags) -> list[object]:
    return list(dict.fromkeys(ids.take(np.flatnonzero(flags)).tolist()))


def _check_remaining(old: StoredModel, count: int) -> None:
    if count < (needed := old.params["n_neighbors"]):
        raise InvalidInput(
            f"That would leave {counted(count, 'training row')}, but `n_neighbors` is {needed}. "
            "Remove fewer, send new rows in the same update, or delete the model.",
            code="too_few_rows",
        )
