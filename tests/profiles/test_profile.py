"""A profile's figures are pandas', whatever the weights, the blanks and the noise."""

import numpy as np
import pandas as pd
import pytest

from tests.profiles.helpers import FIT, by_groups, customers, fitted, traits


def cells_of(frame, trait):
    """The values whose mean the trait reports."""
    column = frame[trait["column"]]
    if trait["kind"] == "date":
        return (pd.to_datetime(column) - pd.Timestamp(0)).dt.days
    if trait["kind"] == "share":
        return column == trait["category"]
    return column.isna() if trait["kind"] == "blank" else column


@pytest.mark.parametrize("scale", [1, 50], ids=["all rows", "more than the sample"])
@pytest.mark.parametrize("weighted", [False, True])
def test_figures_equal_groupby(client, scale, weighted):
    frame, _ = customers(scale)
    frame.loc[::17, "age"] = np.nan
    frame["w"] = np.random.default_rng(1).integers(0, 4, len(frame)) if weighted else 1
    more = {"sample_weight": "w"} if weighted else {}
    reply = fitted(client, frame, missing="drop", **FIT, **more)
    frame = frame.assign(label=reply["labels"]).dropna(subset="label")
    groups, kinds = frame.groupby("label"), set()
    for cluster in reply["profile"]:
        number = cluster["cluster"]
        assert cluster["size"] == groups.size()[number] == reply["sizes"][number]
        assert cluster["share"] == pytest.approx(groups.w.sum()[number] / frame.w.sum())
        assert cluster.get("weight") == (groups.w.sum()[number] if weighted else None)
        for trait in cluster["distinguishing"]:
            kinds.add(trait["kind"])
            cells = cells_of(frame, trait).astype(float)
            sums = pd.DataFrame({"sum": cells * frame.w, "weight": cells.notna() * frame.w})
            for name, (total, weight) in {
                "value": sums.groupby(frame.label).sum().loc[number],
                "overall": sums.sum(),
            }.items():
                if trait["kind"] == "date":
                    assert trait[name] == str(np.datetime64(round(total / weight), "D"))
                else:
                    assert trait[name] == pytest.approx(total / weight, rel=1e-11)
    assert kinds >= {"mean", "share", "blank", "date"}


def test_the_summary_tells_what_was_planted_and_no_more(client):
    young, old, rich = fitted(client, customers()[0], **FIT)["profile"]
    assert young["summary"].startswith("age 25 against 43 overall; status: 92% single against 49%")
    assert young["name"] == "Low age, status: single"
    assert traits(old)["savings"]["kind"] == "blank"
    assert traits(old)["joined"]["text"] == "joined around Mar 2020 against Mar 2021 overall"
    assert rich["summary"].startswith("income 90,700 against 42,000 overall; has_car in 92%")
    for cluster in (young, old, rich):
        assert not traits(cluster).keys() & {"customer_id", "region", "luck"}


def test_typical_rows_are_nearest_to_the_mean_and_have_no_blanks(client):
    frame, _ = customers()
    reply = fitted(client, frame, scale="none", **FIT)
    for cluster in reply["profile"]:
        rows = frame.loc[np.array(reply["labels"]) == cluster["cluster"], ["age", "income"]]
        nearest = ((rows - rows.mean()) ** 2).sum(axis=1).nsmallest(3).index
        assert cluster["typical_rows"] == nearest.tolist()
        assert cluster["typical_ids"] == frame.customer_id[nearest].tolist()
    frame = pd.DataFrame({"a": [0, 1, 5, 9, 10, 5], "b": [0, 1, 4, 9, 10, None]})
    (only,) = fitted(client, frame, n_clusters=1)["profile"]
    assert only["typical_rows"] == only["typical_ids"] == [2, 1, 3]
    assert (only["summary"], only["share"], only["distinguishing"]) == ("All the rows", 1, [])


def test_a_phone_number_is_not_taken_for_the_rows_name(client):
    groups = [0, 1] * 20
    profile = by_groups(client, groups, phone=[f"555-01{row:02}" for row in range(40)])
    assert profile[0]["typical_ids"] == [0, 2, 4]


def test_noise_comes_last(client):
    frame = pd.DataFrame({"x": [*np.linspace(0, 1, 30), *range(10, 200, 10)]})
    cluster, noise = fitted(client, frame, "dbscan", eps=0.5)["profile"]
    assert (cluster["cluster"], noise["cluster"], noise["size"]) == (0, -1, 19)
    assert noise["summary"] == "Rows that fit no cluster; x 100 against 39 overall"
    assert noise["typical_ids"] == []
    (alone,) = fitted(client, frame, "dbscan", eps=0.001)["profile"]
    assert (alone["cluster"], alone["share"]) == (-1, 1)


def test_places_are_told_by_position_across_the_date_line(client):
    frame = pd.DataFrame({"lat": [-20.0] * 4 + [10.0] * 3, "lon": [179, -179.5] * 2 + [30] * 3})
    across, point = fitted(client, frame, n_clusters=2, metric="haversine")["profile"]
    assert across["place"]["longitude"] == pytest.approx(179.75)
    assert across["place"]["radius"] == pytest.approx(78_370, rel=1e-3)
    assert across["summary"].endswith("half within 78 km")
    assert point["summary"] == "At 10.00000°N 30.00000°E"
    assert across["distinguishing"] == []


def test_hundreds_of_clusters_each_get_their_own_category(client):
    groups = np.repeat(np.arange(400), 12)
    frame = pd.DataFrame({"x": groups * 10, "shop": [f"shop {group}" for group in groups]})
    profile = fitted(client, frame, "dbscan", eps=1)["profile"]
    named = [traits(cluster)["shop"]["category"] for cluster in profile]
    assert named == [f"shop {group}" for group in range(400)]


def test_numbers_too_large_to_add_up_are_passed_over(client):
    groups = np.arange(60) % 2
    profile = by_groups(client, groups, huge=groups * 1e308, tiny=(1 + np.arange(60) % 4) * 1e-200)
    assert "huge" not in traits(profile[0])
    assert traits(profile[0])["tiny"]["text"] == "tiny 2e-200 against 2.5e-200 overall"


def test_a_place_holds_half_of_the_weight(client):
    frame = pd.DataFrame({"lat": 0.0, "lon": [-2, -1.5, 0, 1.5, 2], "kg": [1, 1, 9, 1, 1]})
    (cluster,) = fitted(client, frame, n_clusters=1, metric="haversine", sample_weight="kg")[
        "profile"
    ]
    assert cluster["place"]["radius"] < 1
