import numpy as np
import pytest

from tests.helpers import post
from tests.plots.helpers import SVG, drawn, path, pixels, texts

RANDOM = np.random.default_rng(0)
EVEN, TAILED = RANDOM.normal(size=500), RANDOM.lognormal(5, 2, 500)


@pytest.mark.parametrize(
    ("values", "label", "ticks"),
    [
        (TAILED, "amount, log scale", {"10", "10,000"}),
        (TAILED * (EVEN > 0), "amount, log scale beyond 20", {"0", "1,000"}),
        (TAILED * np.sign(EVEN), "amount, log scale beyond ±200", {"\N{MINUS SIGN}1,000", "0"}),
        (-TAILED, "amount, log scale beyond ±20", {"\N{MINUS SIGN}1,000"}),
        (EVEN * 10_000 + 50_000, "amount", {"50,000"}),
        (RANDOM.exponential(size=500), "amount", {"2"}),
        (np.append(EVEN[1:] + 2000, 9999), "amount", {"4000"}),
    ],
    ids=["positive", "zeros", "both signs", "negative", "normal", "exponential", "no help"],
)
def test_a_long_tail_gets_a_log_scale_that_hides_no_row(client, values, label, ticks):
    data = {"columns": ["amount", "age"], "data": np.column_stack([values, EVEN[::-1]]).tolist()}
    axes = drawn(client, post(client, "/kmeans/fit", data=data, n_clusters=1, scale="standard"))
    assert (axes.get_xlabel(), axes.get_ylabel()) == (label, "age")
    assert ticks <= {tick.get_text() for tick in axes.get_xticklabels()}
    assert all(axes.bbox.contains(*point) for point in pixels(axes, "o"))


def test_long_tailed_amounts_get_log_colours(client):
    url = path(client, "knn", data=np.c_[EVEN, EVEN[::-1]].tolist(), target=TAILED.tolist())
    assert {"target, log scale", "1,000"} <= texts(client.get(url, headers=SVG))


def test_dates_are_shown_as_dates(client):
    data = [{"joined": f"{2015 + n % 8}-03-{1 + n % 28:02}", "age": 20 + n % 31} for n in range(60)]
    url = path(client, "kmeans", data=data, features=["joined", "age"], n_clusters=2)
    assert {"joined", "2018"} <= texts(client.get(url, headers=SVG))
