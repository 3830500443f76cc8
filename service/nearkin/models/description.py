"""What a reply says about a model as a whole, in the caller's units and rows."""

from typing import Any

import numpy as np
from pydantic import BaseModel

from nearkin.base.annotations import FieldRole, fields_with, flags_of
from nearkin.base.numbering import Numbering
from nearkin.models.reply_size import NUMBER_BYTES, reserve_reply
from nearkin.models.stored import StoredModel, array_bytes
from nearkin.preprocessing.row_map import RowMap

_NAMED_BYTES = 200  # a value in a record, with its name


def describe(stored: StoredModel, request: BaseModel | None = None) -> dict[str, Any]:
    """Builds a fit's reply without its per-row results. `request` may ask for optional details."""
    preparation, report = stored.preparation, stored.algorithm.report
    hidden = flags_of(report).keys() - requested_details(report, request)
    details = {name: value for name, value in stored.details.items() if name not in hidden}
    reserve_reply(array_bytes([stored.clusters, details]) // 8 * NUMBER_BYTES)
    reply: dict[str, Any] = {
        "model_id": stored.model_id,
        "algorithm": stored.algorithm_name,
        "cached": True,
        "params": {**stored.params, **preparation.params},
        "n_samples": stored.n_samples,
        **preparation.describe(),
        "notes": stored.notes,
    }
    if stored.clusters:
        sizes, centers = stored.clusters.sizes, preparation.unscale_points(stored.clusters.centers)
        numbers = stored.clusters.numbers
        reply |= {"n_clusters": len(numbers), "sizes": sizes, "centers": _with_gaps(centers)}
        features = preparation.features
        if features.named or features.encoders or preparation.missing == "auto":
            reserve_reply(len(sizes) * len(features.columns) * _NAMED_BYTES)
            records = features.decode(centers[numbers])
            reply["named_centers"] = Numbering(numbers, len(sizes)).scatter_list(records)
    for name, value in details.items():
        if value is not None and name in fields_with(report, FieldRole.POINTS):
            value = _with_gaps(preparation.unscale_points(np.asarray(value)))
        elif value is not None and name in fields_with(report, FieldRole.ROW_NUMBERS):
            value = _renumbered(value, stored.local_rows.row_map)
        reply[name] = value
    return reply


def requested_details(report: type[BaseModel], request: BaseModel | None) -> set[str]:
    """Gives the optional fields of the report that this request has switched on."""
    return {name for name, flag in flags_of(report).items() if getattr(request, flag, False)}


def _with_gaps(points: Any) -> Any:
    """Gives None in place of each point of a number that has no cluster."""
    if not np.isnan(points).any():
        return points
    return None if points.ndim == 1 else [_with_gaps(each) for each in points]


def _renumbered(rows: Any, row_map: RowMap) -> Any:
    if isinstance(rows, list | tuple):
        return [_renumbered(each, row_map) for each in rows]
    return None if rows is None else row_map.renumber(rows)
