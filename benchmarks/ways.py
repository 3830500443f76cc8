"""Each feature through each way in, on a small and a large table. All must give one answer."""

import io
from functools import partial

import numpy as np
import orjson
import pandas as pd

from benchmarks.harness import npy, timed
from benchmarks.tables import blobs
from nearkin_client import Client

# The route, its fields, and the field of the reply that must agree.
FEATURES = {
    "k-means": ("/kmeans/fit", {"n_clusters": 8}, "labels"),
    "with a profile": ("/kmeans/fit", {"n_clusters": 8, "return_profile": True}, "labels"),
    "with size limits": ("/kmeans/fit", {"n_clusters": 8, "max_size": 0.15}, "labels"),
    "auto": ("/auto/fit", {}, "labels"),
    "HDBSCAN": ("/hdbscan/fit", {}, "labels"),
    "outliers": ("/outliers/fit", {}, "scores"),
    "a learnt k-NN": ("/knn/fit", {"target": "x7", "feature_weights": "auto"}, "columns"),
}
WAYS = "Dataset", ".npy", "Parquet", "Client", "CSV", "JSON"


def ways_in(server, client, frame, dataset):
    """Gives a function for each of `WAYS`, which sends the table with a route's fields."""
    table, parquet = np.ascontiguousarray(frame), io.BytesIO()
    frame.to_parquet(parquet)
    cells = orjson.Fragment(orjson.dumps(table, option=orjson.OPT_SERIALIZE_NUMPY))
    as_json = {"columns": list(frame), "data": cells}

    def as_file(body, media_type):
        return lambda route, fields: server.send(route, body, media_type, **fields)

    return (
        lambda route, fields: server.post(route, data=dataset, **fields),
        as_file(npy(table), "application/x-npy"),
        as_file(parquet.getvalue(), "application/vnd.apache.parquet"),
        lambda route, fields: client.fit(route.split("/")[1], frame, **fields).reply,
        as_file(frame.to_csv(index=False).encode(), "text/csv"),
        lambda route, fields: server.post(route, data=as_json, **fields),
    )


def run(bench):
    bench.table("A fit of 8 columns through each way in, in ms", "Fit", "Rows", *WAYS)
    for rows in (300, 300_000):
        frame = pd.DataFrame(blobs(rows, 8, seed=19).round(5)).add_prefix("x")
        with bench.server.stored(frame.to_numpy()) as dataset, Client(bench.server.url) as client:
            ways = ways_in(bench.server, client, frame, dataset)
            for name, (route, fields, answer) in FEATURES.items():
                if not bench.wants(name):
                    continue
                sent = fields | {"store": False, "scale": "standard"}
                if "max_size" in sent:
                    sent["max_size"] *= rows
                runs = [timed(partial(way, route, sent), patience=0.4) for way in ways]
                assert all(reply[answer] == runs[0][1][answer] for _, reply in runs), name
                bench.row(name, f"{rows:,}", *(1000 * seconds for seconds, _ in runs))
