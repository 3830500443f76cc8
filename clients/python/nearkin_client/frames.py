"""The lists of a reply as the columns of a table, for pandas and Polars."""

from collections.abc import Mapping, Sequence
from typing import Any

Columns = dict[str, list[Any]]

# The lists that have an entry for each row, with their headings in a CSV reply.
_HEADINGS = {
    "ids": "id",
    "labels": "label",
    "predictions": "prediction",
    "scores": "score",
    "percentiles": "percentile",
    "distances": "distance",
    "core": "core",
    "strengths": "strength",
    "probabilities": "probability",
    "quantiles": "quantile",
    "folds": "fold",
    "silhouette_samples": "silhouette",
}
_KEYS = {"probabilities": "classes", "quantiles": "quantile_levels"}
_OF_NEIGHBORS = {"indices": "index", "targets": "target", "weights": "weight"} | _HEADINGS


def of_rows(reply: Mapping[str, Any]) -> Columns:
    """Gives a line for each of the caller's rows, or no columns if the reply has no such lists."""
    columns: Columns = {}
    for name, heading in _HEADINGS.items():
        if not isinstance(values := reply.get(name), list):
            continue
        if name in _KEYS:
            for position, key in enumerate(reply[_KEYS[name]]):
                columns[f"{heading}_{key}"] = [row and row[position] for row in values]
        else:
            columns[heading] = values
    return columns


def of_neighbors(neighbors: Mapping[str, Any]) -> Columns:
    """Gives a line for each neighbour of each query."""
    counts = [len(found or ()) for found in neighbors["indices"]]
    columns: Columns = {
        "query": [query for query, count in enumerate(counts) for _ in range(count)],
        "rank": [rank + 1 for count in counts for rank in range(count)],
    }
    lists = {_OF_NEIGHBORS[name]: v for name, v in neighbors.items() if name in _OF_NEIGHBORS}
    for name, values in (*lists.items(), *neighbors.get("attributes", {}).items()):
        cells = [cell for found in values or () for cell in found or ()]
        columns[f"input_{name}" if name in columns else name] = cells
    return {name: cells for name, cells in columns.items() if len(cells) == sum(counts)}


def of_records(records: Sequence[Mapping[str, Any] | None] | Mapping[str, Any]) -> Columns:
    """Gives a line for each record. Records by name get a `name` column, and values one line."""
    if isinstance(records, Mapping):
        by_name = all(isinstance(record, Mapping) for record in records.values())
        records = [{"name": k, **v} for k, v in records.items()] if by_name else [records]
    names = dict.fromkeys(name for record in records for name in record or ())
    return {name: [record.get(name) if record else None for record in records] for name in names}
