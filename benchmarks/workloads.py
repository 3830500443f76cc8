"""One timed comparison each of k-NN, Lloyd's iteration, DBSCAN and the silhouette.

Each returns the arguments of `Comparison.add`: Nearkin in process and over HTTP, then the peers.
A request names stored datasets, sends `store: false`, and is timed until its reply is parsed.
"""

import logging
import warnings

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn import cluster, metrics, neighbors

from benchmarks import tables
from benchmarks.harness import timed, timed_here
from nearkin.algorithms import dbscan, kmeans, knn
from nearkin.base.contract import Target, Training
from nearkin.base.neighbours import NeighbourParams
from nearkin.base.vote import vote
from nearkin.scores.silhouette import silhouettes
from nearkin.search.index import Index
from nearkin.search.metrics import EARTH_RADIUS, Metric

warnings.filterwarnings("ignore")
logging.disable(logging.WARNING)


def nearest_neighbours(server, table, n_queries, k=10, metric="euclidean", p=None):
    """Builds an index, searches it and votes. Peers that only search are spared the vote."""
    rows, queries = tables.split(table, n_queries)
    classes = (rows[:, 0] > np.median(rows[:, 0])) + 2.0 * (rows[:, -1] > np.median(rows[:, -1]))

    def here():
        training = Training(
            rows, Metric.learn(metric, rows, p), None, Target(classes, (0, 1, 2, 3))
        )
        model = knn.fit(training, NeighbourParams(n_neighbors=k)).model
        found = model.nearest(queries, k)
        return found, vote(found, model.target, "uniform").values

    seconds, (found, votes) = timed_here(here)
    with server.stored(np.column_stack([rows, classes])) as data, server.stored(queries) as query:
        request = {"data": data, "target": f"x{rows.shape[1]}", "query": query, "n_neighbors": k}
        request |= {"metric": metric, "store": False} | ({"p": p} if p else {})
        remote, reply = timed(lambda: server.post("/knn/predict", **request))
    assert np.array_equal(reply["predictions"], votes)
    expected = np.sort(_distances(queries[:20], rows, metric, p), axis=1)[:, :k]
    np.testing.assert_allclose(found.distances[:20], expected, rtol=1e-7, atol=1e-12)
    peers = _search_peers(rows, classes, queries, k, metric, p)
    return (seconds, remote), {name: timed(peer)[0] for name, peer in peers.items()}, "exact"


def _distances(queries, rows, metric, p):
    if metric == "haversine":
        return (
            metrics.pairwise.haversine_distances(*map(np.radians, (queries, rows))) * EARTH_RADIUS
        )
    return cdist(
        queries, rows, metric.replace("manhattan", "cityblock"), **_extras(rows, metric, p)
    )


def _extras(rows, metric, p):
    if metric == "mahalanobis":
        return {"VI": np.linalg.inv(np.cov(rows.T))}
    return {"p": p} if p else {}


def _search_peers(rows, classes, queries, k, metric, p):
    import faiss
    import pykdtree.kdtree
    import sklearnex.neighbors

    options = {"metric": metric, "n_jobs": -1, "p": p or 2}
    if metric == "mahalanobis":
        options["metric_params"] = _extras(rows, metric, p)
    convert = {"haversine": np.radians, "jaccard": np.bool_}.get(metric, np.asarray)
    known, new = convert(rows), convert(queries)

    def classify(library):
        return lambda: library.KNeighborsClassifier(k, **options).fit(known, classes).predict(new)

    peers, narrow = {"scikit-learn": classify(neighbors)}, rows.shape[1] <= 8
    power = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf, "minkowski": p}.get(metric)
    if power and narrow:
        peers["SciPy"] = lambda: KDTree(rows, balanced_tree=False).query(
            queries, k, p=power, workers=-1
        )
    if metric == "euclidean" and narrow:
        peers["pykdtree"] = lambda: pykdtree.kdtree.KDTree(rows).query(queries, k)
    elif metric == "euclidean":
        peers["intelex"] = classify(sklearnex.neighbors)
        singles = queries.astype(np.float32), rows.astype(np.float32)
        peers["faiss"] = lambda: faiss.knn(*singles, k)
    return peers


