"""Puts a k-NN model together from its segments, and makes its next version.

A model with one segment holds that segment's rows as any fitted model does. A model with several
holds no rows itself, and its `training_rows` are the segments.
"""

from dataclasses import replace

import numpy as np

from nearkin.base.class_weights import balancing_weights
from nearkin.base.contract import Target
from nearkin.base.neighbours import NeighbourModel
from nearkin.errors import InvalidInput
from nearkin.models.sample import draw
from nearkin.models.segment import Segment
from nearkin.models.segmented_rows import SegmentedRows
from nearkin.models.stored import StoredModel

_NEW_CLASSES = (
    "The new rows bring a class that the model did not learn from, so its vote is no longer "
    "adjusted. Fit again on all the rows to learn it."
)


def assembled(stored: StoredModel, rows: SegmentedRows) -> StoredModel:
    """Gives the model with these segments as its rows."""
    first, *later = rows.segments
    if later:
        return replace(stored, model=_emptied(stored.model), training_rows=rows, sample=None)
    stored = replace(stored, model=first.model, training_rows=first.results, sample=first.sample)
    vars(stored)["segmented"] = rows
    return stored


def as_record(stored: StoredModel, own: tuple[Segment, ...]) -> StoredModel:
    """Gives what the model's own file holds: of its rows, only these segments."""
    model = _emptied(stored.model)
    return replace(stored, model=model, training_rows=SegmentedRows(own), sample=None)


def in_one_segment(stored: StoredModel) -> StoredModel:
    """Gives the same model with a copy of its rows in one piece, if they are in several."""
    if not isinstance(rows := stored.training_rows, SegmentedRows):
        return stored
    return _with_rows(stored, SegmentedRows((rows.merged(),)))


def with_sample(stored: StoredModel) -> StoredModel:
    """Gives any model with a sample of the rows that it has now, from which it can be drawn."""
    stored = in_one_segment(stored)
    if stored.sample is None:  # a neighbour model, which has the rows themselves
        return replace(stored, sample=draw(stored.model.rows, None, stored.model.target))
    if not len(stored.sample.rows):
        raise InvalidInput(
            "Updates have removed all the rows that this model kept for pictures. Fit it again.",
            code="too_few_rows",
        )
    return stored


def next_version(stored: StoredModel, rows: SegmentedRows) -> StoredModel:
    """Gives the model that votes as this one does, but among these rows. It learns nothing."""
    old: NeighbourModel = stored.model
    model, details, notes = _emptied(old), dict(stored.details), stored.notes
    if old.target and old.target.classes and (classes := rows.classes):
        model = replace(model, target=Target(np.empty(0), classes))
        details["classes"] = list(classes)
        if old.class_weights is not None:
            model = replace(model, class_weights=balancing_weights(rows.class_totals()))
        if (learnt := old.adjustment) and classes != old.target.classes:
            places = {name: place for place, name in enumerate(old.target.classes)}
            if places.keys() >= set(classes):
                learnt = learnt.among([places[name] for name in classes])
            else:
                learnt, notes = learnt.cancelled(len(classes)), (*notes, _NEW_CLASSES)
            model = replace(model, adjustment=learnt)
    changed = replace(stored, model=model, n_samples=rows.n_samples, details=details, notes=notes)
    return _with_rows(changed, rows)


def _voting_as(model: NeighbourModel, rows: NeighbourModel) -> NeighbourModel:
    """Gives a model of the second's rows, with the first's weights of classes and all it learnt."""
    return replace(model, rows=rows.rows, target=rows.target, row_weights=rows.row_weights)


def _with_rows(stored: StoredModel, rows: SegmentedRows) -> StoredModel:
    first, *later = rows.segments
    if not later:
        rows = SegmentedRows((replace(first, model=_voting_as(stored.model, first.model)),))
    return assembled(stored, rows)


def _emptied(model: NeighbourModel) -> NeighbourModel:
    target = model.target and Target(np.empty(0), model.target.classes)
    return replace(model, rows=model.rows[:0].copy(), target=target, row_weights=None)
