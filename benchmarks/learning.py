"""k-NN with nothing but `data` and `target`, against gradient boosting and a tuned k-NN.

`BENCH_DATA`/tables holds CSV files; docs/performance.md says where the ten in TARGETS
are published. Any other file's target is its last column. Every contender starts from the bytes of
the same two CSV files, and ends with probabilities or amounts.
"""

import io

import numpy as np
import orjson
import pandas as pd
from sklearn import ensemble, neighbors
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from benchmarks.harness import timed
from benchmarks.predictions import CONNECTIONS, rate_of, request_of
from benchmarks.real_data import FOLDER

TARGETS = {
    "credit_data": "Status",
    "mlc_churn": "churn",
    "attrition": "Attrition",
    "hpc_data": "class",
    "cells": "class",
    "spam7": "yesno",
    "ames": "Sale_Price",
    "Sacramento": "price",
    "concrete": "compressive_strength",
    "deliveries": "time_to_delivery",
}
IDS = ["rownames", "case"]
SPLITS = 5
GRID = {"n_neighbors": [1, 3, 5, 10, 20, 50], "weights": ["uniform", "distance"]}
TEXT = make_column_selector(dtype_exclude="number")


class Split:
    """A table as a training file and a file of queries, 70 to 30."""

    def __init__(self, frame, target, seed):
        self.target, self.classes = target, not pd.api.types.is_numeric_dtype(frame[target])
        strata = frame[target] if self.classes else None
        train, test = train_test_split(frame, test_size=0.3, random_state=seed, stratify=strata)
        self.truth = test.pop(target).to_numpy()
        self.train, self.test = (part.to_csv(index=False).encode() for part in (train, test))

    def score(self, predicted):
        """R² for amounts, and 2 x AUC - 1 for classes."""
        if not self.classes:
            return r2_score(self.truth, predicted)
        shares = np.array(predicted)
        ranked = shares[:, 1] if shares.shape[1] == 2 else shares
        return 2 * roc_auc_score(self.truth, ranked, multi_class="ovr") - 1

    def nearkin(self, server, **more):
        fields = {"target": self.target, "store": False, "return_probabilities": self.classes}
        files = {"data": ("train.csv", self.train), "query": ("test.csv", self.test)}
        reply = server.http.post("/knn/predict", files=files, data=fields | more)
        assert reply.status_code == 200, reply.text
        return orjson.loads(reply.content)

    def ours(self, server):
        return self.nearkin(server)["probabilities" if self.classes else "predictions"]

    def boosting(self):
        train, test = self._frames()
        kind = "Classifier" if self.classes else "Regressor"
        codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        texts = len(TEXT(test))
        model = make_pipeline(
            make_column_transformer(
                (codes.set_params(max_categories=255), TEXT), remainder="passthrough"
            ),
            getattr(ensemble, f"HistGradientBoosting{kind}")(
                categorical_features=np.arange(test.shape[1]) < texts, random_state=0
            ),
        )
        return self._predicted(model, train, test)

    def grid(self):
        kind = neighbors.KNeighborsClassifier if self.classes else neighbors.KNeighborsRegressor
        model = make_pipeline(
            make_column_transformer(
                (OneHotEncoder(handle_unknown="ignore", sparse_output=False), TEXT),
                remainder=make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            ),
            GridSearchCV(kind(), GRID, scoring="roc_auc_ovr" if self.classes else "r2"),
        )
        return self._predicted(model, *self._frames())

    def _frames(self):
        return [pd.read_csv(io.BytesIO(body)) for body in (self.train, self.test)]

    def _predicted(self, model, train, test):
        target = train.pop(self.target)
        model.fit(train, target)
        return model.predict_proba(test) if self.classes else model.predict(test)


def run(bench):
    if tables := _tables():
        accuracy(bench, {name: t for name, t in tables.items() if bench.wants(f"scores: {name}")})
        ranges(bench, {name: t for name, t in tables.items() if bench.wants(f"ranges: {name}")})
    else:
        print(f"\nPut CSV files in {FOLDER}/tables to score real tables.")
    if sizes := [n for n in (1000, 10_000, 100_000, 10**6) if bench.wants(f"sizes: {n:,} rows")]:
        by_size(bench, sizes)
    if bench.wants("latency"):
        latency(bench)


def _tables():
    tables = {}
    for path in sorted(FOLDER.glob("tables/*.csv")):
        frame = pd.read_csv(path).drop(columns=IDS, errors="ignore")
        tables[path.stem] = frame, TARGETS.get(path.stem, frame.columns[-1])
    return tables


def _contest(server, split, with_grid=True):
    """Gives the scores, and the seconds, of Nearkin, boosting and the grid search."""
    works = [lambda: split.ours(server), split.boosting, *([split.grid] * with_grid)]
    seconds, predictions = zip(*(timed(work, patience=0.4, most=2) for work in works), strict=True)
    return [split.score(predicted) for predicted in predictions], seconds


