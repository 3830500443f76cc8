"""The client's results as frames, which must agree with the service's own CSV."""

import io

import pandas as pd
import pytest

from nearkin.algorithms.registry import ALGORITHMS
from nearkin_client import Client

SHOPS = [
    {"shop": 2**53 - 9 + row, "area": None if row == 1 else row, "kind": "ab"[row > 3]}
    for row in range(8)
]


@pytest.fixture
def nearkin(client):
    with Client(str(client.base_url), progress=False) as nearkin:
        yield nearkin


def assert_equals_csv(result, reply):
    expected = pd.read_csv(io.StringIO(reply.text))
    for frame in (result.to_pandas(), result.to_polars().to_pandas()):
        pd.testing.assert_frame_equal(frame, expected, check_like=True, check_dtype=False)


@pytest.mark.parametrize("name", [name for name, each in ALGORITHMS.items() if each.fit_outputs])
def test_every_result_of_a_fit_is_a_column(nearkin, client, name):
    flags = {output.flag: True for output in ALGORITHMS[name].fit_outputs if output.flag}
    fit, csv = nearkin.fit(name, "iris", **flags), {"Accept": "text/csv"}
    assert_equals_csv(fit, client.post(f"/{name}/fit", json={"data": "iris", **flags}, headers=csv))
    reply = client.post(f"/models/{fit.model_id}/predict", json={"query": "iris"}, headers=csv)
    assert_equals_csv(nearkin.predict(fit, "iris"), reply)


@pytest.mark.parametrize(
    "fields",
    [
        {"target": "species", "return_probabilities": True},
        {"target": "petal_width", "quantiles": [0.1, 0.9]},
    ],
)
def test_probabilities_and_quantiles_get_a_column_each(nearkin, client, fields):
    body = {"data": "iris", "query": "iris", **fields}
    reply = client.post("/knn/predict", json=body, headers={"Accept": "text/csv"})
    assert_equals_csv(nearkin.knn_predict(**body), reply)


def test_a_dropped_row_keeps_its_line_and_numbers_stay_whole(nearkin):
    frame = nearkin.fit("kmeans", SHOPS, ids="shop", missing="drop", n_clusters=2).to_pandas()
    assert frame.id.tolist() == [shop["shop"] for shop in SHOPS]
    assert (frame.label.dtype, frame.label.isna().tolist()) == ("Int64", [0, 1, 0, 0, 0, 0, 0, 0])


def test_neighbours_get_a_line_each(nearkin):
    query = [{"area": 6.9}, {"area": None}, {"area": 0.2}]
    found = nearkin.knn_predict(
        SHOPS, None, query, features=["area"], n_neighbors=2, missing="drop"
    )
    lines = [(0, 1, 7), (0, 2, 6), (2, 1, 0), (2, 2, 2)]
    assert found.to_polars().select("query", "rank", "index").rows() == lines
    assert found.neighbors.to_pandas().equals(found.to_pandas("neighbors"))


def test_other_results_give_their_main_table(nearkin):
    assert nearkin.tune("kmeans", "iris", candidates=[2, 3]).to_pandas().n_clusters.tolist() == [
        2,
        3,
    ]
    scored = nearkin.evaluate(predictions=["a", "b"], target=["a", "a"])
    assert scored.to_polars()["accuracy"].to_list() == [0.5]
    assert scored.to_pandas("per_class")["support"].tolist() == [2, 0]
    assert nearkin.upload(SHOPS).to_polars()["blanks"].to_list() == [0, 1, 0]
    model = nearkin.model("example-kmeans")
    assert model.to_pandas().shape == (model.n_clusters, 4)
    assert model.to_pandas("columns").name.tolist() == model.features


def test_a_list_of_plain_values_is_one_column(nearkin):
    fit = nearkin.fit("kmeans", "iris", n_clusters=3)
    assert fit.to_pandas("sizes")["sizes"].tolist() == fit.sizes
    assert fit.to_polars("centers")["centers"].to_list() == fit.centers
