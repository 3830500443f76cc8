"""A table with planted clusters, and ways to profile one."""

import numpy as np
import pandas as pd

from tests.helpers import ok

SIZES = 240, 160, 100


def customers(scale=1, seed=0):
    """Three clear clusters in `age` and `income`, and columns of every type that follow them."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.repeat([0, 1, 2], np.array(SIZES) * scale))
    size = len(truth)

    def by_cluster(*values):
        return np.array(values)[truth]

    days = rng.normal(by_cluster(600, 100, 600), 120).astype(int)
    frame = pd.DataFrame({
        "customer_id": [f"C{row:06}" for row in range(size)],
        "age": rng.normal(by_cluster(25, 60, 60), 3).round(),
        "income": rng.normal(by_cluster(30_000, 30_000, 90_000), 4000).round(),
        "status": np.where(rng.random(size) < by_cluster(0.9, 0.1, 0.1), "single", "married"),
        "has_car": (rng.random(size) < by_cluster(0.2, 0.2, 0.9)).astype(int),
        "savings": np.where(rng.random(size) < by_cluster(0.1, 0.7, 0.1), np.nan, rng.random(size)),
        "joined": (np.datetime64("2020-01-01") + days).astype(str),
        "region": rng.choice(["north", "south", "east", None], size),
        "luck": rng.normal(size=size),
    })  # fmt: skip
    return frame, truth


FIT = {"n_clusters": 3, "features": "age,income"}


def send(client, path, frame, accept="application/json", **fields):
    files = {"data": ("table.csv", frame.to_csv(index=False).encode())}
    return client.post(path, files=files, data=fields, headers={"accept": accept})


def fitted(client, frame, algorithm="kmeans", **fields):
    """The reply to a fit with its profile."""
    return ok(send(client, f"/{algorithm}/fit", frame, return_profile=True, **fields))


def by_groups(client, groups, **columns):
    """The profile of these groups, which are clustered by a column `x` of their numbers."""
    frame = pd.DataFrame({"x": 1000 * np.asarray(groups), **columns})
    return fitted(client, frame, n_clusters=len(set(groups)), features="x")["profile"]


def traits(cluster):
    return {trait["column"]: trait for trait in cluster["distinguishing"]}
