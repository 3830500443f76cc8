"""Failures as problem replies."""

import json

import pytest

from nearkin.api.encoding.problems import problem_reply
from nearkin.errors import Fault, InvalidInput
from nearkin.services import fit
from tests.helpers import problem, refusal


def test_many_bad_cells_give_a_short_reply(client):
    assert refusal(client, "/kmeans/fit", data=[[None, None]] * 2000, n_clusters=2)


@pytest.mark.parametrize("letter", ["a", "\0", "\U0001f600", "\ud800"], ids=ascii)
def test_a_problem_is_short_whatever_it_quotes(letter):
    text = letter * 50_000
    faults = [Fault((text, row), text) for row in range(1000)]
    body = problem_reply(InvalidInput(f"Cause {text} way out.", faults=faults)).body
    assert len(body) < 8000
    found = json.loads(body)
    assert (found["detail"][:5], found["detail"][-8:]) == ("Cause", "way out.")
    assert found["errors"][0]["loc"][1] == 0


def test_routing_errors_are_problems(client):
    assert "/docs" in problem(client.get("/kmeans"), 404)["detail"]
    wrong = client.put("/models/any")
    assert problem(wrong, 405)["code"] == "method_not_allowed"
    assert wrong.headers["Allow"] == "DELETE, GET"
    problem(client.post("/static-offline-docs/favicon.png"), 405)
    assert problem(client.get("/models?page_size=0"), 422)["errors"][0]["loc"] == ["page_size"]


def test_a_fault_of_the_service_is_a_problem_that_gives_nothing_away(serve, monkeypatch):
    monkeypatch.setattr(fit, "_run", lambda *_: {}["a secret"])
    assert "secret" not in str(problem(serve().post("/knn/fit", json={"data": [[1]]}), 500))


@pytest.mark.parametrize(
    ("path", "meant"),
    [
        ("/kmeans/predict", "/models/{model_id}/predict"),
        ("/minibatch_kmeans/fit", "/minibatch-kmeans/fit"),
        ("/k-means/fit", "/kmeans/fit"),
    ],
)
def test_a_wrong_route_suggests_the_right_one(client, path, meant):
    assert f"perhaps you meant {meant}." in problem(client.post(path, json={}), 404)["detail"]
