"""How the records of earlier format versions become today's.

A class whose stored fields have not changed since a version needs no entry for it.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.algorithms import birch, hierarchy
from nearkin.arrays import Ints, Matrix
from nearkin.base.prototypes import Prototypes
from nearkin.models.manifest import Manifest
from nearkin.models.results import ResultColumn, RowResults
from nearkin.models.sample import Sample
from nearkin.models.stored import Clusters, PagedRows, PartitionedRows, StoredModel, TrainingRows
from nearkin.preprocessing.diagnostics import distance_shares
from nearkin.preprocessing.encoders import AnyEncoder, Boolean, OneHot
from nearkin.preprocessing.features import Features
from nearkin.preprocessing.fields import FitSettings, PreparationFields
from nearkin.preprocessing.preparation import Preparation
from nearkin.preprocessing.row_map import RowMap
from nearkin.search.metrics import Metric
from nearkin.store.serialisation import Migration
from nearkin.tables.column import Column

_HEADINGS = {  # of the lists that a page could have, in their order
    "labels": "label",
    "predictions": "prediction",
    "distances": "distance",
    "probabilities": "probability",
    "neighbors.indices": "neighbor",
    "neighbors.ids": "neighbor",
    "neighbors.distances": "distance",
}


def _features(
    columns: tuple[str, ...],
    categories: Mapping[str, tuple[str, ...]],
    booleans: tuple[str, ...],
    ignored: Mapping[str, str],
    table_columns: tuple[str, ...],
    named: bool,
) -> Features:
    """Gives each category and boolean the encoder that treats it as it was treated."""
    encoders: dict[str, AnyEncoder] = dict.fromkeys(booleans, Boolean())
    encoders |= {name: OneHot(values, exact=True) for name, values in categories.items()}
    return Features(columns, encoders, ignored, table_columns, named)


def _model(
    model_id: str,
    algorithm: str,
    params: Mapping[str, Any],
    preparation: Preparation,
    metric: Metric,
    model: Any,
    n_samples: int,
    notes: tuple[str, ...],
    details: dict[str, Any],
    sizes: Ints | None,
    centers: Matrix | None,
    kept: RowMap,
    ids: Column | None,
    labels: Ints | None,
    sample: Sample,
    origin: PartitionedRows | None = None,
) -> StoredModel:
    """Gathers the per-row fields, which stood apart, into one table, and measures the shares."""
    power = FitSettings(PreparationFields(), metric.name, params.get("p")).power
    shares = distance_shares(preparation.features, sample.rows, metric.name, power)
    preparation = replace(preparation, shares=shares)
    lists = [("labels", "label", labels), ("core", "core", details.pop("core", None))]
    columns = tuple(ResultColumn(name, heading, v) for name, heading, v in lists if v is not None)
    rows: TrainingRows = origin or RowResults(kept, ids, preparation.id_name, columns)
    clusters = None if sizes is None or centers is None else Clusters(sizes, centers)
    if clusters and labels is None:
        rows = PagedRows(kept.total)
    same = model_id, algorithm, params, preparation, metric, model, n_samples, notes, details
    return StoredModel(*same, clusters, rows, sample)


def _page(reply: dict[str, Any], echoed: Mapping[str, Column], id_name: str) -> RowResults:
    """Turns the JSON lists of a page, in which a dropped row is None, into a table."""
    flat = reply | {f"neighbors.{name}": rows for name, rows in reply.get("neighbors", {}).items()}
    lists = {name: flat[name] for name in _HEADINGS if flat.get(name) is not None}
    first = next(iter(lists.values()))
    row_map = RowMap(len(first))
    if isinstance(first, list) and None in first:
        row_map = RowMap(len(first), np.flatnonzero([value is not None for value in first]))
    columns = []
    for name, values in lists.items():
        if isinstance(values, list):
            dtype = object if name in ("predictions", "neighbors.ids") else None
            values = np.array([value for value in values if value is not None], dtype)
        replaced = name == "neighbors.indices" and "neighbors.ids" in lists
        heading = "" if replaced else _HEADINGS[name]
        keys = "classes" if name == "probabilities" else ""
        columns.append(ResultColumn(name, heading, values, keys))
    constants = {k: reply[k] for k in reply if k in ("classes", "predictions") and k not in lists}
    ids = Column.of(reply["ids"]) if "ids" in reply else None
    return RowResults(row_map, ids, id_name, tuple(columns), constants, echoed)


def _manifest(
    sizes: tuple[int, ...],
    notes: tuple[str, ...],
    ascii: bool,
    text_ids: bool,
    example: RowResults | None,
) -> Manifest:
    """Makes the table of no rows from the example row."""
    if example is None:
        return Manifest()
    example = example._replace(notes=notes, ids=Column.of(["text"]) if text_ids else example.ids)
    return Manifest(sizes, example.slice(0, 0).compacted(), ascii)


# For each earlier format version, the migration of each class.
MIGRATIONS: dict[int, dict[type, Migration]] = {
    1: {
        Column: Migration({"words": "strings"}),
        Prototypes: Migration({"reach": "radius"}),
        hierarchy.Model: Migration({"reach": "radius", "crown": "dendrogram"}),
        birch.Model: Migration({"landmarks": "prototypes"}),
        Features: Migration(convert=_features),
        StoredModel: Migration(convert=_model),
        RowResults: Migration(convert=_page),
        Manifest: Migration(convert=_manifest),
    }
}
