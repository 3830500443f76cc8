"""Any sequence of additions, replacements and removals equals a search of the rows that remain."""

import itertools
import math
import random

import numpy as np
import pytest

from nearkin.execution import merged_copies
from nearkin.models import segment
from nearkin.store.models import load_model
from tests.helpers import post

CITIES = ["Ayr", "Ely", "Wem", None]
FIT = {"ids": "id", "target": "y", "features": ["a", "b"], "attributes": ["city", "beds"]}
FIT |= {"n_neighbors": 3, "scale": "none", "missing": "drop"}
WHERE = [
    ({"city": "Ely"}, lambda row: row["city"] == "Ely"),
    ({"city": ["Ayr", "Wem"]}, lambda row: row["city"] in ("Ayr", "Wem")),
    ({"beds": {"gte": 2, "lt": 4}}, lambda row: 2 <= row["beds"] < 4),
]


class Rows:
    """Makes random rows on a small grid, so that many are copies and many distances tie."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), itertools.count()
        self.text_ids, self.has_classes = seed % 2, seed % 3
        self.side = self.random.choice([2, 5, 1000])

    def new(self, id=None):
        pick, number = self.random.choice, next(self.numbers)
        return {
            "id": (f"r{number}" if self.text_ids else number) if id is None else id,
            "a": self.random.randrange(self.side),
            "b": None if number % 13 == 12 else self.random.randrange(self.side),
            "city": pick(CITIES),
            "beds": self.random.randrange(5),
            "w": pick([0.5, 1, 2]),
            "y": pick("ppppqqq" + "rstu"[number % 4]) if self.has_classes else number % 17 + 0.5,
        }

    def change(self, rows):
        """Gives a random update's fields, and the rows that it leaves."""
        ids, some = [row["id"] for row in rows], lambda: self.random.choice([0, 0, 1, 1, 3, 20])
        room = max(0, len(ids) - 12)
        removed = self.random.sample(ids, min(room, some()))
        replaced = self.random.sample(sorted(set(ids)), min(room // 2, some()))
        added = [self.new(id) for id in [*replaced, *[None] * some()]]
        fields = {"remove": removed}
        if added:
            added[0]["b"] = 1
            fields |= {"data": added, "replace": self.random.random() < 0.8}
        gone = {*removed, *(replaced if fields.get("replace") else ())}
        return fields, [row for row in rows if row["id"] not in gone] + added

    def question(self, rows):
        """Gives a random prediction's fields, and the test of whether a row may answer a query."""
        queries = [self.new(self.random.choice(rows)["id"]) | {"b": n} for n in range(4)]
        asked, tests = {"query": queries, "return_neighbors": True}, []
        if self.random.random() < 0.4:
            asked["where"], passes = self.random.choice(WHERE)
            tests.append(lambda row, query: passes(row))
        if self.random.random() < 0.3:
            asked["match"] = ["beds"]
            tests.append(lambda row, query: row["beds"] == query["beds"])
        if self.random.random() < 0.3:
            asked["exclude_self"] = True
            tests.append(lambda row, query: row["id"] != query["id"])
        if self.random.random() < 0.3:
            asked["radius"] = self.side / 2 + 0.01
            tests.append(lambda row, query: distance(row, query) <= asked["radius"])
        asked |= {"return_probabilities": True} if self.has_classes else {"quantiles": [0.2, 0.9]}
        return asked, lambda row, query: all(test(row, query) for test in tests)


def distance(row, query):
    return math.sqrt((row["a"] - query["a"]) ** 2 + (row["b"] - query["b"]) ** 2)


def plain_search(rows, query, passes):
    places = [at for at, row in enumerate(rows) if row["b"] is not None and passes(row, query)]
    return sorted(places, key=lambda at: distance(rows[at], query))[: FIT["n_neighbors"]]


def without_notes(reply):
    return {name: reply[name] for name in reply if name not in ("model_id", "notes")}


@pytest.mark.parametrize("seed", range(12))
def test_any_updates_equal_a_plain_search_and_a_fresh_fit(serve, monkeypatch, seed):
    monkeypatch.setattr(merged_copies, "_NARROW", 0)
    monkeypatch.setattr(segment, "_SMALL", [1, 200, 2000, 1][seed % 4])
    client, replica, maker = serve(), serve(), Rows(seed)
    rows = [maker.new() for _ in range([150, 1500][seed % 4 == 3])]
    fit = FIT | ({"sample_weight": "w"} if seed % 5 < 2 else {})
    fit |= {"class_weight": "balanced"} if seed % 3 == 1 else {}
    model, depths = post(client, "/knn/fit", data=rows, **fit), set()
    for step in range(20):
        fields, rows = maker.change(rows)
        server = replica if step % 4 == 3 else client
        model = post(server, f"/models/{model['model_id']}/update", **fields)
        depths.add(len(load_model(server.app.state.store, model["model_id"]).segmented.segments))
        asked, passes = maker.question(rows)
        reply = post(client, f"/models/{model['model_id']}/predict", **asked)
        expected = [plain_search(rows, query, passes) for query in asked["query"]]
        assert reply["neighbors"]["indices"] == expected
        assert reply["neighbors"]["ids"] == [[rows[at]["id"] for at in own] for own in expected]
        fresh = post(client, "/knn/fit", data=rows, **fit)
        assert (model["n_samples"], model.get("classes")) == (
            fresh["n_samples"],
            fresh.get("classes"),
        )
        same = post(client, f"/models/{fresh['model_id']}/predict", **asked)
        assert without_notes(reply) == without_notes(same)
    assert max(depths) > 1


def test_the_segments_stay_few_and_removed_rows_do_not_pile_up(client, monkeypatch):
    monkeypatch.setattr(segment, "_SMALL", 1)
    data = np.random.default_rng(0).normal(size=(400, 3)).tolist()
    model = post(client, "/knn/fit", data=data[:250], ids=list(range(250)))
    for step, row in enumerate(data[250:]):
        sent = {"data": [row], "ids": [step], "replace": True}
        model = post(client, f"/models/{model['model_id']}/update", **sent)
        stack = load_model(client.app.state.store, model["model_id"]).segmented.segments
        assert len(stack) <= 3
        assert sum(len(each.model.rows) for each in stack) < 250 * 1.125


def test_a_long_batch_of_narrow_rows_is_answered_alike_from_one_copy(serve, monkeypatch):
    monkeypatch.setattr(segment, "_SMALL", 1)
    client, maker = serve(), Rows(1)
    rows = [maker.new() for _ in range(300)]
    model = post(client, "/knn/fit", data=rows, **FIT)
    fields = {"data": [maker.new(rows[5]["id"])], "replace": True, "remove": [rows[9]["id"]]}
    new = post(client, f"/models/{model['model_id']}/update", **fields)["model_id"]
    path, asked = f"/models/{new}", {"return_neighbors": True, "match": ["beds"]}
    version = load_model(client.app.state.store, new).segmented
    short = post(client, f"{path}/predict", query=rows[:12], **asked)
    assert version not in merged_copies._merged
    long = post(client, f"{path}/predict", query=rows * 3, **asked)
    assert version in merged_copies._merged
    for name in ("indices", "ids", "distances"):
        assert long["neighbors"][name][:12] == short["neighbors"][name]
