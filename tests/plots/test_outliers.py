"""The picture of an outlier model."""

import numpy as np
import pytest

from tests.helpers import post
from tests.plots.helpers import SVG, drawn, path, texts
from tests.staff import spoilt


def test_it_lists_the_reasons_and_counts_the_flagged_rows(client):
    ids = [f"<{row}>" for row in range(600)]
    fit = post(client, "/outliers/fit", data=spoilt(9, age=250), ids=ids, top=12)
    shown = texts(client.get(f"/models/{fit['model_id']}/plot", headers=SVG))
    assert {"outliers: the 12 oddest of 600 rows", "30 past the threshold"} <= shown
    assert f"<9>: {fit['top'][0]['reason']}" in shown


def test_the_oddest_rows_are_drawn_though_the_sample_lacks_them(client):
    rows = np.random.default_rng(0).normal(size=(20_000, 3))
    fit = post(client, "/outliers/fit", data=rows.tolist(), return_scores=False)
    oddest = drawn(client, fit, "x2", "x0").lines[1].get_xydata()
    assert oddest == pytest.approx(rows[[row["row"] for row in fit["top"]]][:, [2, 0]])


@pytest.mark.parametrize("top", [0, 20])
@pytest.mark.parametrize("data", [[[1], [2]], [[1, 2, 3]] * 9], ids=len)
def test_the_smallest_models_are_drawn(client, data, top):
    shown = texts(client.get(path(client, "outliers", data=data, top=top), headers=SVG))
    assert "0 past the threshold" in shown
