"""Profiles and reports, over HTTP on a stored dataset, beside the bare means of pandas."""

import io

import numpy as np
import pandas as pd

from benchmarks import tables
from benchmarks.harness import timed

ROWS = 1_000_000


def run(bench):
    bench.table("Profiles of 8 clusters", "Table", "Profile, s", "Report, s", "pandas, s", "Check")
    for name, make in {"20 numbers": numbers, "20 mixed columns": mixed}.items():
        if bench.wants(name := f"profile: {ROWS:,} rows, {name}"):
            bench.row(name, *measure(bench.server, make()))


def numbers():
    return pd.DataFrame(tables.blobs(ROWS, 20), columns=[f"n{place}" for place in range(20)])


def mixed():
    """12 numbers with blanks, 6 categories, a date and a text, all of which follow the clusters."""
    frame, rng = numbers(), np.random.default_rng(0)

    def levels(name, count):
        return pd.qcut(frame.pop(name), count, labels=False).to_numpy()

    for place, count in enumerate((2, 3, 5, 12, 50, 500), 12):
        values = np.array([f"value {level}" for level in range(count)])
        frame[f"c{place}"] = values[levels(f"n{place}", count)]
    frame["day"] = (np.datetime64("2020-01-01") + levels("n18", 1000)).astype(str)
    words = np.array([f"word{number} " for number in range(5000)], object)
    frame["text"] = words[levels("n19", 30)] + words[rng.integers(5000, size=(ROWS, 7))].sum(axis=1)
    for place in range(0, 12, 3):
        frame.loc[rng.random(ROWS) < 0.05, f"n{place}"] = np.nan
    return frame


def measure(server, frame):
    body = io.BytesIO()
    frame.to_parquet(body)
    data = server.send("/datasets", body.getvalue(), "application/vnd.apache.parquet")["dataset_id"]
    fit = server.post("/kmeans/fit", data=data, n_clusters=8)
    route, labels = f"/models/{fit['model_id']}/profile", np.array(fit["labels"])
    ours, reply = timed(lambda: server.post(route, data=data))
    html = {"accept": "text/html"}
    report, page = timed(
        lambda: server.http.post(route, json={"data": data}, headers=html), patience=4
    )
    page.raise_for_status()

    def groupby():
        groups = frame.groupby(labels)
        shares = {n: groups[n].value_counts(normalize=True) for n in frame if n.startswith("c")}
        return groups.mean(numeric_only=True), shares

    peer, (means, shares) = timed(groupby)
    for cluster in reply["profile"]:
        for trait in cluster["distinguishing"]:
            if trait["kind"] == "mean":
                right = means[trait["column"]][cluster["cluster"]]
            elif trait["kind"] == "share":
                right = shares[trait["column"]][cluster["cluster"], trait["category"]]
            else:
                continue
            assert np.isclose(trait["value"], right, rtol=1e-10, atol=0)
    server.http.delete(f"/datasets/{data}")
    return ours, report, peer, "equal to 1e-10"
