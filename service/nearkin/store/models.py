"""Writes and reads the record of a model."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.models.stored import PartitionedRows, StoredModel
from nearkin.runtime.memory import reserve
from nearkin.store import Store


def save_model(store: Store, stored: StoredModel) -> None:
    """Stores a model, and keeps any datasets that hold its rows from being deleted."""
    assert stored.model_id
    summary = {
        "model_id": stored.model_id,
        "algorithm": stored.algorithm_name,
        "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "n_samples": stored.n_samples,
        "n_features": len(stored.preparation.features.names),
    }
    if stored.clusters:
        summary["n_clusters"] = len(stored.clusters.numbers)
    rows = stored.training_rows
    parts = rows.source.parts if isinstance(rows, PartitionedRows) else ()
    store.models.put(stored.model_id, stored, summary, parts)


def load_model(store: Store, model_id: str) -> StoredModel:
    """Reads a model from the cache or the store. Raises `NotFound` or `Damaged`."""

    def own_class(summary: Mapping[str, Any]) -> type:
        reserve(store.models.size(model_id), "Loading the model", "Fit it on fewer rows.")
        return ALGORITHMS[summary["algorithm"]].model

    return store.models.get(model_id, StoredModel, own_class)
