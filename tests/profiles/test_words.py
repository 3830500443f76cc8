"""The words that mark a cluster's texts."""

import numpy as np
import pandas as pd
import pytest

from tests.profiles.helpers import by_groups, fitted, traits

GROUPS = np.arange(200) % 2


def profile_of(client, topics, common, gap=" "):
    rng = np.random.default_rng(0)
    texts = [gap.join([*rng.choice(common, 3), topics[g], *rng.choice(common, 3)]) for g in GROUPS]
    for row in range(0, 200, 10):
        texts[row] = None
    return by_groups(client, GROUPS, message=texts), texts


@pytest.mark.parametrize(
    ("topics", "common", "gap", "words"),
    [
        (
            ["my Direct Debit failed!", "why the FEE, the fees?"],
            ["bank", "today", "money", "help", "2024"],
            " ",
            [{"direct debit failed"}, {"fee"}],
        ),
        (
            ["Überweisung", "картой"],
            ["und", "ich", "die", "это", "не"],
            " ",
            [{"überweisung"}, {"картой"}],
        ),
        (["भुगतान", "بطاقة"], ["है", "और", "في", "من", "का"], " ", [{"भुगतान"}, {"بطاقة"}]),
        (
            ["信用卡", "のパスワードを"],
            ["我想", "请问", "今天", "可以", "为什么"],
            ":",
            [{"信用卡"}, {"パスワード"}],
        ),
    ],
)
def test_each_topic_is_found_in_any_script(client, topics, common, gap, words):
    profile, _ = profile_of(client, topics, common, gap)
    assert [set(traits(cluster)["message"]["words"]) for cluster in profile] == words


def test_the_words_lead_the_summary_with_their_share_and_examples(client):
    (first, _), texts = profile_of(client, ["refund", "parcel"], ["hello", "dear", "sir", "team"])
    trait = first["distinguishing"][0]
    assert (trait["kind"], trait["value"], trait["overall"]) == ("words", 0.8, 0.4)
    assert first["summary"].startswith("message mentions refund")
    assert first["examples"] == [texts[row] for row in first["typical_rows"] if texts[row]]


def test_text_without_words_is_passed_over(client):
    profile = by_groups(client, GROUPS, message=[f"{row} : {row}!" for row in range(200)])
    assert list(traits(profile[0])) == ["x"]


def test_words_come_before_a_number_that_parts_the_clusters_perfectly(client):
    groups = [0] * 100 + [1] * 100
    texts = [f"{('lost parcel', 'wrong invoice')[g]} number {row}" for row, g in enumerate(groups)]
    frame = pd.DataFrame({"x": [10 * g + row / 77 for row, g in enumerate(groups)], "text": texts})
    profile = fitted(client, frame, n_clusters=2, features="x")["profile"]
    assert [each["name"] for each in profile] == ["Lost parcel", "Wrong invoice"]
