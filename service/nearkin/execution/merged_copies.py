"""Keeps a copy in one segment of a model that has several, where that makes searches quicker."""

from contextlib import suppress
from weakref import WeakKeyDictionary

from nearkin.errors import TooLarge
from nearkin.models.segmented_rows import SegmentedRows
from nearkin.models.stored import StoredModel
from nearkin.models.versions import in_one_segment
from nearkin.runtime.event_loop import require_thread
from nearkin.runtime.memory import scratch

_NARROW = 16  # columns
_PER_NUMBER = 1 / 24  # searches of a segment that take as long as copying and indexing one number

_searches: WeakKeyDictionary[SegmentedRows, int] = WeakKeyDictionary()  # of its later segments
_merged: WeakKeyDictionary[SegmentedRows, StoredModel] = WeakKeyDictionary()


def merged_if_due(stored: StoredModel, queries: int) -> StoredModel:
    """Gives the model, or a copy in one segment once it has had enough queries to pay for that.

    A tree of narrow rows takes about as long to search however few it holds, so each segment would
    cost a large batch as much as the first. Of a model's versions, one at a time keeps a copy.
    """
    rows = stored.training_rows
    if not isinstance(rows, SegmentedRows) or stored.model.rows.shape[1] > _NARROW:
        return stored
    if merged := _merged.get(rows):
        return merged
    _searches[rows] = searches = _searches.get(rows, 0) + queries * (len(rows.segments) - 1)
    first = rows.segments[0]
    if searches < rows.n_samples * (stored.model.rows.shape[1] * _PER_NUMBER + first.texts):
        return stored
    require_thread()
    _searches[rows] = 0
    with suppress(TooLarge), scratch():  # the search is only slower without it
        merged = in_one_segment(stored)
        merged.model.index  # noqa: B018  # built here, so that no other request waits for it
        for reference in _merged.keyrefs():
            if (other := reference()) and other.segments[0] is first:
                _merged.pop(other, None)
        _merged[rows] = stored = merged
    return stored