def accuracy(bench, tables):
    if not tables:
        return
    names = "Nearkin", "Boosting", "Grid"
    title = f"Real tables: the mean score and the median time of {SPLITS} splits"
    bench.table(title, "Table", "Rows", *names, *(f"{name}, s" for name in names))
    means = []
    for name, (frame, target) in tables.items():
        found = np.array([_contest(bench.server, Split(frame, target, s)) for s in range(SPLITS)])
        means.append(found[:, 0].mean(axis=0))
        bench.row(name, f"{len(frame):,}", *means[-1], *np.median(found[:, 1], axis=0))
    bench.row("Mean", "", *np.mean(means, axis=0), "", "", "")


def ranges(bench, tables):
    """The constant range is the one about the same predictions that holds as many new amounts."""
    amounts = {n: t for n, t in tables.items() if pd.api.types.is_numeric_dtype(t[0][t[1]])}
    if not amounts:
        return
    bench.table("80% ranges", "Table", "New amounts inside", "Width, over the constant range's")
    means = []
    for name, (frame, target) in amounts.items():
        found = []
        for split in (Split(frame, target, seed) for seed in range(SPLITS)):
            reply = split.nearkin(bench.server, quantiles="[0.1, 0.9]")
            low, high = np.array(reply["quantiles"]).T
            inside = np.mean((low <= split.truth) & (split.truth <= high))
            constant = 2 * np.quantile(np.abs(split.truth - reply["predictions"]), inside)
            found.append((inside, np.mean(high - low) / constant))
        means.append(np.mean(found, axis=0))
        bench.row(name, *means[-1])
    bench.row("Mean", *np.mean(means, axis=0))


def mixed_table(rows, classes=False):
    """Friedman's first function, with a category that scales it and seven columns of noise."""
    rng = np.random.default_rng(0)
    x, (region, shop) = rng.random((10, rows)), rng.integers([[8], [30]], size=(2, rows))
    amount = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] * (region % 3)
    amount += rng.normal(size=rows)
    frame = pd.DataFrame({f"x{number}": column.round(4) for number, column in enumerate(x)})
    frame["region"], frame["shop"] = (np.char.add("n", each.astype(str)) for each in (region, shop))
    return frame.assign(y=np.where(amount > 14, "high", "low") if classes else amount.round(3))


def tangled_table(rows):
    """Twenty numbers that all matter, twelve of them only in pairs."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 20)).round(3)
    amount = (x[:, :6] * x[:, 6:12]).sum(axis=1) + x[:, 12:].sum(axis=1) / 2 + rng.normal(size=rows)
    return pd.DataFrame(x).add_prefix("v").assign(y=amount.round(3))


def by_size(bench, sizes):
    columns = "Nearkin", "Boosting", "Nearkin, s", "Boosting, s", "Grid, s"
    bench.table("A made-up table of 10 numbers and 2 categories", "Rows", "Target", *columns)
    for rows in sizes:
        for kind in ("amounts", "classes"):
            split = Split(mixed_table(rows, kind == "classes"), "y", 0)
            scores, seconds = _contest(bench.server, split, with_grid=rows <= 10_000)
            bench.row(f"{rows:,}", kind, *scores[:2], *(*seconds, "not run")[:3])
    for rows in (rows for rows in sizes if rows > 10_000):
        scores, seconds = _contest(bench.server, Split(tangled_table(rows), "y", 0), False)
        bench.row(f"{rows:,}", "amounts, from 20 numbers", *scores, *seconds, "not run")


def latency(bench):
    server = bench.server
    bench.table("Small requests", "Work", "Learnt", "Plain", "Ratio")
    iris = {"data": "iris", "target": "species", "query": [[5.9, 3.0, 5.1, 1.8]], "store": False}
    both = {}, {"n_neighbors": 5}
    learnt, plain = (timed(lambda m=m: server.post("/knn/predict", **iris, **m))[0] for m in both)
    bench.row("Iris, fit and predict, ms", 1000 * learnt, 1000 * plain, "")
    for name, frame in {
        "12 mixed columns": mixed_table(10_000, classes=True),
        "10 numbers": mixed_table(10_000).drop(columns=["region", "shop"]),
    }.items():
        body, rates = frame.to_csv(index=False).encode(), []
        queries = [[record] for record in frame.drop(columns="y")[:500].to_dict("records")]
        for more in both:
            model_id = server.send("/knn/fit", body, "text/csv", target="y", **more)["model_id"]
            line = f"POST /models/{model_id}/predict"
            requests = [(request_of(line, query=query), b'"predictions"') for query in queries]
            rates.append(rate_of(server, requests))
        work = f"One-row predictions a second, {name}, {CONNECTIONS} connections"
        bench.row(work, *rates, rates[0] / rates[1])
