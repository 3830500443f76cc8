"""How well two labellings of the same rows agree, whatever their names. Each counts from 0."""

import math

import numpy as np

from nearkin.arrays import Ints
from nearkin.kernels.jit import kernel
from nearkin.runtime.threads import map_items


def agreement(labels: Ints, target: Ints) -> dict[str, float]:
    """Scores a clustering against true classes, by five measures that ignore the labels' names.

    They are ARI (Hubert and Arabie 1985), AMI (Vinh et al. 2010), and homogeneity, completeness and
    V-measure (Rosenberg et al. 2007).
    """
    rows = len(labels)
    cells = _sizes(labels * (int(target.max()) + 1) + target)
    clusters, classes = _sizes(labels), _sizes(target)
    if len(cells) == len(clusters) == len(classes):  # the same partition, where ratios may be 0/0
        return dict.fromkeys(("ari", "ami", "homogeneity", "completeness", "v_measure"), 1.0)

    cluster_entropy, class_entropy = entropy(clusters), entropy(classes)
    mean_entropy = (cluster_entropy + class_entropy) / 2
    shared = max(cluster_entropy + class_entropy - entropy(cells), 0.0)
    by_chance = _expected_information(clusters, classes)
    both, left, right = _pairs(cells), _pairs(clusters), _pairs(classes)
    every = rows * (rows - 1) // 2
    return {
        "ari": 2 * (both * every - left * right) / ((left + right) * every - 2 * left * right),
        "ami": (shared - by_chance) / (mean_entropy - by_chance),
        "homogeneity": 1.0 if len(cells) == len(clusters) else shared / class_entropy,
        "completeness": 1.0 if len(cells) == len(classes) else shared / cluster_entropy,
        "v_measure": shared / mean_entropy,
    }


def _sizes(codes: Ints) -> Ints:
    if codes.max() > 4 * len(codes):
        return np.unique_counts(codes).counts
    sizes = np.bincount(codes)
    return sizes[sizes > 0]


def _pairs(sizes: Ints) -> int:
    return int(sizes @ (sizes - 1)) // 2


def entropy(sizes: Ints) -> float:
    """Computes the entropy, in nats, of groups of these sizes. None may be empty."""
    shares = np.sort(sizes) / sizes.sum()
    return float(-(shares * np.log(shares)).sum())


def _expected_information(clusters: Ints, classes: Ints) -> float:
    """Computes the mutual information of shuffled labels, once for each size of group."""
    rows = int(clusters.sum())
    sizes, repeats = np.unique_counts(clusters)
    others = np.unique_counts(classes)
    terms = map_items(lambda size: _expected_terms(rows, size, *others), sizes.tolist())
    return float(repeats @ np.array(terms))


@kernel
def _expected_terms(rows: int, size: int, others: Ints, repeats: Ints) -> float:
    """Computes what one cluster of this size adds to the expected mutual information.

    The overlap of two groups is hypergeometric; each chance follows from the one before it.
    """
    expected = 0.0
    for position in range(len(others)):
        other = others[position]
        mean = size * other / rows
        window = 10 * math.sqrt(mean * (1 - size / rows) * (1 - other / rows)) + 30
        low = max(size + other - rows, 0, int(mean - window))
        chance, total, information = 1.0, 0.0, 0.0
        for overlap in range(low, min(size, other, int(mean + window)) + 1):
            total += chance
            if overlap:
                information += chance * overlap * math.log(overlap / mean)
            chance *= (size - overlap) * (other - overlap) / (overlap + 1)
            chance /= rows - size - other + overlap + 1
            if chance > 1e100:  # only their ratios matter
                chance, total, information = chance / 1e100, total / 1e100, information / 1e100
        expected += repeats[position] * information / total / rows
    return expected
