"""`previous` and size limits on a dataset whose parts are on the cluster."""

import numpy as np

from tests.execution.dask.helpers import assert_alike, blobs, joined
from tests.helpers import ok, post


def test_the_cluster_carries_on_the_numbers_as_one_machine_does(spread, alone):
    rows, ids = blobs(1500), np.arange(1500)
    first = joined(spread, np.split(rows[:1200], 3))
    old = post(
        spread, "/kmeans/fit", data=first, ids=ids[:1200].tolist(), n_clusters=5, scale="robust"
    )
    predicted = post(spread, f"/models/{old['model_id']}/predict", query=rows.tolist())
    labels = np.array(predicted["predictions"])
    staying = ids[(ids >= 300) & (labels != 1)]
    request = {"data": joined(spread, np.array_split(rows[staying], 4)), "ids": staying.tolist()}
    request |= {"previous": old["model_id"], "n_clusters": 4}
    found, expected = (post(server, "/kmeans/fit", **request) for server in (spread, alone))
    assert found["model_id"] != expected["model_id"]
    assert_alike(found, expected)
    assert found["labels"] == labels[staying].tolist()
    changes = found["transitions"]
    assert (changes["vanished"], changes["n_kept"]) == ([1], np.count_nonzero(staying < 1200))
    path = f"/models/{found['model_id']}"
    assert ok(spread.get(f"{path}/labels"))["labels"] == found["labels"]
    assert post(spread, f"{path}/predict", query=request["data"])["predictions"] == found["labels"]
    assert post(spread, "/kmeans/fit", **request, store=False)["labels"] == found["labels"]


def test_size_limits_are_met_on_one_machine_and_predicted_on_the_cluster(spread):
    data = joined(spread, np.split(blobs(900), 3))
    found = post(spread, "/kmeans/fit", data=data, n_clusters=3, max_size=300)
    assert found["sizes"] == [300] * 3
    predicted = post(spread, f"/models/{found['model_id']}/predict", query=data)
    assert predicted["predictions"] == found["labels"]
