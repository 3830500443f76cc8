"""What it costs to send real float32 rows with each request, beside keeping them as a dataset.

The bare body and the form go through `http.client`: httpx copies the rest of a long `bytes` after
each write to the socket, which would take longer than all that is measured here.
"""

import http.client
from contextlib import closing
from urllib.parse import urlencode

import orjson

from benchmarks import real_data, tables
from benchmarks.harness import npy, timed
from nearkin_client import Client

_BOUNDARY = "------------------------hTzQ3n0Vx8LkPw5RbJ2mYc"  # as long as curl's
_PART = 'Content-Disposition: form-data; name="data"; filename="rows.npy"'


def send(server, route, fields, media_type, *pieces):
    headers = {"Content-Type": media_type, "Content-Length": str(sum(map(len, pieces)))}
    with closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as connection:
        connection.request("POST", f"{route}?{urlencode(fields)}", pieces, headers)
        return orjson.loads(connection.getresponse().read())


def compare(bench, work, rows, route, fields, answer, by_client):
    """Times each way in, and checks that all give the same `answer`."""
    server, file, fields = bench.server, npy(rows), {**fields, "store": False}
    form = f"--{_BOUNDARY}\r\n{_PART}\r\n\r\n".encode(), file, f"\r\n--{_BOUNDARY}--\r\n".encode()
    form_type = f"multipart/form-data; boundary={_BOUNDARY}"
    with server.stored(rows) as dataset, Client(server.url, progress=False) as client:
        ways = (
            lambda: server.post(route, data=dataset, **fields)[answer],
            lambda: send(server, route, fields, form_type, *form)[answer],
            lambda: by_client(client, rows, **fields),
            lambda: send(server, route, fields, "application/x-npy", file)[answer],
        )
        ways = ways[:-1] if "query" in fields else ways  # a bare body would be the query
        (stored, expected), *others = (timed(way, patience=1.0) for way in ways)
    assert all(found == expected for _, found in others)
    cells = [cell for seconds, _ in others for cell in (seconds, f"{seconds / stored:.2f}x")]
    bench.row(work, stored, *cells, *[""] * (6 - len(cells)))


def knn(client, rows, query, **fields):
    return client.knn_predict(rows, None, query, **fields)["neighbors"]


def kmeans(client, rows, **fields):
    return client.fit("kmeans", rows, **fields)["centers"]


def run(bench):
    ways = (cell for way in ("Form", "Client", "Bare .npy") for cell in (f"{way}, s", "Times"))
    bench.table("Float32 rows sent with the request", "Work", "Stored dataset, s", *ways)
    for count in (1000, 5000):
        if bench.wants(work := f"k-NN, wordnet, {count:,} queries"):
            rows, queries = tables.split(real_data.load("wordnet")[0], count)
            with bench.server.stored(queries) as query:
                fields = {"query": query, "n_neighbors": 10}
                compare(bench, work, rows, "/knn/predict", fields, "neighbors", knn)
    for name, count in (("banking", 77), ("wordnet", 10), ("wordnet", 100), ("fashion", 50)):
        if bench.wants(work := f"k-means, {name}, k={count}"):
            rows, fields = real_data.load(name)[0], {"n_clusters": count}
            compare(bench, work, rows, "/kmeans/fit", fields, "centers", kmeans)
