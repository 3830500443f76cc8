"""A dataset in parts is profiled with the labels that the cluster gave it."""

import numpy as np
import pytest

from tests.execution.dask.helpers import customers, joined
from tests.helpers import post


@pytest.mark.parametrize("store", [True, False])
def test_the_profile_follows_the_labels(spread, store):
    data = joined(spread, map(customers, range(3)))
    fields = {"data": data, "n_clusters": 3, "features": ["age", "income"], "missing": "drop"}
    fit = post(spread, "/kmeans/fit", **fields, store=store, return_profile=True)
    assert [cluster["size"] for cluster in fit["profile"]] == fit["sizes"]
    for cluster in fit["profile"]:
        assert set(np.array(fit["labels"])[cluster["typical_rows"]]) == {cluster["cluster"]}
    if store:
        later = post(spread, f"/models/{fit['model_id']}/profile", data=data)
        assert later["profile"] == fit["profile"]
    page = spread.post(
        "/kmeans/fit", json=fields | {"store": store}, headers={"accept": "text/html"}
    )
    assert "3 segments" in page.text
