import numpy as np
import pytest

from tests.execution.dask.helpers import joined
from tests.helpers import post
from tests.maps import GEO, check_map, collection, of_kind, positions


@pytest.mark.parametrize("store", [True, False])
def test_a_map_holds_the_rows_of_every_partition(spread, store):
    places = np.random.default_rng(0).normal([-20, 180], 2, (9000, 2))
    data = joined(spread, np.split(places, 3))
    sent = {"data": data, "metric": "haversine", "n_clusters": 4, "store": store}
    found = collection(spread.post("/kmeans/fit", json=sent | {"return_points": True}, headers=GEO))
    labels = post(spread, "/kmeans/fit", **sent)["labels"]
    check_map(found, places, labels)
    points = of_kind(found, "row")
    assert [point["properties"]["cluster"] for point in points] == labels
    assert [point["geometry"]["coordinates"] for point in points] == pytest.approx(
        positions(places)
    )
