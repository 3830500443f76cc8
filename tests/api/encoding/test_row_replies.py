"""The columns of a reply about the caller's rows."""

import pytest

from tests.helpers import post
from tests.samples import AS_CSV, LINE, SEGMENTS


def test_a_fit_as_csv(client):
    sent = SEGMENTS | {"keep": ["town"], "return_distances": True, "return_labels": False}
    reply = client.post("/kmeans/fit", json=sent, headers=AS_CSV)
    assert reply.text.splitlines() == [
        "shop,town,label,distance",
        "007,Ely,0,0.5",
        "008,Rye,,",
        "009,Ely,0,0.5",
        "010,Wem,1,0",
    ]
    assert "Left out 1 row" in reply.headers["Nearkin-Notes"]
    assert "CSV" in post(client, "/kmeans/fit", **sent)["notes"][-1]


def test_a_kept_column_does_not_pass_for_the_result(client):
    body = {"data": [{"label": "cat", "v": 1}], "keep": ["label"]}
    assert (
        client.post("/kmeans/fit", json=body, headers=AS_CSV).text == "input_label,label\ncat,0\n"
    )


@pytest.mark.parametrize(("target", "first"), [(["a", "a", "b"], "prediction,"), (None, "")])
def test_the_columns_stay_when_every_row_is_dropped(client, target, first):
    model_id = post(client, "/knn/fit", **LINE | {"target": target})["model_id"]
    sent = {"query": [[None]], "missing": "drop", "return_neighbors": True}
    reply = client.post(f"/models/{model_id}/predict", json=sent, headers=AS_CSV)
    header, row = reply.text.splitlines()
    last = ",target_1,weight_1" if target else ""
    assert (header, row) == (f"{first}neighbor_1,distance_1{last}", "," * header.count(","))
