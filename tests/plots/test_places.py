import re

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import haversine_distances

from nearkin.services.models import named_model
from nearkin.services.pictures.outliers import outlier_drawing
from tests.helpers import post
from tests.plots.helpers import SVG, axes_of, drawn, path, pixels, texts


def places(south, north, west, east, count=200):
    return np.random.default_rng(0).uniform([south, west], [north, east], (count, 2))


def fit(client, rows, n_clusters=1):
    fields = {"metric": "haversine", "n_clusters": n_clusters, "features": ["x0", "x1"]}
    return post(client, "/kmeans/fit", data=rows.tolist(), **fields)


@pytest.mark.parametrize(
    ("box", "error"),
    [
        ((59.9, 59.901, 10.7, 10.703), 0.001),
        ((40.5, 40.9, -74.2, -73.7), 0.001),
        ((25, 49, -124, -67), 0.03),
        ((-38, -10, 165, 190), 0.02),
        ((-90, -75, -180, 180), 0.01),
    ],
    ids=["block", "city", "country", "date line", "pole"],
)
def test_the_scale_bar_measures_any_two_rows(client, box, error):
    rows = places(*box)
    axes = drawn(client, fit(client, rows))
    (bar,) = (line for line in axes.lines if line.get_gid() == "scale-bar")
    length = np.ptp(bar.get_transform().transform(bar.get_xydata())[:, 0])
    (said,) = filter(None, (re.fullmatch(r"([\d,]+) (k?)m", t.get_text()) for t in axes.texts))
    metres = float(said[1].replace(",", "")) * (1000 if said[2] else 1)
    true = 6_371_008.8 * haversine_distances(np.radians(rows))[np.triu_indices(len(rows), 1)]
    assert pdist(pixels(axes, "o")) / length * metres == pytest.approx(true, rel=error)


@pytest.mark.parametrize("named", [(), ("x1", "x0")])
@pytest.mark.parametrize("turn", [0, -360])
def test_a_centre_lies_among_its_rows_across_the_date_line(client, turn, named):
    rows = np.concatenate([places(-25, -15, 179, 186), places(-20, -10, 165, 170, 100)])
    rows[rows[:, 1] > 180, 1] += turn
    axes = drawn(client, fit(client, rows, 2), *named)
    for number, marker in enumerate("o^"):
        (label,) = (text for text in axes.texts if text.get_text() == str(number))
        spot, own = axes.transData.transform(label.get_position()), pixels(axes, marker)
        assert np.linalg.norm(spot - own.mean(axis=0)) < 30
    assert pixels(axes, "^")[:, 0].max() < pixels(axes, "o")[:, 0].min()
    assert {"170°E", "180°"} <= {label.get_text() for label in axes.get_xticklabels()}


def test_the_whole_globe_is_in_the_frame(client):
    axes = drawn(client, fit(client, places(-90, 90, -180, 180)))
    assert all(axes.bbox.contains(*point) for point in pixels(axes, "o"))
    assert {"60°N", "120°W", "5,000 km at the centre"} <= {t.get_text() for t in axes.texts}


def test_a_stray_row_does_not_shrink_a_city(client):
    axes = drawn(client, fit(client, np.vstack([places(40.5, 40.9, -74.2, -73.7), [0, 0]]), 2))
    assert np.ptp(pixels(axes, "o")[:, 1]) > 0.8 * axes.bbox.height
    assert axes.get_xlabel() == "The frame leaves out 1 distant row"


def test_a_picture_of_outliers_keeps_the_stray_row(client):
    rows = np.vstack([places(40.5, 40.9, -74.2, -73.7), [0, 0]]).tolist()
    model_id = post(client, "/outliers/fit", data=rows, metric="haversine")["model_id"]
    stored = named_model(client.app.state.store, model_id)
    axes = axes_of(outlier_drawing(stored, stored.sample, None, None, "auto"))
    assert not axes.get_xlabel()
    assert "1" in {text.get_text() for text in axes.texts}


@pytest.mark.parametrize(
    "rows", [[[90, 0]], [[0, 180]] * 2, [[0, 0], [0, 180]], [[-90, 0], [90, 0]]]
)
def test_odd_places_are_drawn(client, rows):
    axes = drawn(client, fit(client, np.array(rows)))
    assert all(axes.bbox.contains(*point) for point in pixels(axes, "o"))


def test_coordinates_among_other_features_make_a_map(client):
    rows = np.column_stack([places(40.5, 40.9, -74.2, -73.7), np.arange(200) % 7])
    data = {"columns": ["latitude", "longitude", "rooms"], "data": rows.tolist()}
    url = path(client, "kmeans", data=data, n_clusters=2)
    assert {"74°W", "5 km"} <= texts(client.get(f"{url}?x=longitude&y=latitude", headers=SVG))
