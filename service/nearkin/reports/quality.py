"""How well a clustering's segments stand apart, in figures and in words."""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints

# Kaufman and Rousseeuw's bands of the silhouette (1990): its lower end, a word, and its meaning.
_BANDS = (
    (0.7, "Very distinct", "The segments stand far apart, with clear gaps between them."),
    (0.5, "Distinct", "The segments stand well apart, with few rows near a border."),
    (
        0.25,
        "Weakly separated",
        "The segments differ on average, but there may be no gap between them: a row near a "
        "border could as well be in the next segment.",
    ),
    (
        -np.inf,
        "Overlapping",
        "There are no clear gaps between the segments. They can still be a useful way to divide "
        "the rows, but another division could do about as well.",
    ),
)
_FEWEST = 10  # silhouettes of a sample, from which one segment is judged


class Quality(NamedTuple):
    """Holds the scores of the rows that are in a cluster."""

    silhouette: float
    well_placed: float  # the share of rows that are nearer to their own cluster than to any other
    explained: float | None
    by_cluster: dict[int, float]  # the mean silhouette
    sampled: int | None  # the rows that have a silhouette, unless all do
    # Where a low silhouette says little: the share of rows whose nearest is in their own cluster.
    cohesion: float | None = None

    @classmethod
    def of(cls, labels: Ints, silhouettes: Floats, explained: float | None) -> "Quality":
        """Sums up the rows' silhouettes, which are NaN outside a sample."""
        scored, sizes = ~np.isnan(silhouettes), np.bincount(labels)
        values, counts = silhouettes[scored], np.bincount(labels[scored], minlength=len(sizes))
        sums = np.bincount(labels[scored], values, len(sizes))
        known = np.flatnonzero(counts >= np.clip(sizes, 2, _FEWEST))
        by_cluster = dict(zip(known.tolist(), (sums[known] / counts[known]).tolist(), strict=True))
        sampled = None if scored.all() else len(values)
        return cls(
            float(values.mean()), float(np.mean(values >= 0)), explained, by_cluster, sampled
        )


def verdict(silhouette: float) -> tuple[str, str]:
    """Gives a word for a mean silhouette as it is shown, to two decimals, and what that means."""
    return next((word, meaning) for low, word, meaning in _BANDS if round(silhouette, 2) > low)
