"""Stored models by the names that callers use: an id, an alias, or an algorithm's example."""

import numpy as np

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.errors import InvalidInput
from nearkin.models import stored as records
from nearkin.models.results import LABEL_BYTES, Result, listed, reserve_reply
from nearkin.models.stored import StoredModel
from nearkin.preprocessing.row_map import RowMap
from nearkin.services import datasets, fit
from nearkin.store import Store

_EXAMPLES = {f"example-{name}": algorithm for name, algorithm in ALGORITHMS.items()}


def resolve(store: Store, name: str) -> str:
    """The id behind a name. An example, such as `example-kmeans`, is fitted when first named."""
    model_id = store.aliases.resolve(name)
    if (algorithm := _EXAMPLES.get(model_id)) is None:
        return model_id
    request = fit.request_class(algorithm).model_validate(algorithm.example)
    stored, _, _ = fit.obtain(store, algorithm, request, datasets.resolve(store, request.data))
    return stored.model_id or name


def load_model(store: Store, name: str) -> StoredModel:
    return records.load(store, resolve(store, name))


def peek_model(store: Store, name: str) -> StoredModel | None:
    """The model if it is at hand, without waiting for the store."""
    found: StoredModel | None = store.models.peek(name) or store.models.peek(
        store.aliases.peek(name)
    )
    return found


def labels_page(stored: StoredModel, offset: int, limit: int | None) -> Result:
    """The labels of the training rows from `offset` on."""
    if stored.labels is None:
        raise InvalidInput(
            f"A {stored.algorithm} model has no clusters, and so no labels.", code="no_labels"
        )
    total = stored.kept.total
    start = min(offset, total)
    stop = total if limit is None else min(start + limit, total)
    if stored.kept.rows is None:
        kept, labels = RowMap(stop - start), stored.labels[start:stop]
    else:
        part = slice(*np.searchsorted(stored.kept.rows, [start, stop]))
        kept, labels = RowMap(stop - start, stored.kept.rows[part] - start), stored.labels[part]
    reserve_reply(kept, 1, LABEL_BYTES, "Ask for a page at a time, with `offset` and `limit`.")
    ids = None if stored.ids is None else stored.ids.take(slice(start, stop))
    page = {"model_id": stored.model_id, "offset": offset, "total": total}
    return Result(page | {"labels": kept.scatter(labels), **listed(ids)}, {}, stored.id_name)
