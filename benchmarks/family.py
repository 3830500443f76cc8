"""AGNES, DIANA, BIRCH, MDCA and spectral clustering, in process and over HTTP."""

import fastcluster
import numpy as np
from scipy.cluster.hierarchy import fcluster
from scipy.spatial.distance import pdist
from sklearn import cluster, neighbors
from sklearn.metrics import adjusted_rand_score

from benchmarks import tables
from benchmarks.harness import timed, timed_here
from nearkin.algorithms.registry import ALGORITHMS
from nearkin.base.contract import Training
from nearkin.search.metrics import Metric

CLUSTERS = 10


def ours(server, name, rows, **params):
    """The seconds in process and over HTTP, and the fit."""
    algorithm = ALGORITHMS[name]
    training, checked = Training(rows, Metric()), algorithm.params(**params)
    here, fit = timed_here(lambda: algorithm.fit(training, checked))
    with server.stored(rows) as data:
        request = {"data": data, "store": False, **params}
        remote, reply = timed(lambda: server.post(f"/{name}/fit", **request))
    assert np.array_equal(reply["labels"], fit.labels)
    return (here, remote), fit


def agnes(server, rows, linkage, with_scikit_learn=False, ties=False):
    seconds, fit = ours(server, "agnes", rows, n_clusters=CLUSTERS, linkage=linkage)
    by_vectors = linkage in ("ward", "single") and rows.shape[1] <= 16
    peer = fastcluster.linkage_vector if by_vectors else fastcluster.linkage
    peers = {}
    peers["fastcluster"], expected = timed(lambda: peer(rows, linkage))
    if with_scikit_learn:
        peer = cluster.AgglomerativeClustering(CLUSTERS, linkage=linkage)
        peers["scikit-learn"] = timed(lambda: peer.fit(rows))[0]
    heights = fit.details["linkage_matrix"][:, 2]
    if ties:  # they allow many trees, but Ward's squared heights always add up to the variance
        np.testing.assert_allclose(heights @ heights, expected[:, 2] @ expected[:, 2])
        return seconds, peers, "same sum of squares"
    np.testing.assert_allclose(heights, expected[:, 2], rtol=1e-7)
    assert adjusted_rand_score(fit.labels, fcluster(expected, CLUSTERS, "maxclust")) == 1
    return seconds, peers, "same heights and cut"


def labelled_blobs(rows, columns):
    """Clusters that touch, with the true cluster of each row."""
    rng = np.random.default_rng(0)
    truth = rng.choice(CLUSTERS, rows, p=rng.dirichlet(np.full(CLUSTERS, 8.0)))
    return rng.normal(size=(CLUSTERS, columns))[truth] * 2 + rng.normal(size=(rows, columns)), truth


def against_truth(server, name, shape, peer, **params):
    rows, truth = labelled_blobs(*shape)
    seconds, fit = ours(server, name, rows, n_clusters=CLUSTERS, **params)
    peer_seconds, expected = timed(lambda: peer.fit_predict(rows))
    scores = [adjusted_rand_score(truth, labels) for labels in (fit.labels, expected)]
    assert scores[0] > scores[1] - 0.01, scores
    return seconds, {"scikit-learn": peer_seconds}, "ARI {:.3f} against {:.3f}".format(*scores)


def birch(server, rows):
    peer = cluster.Birch(threshold=2.0, n_clusters=CLUSTERS)
    return against_truth(server, "birch", (rows, 8), peer, threshold=2.0)


def spectral(server, rows):
    """LOBPCG is scikit-learn's quickest solver here that needs no further package."""
    options = {"affinity": "nearest_neighbors", "eigen_solver": "lobpcg", "n_jobs": -1}
    peer = cluster.SpectralClustering(CLUSTERS, random_state=0, **options)
    return against_truth(server, "spectral", (rows, 8), peer)


def mdca(server, rows):
    """No library has MDCA, so the peer does the two searches that it comes down to."""
    seconds, fit = ours(server, "mdca", rows)

    def searches():
        distances = neighbors.NearestNeighbors(n_jobs=-1).fit(rows).kneighbors()[0]
        dense = 1 / distances.mean(axis=1) >= fit.chosen["density_threshold"]
        peer = cluster.DBSCAN(fit.chosen["merge_distance"], min_samples=1, n_jobs=-1)
        return dense, peer.fit_predict(rows[dense])

    peer_seconds, (dense, expected) = timed(searches)
    assert adjusted_rand_score(fit.labels[dense], expected) == 1
    return seconds, {"scikit-learn's k-NN and DBSCAN": peer_seconds}, "same dense clusters"


def diana(bench, rows):
    """No Python library has DIANA."""
    seconds, fit = ours(bench.server, "diana", rows, n_clusters=CLUSTERS)
    widest = max(pdist(rows[fit.labels == label]).max() for label in range(CLUSTERS))
    np.testing.assert_allclose(widest, fit.model.dendrogram.linkage[-CLUSTERS, 2])
    bench.table("DIANA", "Work", "In process, s", "Over HTTP, s", "Check")
    bench.row(f"20k x 8, {CLUSTERS} clusters", *seconds, "the next height is the widest diameter")


WORKLOADS = {
    "Ward, 20k x 8": lambda s: agnes(s, tables.blobs(20_000, 8), "ward", True),
    "Ward, 20k x 8 ratings": lambda s: agnes(s, tables.integers(20_000, 8), "ward", ties=True),
    "Ward, 5k x 256 embeddings": lambda s: agnes(s, tables.embeddings(5000, 256), "ward"),
    "Single, 20k x 8": lambda s: agnes(s, tables.blobs(20_000, 8), "single"),
    "Average, 20k x 8": lambda s: agnes(s, tables.blobs(20_000, 8), "average", True),
    "Complete, 10k x 8": lambda s: agnes(s, tables.blobs(10_000, 8), "complete"),
    "BIRCH, 200k x 8": lambda s: birch(s, 200_000),
    "BIRCH, 1M x 8": lambda s: birch(s, 1_000_000),
    "Spectral, 20k x 8": lambda s: spectral(s, 20_000),
    "MDCA, 200k x 2": lambda s: mdca(s, tables.blobs(200_000, 2)),
}


def run(bench):
    bench.compare_all("The clustering family", WORKLOADS)
    if bench.wants("DIANA, 20k x 8"):
        diana(bench, tables.blobs(20_000, 8))
