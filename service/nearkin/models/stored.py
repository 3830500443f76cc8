"""A fitted model as it is stored, and as a reply describes it."""

from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass
from datetime import UTC, datetime
from typing import Any

import orjson
import xxhash
from pydantic import BaseModel

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.arrays import Ints, Matrix
from nearkin.base import annotations
from nearkin.base.contract import Algorithm, FieldRole
from nearkin.execution.dask.source import Origin
from nearkin.models.results import NUMBER_BYTES
from nearkin.models.sample import Sample
from nearkin.preprocessing.preparation import Preparation
from nearkin.preprocessing.row_map import RowMap
from nearkin.runtime.memory import reserve
from nearkin.search.metrics import Metric
from nearkin.store import Store
from nearkin.tables.column import Column


@dataclass(frozen=True, eq=False)
class StoredModel:
    """In prepared units and rows. Its files outlive versions, so a new field needs a default."""

    model_id: str | None  # None if it is not in the store
    algorithm: str
    params: Mapping[str, Any]  # as resolved, with points in the caller's units
    preparation: Preparation
    metric: Metric
    model: Any  # the algorithm's own class
    n_samples: int
    notes: tuple[str, ...]
    details: Mapping[str, Any]
    sizes: Ints | None
    centers: Matrix | None
    # After an update of a clustering, these three are about the last batch alone.
    kept: RowMap
    ids: Column | None
    labels: Ints | None
    sample: Sample | None
    # Fitted on a cluster, a clustering has its labels and ids in sheets, and k-NN has this.
    origin: Origin | None = None

    @property
    def kind(self) -> Algorithm[Any, Any]:
        return ALGORITHMS[self.algorithm]

    @property
    def id_name(self) -> str:
        return self.preparation.roles.get("ids", "id")


def model_id_of(*ingredients: object) -> str:
    return xxhash.xxh3_128_hexdigest(orjson.dumps(ingredients, option=orjson.OPT_SORT_KEYS))


def array_bytes(part: object) -> int:
    """The bytes of the arrays in a model, a fit or a reply."""
    if is_dataclass(part):
        part = vars(part)
    if isinstance(part, Mapping):
        part = list(part.values())
    if isinstance(part, list | tuple):
        return sum(map(array_bytes, part))
    return getattr(part, "nbytes", 0)


def save(store: Store, stored: StoredModel) -> None:
    assert stored.model_id
    summary = {
        "model_id": stored.model_id,
        "algorithm": stored.algorithm,
        "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "n_samples": stored.n_samples,
        "n_features": len(stored.preparation.features.names),
    }
    if stored.sizes is not None:
        summary["n_clusters"] = len(stored.sizes)
    parts = stored.origin.source.parts if stored.origin else ()
    store.models.put(stored.model_id, stored, summary, parts)


def load(store: Store, model_id: str) -> StoredModel:
    def own_class(summary: Mapping[str, Any]) -> type:
        reserve(store.models.size(model_id), "Loading the model", "Fit it on fewer rows.")
        return ALGORITHMS[summary["algorithm"]].model

    return store.models.get(model_id, StoredModel, own_class)


def describe(stored: StoredModel, request: BaseModel | None = None) -> dict[str, Any]:
    """A fit's reply without its labels. Other per-row lists appear only if `request` asks."""
    preparation, report = stored.preparation, stored.kind.report
    reply: dict[str, Any] = {
        "model_id": stored.model_id,
        "algorithm": stored.algorithm,
        "cached": True,
        "params": {**stored.params, "scale": preparation.scale, "missing": preparation.missing},
        "n_samples": stored.n_samples,
        "features": preparation.features.names,
        "ignored": preparation.features.ignored,
        "notes": stored.notes,
    }
    if stored.sizes is not None and stored.centers is not None:
        centers = preparation.unscale_points(stored.centers)
        reply |= {"n_clusters": len(stored.sizes), "sizes": stored.sizes, "centers": centers}
    hidden = annotations.flags(report).keys() - annotations.requested(report, request)
    if request is None:
        hidden |= set(annotations.holding(report, FieldRole.ROW_VALUES))
    shown = {name: value for name, value in stored.details.items() if name not in hidden}
    reserve(array_bytes([stored.centers, shown]) // 8 * NUMBER_BYTES, "The reply")
    return reply | dict(annotations.restated(report, shown, preparation, stored.kept))
