"""Neighbour layouts of real wide rows, and maps of many places, over HTTP on a stored model."""

import numpy as np
import orjson
import shapely
from sklearn.manifold import trustworthiness

from benchmarks import real_data, tables
from benchmarks.harness import timed
from nearkin.models.sample import draw
from nearkin.plots.neighbour_layout import of_neighbours
from nearkin.plots.plane import Components
from nearkin.search.metrics import Metric

GEOJSON = {"Accept": "application/geo+json"}


def run(bench):
    bench.table("Pictures and maps", "Work", "Seconds", "Check")
    for name in ("banking", "fashion"):
        if bench.wants(work := f"neighbour layout as PNG, {name}"):
            bench.row(work, *layout(bench.server, real_data.load(name)[0][:13_000]))
    if bench.wants("map"):
        maps(bench, tables.gps_tracks(1_000_000, 2))


def fitted(server, rows, **fields):
    with server.stored(rows) as data:
        return server.post("/kmeans/fit", data=data, **fields)


def layout(server, rows):
    url = f"/models/{fitted(server, rows, n_clusters=20, scale='none')['model_id']}/plot"
    seconds, reply = timed(lambda: server.http.get(url, params={"layout": "neighbors"}), patience=3)
    assert reply.content.startswith(b"\x89PNG")
    sample = draw(rows.astype(float), None, None).rows
    flat = Components.of(sample).project(sample)
    laid_out = of_neighbours(sample, np.asarray, Metric(), flat).project(sample)
    ours, theirs = (trustworthiness(sample, points, n_neighbors=15) for points in (laid_out, flat))
    return seconds, f"trustworthiness {ours:.3f}; two principal components {theirs:.3f}"


def maps(bench, places):
    fit = fitted(bench.server, places, n_clusters=50, metric="haversine")
    url, labels = f"/models/{fit['model_id']}", np.array(fit["labels"])
    seconds, reply = timed(lambda: bench.server.http.get(url, headers=GEOJSON))
    for number, feature in enumerate(orjson.loads(reply.content)["features"][:50]):
        north, east = places[labels == number].T
        assert shapely.intersects_xy(shapely.geometry.shape(feature), east, north).all()
    bench.row("map of 1,000,000 places in 50 clusters", seconds, "every row is in its outline")
    seconds, reply = timed(
        lambda: bench.server.http.get(f"{url}?return_points=true", headers=GEOJSON)
    )
    bench.row("the same with its points", seconds, f"{len(reply.content) // 10**6} MB")
