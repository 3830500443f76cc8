"""Chooses `n_clusters` for any algorithm: the count with the best silhouette, on a sample."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nearkin.arrays import Ints, Matrix
from nearkin.base.contract import Choice, P, Shape, Training
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.threads import map_items
from nearkin.scores.silhouette import Distances
from nearkin.search.copies import distinct_rows
from nearkin.search.embedding import embed
from nearkin.search.metrics import Metric

MOST_CLUSTERS = 50
_CLEAR = 0.75  # evenly spread rows never reach this silhouette
_CATEGORICAL = ("hamming", "jaccard")  # under which values must stay as they are

Sweep = Callable[[Training, P, list[int]], list[Ints]]  # the labels for each of several counts
Memory = Callable[[Shape, P], int]


def choose_count(training: Training, params: P, sweep: Sweep[P], memory: Memory[P]) -> Choice:
    """Chooses the `n_clusters` whose clustering of a sample has the best silhouette."""
    rng = np.random.default_rng(params.random_state)
    size = int(np.clip(2**18 // training.rows.shape[1], 1000, 2000))
    with scratch():
        sample = _draw(memory, training, params, size, rng)
        counts = list(range(2, min(MOST_CLUSTERS, most_clusters(sample)) + 1))
        if not counts:
            note = "There are too few different rows to compare clusterings, so there is one."
            return Choice({"n_clusters": 1}, (note,))
        score, count = _best(sweep, sample, params, counts)
    notes = evenness_notes(sample, params, sweep, memory, count, score) if count > 1 else []
    return Choice({"n_clusters": count}, tuple(notes))


def most_clusters(training: Training) -> int:
    """Gives the largest number of clusters for which these rows have a silhouette."""
    rows = training.rows if training.weights is None else training.rows[training.weights > 0]
    return min(len(distinct_rows(embed(training.metric, rows)).first), len(rows) - 1)


def evenness_notes(
    training: Training, params: P, sweep: Sweep[P], memory: Memory[P], count: int, score: float
) -> list[str]:
    """Gives a note if evenly spread rows of the same extent would reach about this silhouette."""
    if score > _CLEAR:
        return []
    rng = np.random.default_rng(params.random_state)
    with scratch():
        rows = _draw(memory, training, params, 600, rng).rows
        even = Training(_evenly_spread(rows, training.metric, rng), training.metric)
        if most_clusters(even) < count:
            return []
        chance, _ = _best(sweep, even, params, [count])
    if score > chance + (1 - chance) * (0.03 + 0.5 / len(rows) ** 0.5):
        return []
    return [
        f"The data shows no clear clusters: the best silhouette, {score:.2f} for {count} of them, "
        "is about what evenly spread rows would get. If they may be long or curved, try DBSCAN."
    ]


def _draw(
    memory: Memory[P], training: Training, params: P, size: int, rng: np.random.Generator
) -> Training:
    """Draws up to `size` rows that have any weight, and reserves the memory to cluster them."""
    weights, width = training.weights, training.rows.shape[1]
    pool = len(training.rows) if weights is None else np.flatnonzero(weights)
    size = min(size, pool if isinstance(pool, int) else len(pool))
    largest = params.model_copy(update={"n_clusters": min(MOST_CLUSTERS, size)})
    needed = memory(Shape(size, width), largest) + size * (8 * size + 48 * width + 4096)
    reserve(needed, "Choosing `n_clusters`", "Send it as a number.")
    chosen = np.sort(rng.choice(pool, size, replace=False, shuffle=False))
    weights = None if weights is None else weights[chosen]
    return replace(training, rows=training.rows[chosen], weights=weights)


def _best(sweep: Sweep[P], sample: Training, params: P, counts: list[int]) -> tuple[float, int]:
    """Gives the best silhouette, and how many clusters gave it; the fewest, in a tie."""
    labellings = sweep(sample, params.model_copy(update={"n_clusters": counts[-1]}), counts)
    distances = Distances(_unrounded(sample.rows, sample.metric), sample.metric)
    scores = map_items(distances.silhouette, labellings)
    # A cluster of one row is no finding, unless that row stands clearly apart.
    lone = [(np.bincount(labels + 1)[1:] == 1).any() for labels in labellings]
    best = int(
        np.argmax(
            [
                score - 2 * (alone and score < _CLEAR)
                for score, alone in zip(scores, lone, strict=True)
            ]
        )
    )
    return scores[best], min(counts[best], len(np.unique(labellings[best])))


def _unrounded(rows: Matrix, metric: Metric) -> Matrix:
    """Spreads ratings, counts and the like over the step that they were rounded to.

    Copies are at no distance, so where they abound the silhouette would give each row its cluster.
    """
    if metric.name in _CATEGORICAL or len(distinct_rows(rows).first) > 0.75 * len(rows):
        return rows
    gaps = np.diff(np.sort(rows, axis=0), axis=0)
    steps = gaps.min(axis=0, where=gaps > 0, initial=np.inf)
    even = np.count_nonzero((gaps > 0) & (gaps < 1.001 * steps), axis=0)
    steps[(even < 2) | (2 * even < np.count_nonzero(gaps, axis=0))] = 0  # these are on no scale
    spread: Matrix = rows + steps * np.random.default_rng(0).uniform(-0.5, 0.5, rows.shape)
    return spread


def _evenly_spread(rows: Matrix, metric: Metric, rng: np.random.Generator) -> Matrix:
    """Draws uniform rows with these rows' principal axes and variances (Tibshirani et al. 2001)."""
    if metric.name in _CATEGORICAL:
        return rng.permuted(rows, axis=0)
    some = rows[:: 1 if rows.shape[1] <= 128 else 1 + len(rows) // 256]
    middle = some.mean(axis=0)
    _, lengths, axes = np.linalg.svd(some - middle, full_matrices=False)
    reach = lengths * (3 / len(some)) ** 0.5
    even: Matrix = middle + rng.uniform(-reach, reach, (len(rows), len(reach))) @ axes
    return even.clip([-90, -360], [90, 360]) if metric.name == "haversine" else even