def lloyd(server, table, k, max_iter=300):
    """From the same start, until scikit-learn's default tolerance is met."""
    import faiss
    import sklearnex.cluster

    distinct = np.unique(table[:: max(len(table) // (50 * k), 1)], axis=0)
    start = distinct[np.random.default_rng(0).choice(len(distinct), k, replace=False)]
    params = {"init": start.tolist(), "max_iter": max_iter}
    seconds, fit = timed_here(
        lambda: kmeans.fit(
            Training(table, Metric.learn("euclidean", table)), kmeans.Params(**params)
        )
    )
    with server.stored(table) as data:
        remote, reply = timed(lambda: server.post("/kmeans/fit", data=data, store=False, **params))
    assert np.array_equal(reply["labels"], fit.labels)
    steps, singles = fit.details["n_iter"], table.astype(np.float32)

    def with_faiss():
        peer = faiss.Kmeans(table.shape[1], k, niter=steps, max_points_per_centroid=len(table))
        peer.train(singles, init_centroids=start.astype(np.float32))
        return peer.index.search(singles, 1)

    def run_in(library):
        return timed(lambda: library.KMeans(k, init=start, max_iter=max_iter).fit(table))

    peers = {"intelex": run_in(sklearnex.cluster)[0], "faiss": timed(with_faiss)[0]}
    peers["scikit-learn"], reference = run_in(cluster)
    assert fit.details["inertia"] <= reference.inertia_ * 1.001
    same = np.mean(fit.labels == reference.labels_)
    return (seconds, remote), peers, f"{steps} steps, {same:.1%} same labels"


def density(server, table, metric="euclidean", min_samples=10, core_share=0.7):
    """`eps` is set so that about `core_share` of the rows are core rows."""
    import dbscan as parallel_dbscan
    import sklearnex.cluster

    probes = table[np.random.default_rng(0).choice(len(table), 1000)]
    reach = Index(table, Metric.learn(metric, table)).nearest(probes, min_samples).distances[:, -1]
    eps = float(np.quantile(reach, core_share)) * 1.0001  # off a tie, which peers may round
    params = {"eps": eps, "min_samples": min_samples, "metric": metric}
    seconds, fit = timed_here(
        lambda: dbscan.fit(Training(table, Metric.learn(metric, table)), dbscan.Params(**params))
    )
    with server.stored(table) as data:
        remote, reply = timed(lambda: server.post("/dbscan/fit", data=data, store=False, **params))
    assert np.array_equal(reply["labels"], fit.labels)

    if metric == "haversine":
        table, params["eps"] = np.radians(table), eps / EARTH_RADIUS
    peers = {}
    peers["scikit-learn"], reference = timed(lambda: cluster.DBSCAN(**params, n_jobs=-1).fit(table))
    if metric == "euclidean" and 2 <= table.shape[1] <= 8:
        peers["dbscan"] = timed(lambda: parallel_dbscan.DBSCAN(table, eps, min_samples))[0]
    elif metric == "euclidean" and table.shape[1] > 8:
        peers["intelex"] = timed(lambda: sklearnex.cluster.DBSCAN(**params).fit(table))[0]
    core = reference.core_sample_indices_
    assert np.array_equal(np.flatnonzero(fit.outputs["core"]), core)
    assert metrics.adjusted_rand_score(fit.labels[core], reference.labels_[core]) == 1
    return (seconds, remote), peers, f"same clusters, {np.mean(fit.labels < 0):.0%} noise"


def silhouette(server, table, clusters=10):
    labels = kmeans.fit(Training(table, Metric()), kmeans.Params(n_clusters=clusters)).labels
    seconds, score = timed_here(lambda: silhouettes(table, labels, Metric()).mean())
    with server.stored(table) as data:
        remote, reply = timed(lambda: server.post("/evaluate", data=data, labels=labels))
    peer, expected = timed(lambda: metrics.silhouette_score(table, labels))
    np.testing.assert_allclose([score, reply["scores"]["silhouette"]], expected, 0, 1e-7)
    return (seconds, remote), {"scikit-learn": peer}, "equal to 1e-7"
