"""Which columns describe a cluster."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import post
from tests.profiles.helpers import by_groups, fitted, traits

GROUPS = np.arange(120) % 2
ROWS = np.random.default_rng(0).normal(size=(120, 40)) + 3 * np.outer(GROUPS, np.arange(40) % 2)


@pytest.mark.parametrize("pattern", ["vector[{}]", "dim_{}", "{}"])
def test_coordinates_are_the_last_resort(client, pattern):
    columns = {pattern.format(place): ROWS[:, place].tolist() for place in range(40)}
    fields = {"n_clusters": 2, "return_profile": True}
    alone = post(client, "/kmeans/fit", data=columns, **fields)
    assert traits(alone["profile"][0])
    assert "No readable column" in alone["notes"][-1]
    columns["team"] = np.where(GROUPS, "red", "blue").tolist()
    for cluster in post(client, "/kmeans/fit", data=columns, **fields)["profile"]:
        assert list(traits(cluster)) == ["team"]


def test_columns_that_are_named_by_year_are_no_coordinates(client):
    columns = {str(1960 + place): ROWS[:, place].tolist() for place in range(40)}
    columns["team"] = np.where(GROUPS, "red", "blue").tolist()
    reply = post(client, "/kmeans/fit", data=columns, n_clusters=2, return_profile=True)
    assert any(name.isdigit() for name in traits(reply["profile"][0]))


def test_the_one_telling_column_is_found_among_thousands(client):
    rows = np.random.default_rng(0).integers(0, 9, (120, 3000))
    rows[:, 1234] += 200 * GROUPS
    reply = post(client, "/kmeans/fit", data=rows.tolist(), n_clusters=2, return_profile=True)
    assert [list(traits(cluster)) for cluster in reply["profile"]] == [["x1234"]] * 2


def test_a_category_is_one_value_in_any_case_and_may_be_blank(client):
    tier = np.where(GROUPS, np.resize(["Gold", "Gold", "gold "], 120), "")
    tier[:20] = "Tin"
    blank, gold = (traits(cluster)["tier"] for cluster in by_groups(client, GROUPS, tier=tier))
    assert (gold["category"], gold["value"]) == ("Gold", pytest.approx(50 / 60))
    assert (blank["kind"], blank["text"]) == ("blank", "tier: 83% blank against 42% overall")


def test_dates_are_told_only_if_they_can_be_read(client):
    months = 1 + 8 * GROUPS + np.arange(120) % 3
    frame = pd.DataFrame({"x": GROUPS, "y": np.arange(120) % 7 / 100})
    frame["seen"] = [f"02/{month:02}/2024" for month in months]
    fields = {"n_clusters": 2, "features": "x"}
    reply = fitted(client, frame, **fields)
    assert "seen" not in traits(reply["profile"][0])
    assert '"seen"' in reply["notes"][-1]
    first = fitted(client, frame, day_first=True, **fields)["profile"][0]
    assert traits(first)["seen"]["value"] == "2024-02-01"


def test_very_many_dates_in_a_slow_form_are_sampled(client, monkeypatch):
    monkeypatch.setattr("nearkin.profiles.columns._MOST_DATES", 100)
    monkeypatch.setattr("nearkin.profiles.membership.SAMPLE_ROWS", 600)
    groups = np.arange(4000) % 2
    moments = pd.Timestamp("2024-01-13") + pd.to_timedelta(groups * 10**6 + np.arange(4000), "min")
    frame = pd.DataFrame({"seen": moments.strftime("%d/%m/%Y %H:%M"), "x": groups})
    profile = fitted(client, frame, n_clusters=2)["profile"]
    assert traits(profile[0])["seen"]["value"] == "2024-01-14"


def test_a_number_too_large_for_a_date_counts_as_blank(client):
    data = {"x": GROUPS.tolist(), "seen": np.where(GROUPS, 1e300, 45_000).tolist()}
    fields = {"features": ["x"], "column_types": {"seen": "date"}, "return_profile": True}
    reply = post(client, "/kmeans/fit", data=data, n_clusters=2, **fields)
    assert [list(traits(cluster)) for cluster in reply["profile"]] == [["x"], ["x"]]
