"""Scores, tuning, `auto` and pictures, over HTTP on a stored dataset."""

from functools import partial

import numpy as np
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from benchmarks import tables
from benchmarks.harness import timed

SILHOUETTES = [
    (20_000, 2, "euclidean"),
    (15_000, 128, "euclidean"),
    (8_000, 768, "euclidean"),
    (5_000, 1_536, "euclidean"),
    (8_000, 768, "cosine"),
    (15_000, 16, "manhattan"),
    (15_000, 16, "chebyshev"),
    (4_000, 16, "minkowski"),
    (8_000, 64, "hamming"),
    (8_000, 64, "jaccard"),
    (8_000, 2, "haversine"),
]


def run(bench):
    comparison = bench.comparison("Silhouette, other shapes and metrics", "Over HTTP")
    for rows, columns, metric in SILHOUETTES:
        if bench.wants(name := f"silhouette, {rows:,} x {columns}, {metric}"):
            comparison.add(name, *silhouette(bench.server, rows, columns, metric))
    comparison.mean()

    comparison = bench.comparison("Scores of predictions", "Over HTTP")
    for name, workload in {
        "scores: probabilities of 2 classes, 1,000,000 rows": partial(probabilities, 1_000_000, 2),
        "scores: probabilities of 10 classes, 300,000 rows": partial(probabilities, 300_000, 10),
        "scores: 5 folds by group, 100,000 x 8": grouped_folds,
    }.items():
        if bench.wants(name):
            comparison.add(name, *workload(bench.server))

    comparison = bench.comparison("Tuning", "Over HTTP")
    for name, workload in {
        "tune: best of 20 k by 10 folds, 20,000 x 8": tune_knn,
        "tune: k-means with 2 to 14 clusters, 30,000 x 16": tune_kmeans,
    }.items():
        if bench.wants(name):
            comparison.add(name, *workload(bench.server))

    if bench.wants("auto and pictures"):
        bench.table("`auto` and pictures, 1,000,000 x 3", "Work", "Seconds", "Result")
        million_rows(bench)


def silhouette(server, rows, columns, metric):
    makers = {"hamming": tables.bits, "jaccard": tables.bits, "haversine": tables.gps_tracks}
    table = makers.get(metric, tables.blobs)(rows, columns)
    labels = KMeans(10, random_state=0).fit_predict(table)
    options = {"metric": metric} | ({"p": 3} if metric == "minkowski" else {})
    with server.stored(table) as data:
        ours, reply = timed(lambda: server.post("/evaluate", data=data, labels=labels, **options))
    theirs = {"jaccard": table != 0, "haversine": np.radians(table)}.get(metric, table)
    peer, right = timed(lambda: metrics.silhouette_score(theirs, labels, **options))
    assert abs(reply["scores"]["silhouette"] - right) < 1e-7
    return ours, {"scikit-learn": peer}, "equal to 1e-7"


def class_scores(target, shares):
    """Computes with scikit-learn the five scores that need the most work."""
    predicted = shares.argmax(axis=1)
    ranked = shares[:, 1] if shares.shape[1] == 2 else shares
    return {
        "balanced_accuracy": metrics.balanced_accuracy_score(target, predicted),
        "f1": metrics.f1_score(target, predicted, average="macro"),
        "roc_auc": metrics.roc_auc_score(target, ranked, multi_class="ovr"),
        "average_precision": metrics.average_precision_score(target, ranked),
        "log_loss": metrics.log_loss(target, shares),
    }


def compared(ours, reply, peer, right):
    assert all(abs(reply["scores"][name] - value) < 1e-10 for name, value in right.items())
    return ours, {"scikit-learn": peer}, "equal to 1e-10"


def probabilities(rows, classes, server):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.ones(classes), rows)
    target = (shares.cumsum(axis=1)[:, :-1] < rng.random((rows, 1))).sum(axis=1)
    fields = {"target": "x0", "probabilities": [f"x{1 + code}" for code in range(classes)]}
    with server.stored(np.column_stack([target, shares])) as data:
        ours = timed(lambda: server.post("/evaluate", data=data, **fields))
    return compared(*ours, *timed(lambda: class_scores(target, shares)))


