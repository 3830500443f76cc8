"""Reads the table behind a dataset's id or a built-in name."""

from collections.abc import Sequence
from dataclasses import dataclass

from nearkin.errors import NotFound
from nearkin.messages import quote
from nearkin.runtime.memory import reserve
from nearkin.store import Store
from nearkin.tables.builtin import BUILTIN_NAMES, builtin_table
from nearkin.tables.table import Table

PREFIX = "d_"


@dataclass(frozen=True)
class Dataset:
    """A table, or the ids of the datasets whose rows it joins."""

    table: Table | None = None
    parts: tuple[str, ...] = ()


def table_of(store: Store, value: Table | str) -> Table:
    """Gives the table that a request's field holds or names."""
    if isinstance(value, Table):
        return value
    if value in BUILTIN_NAMES:
        return builtin_table(value)
    reserve(store.datasets.size(checked_id(value)), "The dataset")
    dataset = store.datasets.get(value, Dataset)
    return dataset.table or joined_table(store, dataset.parts)


def joined_table(store: Store, parts: Sequence[str]) -> Table:
    """Reads these datasets into one table."""
    return Table.join([table_of(store, part) for part in parts])


def checked_id(dataset_id: str) -> str:
    """Gives the id back, or refuses text that cannot be one with advice on what to send."""
    if not dataset_id.startswith(PREFIX):
        raise NotFound(
            f"There is no dataset {quote(dataset_id)}. Send an id from POST /datasets, or one of "
            f"{', '.join(BUILTIN_NAMES)}. To upload a file with curl, put @ before its name."
        )
    return dataset_id
