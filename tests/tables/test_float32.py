"""A float32 table takes half the space, and gives the very answers of its values in float64."""

import gzip

import numpy as np
import pyarrow as pa
import pytest

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.store.datasets import table_of
from nearkin.tables.table import Table
from tests.conftest import live_server
from tests.helpers import ok, post, problem
from tests.readers.files import npy, parquet, upload


def rows_of(count, width, seed=0):
    """Three groups far from the origin, where any arithmetic in float32 would show."""
    random = np.random.default_rng(seed)
    rows = random.normal(size=(count, width)) + 4 * (np.arange(count) % 3)[:, None]
    return (rows * np.linspace(1, 2, width) + 60).astype(np.float32)


def stored(client, rows):
    return ok(upload(client, "rows.npy", npy(rows)))["dataset_id"]


@pytest.fixture(scope="module")
def alike(tmp_path_factory):
    """Checks that `ask(client, keep)` gets the same, whichever type `keep` stores rows in."""
    with (
        live_server(store=tmp_path_factory.mktemp("single")) as single,
        live_server(store=tmp_path_factory.mktemp("double")) as double,
    ):

        def check(ask):
            first = ask(single, lambda rows: stored(single, rows))
            assert first == ask(double, lambda rows: stored(double, rows.astype(float)))

        yield check


@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.parametrize("scale", ["none", "standard"])
def test_every_algorithm_gives_the_same_model(alike, name, scale):
    def ask(client, keep):
        fit = post(client, f"/{name}/fit", data=keep(rows_of(240, 4)), scale=scale)
        return fit, post(client, f"/models/{fit['model_id']}/predict", query=keep(rows_of(9, 4, 1)))

    alike(ask)


@pytest.mark.parametrize(
    "metric",
    ["euclidean", "manhattan", "mahalanobis", "cosine", "correlation", "hamming", "haversine"],
)
@pytest.mark.parametrize("shape", [(1500, 2), (4200, 100)])
def test_neighbours_are_the_same(alike, metric, shape):
    width = 2 if metric == "haversine" else shape[1]
    rows = rows_of(shape[0], width)
    rows[::2] = rows[:20].repeat(shape[0] // 40 + 1, axis=0)[: len(rows[::2])]  # many copies
    fields = {"metric": metric, "n_neighbors": 4}
    alike(
        lambda client, keep: post(
            client, "/knn/predict", data=keep(rows), query=keep(rows_of(20, width, 1)), **fields
        )
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"n_neighbors": "auto"},
        {"feature_weights": "auto"},
        {"n_neighbors": 3, "quantiles": [0.1, 0.9]},
        {"n_neighbors": 3, "where": {"x1": {"lt": 60}}},
        {"n_neighbors": 3, "scale": "robust"},
    ],
)
def test_a_vote_is_the_same(alike, fields):
    def ask(client, keep):
        tables = {"data": keep(rows_of(400, 5)), "query": keep(rows_of(9, 5, 1))}
        return post(client, "/knn/predict", **tables, target="x4", return_neighbors=True, **fields)

    alike(ask)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"metric": "cosine"},
        {"init": "k-means||", "refine": False},
        {"init": "random", "refine": False, "tol": 0},
        {"init": "canopy"},
        {"max_size": 260},
        {"sample_weight": [0, 1, 2] * 600},
        {"return_profile": True, "return_history": True},
    ],
)
@pytest.mark.parametrize("width", [3, 400])
def test_k_means_is_the_same_and_so_is_its_refit(alike, fields, width):
    def ask(client, keep):
        fit = post(client, "/kmeans/fit", data=keep(rows_of(1800, width)), n_clusters=7, **fields)
        later = keep(rows_of(300, width, 1))
        return fit, post(client, "/kmeans/fit", data=later, previous=fit["model_id"], n_clusters=8)

    alike(ask)


@pytest.mark.parametrize("missing", ["mean", "median", "drop"])
@pytest.mark.parametrize("name", ["kmeans", "outliers"])
def test_blanks_are_filled_in_alike(alike, missing, name):
    rows = rows_of(200, 3)
    rows[::7, 1] = np.nan
    rows.view(np.uint32)[3, 0] = 0xFFC00123  # another of the bit patterns of NaN
    alike(lambda client, keep: post(client, f"/{name}/fit", data=keep(rows), missing=missing))


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/kmeans/tune", {}),
        ("/knn/tune", {"target": "x3"}),
        ("/evaluate", {"labels": [0, 1, 2] * 50}),
        ("/auto/fit", {}),
    ],
)
def test_other_routes_answer_alike(alike, path, fields):
    alike(lambda client, keep: post(client, path, data=keep(rows_of(150, 4)), **fields))