def grouped_folds(server):
    table, rng = tables.blobs(100_000, 8), np.random.default_rng(0)
    target = (np.sin(table).sum(axis=1) + rng.normal(size=len(table)) > 1).astype(int)
    groups = rng.integers(5000, size=len(table))
    with server.stored(table) as data:
        fields = {"target": target, "groups": groups, "cv": 5, "n_neighbors": 15}
        ours = timed(lambda: server.post("/evaluate", data=data, **fields))

    def peer():
        folds = GroupKFold(5, shuffle=True, random_state=0).split(table, groups=groups)
        model = KNeighborsClassifier(15, n_jobs=-1)
        shares = cross_val_predict(model, table, target, cv=folds, method="predict_proba")
        return class_scores(target, shares)

    return compared(*ours, *timed(peer))


def tune_knn(server):
    table = tables.blobs(20_000, 8)
    target = np.sin(table).sum(axis=1) + np.random.default_rng(0).normal(size=len(table))
    with server.stored(table) as data:
        ours, reply = timed(
            lambda: server.post(
                "/knn/tune", data=data, target=target, candidates=list(range(1, 21))
            )
        )
    search = GridSearchCV(
        KNeighborsRegressor(),
        {"n_neighbors": range(1, 21)},
        scoring="neg_mean_squared_error",
        cv=KFold(10, shuffle=True, random_state=0),
        n_jobs=-1,
    )
    peer, _ = timed(lambda: search.fit(table, target))
    right = 1 + search.cv_results_["mean_test_score"] / target.var()
    assert np.allclose([point["score"] for point in reply["curve"]], right, rtol=0, atol=1e-9)
    return ours, {"GridSearchCV": peer}, "all 20 scores equal"


def tune_kmeans(server):
    table = tables.blobs(30_000, 16)
    with server.stored(table) as data:
        ours, reply = timed(lambda: server.post("/kmeans/tune", data=data))

    def loop():
        fits = (KMeans(count, random_state=0).fit(table) for count in range(2, 15))
        return [(fit.inertia_, metrics.silhouette_score(table, fit.labels_)) for fit in fits]

    peer, points = timed(loop)
    ratio = np.mean([p["inertia"] / q[0] for p, q in zip(reply["curve"], points, strict=True)])
    assert ratio < 1.001
    return ours, {"scikit-learn": peer}, f"{ratio:.3f} of its inertia"


def million_rows(bench):
    server, rng = bench.server, np.random.default_rng(0)
    corners = np.array(list(np.ndindex(2, 2, 2))) * 20
    with server.stored(rng.normal(rng.choice(corners, 1_000_000))) as data:

        def fit(name, **fields):
            return server.post(f"/{name}/fit", data=data, return_labels=False, **fields)

        for name, field in (("kmeans", "n_clusters"), ("dbscan", "eps")):
            seconds, reply = timed(lambda name=name: fit(name, store=False))
            assert sum(reply["sizes"][:8]) > 999_000 > 7 * reply["sizes"][0]
            bench.row(f"{name}, `{field}` auto", seconds, f"{reply['n_clusters']} clusters of 8")
            given = {field: reply["params"][field], "store": False}
            bench.row(f"{name}, `{field}` given", timed(lambda n=name, g=given: fit(n, **g))[0], "")
        url = f"/models/{fit('kmeans', n_clusters=50, return_history=True)['model_id']}/plot"
    for kind in ("clusters", "history", "silhouette"):
        seconds, reply = timed(
            lambda kind=kind: server.http.get(url, params={"kind": kind}), patience=3
        )
        assert reply.content.startswith(b"\x89PNG")
        bench.row(f"picture of 50 clusters: {kind}", seconds, f"{len(reply.content) // 1000} kB")
