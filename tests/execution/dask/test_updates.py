"""Updates of a model that Dask fitted, and predictions of parts by an updated model."""

from nearkin.models import segment
from tests.execution.dask.helpers import assert_alike
from tests.helpers import post


def test_a_model_of_parts_is_updated_as_one_of_a_table_is(spread, alone, shop, monkeypatch):
    monkeypatch.setattr(segment, "_SMALL", 1)
    fields = {"data": shop, "ids": "customer_id", "target": "tier", "features": ["age"]}
    fields |= {"missing": "drop", "scale": "none"}
    asked, replies = {"query": shop, "return_neighbors": True}, []
    for client in (spread, alone):
        path = f"/models/{post(client, '/knn/fit', **fields)['model_id']}"
        first = post(client, f"{path}/predict", query=[{"age": 40}], return_neighbors=True)
        removed = first["neighbors"]["ids"][0]
        new = post(client, f"{path}/update", remove=removed)["model_id"]
        assert client.delete(path).status_code == 204
        replies.append(post(client, f"/models/{new}/predict", **asked))
        assert all(set(ids or ()).isdisjoint(removed) for ids in replies[-1]["neighbors"]["ids"])
    assert_alike(*replies)