def test_updates_and_pictures_are_the_same(alike):
    def ask(client, keep):
        model = post(client, "/knn/fit", data=keep(rows_of(900, 20)))["model_id"]
        exact, inexact = rows_of(9, 20, 2).tolist(), (rows_of(500, 20, 3) / np.float64(3)).tolist()
        replies = []
        for batch in (keep(rows_of(90, 20, 1)), exact, inexact):
            model = post(client, f"/models/{model}/update", data=batch)["model_id"]
            replies.append(post(client, f"/models/{model}/predict", query=inexact[:3] + exact))
        return replies, client.get(f"/models/{model}/plot").content

    alike(ask)


def test_the_id_is_the_one_that_0_1_1_gave(client):
    assert (
        stored(client, np.arange(6, dtype=np.float32).reshape(3, 2) / 10)
        == "d_3eb499ae96f6031dc731993167f99911"
    )


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*.safetensors"))


def vectors(rows, **others):
    lists = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
    return parquet(pa.table({**others, "embedding": lists}))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("rows.npy", npy),
        ("rows.npy", lambda rows: npy(np.asfortranarray(rows).astype(">f4"))),
        ("rows.npy", lambda rows: npy(rows.astype(np.uint8))),
        ("rows.parquet", lambda rows: vectors(rows, id=np.arange(len(rows)))),
        ("rows.parquet", lambda rows: vectors(rows, id=np.arange(len(rows)) * 1001 + 2**40)),
    ],
)
def test_a_model_stays_in_float32_through_updates(serve, tmp_path, name, write):
    client, rows = serve(store=tmp_path), rows_of(2000, 256)

    def send(path, rows):
        return ok(client.post(path, files={"data": (name, write(rows))}))["model_id"]

    model = send("/knn/fit", rows)
    assert bytes_in(tmp_path) < 1.1 * rows.nbytes
    model = send(f"/models/{model}/update", rows[:1000] + 1)  # so many that all are merged
    assert bytes_in(tmp_path) < 1.1 * 2.5 * rows.nbytes


def test_new_rows_in_json_do_not_widen_a_model_if_they_fit(serve, tmp_path):
    client, rows = serve(store=tmp_path), rows_of(400, 256)
    model = ok(client.post("/knn/fit", files={"data": ("rows.npy", npy(rows))}))["model_id"]
    post(client, f"/models/{model}/update", data=(rows + 1).tolist())
    assert bytes_in(tmp_path) < 1.1 * 3 * rows.nbytes


@pytest.mark.parametrize(("other", "kind"), [(2**24, np.float32), (2**24 + 1, float), (0.1, float)])
def test_a_dataset_is_float32_if_that_loses_nothing(serve, tmp_path, other, kind):
    rows = rows_of(50, 8)
    file = vectors(rows, other=[other] * 50, word=["a", "b"] * 25)
    client = serve(store=tmp_path)
    part = ok(upload(client, "rows.parquet", file, na_values="-1"))["dataset_id"]
    whole = post(client, "/datasets", parts=[part, part])["dataset_id"]
    table = table_of(serve(store=tmp_path).app.state.store, whole)
    assert table.numbers.dtype == kind
    assert (table.numbers[50:] == np.column_stack([[other] * 50, rows.astype(float)])).all()


def test_a_table_needs_memory_for_float32_only(serve):
    client, rows = serve(max_memory="48MiB"), np.ones((2**17, 64), np.float32)
    stored(client, rows)
    assert (
        problem(upload(client, "rows.npy", npy(rows.astype(float))), 413)["code"] == "memory_limit"
    )


def test_a_long_array_is_read_whole_in_each_way(client):
    rows = np.arange(5 * 2**20 + 5, dtype=np.float32).reshape(-1, 5)
    expected, file = "d_" + Table.of_array(rows.astype(float)).digest, npy(rows)
    bare = client.post("/datasets", content=file, headers={"Content-Type": "application/x-npy"})
    packed = upload(client, "rows.npy.gz", gzip.compress(file, 0))
    assert ok(bare)["dataset_id"] == ok(packed)["dataset_id"] == stored(client, rows) == expected
