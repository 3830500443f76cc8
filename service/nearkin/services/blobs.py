"""Gaussian clusters to try things on: the same rows as scikit-learn's `make_blobs` gives."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from nearkin.base.fields import Count, NotBoolean, Seed
from nearkin.errors import InvalidInput
from nearkin.runtime.memory import reserve
from nearkin.tables.column import Column
from nearkin.tables.table import MAX_COLUMNS, Table, default_names

MAX_CENTERS = 100_000

Coordinate = Annotated[float, Field(ge=-1e100, le=1e100), NotBoolean]
Deviation = Annotated[Coordinate, Field(ge=0)]
Centers = Annotated[list[Annotated[list[Coordinate], Field(min_length=1)]], Field(min_length=1)]


class Blobs(BaseModel):
    """The arguments of scikit-learn's `make_blobs`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    n_samples: Count | Annotated[list[Count], Field(min_length=1, max_length=MAX_CENTERS)] = 100
    n_features: Annotated[Count, Field(le=MAX_COLUMNS)] = 2
    centers: Annotated[Count, Field(le=MAX_CENTERS)] | Centers | None = None
    cluster_std: Deviation | list[Deviation] = 1.0
    center_box: tuple[Coordinate, Coordinate] = (-10.0, 10.0)
    shuffle: bool = True
    random_state: Seed = 0
    label_column: str | None = Field(
        None, min_length=1, description="Adds a text column of this name, with each row's blob."
    )


def make_table(blobs: Blobs) -> Table:
    """Generates the rows that `blobs` describes."""
    from sklearn.datasets import make_blobs

    sizes = blobs.n_samples if isinstance(blobs.n_samples, list) else [blobs.n_samples]
    if isinstance(blobs.centers, list):
        centres, width = len(blobs.centers), len(blobs.centers[0])
    else:
        centres, width = blobs.centers or len(sizes), blobs.n_features
    reserve((sum(sizes) + centres) * (24 * width + 64), "Making the blobs", "Ask for fewer rows.")
    try:
        rows, labels = make_blobs(**blobs.model_dump(exclude={"label_column"}))
    except ValueError as error:
        raise InvalidInput(f"`blobs`: {str(error)[:300]}") from None
    if blobs.label_column is None:
        return Table.of_array(rows)
    names = [f"blob_{label}" for label in range(labels.max() + 1)]
    columns = [Column("number", numbers) for numbers in rows.T]
    columns.append(Column.of(np.array(names, dtype=object)[labels].tolist()))
    return Table.of_columns(columns, [*default_names(width), blobs.label_column])
