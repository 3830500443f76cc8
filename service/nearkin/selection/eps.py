"""Chooses DBSCAN's `eps`: on a sample, and then for the density of the whole table."""

import math

import numpy as np

from nearkin.arrays import AnyMatrix, Floats, Ints
from nearkin.base.contract import Choice, Training
from nearkin.base.sampling import random_sample
from nearkin.runtime.memory import reserve, scratch
from nearkin.scores.agreement import agreement
from nearkin.search.index import Index, index_memory
from nearkin.search.within import components, count_within
from nearkin.selection.eps_candidates import best_eps

_MOST_NEIGHBOURS = 64  # of a sampled row; a larger `min_samples` gets a thinner sample
_PROBES = 64


def choose_eps(training: Training, min_samples: int, seed: int) -> Choice:
    """Chooses the `eps` that keeps most rows in distinct clusters, or notes that none does."""
    rows, metric = training.rows, training.metric
    count, width = rows.shape
    min_samples = min(min_samples, count)
    size = min(count, int(np.clip(max(1e9 / (width + 16), 100 * count) ** 0.5, 1200, 6000)))
    size = min(size, _MOST_NEIGHBOURS * count // min_samples)
    needed = max(min(min_samples, 5), min_samples * size // count)
    with scratch():
        memory = index_memory(count, width) + count * (8 * width + 64) + size * (24 * width + 4096)
        reserve(memory + 2**23, "Choosing `eps`", "Send it as a number.")
        chosen = random_sample(count, size, seed)
        sample = rows[chosen]
        eps, has_clusters, resolution = best_eps(sample, metric, needed)
        if size < count and eps:
            sampled, whole = Index(sample, metric), Index(rows, metric)
            # On a grid of whole numbers, say, more rows come no closer than its step.
            shrunk = eps * _shrinking(sampled, needed, whole, min_samples, eps)
            least = max(shrunk, resolution * 1.001)
            if least < eps / 2:
                expected = _groups(sampled, eps, needed)
                least = _widest_alike(whole, min_samples, least, eps, chosen, expected)
            eps = min(eps, least)
    note = (
        "The data shows no clear clusters: no `eps` splits it into groups denser than their gaps."
    )
    return Choice({"eps": _rounded_up(eps)}, () if has_clusters else (note,))


def core_distances(index: Index, rows: AnyMatrix, min_samples: int) -> Floats:
    """Gives the least eps at which each of these rows of the index is a core row."""
    step = 1 + 2**18 // min_samples
    batches = [rows[start : start + step] for start in range(0, len(rows), step)]
    return np.concatenate([index.nearest(p, min_samples).distances[:, -1].copy() for p in batches])


def _shrinking(sampled: Index, needed: int, whole: Index, min_samples: int, eps: float) -> float:
    """Measures how much nearer a barely core row's neighbours are in the whole table."""
    sparse = core_distances(sampled, sampled.rows, needed)
    if not len(apart := np.flatnonzero(sparse)):
        return 1.0
    verge = apart[np.argsort(np.abs(np.log(sparse[apart] / eps)), kind="stable")[:_PROBES]]
    ratios = core_distances(whole, sampled.rows[verge], min_samples) / sparse[verge]
    return float(np.median(ratios))


def _widest_alike(
    whole: Index, min_samples: int, least: float, most: float, chosen: Ints, expected: Ints
) -> float:
    """Finds the eps in this range that groups the sampled rows most as the sample alone did.

    `least` keeps the sample's level of density, but breaks the thin edges of clusters into scraps.
    A wider one is better, as long as it neither bridges clusters nor takes in noise.
    """
    scores = {}
    for eps in np.geomspace(most, least, min(4, 1 + math.ceil(math.log2(most / least)))).tolist():
        scores[eps] = agreement(_groups(whole, eps, min_samples)[chosen], expected)["ari"]
        if scores[eps] > 0.99:
            break
    return float(max(scores, key=scores.__getitem__))


def _groups(index: Index, eps: float, min_samples: int) -> Ints:
    """Numbers the connected groups of core rows from 1, and gives the other rows 0."""
    return components(index, eps, count_within(index, eps, min_samples) >= min_samples) + 1


def _rounded_up(eps: float) -> float:
    """Rounds to four digits, for the caller to copy. Rows exactly `eps` apart stay neighbours."""
    nearest = float(f"{eps:.4g}")
    return nearest if nearest >= eps else float(f"{eps * 1.0005:.4g}")
