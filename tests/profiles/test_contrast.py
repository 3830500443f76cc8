"""One effect size for all types, and nothing told that could be chance."""

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from tests.profiles.helpers import FIT, by_groups, customers, fitted, traits


def test_the_effect_is_cliffs_delta(client):
    frame, _ = customers()
    reply = fitted(client, frame, **FIT)
    for cluster in reply["profile"]:
        inside, effects = np.array(reply["labels"]) == cluster["cluster"], []
        for trait in cluster["distinguishing"]:
            cells = frame[trait["column"]]
            if trait["kind"] in ("share", "blank"):
                cells = cells == trait["category"] if "category" in trait else cells.isna()
            ranks = cells.rank()
            wins = mannwhitneyu(ranks[inside], ranks[~inside]).statistic
            delta = 2 * wins / (inside.sum() * (~inside).sum()) - 1
            assert trait["effect"] == pytest.approx(delta, abs=1e-4)
            effects.append(abs(delta))
        assert np.diff(effects).max() < 0.011


@pytest.mark.parametrize("sizes", [[2, 3, 200], [10] * 20, [400, 300]])
def test_random_columns_are_seldom_told(client, sizes):
    groups, told = np.repeat(np.arange(len(sizes)), sizes), 0
    for seed in range(8):
        rng, size = np.random.default_rng(seed), len(groups)
        columns = {
            "normal": rng.normal(size=size),
            "skewed": rng.lognormal(0, 2, size),
            "rare": rng.random(size) * (rng.random(size) < 0.03),
            "gappy": np.where(rng.random(size) < 0.1, np.nan, rng.random(size)),
            "kind": rng.choice(list("abcdefghij"), size),
            "text": [" ".join(f"w{w}" for w in rng.zipf(1.5, 20)) for _ in groups],
        }
        told += any(traits(c).keys() - {"x"} for c in by_groups(client, groups, **columns))
    assert told <= 1


def test_one_extreme_value_marks_no_cluster(client):
    groups, spend = np.arange(200) % 2, np.random.default_rng(0).random(200)
    spend[0] = 1e6
    assert all("spend" not in traits(each) for each in by_groups(client, groups, spend=spend))


def test_a_rare_flag_counts_when_it_is_far_commoner(client):
    groups = np.repeat([0, 1], [3000, 1000])
    left = np.arange(4000) % 100 < np.where(groups, 10, 2)
    trait = traits(by_groups(client, groups, left=left)[1])["left"]
    assert trait["text"] == "left: 10% true against 4% overall"


def test_a_cluster_in_the_middle_is_told_by_its_range(client):
    groups = np.repeat([0, 1, 2], 100)
    trait = traits(by_groups(client, groups)[1])["x"]
    assert (trait["kind"], trait["text"]) == ("middle", "mid-range x, mostly 1,000")


def test_a_column_that_repeats_another_is_told_once(client):
    frame, _ = customers()
    frame["income_in_cents"] = 100 * frame.income
    for cluster in fitted(client, frame, **FIT)["profile"]:
        assert "income_in_cents" not in traits(cluster)


def test_a_cluster_of_nearly_all_rows_has_no_traits(client):
    most, few = by_groups(client, np.repeat([0, 1], [198, 2]))
    assert most["summary"] == "Nearly all the rows"
    assert few["summary"] == "x 1,000 against 10 overall"
