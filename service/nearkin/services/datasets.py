"""Tables that are uploaded once and then used by id."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from nearkin.errors import Conflict, InvalidInput
from nearkin.messages import listing
from nearkin.preprocessing.fields import TableField
from nearkin.services.blobs import Blobs, make_table
from nearkin.store import Store
from nearkin.store.datasets import PREFIX, Dataset, checked_id, table_of
from nearkin.tables.builtin import BUILTIN_NAMES, builtin_table
from nearkin.tables.column import joined_kind
from nearkin.tables.table import Table, digest_of_parts

MAX_PARTS = 10_000


class DatasetRequest(BaseModel):
    """Takes one of `data`, `blobs` and `parts`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    data: TableField | None = Field(None, description="The table to keep.")
    blobs: Blobs | None = Field(None, description="Makes Gaussian clusters.")
    parts: Annotated[list[str], Field(min_length=1, max_length=MAX_PARTS)] | None = Field(
        None, description="Datasets with the same columns, to be joined without a copy."
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.data, self.blobs, self.parts)) != 1:
            raise ValueError("Send exactly one of `data`, `blobs` and `parts`")
        return self


class Description(BaseModel):
    """What a dataset holds."""

    dataset_id: str = Field(description="Stands wherever a table does.")
    n_samples: int
    columns: list[str]
    kinds: dict[str, Literal["number", "text", "boolean", "mixed", "empty"]] = Field(
        description="Of each column. `mixed` is numbers with something else among them."
    )
    blanks: dict[str, int] = Field(description="The blank cells of each column that has any.")
    parts: list[str] | None = Field(None, description="The datasets that this one joins.")


def create(store: Store, request: DatasetRequest) -> dict[str, Any]:
    """Stores the dataset that a request sends, generates or joins, and describes it."""
    if request.parts:
        return _join(store, request.parts)
    if request.blobs:
        return _keep(store, make_table(request.blobs))
    if isinstance(request.data, str) and request.data not in BUILTIN_NAMES:
        return describe(store, request.data)
    assert request.data is not None
    return _keep(store, table_of(store, request.data))


def describe(store: Store, dataset_id: str) -> dict[str, Any]:
    """Describes a stored or built-in dataset, without reading a stored one's rows."""
    if dataset_id in BUILTIN_NAMES:
        return _describe(dataset_id, builtin_table(dataset_id))
    return store.datasets.summary(checked_id(dataset_id))


def delete(store: Store, dataset_id: str) -> None:
    """Deletes a stored dataset, unless something refers to it."""
    if dataset_id in BUILTIN_NAMES:
        raise Conflict(f"{dataset_id} is built in, so it cannot be deleted.")
    store.datasets.delete(dataset_id)


def _keep(store: Store, table: Table) -> dict[str, Any]:
    table = table.for_storage()
    description = _describe(PREFIX + table.digest, table)
    # Writing it again mends a damaged file, for less than reading that file back would cost.
    store.datasets.put(description["dataset_id"], Dataset(table), description)
    return description


def _describe(dataset_id: str, table: Table) -> dict[str, Any]:
    gaps = (len(table) - table.statistics.count).astype(np.int64).tolist()
    blanks = dict(zip(table.slots, gaps, strict=True))
    kinds = dict.fromkeys(table.names, "number")
    for name, column in table.texts.items():
        kinds[name] = column.kind
        if name not in blanks:
            blanks[name] = int(column.blank().sum())
    return {
        "dataset_id": dataset_id,
        "n_samples": len(table),
        "columns": list(table.names),
        "kinds": {name: "empty" if blanks[name] == len(table) else kinds[name] for name in kinds},
        "blanks": {name: blanks[name] for name in table.names if blanks[name]},
    }


def _join(store: Store, ids: list[str]) -> dict[str, Any]:
    """Stores a dataset that refers to these parts, of which it reads only the descriptions."""
    described = {id: create(store, DatasetRequest(data=id)) for id in dict.fromkeys(ids)}
    parts = [described[id] for id in ids]
    if len(parts) == 1:
        return parts[0]
    if (count := sum(len(part["parts"]) if "parts" in part else 1 for part in parts)) > MAX_PARTS:
        raise InvalidInput(f"That makes {count:,} parts in all, and the most is {MAX_PARTS:,}.")
    leaves = [leaf for part in parts for leaf in part.get("parts", [part["dataset_id"]])]
    columns = parts[0]["columns"]
    for part in described.values():
        if part["columns"] != columns:
            raise InvalidInput(
                f"Parts need the same columns in the same order, but {parts[0]['dataset_id']} has "
                f"{listing(columns)} and {part['dataset_id']} has {listing(part['columns'])}."
            )
    blanks: Counter[str] = Counter()
    for part in parts:
        blanks.update(part["blanks"])
    description = {
        "dataset_id": PREFIX + digest_of_parts(leaf.removeprefix(PREFIX) for leaf in leaves),
        "n_samples": sum(part["n_samples"] for part in parts),
        "columns": columns,
        "kinds": {n: joined_kind({p["kinds"][n] for p in described.values()}) for n in columns},
        "blanks": dict(blanks),
        "parts": leaves,
    }
    store.datasets.put(description["dataset_id"], Dataset(parts=tuple(leaves)), description, leaves)
    return description
