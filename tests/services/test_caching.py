"""Fits that meet a damaged model or a full store."""

from tests.helpers import post, problem, refusal
from tests.samples import LINE


def test_the_same_fit_mends_a_damaged_model(serve, tmp_path):
    model_id = post(serve(), "/knn/fit", **LINE)["model_id"]
    next(tmp_path.glob(f"store/models/{model_id}*")).write_bytes(b"rubbish")
    client = serve()
    problem(client.get(f"/models/{model_id}"), 409)
    assert not post(client, "/knn/fit", **LINE)["cached"]
    assert post(serve(), "/knn/predict", model_id=model_id, query=[[8]])["predictions"] == ["b"]


def test_a_full_store_stops_only_what_must_be_kept(serve):
    client = serve(max_store=100)
    refusal(client, "/knn/fit", 507, **LINE)
    assert post(client, "/knn/fit", **LINE, store=False)["model_id"] is None
    reply = post(client, "/knn/predict", **LINE, query=[[8]])
    assert (reply["model_id"], reply["predictions"]) == (None, ["b"])
    assert "store is full" in reply["notes"][0]
