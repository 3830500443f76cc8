"""Leiden with nothing given, against EVoC's defaults.

The suite uses generated rows. `python -m benchmarks.communities FILE ...` uses real ones: each file
is an `.npz` with the rows as `X` and their classes as `y`.
"""

import sys
from pathlib import Path

import numpy as np
from evoc import EVoC
from sklearn.metrics import adjusted_mutual_info_score, pairwise_distances_argmin

from benchmarks import tables
from benchmarks.harness import Bench, timed


def without_noise(rows, labels):
    """Gives each noise row the label of its nearest clustered row."""
    noise, labels = labels < 0, labels.copy()
    if noise.any():
        labels[noise] = labels[~noise][pairwise_distances_argmin(rows[noise], rows[~noise])]
    return labels


def fit(server, rows):
    with server.stored(rows) as dataset:
        return timed(lambda: server.post("/leiden/fit", data=dataset, store=False), patience=8)


def side_by_side(server, rows, classes=None):
    single = rows.astype(np.float32)
    EVoC().fit_predict(single[:3000])  # compiles it
    peer_seconds, theirs = timed(lambda: EVoC().fit_predict(single))
    seconds, reply = fit(server, rows)
    check = f"{reply['n_clusters']} clusters against {theirs.max() + 1}"
    if classes is not None:
        labellings = reply["labels"], without_noise(single, theirs)
        ours, peers = (adjusted_mutual_info_score(classes, labels) for labels in labellings)
        check += f", AMI {ours:.3f} against {peers:.3f}"
    return seconds, {"EVoC": peer_seconds}, check


def run(bench):
    if bench.wants(name := "Leiden, 20k x 384"):
        comparison = bench.comparison("Leiden on generated embeddings", "Over HTTP")
        comparison.add(name, *side_by_side(bench.server, tables.embeddings(20_000, 384)))
    if bench.wants(name := "Leiden's growth"):
        bench.table(name, "20k x 384, s", "200k x 384, s", "Ratio")
        few, many = (fit(bench.server, tables.embeddings(n, 384))[0] for n in (20_000, 200_000))
        bench.row(few, many, f"{many / few:.1f}x")


def main(paths):
    with Bench() as bench:
        comparison = bench.comparison("Leiden on real wide rows", "Over HTTP")
        for path in map(Path, paths):
            with np.load(path) as arrays:
                rows, classes = arrays["X"].astype(float), arrays["y"]
            name = f"{path.stem}, {len(rows):,} x {rows.shape[1]}"
            comparison.add(name, *side_by_side(bench.server, rows, classes))


if __name__ == "__main__":
    main(sys.argv[1:])
