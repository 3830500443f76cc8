"""Outlier scores over HTTP, against Isolation Forest and the local outlier factor in process.

`BENCH_DATA`/outliers may hold .npz files with `X` and `y` from
https://github.com/Minqi824/ADBench (Han, Hu, Huang, Jiang and Zhao 2022).
"""

from pathlib import Path

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import scale

from benchmarks import tables
from benchmarks.harness import timed
from benchmarks.real_data import FOLDER

SHAPES = [(10_000, 8), (100_000, 8), (1_000_000, 8), (30_000, 64)]
LOF_SHAPES = [(200_000, 3), (30_000, 8), (30_000, 64)]


def by_forest(rows):
    return -IsolationForest(random_state=0, n_jobs=-1).fit(rows).score_samples(rows)


def by_factor(rows):
    return (
        -LocalOutlierFactor(n_jobs=-1 if len(rows) > 5000 else 1).fit(rows).negative_outlier_factor_
    )


def by_service(server, rows, **fields):
    with server.stored(rows) as data:
        return timed(
            lambda: server.post("/outliers/fit", data=data, store=False, **fields)["scores"]
        )


def labelled_sets(bench, folder):
    names = ["Nearkin", "Isolation Forest", "LOF"]
    headings = [f"{name}, {what}" for what in ("AUC", "ms") for name in names]
    bench.table("Outliers in ADBench", "Set", "Size", *headings)
    figures = []
    for path in sorted(Path(folder).glob("*.npz"), key=lambda path: path.stem.lower()):
        with np.load(path) as file:
            rows, truth = file["X"].astype(float), file["y"]
        runs = [by_service(bench.server, rows)]
        for peer, given in ((by_forest, rows), (by_factor, scale(rows))):
            runs.append(timed(lambda peer=peer, given=given: peer(given), patience=0.3))
        aucs = [float(roc_auc_score(truth, scores)) for _, scores in runs]
        figures.append([*aucs, *(1000 * seconds for seconds, _ in runs)])
        bench.row(path.stem, f"{len(rows):,} x {rows.shape[1]}", *figures[-1])
    bench.row("Mean", "", *np.mean(figures, axis=0).tolist())


def run(bench):
    if bench.wants("ADBench") and (folder := FOLDER / "outliers").exists():
        labelled_sets(bench, folder)
    if bench.wants("outliers by distance"):
        comparison = bench.comparison("Outliers by distance", "Over HTTP")
        for count, columns in SHAPES:
            rows = tables.blobs(count, columns)
            peers = {"Isolation Forest": timed(lambda rows=rows: by_forest(rows))[0]}
            seconds = by_service(bench.server, rows)[0]
            comparison.add(f"{count:,} x {columns}", seconds, peers, "")
    if bench.wants("local outlier factor"):
        comparison = bench.comparison("The local outlier factor", "Over HTTP")
        for count, columns in LOF_SHAPES:
            rows = tables.blobs(count, columns)
            seconds, scores = by_service(bench.server, rows, method="lof")
            theirs, expected = timed(lambda rows=rows: by_factor(rows))
            check = "same scores" if np.allclose(scores, expected) else "OTHER SCORES"
            comparison.add(f"{count:,} x {columns}", seconds, {"scikit-learn": theirs}, check)
