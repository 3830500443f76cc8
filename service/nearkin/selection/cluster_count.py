"""Chooses `n_clusters` for any algorithm: the count with the best silhouette, on a sample."""

from collections.abc import Callable
from math import log2
from operator import itemgetter

import numpy as np

from nearkin.arrays import Ints, Matrix
from nearkin.base.contract import CATEGORICAL_METRICS, Choice, P, Shape, Training
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.threads import map_items
from nearkin.scores.distances import Distances
from nearkin.search.copies import distinct_rows
from nearkin.search.embedding import embed
from nearkin.search.metrics import Metric

_FIRST_COUNTS = 50  # all of these are tried
_STEPS = 8  # counts tried in each doubling beyond those
_RISE = 1.1  # times the silhouette of half as many clusters
_ROWS_EACH, _LARGEST_SAMPLE = 20, 4000
_CLEAR = 0.75  # evenly spread rows never reach this silhouette

Sweep = Callable[[Training, P, list[int]], list[Ints]]  # the labels for each of several counts
Memory = Callable[[Shape, P], int]
_Scored = tuple[float, int]  # a silhouette, and its count
_SCORE = itemgetter(0)  # as a key, so that the fewest clusters win a tie


def choose_count(training: Training, params: P, sweep: Sweep[P], memory: Memory[P]) -> Choice:
    """Chooses the `n_clusters` whose clustering of a sample has the best silhouette."""
    size = int(np.clip(2**18 // training.rows.shape[1], 1000, 2000))
    with scratch():
        sample = _draw(memory, training, params, size, _FIRST_COUNTS)
        counts = list(range(2, min(_FIRST_COUNTS, most_clusters(sample)) + 1))
        if not counts:
            note = "There are too few different rows to compare clusterings, so there is one."
            return Choice({"n_clusters": 1}, (note,))
        scores = _silhouettes(sweep, sample, params, counts)
    score, count = max(scores, key=_SCORE)
    has_room = counts[-1] == _FIRST_COUNTS
    if has_room and (larger := _larger_count(training, params, sweep, memory, scores)):
        return Choice({"n_clusters": larger})
    notes = evenness_notes(sample, params, sweep, memory, count, score) if count > 1 else []
    return Choice({"n_clusters": count}, tuple(notes))


def _larger_count(
    training: Training, params: P, sweep: Sweep[P], memory: Memory[P], first: list[_Scored]
) -> int | None:
    """Doubles the range of counts while the silhouette rises, and gives a clearly better count.

    It creeps up for ever along a curve, and as clusters shrink to a few rows. So a count must
    score well above half as many, and leave its clusters some size.
    """
    top, scores, best = _FIRST_COUNTS, first[len(first) // 2 - 1 :], max(first, key=_SCORE)
    found = None
    while _is_rising(scores):
        with scratch():
            size = int(np.clip(2 * top * _ROWS_EACH, 2000, _LARGEST_SAMPLE))
            sample = _draw(memory, training, params, size, 2 * top)
            low, top = top, min(2 * top, most_clusters(sample), len(sample.rows) // 2)
            if top <= low:
                break
            counts = np.geomspace(low, top, _STEPS).round().astype(int).tolist()
            earlier, scores = np.transpose(scores), _silhouettes(sweep, sample, params, counts)
        for score, count in scores:
            least = max(best[0], _RISE * np.interp(count / 2, earlier[1], earlier[0]))
            if score > least and (score > _CLEAR or count * _ROWS_EACH <= len(sample.rows)):
                best, found = (score, count), sample
        if top * _ROWS_EACH > len(sample.rows) and not _may_become_clear(scores, len(sample.rows)):
            break
    if not found or evenness_notes(found, params, sweep, memory, best[1], best[0]):
        return None
    low, high = int(best[1] / 1.15), min(int(best[1] * 1.15), most_clusters(found))
    with scratch():
        _reserve(memory, params, Shape(*found.rows.shape), high)
        counts = list(range(low, high + 1, 1 + (high - low) // 64))
        return max(_silhouettes(sweep, found, params, counts), key=_SCORE)[1]


def _may_become_clear(scores: list[_Scored], rows: int) -> bool:
    """Tells whether the silhouette, rising twice as fast, would be clear at two rows a cluster.

    Only a clear one can win among small clusters, and their counts are the slowest to try.
    """
    (first, _), (last, count) = scores[0], scores[-1]
    return first > 0 and last * (max(last, 0) / first) ** (2 * log2(rows / 2 / count)) > _CLEAR


def _is_rising(scores: list[_Scored]) -> bool:
    """Tells whether the last quarter of the counts has a better silhouette than the first."""
    return max(scores[-len(scores) // 4 :])[0] > max(scores[: len(scores) // 4])[0]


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
        rows = _draw(memory, training, params, max(600, 4 * count), count).rows
        even = Training(_evenly_spread(rows, training.metric, rng), training.metric)
        if most_clusters(even) < count:
            return []
        ((chance, _),) = _silhouettes(sweep, even, params, [count])
    if score > chance + (1 - chance) * (0.03 + 0.5 / len(rows) ** 0.5):
        return []
    return [
        f"The data shows no clear clusters: the best silhouette, {score:.2f} for {count} of them, "
        "is about what evenly spread rows would get. If they may be long or curved, try HDBSCAN."
    ]


def _draw(memory: Memory[P], training: Training, params: P, size: int, count: int) -> Training:
    """Draws up to `size` rows that have any weight, and reserves memory for `count` clusters."""
    weights, rng = training.weights, np.random.default_rng(params.random_state)
    pool = len(training.rows) if weights is None else np.flatnonzero(weights)
    size = min(size, pool if isinstance(pool, int) else len(pool))
    _reserve(memory, params, Shape(size, training.rows.shape[1]), count)
    return training.take(np.sort(rng.choice(pool, size, replace=False, shuffle=False)))


def _reserve(memory: Memory[P], params: P, shape: Shape, count: int) -> None:
    largest = params.model_copy(update={"n_clusters": min(count, shape.rows)})
    per_row = 8 * shape.rows + 48 * shape.columns + 80 * count
    reserve(
        memory(shape, largest) + shape.rows * per_row,
        "Choosing `n_clusters`",
        "Send it as a number.",
    )


def _silhouettes(sweep: Sweep[P], sample: Training, params: P, counts: list[int]) -> list[_Scored]:
    """Gives the silhouette for each of `counts`, beside the clusters that were really found."""
    labellings = sweep(sample, params.model_copy(update={"n_clusters": counts[-1]}), counts)
    rows, metric = sample.rows, sample.metric
    # Copies are at no distance, so where they abound the silhouette would give each its cluster.
    if len(distinct_rows(rows).first) <= 0.75 * len(rows):
        rows = unrounded(rows, metric)
    distances = Distances(rows, metric)
    scores = map_items(distances.silhouette, labellings)
    return [
        (score, len(np.unique(labels))) for score, labels in zip(scores, labellings, strict=True)
    ]


def unrounded(rows: Matrix, metric: Metric) -> Matrix:
    """Spreads ratings, counts and the like over the step that they were rounded to."""
    if metric.name in CATEGORICAL_METRICS:
        return rows
    gaps = np.diff(np.sort(rows, axis=0), axis=0)
    steps = gaps.min(axis=0, where=gaps > 0, initial=np.inf)
    even = np.count_nonzero((gaps > 0) & (gaps < 1.001 * steps), axis=0)
    steps[(even < 2) | (2 * even < np.count_nonzero(gaps, axis=0))] = 0  # these are on no scale
    spread: Matrix = rows + steps * np.random.default_rng(0).uniform(-0.5, 0.5, rows.shape)
    return spread


def _evenly_spread(rows: Matrix, metric: Metric, rng: np.random.Generator) -> Matrix:
    """Draws uniform rows with these rows' principal axes and variances (Tibshirani et al. 2001)."""
    if metric.name in CATEGORICAL_METRICS:
        return rng.permuted(rows, axis=0)
    some = rows[:: 1 if rows.shape[1] <= 128 else 1 + len(rows) // 256]
    middle = some.mean(axis=0)
    _, lengths, axes = np.linalg.svd(some - middle, full_matrices=False)
    reach = lengths * (3 / len(some)) ** 0.5
    even: Matrix = middle + rng.uniform(-reach, reach, (len(rows), len(reach))) @ axes
    return even.clip([-90, -360], [90, 360]) if metric.name == "haversine" else even
