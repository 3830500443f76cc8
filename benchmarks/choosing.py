"""How often `auto` finds clusters that are known: `python -m benchmarks.choosing [seed] [sets]`.

The rules were settled on seeds below 1000, so use others to judge them.
"""

import sys

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks import labelled
from nearkin.algorithms.registry import ALGORITHMS
from nearkin.base.contract import Training
from nearkin.search.index import Index
from nearkin.search.metrics import Metric

BLOBS = (labelled.blobs, labelled.few_blobs, labelled.unequal_density)
CLEAN = {
    shape.__name__: shape for shape in (*BLOBS, labelled.moons, labelled.rings, labelled.chains)
}
NOISY = {f"{name} with noise": labelled.with_noise(shape) for name, shape in CLEAN.items()}


def choose(name, rows):
    algorithm = ALGORITHMS[name]
    return algorithm.resolve(Training(rows, Metric()), algorithm.params())


def finds_count(rows, labels):
    return choose("kmeans", rows)[0].n_clusters == labels.max() + 1


def finds_eps(rows, labels):
    """None if no eps on a fine ladder reaches an ARI of 0.9, with noise as one more class."""
    dbscan, training = ALGORITHMS["dbscan"], Training(rows, Metric())

    def solves(eps):
        found = dbscan.fit(training, dbscan.params(eps=eps)).labels
        return adjusted_rand_score(labels, found) >= 0.9

    if solves(choose("dbscan", rows)[0].eps):
        return True
    cores = Index(rows, Metric()).nearest(rows, 5).distances[:, -1]
    ladder = np.geomspace(np.quantile(cores, 0.25), 4 * cores.max(), 80)
    return False if any(map(solves, ladder)) else None


def says_no_clusters(name):
    return lambda rows, _: bool(choose(name, rows)[1])


def report(title, trial, kinds, seed, sets):
    print(f"\n{title}")
    everything = []
    for place, (name, shape) in enumerate(kinds.items()):
        tables = (shape(np.random.default_rng([seed, place, n])) for n in range(sets))
        outcomes = [outcome for table in tables if (outcome := trial(*table)) is not None]
        print(f"  {name:28}{sum(outcomes):4} of {len(outcomes)}", flush=True)
        everything += outcomes
    print(f"  {'all':28}{sum(everything):4} of {len(everything)}: {np.mean(everything):.1%}")


def main(seed=1000, sets=25):
    blobs, empty = {shape.__name__: shape for shape in BLOBS}, {"none": labelled.no_clusters}
    report("n_clusters: the true count", finds_count, blobs, seed, 2 * sets)
    report("eps: an ARI of 0.9, where some eps has it", finds_eps, CLEAN | NOISY, seed, sets)
    for name in ("kmeans", "dbscan"):
        report(f"{name}: no clusters, rightly", says_no_clusters(name), empty, seed, 2 * sets)
        report(f"{name}: no clusters, wrongly", says_no_clusters(name), blobs, seed, sets // 2)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
