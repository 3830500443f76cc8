"""Silhouettes as the services give them: of all rows, or of a sample if there are many."""

import numpy as np
from pydantic import BaseModel, Field

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base.fields import Count
from nearkin.runtime.memory import reserve, scratch
from nearkin.scores.silhouette import silhouette_memory, silhouettes
from nearkin.search.metrics import Metric

EXACT_ROWS = 50_000


class SampleFields(BaseModel):
    """The field of a request that computes silhouettes."""

    sample_size: Count | None = Field(
        None,
        description="The rows whose silhouettes are averaged, each measured against all rows. "
        f"By default all of them, up to {EXACT_ROWS:,}.",
    )


def sampled_silhouettes(
    rows: Matrix, labels: Ints, metric: Metric, size: int | None, seed: int
) -> Floats:
    """Gives each row's silhouette, or NaN for one outside the sample."""
    size = _sample_size(len(rows), size)
    with scratch():
        reserve(silhouette_memory(*rows.shape), "The silhouette")
        if size == len(rows):
            return silhouettes(rows, labels, metric)
        values = np.full(len(rows), np.nan)
        chosen = np.random.default_rng(seed).choice(len(rows), size, replace=False)
        values[chosen] = silhouettes(rows, labels, metric, chosen)
        return values


def sampling_notes(rows: int, size: int | None) -> list[str]:
    """Gives a note if the silhouette of so many rows comes from a sample."""
    size = _sample_size(rows, size)
    note = (
        f"The silhouette is the mean over a sample of {size:,} rows, each measured against all "
        f"{rows:,}. `sample_size` sets how many."
    )
    return [note] if size < rows else []


def _sample_size(rows: int, asked: int | None) -> int:
    usual = rows if rows <= EXACT_ROWS else int(np.clip(10**9 // rows, 1000, 10_000))
    return min(asked or usual, rows)
