"""Tables whose groups lie far apart, against the same table without the gap."""

import numpy as np

from benchmarks.harness import timed_here
from nearkin.algorithms import dbscan, hdbscan, kmeans
from nearkin.base.contract import Training
from nearkin.search.index import Index
from nearkin.search.metrics import Metric


def variants(rows, columns):
    """Gives normal rows as they are, and then in each way that strains float32."""
    rng = np.random.default_rng(0)
    plain, some = rng.normal(size=(rows, columns)), rng.random(rows) < 0.2

    def with_first(usual, special):
        return np.column_stack([np.where(some, special, usual), plain[:, 1:]])

    return {
        "No gap": plain,
        "20% of a column at 999999999": with_first(plain[:, 0], 999_999_999),
        "Ratings, 20% at 9999": with_first(rng.integers(1, 6, rows), 9999),
        "Unix times, 20% zeros": with_first(rng.uniform(1.7e9, 1.73e9, rows), 0),
        "Half shifted by 1e9": plain + 1e9 * (np.arange(rows) % 2)[:, None],
        "120 orders of magnitude": plain * 10 ** rng.uniform(-60, 60, (rows, 1)),
    }


def seconds_of(rows):
    training, eps = Training(rows, Metric()), 0.15 if rows.shape[1] < 8 else 7.0
    work = (
        lambda: Index(rows, Metric()).nearest_others(10),
        lambda: dbscan.fit(training, dbscan.Params(eps=eps, min_samples=10)),
        lambda: hdbscan.fit(training, hdbscan.Params(min_cluster_size=20)),
        lambda: kmeans.fit(training, kmeans.Params(n_clusters=200)),
    )
    return [timed_here(one, patience=0.3)[0] for one in work]


def run(bench):
    for shape in ((60_000, 3), (10_000, 64)):
        if bench.wants(title := "Far groups, {:,} x {}".format(*shape)):
            bench.table(title, "Rows", "Self-search, s", "DBSCAN, s", "HDBSCAN, s", "k-means, s")
            for name, rows in variants(*shape).items():
                bench.row(name, *seconds_of(rows))
