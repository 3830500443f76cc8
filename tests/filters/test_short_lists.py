"""A short list votes as it would with a smaller `n_neighbors`, and an empty one does not vote."""

import csv
import io

import numpy as np
import pytest

from tests.helpers import post, refusal
from tests.learnable_tables import graded, houses

LINE = {"data": [[0], [1], [2], [10]], "n_neighbors": 3, "radius": 1.5, "return_neighbors": True}
QUERY = [[1], [5], [9.5], [-0.5]]


def test_lists_are_ragged_in_json_and_blank_in_csv(client):
    fields = {**LINE, "target": list("abbc"), "query": QUERY, "return_probabilities": True}
    reply = post(client, "/knn/predict", **fields)
    assert reply["predictions"] == ["b", None, "c", "a"]
    assert reply["probabilities"][1:] == [None, [0, 0, 1], [0.5, 0.5, 0]]
    assert reply["neighbors"]["indices"] == [[1, 0, 2], [], [3], [0, 1]]
    assert reply["neighbors"]["targets"] == [["b", "a", "b"], [], ["c"], ["a", "b"]]
    assert reply["notes"][0].startswith("Found no neighbour for 1 row ")
    text = client.post("/knn/predict", json=fields, headers={"Accept": "text/csv"}).text
    lines = list(csv.DictReader(io.StringIO(text)))
    assert set(lines[1].values()) == {""}
    assert [line["neighbor_2"] for line in lines] == ["0", "", "", "1"]
    assert [line["probability_c"] for line in lines] == ["0", "", "1", "0"]


def test_an_error_names_the_row_as_it_was_sent(client):
    fields = {**LINE, "target": list("abbc"), "sample_weight": [1, 1, 1, 0], "query": QUERY}
    assert "Row 2 has only neighbours whose" in refusal(client, "/knn/predict", **fields)


@pytest.mark.parametrize(
    ("table", "target", "more"),
    [(houses, "price", {}), (graded, "grade", {"return_probabilities": True})],
)
def test_a_learnt_model_adjusts_the_vote_of_a_short_list(client, table, target, more):
    model = post(client, "/knn/fit", data=table(400), target=target, feature_weights="auto")
    path, queries = f"/models/{model['model_id']}/predict", table(40, 1)
    whole = post(client, path, query=queries, n_neighbors=4, return_neighbors=True)
    radius = float(np.median([row[1] for row in whole["neighbors"]["distances"]]))
    reply = post(client, path, query=queries, n_neighbors=4, radius=radius, **more)
    lengths = (np.array(whole["neighbors"]["distances"]) <= radius).sum(axis=1).tolist()
    assert {0, 1, 2} <= set(lengths)
    for length in set(lengths):
        fewer = post(client, path, query=queries, n_neighbors=length or 1, **more)
        for name in ("predictions", "probabilities")[: 1 + len(more)]:
            for found, expected, own in zip(reply[name], fewer[name], lengths, strict=True):
                assert own != length or found == (expected if length else None)
