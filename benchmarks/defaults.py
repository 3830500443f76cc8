"""k-means and its kin with default settings, against scikit-learn's time and inertia."""

from sklearn import cluster
from sklearn.datasets import load_digits, load_iris

from benchmarks import tables
from benchmarks.harness import timed, timed_here
from nearkin.algorithms import bisecting_kmeans, kmeans, minibatch_kmeans
from nearkin.base.contract import Training
from nearkin.search.metrics import Metric

KMEANS = {
    "iris, k=3": (lambda: load_iris().data, 3),
    "digits, k=10": (lambda: load_digits().data.copy(), 10),
    "50k x 2, k=5": (lambda: tables.blobs(50_000, 2, seed=1), 5),
    "50k x 16, k=8": (lambda: tables.blobs(50_000, 16, seed=1), 8),
    "50k x 8 uniform, k=10": (lambda: tables.uniform(50_000, 8, seed=1), 10),
    "50k x 64, k=20": (lambda: tables.blobs(50_000, 64, seed=1), 20),
    "1M x 2, k=50": (lambda: tables.blobs(1_000_000, 2), 50),
    "500k x 16, k=32": (lambda: tables.blobs(500_000, 16), 32),
    "100k x 128, k=100": (lambda: tables.blobs(100_000, 128), 100),
}
KIN = {
    "Mini-batch, 1M x 16, k=32": (minibatch_kmeans, cluster.MiniBatchKMeans),
    "Bisecting, 1M x 16, k=32": (bisecting_kmeans, cluster.BisectingKMeans),
}


def run(bench):
    columns = "Nearkin, s", "One start, s", "Ratio", "Ten starts, s", "Ratio", "Inertia against ten"
    bench.table("Default k-means against scikit-learn", "Work", *columns)
    for name, (make, k) in KMEANS.items():
        if bench.wants(name):
            bench.row(name, *_against_ten_starts(make(), k))

    comparison = bench.comparison("Mini-batch and bisecting k-means")
    for name, (module, peer) in KIN.items():
        if bench.wants(name):
            comparison.add(name, *_against_kin(module, peer, tables.blobs(1_000_000, 16), 32))


def _ours(module, rows, k):
    training, params = Training(rows, Metric()), module.Params(n_clusters=k)
    return timed_here(lambda: module.fit(training, params).details["inertia"])


def _against_ten_starts(rows, k):
    seconds, inertia = _ours(kmeans, rows, k)
    ten, peer = timed(lambda: cluster.KMeans(k, n_init=10, random_state=0).fit(rows))
    one = ten / 10  # the mean start, as their times differ severalfold
    ratios = f"{one / seconds:.1f}x", f"{ten / seconds:.1f}x"
    return seconds, one, ratios[0], ten, ratios[1], f"{inertia / peer.inertia_ - 1:+.2%}"


def _against_kin(module, peer, rows, k):
    seconds, inertia = _ours(module, rows, k)
    runs = [timed(lambda s=s: peer(k, random_state=s).fit(rows), most=1) for s in range(3)]
    mean_seconds = sum(seconds for seconds, _ in runs) / 3
    mean_inertia = sum(fitted.inertia_ for _, fitted in runs) / 3
    return seconds, {"scikit-learn": mean_seconds}, f"inertia {inertia / mean_inertia - 1:+.1%}"
