"""What the map of a clustering of places shows: each cluster's outline, and where each row is."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Ints, Matrix
from nearkin.base.clustering import NOISE
from nearkin.errors import Conflict, InvalidInput
from nearkin.execution.paged import PagedResults, Rows, training_results
from nearkin.models.places import PLACES
from nearkin.models.results import RowResults
from nearkin.models.sample import Sample
from nearkin.models.stored import PagedRows, StoredModel
from nearkin.plots.hulls import spanning_points
from nearkin.plots.outlines import Rings, outlines, unit_vectors
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.tasks import checkpoint
from nearkin.runtime.threads import map_chunks, thread_count
from nearkin.store import Store

_CHUNK, _ROW_BYTES = 2**16, 200  # rows that are thinned at once, and the bytes for each
_CORNERS, _CORNER_BYTES = 2**13, 1600  # the same for the rows that are outlined at once
_WHAT = "Outlining the clusters"


class Points(NamedTuple):
    """The results of some training rows, and the places of those that were not dropped."""

    results: RowResults
    places: Matrix


def is_mappable(stored: StoredModel) -> bool:
    """Tells whether the model is a clustering of places on the globe."""
    return stored.clusters is not None and stored.metric.name == "haversine"


def outlines_of(store: Store, stored: StoredModel) -> dict[int, Rings]:
    """Outlines all rows of each cluster that has any, in the order of the clusters' numbers."""
    places, labels = _spanning_rows(store, stored)
    order = np.argsort(labels, kind="stable")
    places, labels = places[order], labels[order]
    centres, found = unit_vectors(stored.require_clusters().centers), dict[int, Rings]()
    cuts = np.searchsorted(labels, labels[::_CORNERS])  # between clusters, so that none is split
    for some in np.split(np.arange(len(labels)), cuts):
        checkpoint()
        reserve(_ROW_BYTES * len(some), _WHAT)  # the rings, which stay
        with scratch():
            reserve(_CORNER_BYTES * len(some), _WHAT)
            found |= outlines(unit_vectors(places[some]), labels[some], centres)
    return dict(sorted(found.items()))


def located_rows(store: Store, stored: StoredModel, rows: Rows) -> Points:
    """Pairs the training rows' results with their places; after an update, the last batch's."""
    pages = [places for places, _ in _pages(store, stored)]
    reserve(sum(page.nbytes for page in pages), "The reply")
    return Points(rows.slice(0, rows.total), np.concatenate(pages))


def before_update(store: Store, stored: StoredModel) -> StoredModel:
    """Keeps the rows that span each cluster, since an update forgets the earlier batches."""
    try:
        spanning = _spanning_rows(store, stored) if is_mappable(stored) else None
    except Conflict:
        return stored
    return replace(stored, earlier_places=Sample(*spanning)) if spanning else stored


def _spanning_rows(store: Store, stored: StoredModel) -> tuple[Matrix, Ints]:
    """Thins the clustered rows down to a few that have the same outlines."""
    found = [(np.empty((0, 2)), np.empty(0, np.int64))]
    if earlier := stored.earlier_places:
        assert earlier.labels is not None
        found.append((earlier.rows, earlier.labels))
    total = 0
    for places, labels in _pages(store, stored):
        total += len(labels)
        found += _thinned_in_chunks(places, labels)
    if total < stored.n_samples and not earlier:
        raise _no_places()
    all_places, all_labels = zip(*found, strict=True)
    with scratch():
        reserve(_ROW_BYTES * sum(map(len, all_labels)), _WHAT)
        return _thinned(np.concatenate(all_places), np.concatenate(all_labels))


def _thinned_in_chunks(places: Matrix, labels: Ints) -> list[tuple[Matrix, Ints]]:
    with scratch():
        reserve(_ROW_BYTES * min(len(labels), _CHUNK * thread_count()) + places.nbytes, _WHAT)
        return map_chunks(lambda a, b: _thinned(places[a:b], labels[a:b]), len(labels), _CHUNK)


def _thinned(places: Matrix, labels: Ints) -> tuple[Matrix, Ints]:
    places, labels = places[labels != NOISE], labels[labels != NOISE]
    kept = spanning_points(unit_vectors(places), labels)
    return places[kept], labels[kept]


def _pages(store: Store, stored: StoredModel) -> Iterator[tuple[Matrix, Ints]]:
    """Reads the training rows' places and labels, a partition at a time."""
    if isinstance(stored.training_rows, PagedRows) and not stored.model_id:
        raise InvalidInput(
            'A map of so many rows is made from the store. Leave `"store": false` out.'
        )
    rows = training_results(store, stored)
    for page in rows.pages(0, rows.total) if isinstance(rows, PagedResults) else [rows]:
        labels = page.labels()
        if places := page.select({PLACES}).columns:
            yield places[0].values, labels
        elif stored.sample and len(stored.sample.rows) == len(labels) == stored.n_samples:
            yield stored.sample.rows, labels  # 0.1.1 kept no more than the sample
        else:
            raise _no_places()


def _no_places() -> Conflict:
    return Conflict(
        "An earlier version of Nearkin fitted this model, and did not keep where all its rows "
        "are. Fit it again to map it.",
        code="no_places",
    )
