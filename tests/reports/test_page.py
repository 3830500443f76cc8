"""The report is one page that needs nothing else, in which the caller's text stays text."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import silhouette_samples

from tests.profiles.helpers import FIT, customers, fitted, send


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        assert response.status_code == 200, response.text
        assert response.headers["content-type"] == "text/html; charset=utf-8"
        self.tags, self.attributes, self.parts = set(), [], []
        self.feed(response.text)
        self.text = " ".join(" ".join(self.parts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.parts.append(data)

    @property
    def pictures(self):
        sources = [value for name, value in self.attributes if name == "src"]
        return [base64.b64decode(source.partition(",")[2]).decode() for source in sources]


def report(client, frame, path="/kmeans/fit", **fields):
    return Page(send(client, path, frame, "text/html", **fields))


@pytest.mark.parametrize("store", [True, False])
def test_it_has_the_profile_the_scores_and_the_columns(client, store):
    frame, _ = customers()
    fields = {**FIT, "scale": "none", "store": store}
    reply, page = fitted(client, frame, **fields), report(client, frame, **fields)
    assert "3 segments in 500 rows" in page.text
    for cluster in reply["profile"]:
        assert cluster["summary"] in page.text
        assert cluster["typical_ids"][0] in page.text
    rows = frame[["age", "income"]]
    silhouettes = silhouette_samples(rows, reply["labels"])
    within = (rows - rows.groupby(np.array(reply["labels"])).transform("mean")).var().sum()
    assert f"silhouette score is {silhouettes.mean():.2f}" in page.text
    assert f"{np.mean(silhouettes >= 0):.0%} of the rows are more like" in page.text
    assert f"{1 - within / rows.var().sum():.0%} of the variation" in page.text
    assert "By request customer_id, status" in page.text
    assert len(page.pictures) == 1


def test_text_stays_text_and_nothing_is_fetched(client):
    marked = '<script>1</script><a href="x">{{7*7}}'
    frame, truth = customers()
    frame = frame.rename(columns={"age": marked}).assign(
        customer_id=frame.customer_id + "<i>",
        status=frame.status + "<u>",
        note=[f"<q> topic{group} number {row}" for row, group in enumerate(truth)],
    )
    response = send(client, "/kmeans/fit", frame, "text/html", n_clusters=3, ids="customer_id")
    page = Page(response)
    assert all(text in page.text for text in (marked, "<i>", "<u>", "<q>"))
    assert not page.tags & {"script", "a", "i", "u", "q", "svg", "iframe", "object", "form"}
    for name, value in page.attributes:
        assert not name.startswith("on")
        assert name not in ("src", "href") or value.startswith("data:")
    assert "url(" not in response.text
    policy = response.headers["content-security-policy"]
    assert policy.startswith("default-src 'none'")
    assert ("content", policy) in page.attributes
    assert len(page.pictures) == 2
    for picture in page.pictures:
        assert not any("script" in each.tag for each in ElementTree.fromstring(picture).iter())


def test_rings_are_not_judged_by_the_silhouette(client):
    angles, radii = np.arange(400) * np.pi / 100, np.repeat([1, 2], 200)
    frame = pd.DataFrame({"x": radii * np.cos(angles), "y": radii * np.sin(angles)})
    text = report(client, frame, "/dbscan/fit", eps=0.3).text
    assert "100% of the rows are in the same segment as the row that is most like them" in text
    assert "no clear gaps" not in text
    cloud = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 6)), columns=list("abcdef"))
    assert "no clear gaps" in report(client, cloud, n_clusters=3).text


def test_a_refit_says_what_changed(client):
    frame, truth = customers()
    first = fitted(client, frame, ids="customer_id", **FIT)["model_id"]
    fields = {**FIT, "n_clusters": 2, "previous": first, "ids": "customer_id"}
    text = report(client, frame[truth != 1], **fields).text
    assert "Of the 340 rows that were there last time too, 100% are in the same segment" in text
    assert "Carried on: segments 0 and 2. Gone: segment 1." in text


def test_new_rows_are_drawn_and_counted_themselves(client):
    frame, truth = customers()
    model = fitted(client, frame, **FIT)["model_id"]
    page = report(client, frame[truth > 0], f"/models/{model}/profile")
    assert "2 segments in 260 rows" in page.text
    assert "260 rows" in page.pictures[0]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"eps": 1000}, "1 segment in 900 rows"),
        ({"eps": 0.01, "min_samples": 4}, "900 rows (100%) fit no segment"),
        ({"eps": 0.01, "min_samples": 2}, "30 largest of the 300 segments"),
    ],
)
def test_one_segment_none_and_hundreds(client, fields, said):
    frame = pd.DataFrame({"x": np.arange(900) // 3})
    assert said in report(client, frame, "/dbscan/fit", **fields).text


def test_size_limits_and_weights_are_told(client):
    frame = customers()[0].assign(kg=25)
    assert "had to" not in report(client, frame, **FIT).text
    assert "had to have at most 170 rows." in report(client, frame, max_size=170, **FIT).text
    text = report(client, frame, sample_weight="kg", min_size=4125, max_size=4175, **FIT).text
    assert "had to weigh at least 4,125 and at most 4,175." in text
    assert "167 4,175 33%" in text


def test_an_even_cloud_is_not_called_distinct(client):
    cloud = pd.DataFrame(np.random.default_rng(0).random((300, 2)), columns=["a", "b"])
    assert "there may be no gap between them" in report(client, cloud, n_clusters=4).text
