"""Default k-means on real wide tables, against 25 steps of SuperKMeans and faiss on all rows."""

import numpy as np

from benchmarks import real_data
from benchmarks.harness import timed

COUNTS = {
    "banking": (10, 77, 300, 1000, 4000),
    "wordnet": (10, 100, 1000, 4000),
    "fashion": (10, 50, 300, 1000, 4000),
}
_STEPS = 25


def super_kmeans(rows, k):
    """Gives SuperKMeans' centres and labels."""
    from superkmeans import SuperKMeans

    whole = {"sampling_fraction": 1.0, "max_points_per_cluster": len(rows)}
    peer = SuperKMeans(k, rows.shape[1], False, iters=_STEPS, early_termination=False, **whole)
    centres = peer.train(rows)
    return centres, peer.assign_training_points(rows, centres)


def faiss_kmeans(rows, k):
    """Gives faiss's centres and labels."""
    import faiss

    whole = {"min_points_per_centroid": 1, "max_points_per_centroid": len(rows)}
    peer = faiss.Kmeans(rows.shape[1], k, niter=_STEPS, **whole)
    peer.train(rows)
    return peer.centroids, peer.index.search(rows, 1)[1][:, 0]


def inertia_of(rows, centres, labels):
    """Computes the inertia in float64."""
    parts = np.array_split(np.arange(len(rows)), 32)
    return sum(np.square(rows[p].astype(float) - centres[labels[p]]).sum() for p in parts)


def side_by_side(server, dataset, rows, k):
    """Times a fit and the peers, and compares its inertia with the lower of theirs."""
    request = {"data": dataset, "n_clusters": k, "scale": "none", "store": False}
    seconds, reply = timed(lambda: server.post("/kmeans/fit", **request))
    exact = inertia_of(rows, np.array(reply["centers"]), np.array(reply["labels"]))
    np.testing.assert_allclose(reply["inertia"], exact, rtol=1e-10)
    runs = {"SuperKMeans": timed(lambda: super_kmeans(rows, k))}
    if k <= 300:  # beyond that it takes minutes
        runs["faiss"] = timed(lambda: faiss_kmeans(rows, k))
    least = min(inertia_of(rows, *found) for _, found in runs.values())
    return (
        seconds,
        {name: run[0] for name, run in runs.items()},
        f"inertia {exact / least - 1:+.2%}",
    )


def run(bench):
    comparison = bench.comparison("Default k-means on real wide tables", "Over HTTP")
    for table, counts in COUNTS.items():
        if wanted := [k for k in counts if bench.wants(f"{table}, k={k:,}")]:
            rows, _ = real_data.load(table)
            with bench.server.stored(rows) as dataset:
                for k in wanted:
                    comparison.add(
                        f"{table}, k={k:,}", *side_by_side(bench.server, dataset, rows, k)
                    )
    comparison.mean()
