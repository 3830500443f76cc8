"""`/auto/fit` on published sets: `python -m benchmarks.published FOLDER [START STEP]`.

The folder holds `NAME.data.gz` and `NAME.labels0.gz`, as in Gagolewski's clustering-data-v1. The
score is the ARI over the rows that their authors did not label noise (0).
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import Bench

ROUTES = ("auto", "hdbscan", "spectral", "kmeans", "dbscan", "mdca")
WITH_COUNT = {"auto": {}, "hdbscan": {"assign_noise": True}, "spectral": {}, "kmeans": {}}


def scores_of(server, path):
    """The ARI of each route with nothing given and then with the count, and what `auto` chose."""
    rows = np.loadtxt(path, ndmin=2)
    truth = np.loadtxt(str(path).replace(".data.", ".labels0."), dtype=int)
    requests = [(route, {}) for route in ROUTES]
    requests += [(r, {"n_clusters": int(truth.max()), **more}) for r, more in WITH_COUNT.items()]
    replies = [server.post(f"/{r}/fit", data=rows, store=False, **more) for r, more in requests]
    labels = [np.array(reply["labels"])[truth > 0] for reply in replies]
    chosen = f"{replies[0]['algorithm']}, {replies[len(ROUTES)]['algorithm']}"
    return [adjusted_rand_score(truth[truth > 0], found) for found in labels], chosen


def main(folder, start=0, step=1):
    with Bench() as bench:
        columns = [*ROUTES, *(f"{route}, count given" for route in WITH_COUNT)]
        bench.table("ARI on published sets", "Set", *columns, "Chosen")
        table = []
        for path in sorted(Path(folder).rglob("*.data.gz"))[int(start) :: int(step)]:
            scores, chosen = scores_of(bench.server, path)
            bench.row(path.name.removesuffix(".data.gz"), *(f"{s:.2f}" for s in scores), chosen)
            table.append(scores)
        bench.row("Mean", *np.mean(table, axis=0).tolist(), "")


if __name__ == "__main__":
    main(*sys.argv[1:])
