"""Calibrates quantiles on training rows, each predicted from the others under the same filter.

A filter leaves fewer and farther neighbours, whose errors are larger than those of a plain search.
"""

from weakref import WeakKeyDictionary

import numpy as np

from nearkin.arrays import Ints, widened
from nearkin.base.contract import Weighting
from nearkin.base.neighbours import NeighbourModel
from nearkin.base.ranges import Ranges, held_out
from nearkin.execution import segments
from nearkin.filters.filter import Filter, Queries
from nearkin.filters.search import Found
from nearkin.filters.selection import first_kept
from nearkin.models.segmented_rows import SegmentedRows
from nearkin.runtime.event_loop import require_thread
from nearkin.runtime.memory import reserve, scratch
from nearkin.search.index import Neighbours, reserve_search

_FEWEST_ERRORS = 20  # fewer say little about a tenth at either end
_MOST_KEPT = 32  # for one version of a model

_known: WeakKeyDictionary[SegmentedRows, dict[object, Ranges]] = WeakKeyDictionary()


def calibrated(
    model: NeighbourModel, rows: SegmentedRows, filter: Filter, count: int, weighting: Weighting
) -> Ranges:
    """Gives the ranges of a vote among those of the rows that pass the filter."""
    if model.ranges and not filter.narrows:
        return model.ranges
    known, key = _known.setdefault(rows, {}), (hash(filter), filter.radius, count, weighting)
    if ranges := known.get(key):
        return ranges
    require_thread()
    with scratch():
        reserve(64 * rows.offsets[-1], "The quantiles")
        pool = rows.remaining()
        if (weights := rows.take(pool, slice(0)).row_weights) is not None:
            pool = pool[weights > 0]
        passes = np.concatenate([each.columns.passing(filter) for each in rows.segments])
        if np.count_nonzero(passes[pool]) >= _FEWEST_ERRORS:  # queries are likely to be like these
            pool = pool[passes[pool]]
        ranges = _from_rows(model, rows, held_out(pool), filter, count, weighting)
    if filter.narrows and len(ranges.errors) < min(_FEWEST_ERRORS, len(pool) / 2):
        # Few rows found a neighbour at all, so a query is unlikely to find more than one.
        ranges = calibrated(model, rows, Filter(), 1, weighting)
    known[key] = ranges
    for old in list(known)[:-_MOST_KEPT]:
        known.pop(old, None)
    return ranges


def _from_rows(
    model: NeighbourModel,
    rows: SegmentedRows,
    held: Ints,
    filter: Filter,
    count: int,
    weighting: Weighting,
) -> Ranges:
    """Learns ranges from the leave-one-out errors of these rows, which are in rising order."""
    reserve(24 * len(held) * rows.segments[0].model.rows.shape[1], "The quantiles")
    own, count, lists = rows.take(held), min(count, rows.n_samples - 1), []
    reserve_search(own.rows, 6 * count + 6)
    for remainder, some in rows.by_segment(held):  # each has its own codes for what is matched
        segment = remainder.segment
        matched = tuple(segment.columns.keys(*column).take(some) for column in filter.match)
        queries = Queries(widened(segment.model.rows[some]), matched)
        with scratch():
            lists.append(segments.nearest(rows, queries, count + 1, filter).neighbours)
    found = Neighbours(*map(np.concatenate, zip(*lists, strict=True)))
    others = first_kept(found, found.indices != held[:, None], count)
    voters = segments.gathered(model, rows, Found(others, ()))
    assert own.target
    return voters.ranges_from(widened(own.rows), own.target.values, voters.found, weighting)
