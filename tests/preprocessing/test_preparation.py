"""From a table to the matrix that an algorithm sees."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from nearkin.preprocessing.fields import PreparationFields
from nearkin.preprocessing.preparation import prepare
from nearkin.tables.statistics import Statistics
from nearkin.tables.table import Table

SCALERS = {"minmax": MinMaxScaler, "standard": StandardScaler}


def split(**columns):
    return {"columns": list(columns), "data": list(zip(*columns.values(), strict=True))}


def with_nulls(matrix):
    return np.where(np.isnan(matrix), None, matrix).tolist()


def fit(client, data, **fields):
    return client.post("/knn/fit", json={"data": data, "n_neighbors": 1, **fields}).json()


def predict(client, data, query, **fields):
    body = {"data": data, "query": query, "n_neighbors": 1, "return_neighbors": True, **fields}
    return client.post("/knn/predict", json=body).json()


def gappy(rows):
    random = np.random.default_rng(rows)
    matrix = random.lognormal(size=(rows, 3)) * [1, 100, 0.01]
    matrix[random.random(matrix.shape) < 0.2] = np.nan
    return matrix


@pytest.mark.parametrize("scale", SCALERS)
@pytest.mark.parametrize("missing", ["mean", "median"])
def test_filling_and_scaling_equal_a_scikit_learn_pipeline(client, scale, missing):
    train, query = gappy(30), gappy(6)
    pipeline = make_pipeline(SimpleImputer(strategy=missing), SCALERS[scale]()).fit(train)
    expected = np.sort(cdist(pipeline.transform(query), pipeline.transform(train)))
    fields = {"scale": scale, "missing": missing, "n_neighbors": 30}
    reply = predict(client, with_nulls(train), with_nulls(query), **fields)
    np.testing.assert_allclose(reply["neighbors"]["distances"], expected, atol=1e-12)


def test_a_fold_is_prepared_from_its_training_rows_alone():
    matrix, train, test = gappy(30), np.arange(20), np.arange(20, 30)
    fields = PreparationFields(scale="standard", missing="median")
    seen, unseen = prepare(Table.of_array(matrix.copy()), fields, metric=None).fold(train, test)
    pipeline = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    np.testing.assert_allclose(seen, pipeline.fit_transform(matrix[train]), atol=1e-12)
    np.testing.assert_allclose(unseen, pipeline.transform(matrix[test]), atol=1e-12)


def test_plain_numbers_are_not_copied_and_never_changed():
    matrix = np.arange(12.0).reshape(6, 2)
    table = Table.of_array(matrix, ["a", "b"])
    prepared = prepare(table, PreparationFields(), metric=None)
    assert prepared.rows is matrix
    assert prepared.preparation.apply(table).rows is matrix
    scaled = prepare(table, PreparationFields(scale="minmax"), metric=None)
    assert [scaled.preparation.apply(table).rows.max() for _ in range(2)] == [1, 1]
    assert matrix.max() == 11


@settings(
    max_examples=30,
)
@given(cuts=st.sets(st.integers(1, 39), max_size=5), offset=st.sampled_from([0, 1.7e9]))
def test_the_statistics_of_parts_merge_into_those_of_the_whole(cuts, offset):
    matrix = gappy(40) + offset
    merged = Statistics.merge([Statistics.of(part) for part in np.split(matrix, sorted(cuts))])
    np.testing.assert_array_equal(merged.low, np.nanmin(matrix, axis=0))
    np.testing.assert_allclose(merged.mean, np.nanmean(matrix, axis=0), rtol=1e-14)
    np.testing.assert_allclose(
        merged.deviation, np.nanstd(matrix, axis=0), rtol=1e-4 if offset else 1e-12
    )


def test_a_constant_column_adds_nothing_to_any_distance(client):
    reply = predict(client, [[0, 0.1], [2, 0.1], [0, 0.1], [2, 0.1]], [[0, 7]], scale="standard")
    assert reply["neighbors"]["distances"] == [[0]]


@pytest.mark.parametrize(
    ("data", "fields", "scale"),
    [
        (split(mm=[1, 2, 3], g=[100, 300, 900]), {}, "standard"),
        (split(mm=[1, 2, 3], g=[10, 20, 29]), {}, "none"),
        ([[1, 100], [2, 300], [3, 900]], {}, "none"),
        (split(vector=[[1, 100], [2, 300], [3, 900]]), {}, "none"),
        (split(mm=[1, 2, 3], g=[100, 300, 900]), {"metric": "cosine"}, "none"),
        (split(mm=[1, 2, 3], g=[100, 300, 900]), {"eps": 5}, "none"),
    ],
)
def test_auto_scales_only_named_columns_of_uneven_spread(client, data, fields, scale):
    route = "/dbscan/fit" if "eps" in fields else "/knn/fit"
    count = {"min_samples" if "eps" in fields else "n_neighbors": 2}
    reply = client.post(route, json={"data": data, **count, **fields}).json()
    assert reply["params"]["scale"] == scale
    assert any("standardised" in note for note in reply["notes"]) == (scale == "standard")


def test_which_columns_count_by_default(client):
    columns = {"CustomerID": [7, 8, 9], "index": [0, 1, 2], "zone_id": [1, 1, 2], "paid": [1, 2, 3]}
    others = {
        "town": list("abc"),
        "ok": [True] * 3,
        "void": [None] * 3,
        "y": [0, 1, 0],
        "z": [1] * 3,
    }
    reply = fit(client, split(**columns, **others), target="y", exclude=["Z"])
    assert reply["features"] == ["zone_id", "paid"]
    assert list(reply["ignored"]) == ["CustomerID", "index", "town", "ok", "void", "y", "z"]


def test_text_in_features_is_one_hot_encoded(client):
    data = split(size=[0, 0], colour=["red", "blue"], ripe=[True, False])
    fields = {"features": ["size", "colour", "ripe"], "scale": "none"}
    assert fit(client, data, **fields)["features"] == ["size", "colour=blue", "colour=red", "ripe"]
    query = split(size=[0, 0], colour=["blue", "green"], ripe=[False, True])
    reply = predict(client, data, query, **fields)
    assert reply["neighbors"] == {"indices": [[1], [0]], "distances": [[0], [1]]}
    assert '"green"' in " ".join(reply["notes"])


@pytest.mark.parametrize(
    "query", [[{"h": 8, "w": 2}], [{" H ": 8, "more": "x", "W": 2}], [[2, 8]], [[2, 8, None]]]
)
def test_a_query_is_matched_by_name_or_else_by_position(client, query):
    data = split(w=[1, 9], h=[9, 1], shape=["tall", "wide"])
    for _ in range(2):  # the second time by the remembered layout
        assert predict(client, data, query, target="shape")["predictions"] == ["tall"]


@pytest.mark.parametrize(
    ("query", "code"),
    [([{"w": 2}], "unknown_column"), ([[1]], "wrong_width"), ([[1, "x"]], "not_a_number")],
)
def test_a_query_that_does_not_match(client, query, code):
    assert predict(client, split(w=[1, 9], h=[9, 1]), query)["code"] == code


def test_coordinates_are_picked_by_name_and_need_a_metric(client):
    data = split(Longitude=[179.5, 0], height=[5, 6], lat=[0, 50])
    reply = predict(client, data, [{"lat": 0, "longitude": -179.5}], metric="haversine")
    assert reply["neighbors"]["distances"] == [[pytest.approx(111_195.08, abs=0.01)]]
    assert fit(client, data, exclude=["height"])["code"] == "metric_needed"
    assert "haversine" in fit(client, data, metric="haversine", scale="minmax")["detail"]


def test_blanks_are_named_or_dropped_with_the_rows_still_aligned(client):
    body = {"data": [[0], [None], [1], [9]], "n_clusters": 2, "ids": list("abcd")}
    refusal = client.post("/kmeans/fit", json=body).json()
    assert all(word in refusal["detail"] for word in ("row 1", "drop", "mean", "median"))
    reply = client.post("/kmeans/fit", json={**body, "missing": "drop"}).json()
    assert (reply["labels"], reply["ids"]) == ([0, None, 0, 1], list("abcd"))


def test_missing_can_be_sent_at_predict(client):
    model = fit(client, [[0], [1], [5], [14]], target=list("abcd"))["model_id"]
    for missing, expected in (("drop", None), ("mean", "c"), ("median", "b")):
        body = {"query": [[None], [14]], "missing": missing}
        reply = client.post(f"/models/{model}/predict", json=body).json()
        assert reply["predictions"] == [expected, "d"]


def test_many_blanks_make_a_short_refusal(client):
    reply = client.post("/knn/fit", json={"data": [[None, None]] * 2000})
    assert reply.status_code == 422
    assert len(reply.content) < 8000


def test_a_bad_row_is_named_as_the_caller_counts(client):
    form = {"metric": "cosine", "missing": "drop", "n_neighbors": 1}
    reply = client.post("/knn/fit", files={"data": ("t", "a,b\n1,\n1,2\n0,0\n")}, data=form)
    assert reply.json()["detail"].startswith("Row 2 (line 4) is all zeros")


@pytest.mark.parametrize(
    "target", [["1", "2"], ["none", "-"], ["NA", "1"], [1, 2], [True, False], [2**60 + 1, 2**60]]
)
def test_classes_keep_their_type(client, target):
    predictions = predict(client, [[0], [9]], [[0], [9]], target=target)["predictions"]
    assert list(map(repr, predictions)) == list(map(repr, target))


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"target": [1, "1", "x"]}, "only text, only numbers or only booleans"),
        ({"target": [True, 1, 2]}, "only text, only numbers or only booleans"),
        ({"target": ["1.5", "2.5", "x"]}, 'Row 2 has "x"'),
        ({"target": ["a", None, "b"], "missing": "mean"}, '"target" in row 1'),
        ({"target": ["a", "b", "c"], "task": "regression"}, "a number is needed"),
        ({"target": [1, 2]}, "2 values"),
        ({"target": "y"}, 'the columns are "x0"'),
        ({"sample_weight": [1, -1, 1]}, "Row 1"),
        ({"sample_weight": [0, 0, 0]}, "no row counts"),
        ({"target": "x0", "features": ["x0"]}, "cannot be in `features`"),
    ],
)
def test_an_unusable_role_is_refused(client, fields, said):
    assert said in fit(client, [[0], [1], [2]], **fields)["detail"]


def test_many_whole_numbers_need_a_task(client):
    data, target = [[row] for row in range(21)], list(range(21))
    assert fit(client, data, target=target)["code"] == "task_needed"
    assert fit(client, data, target=target, task="classification")["classes"] == target
    assert fit(client, data, target=[0.5, *target[1:]])["params"]["task"] == "regression"


def test_classes_that_look_alike_get_a_note(client):
    assert '"gold", "Gold"' in fit(client, [[0], [1]], target=["gold", "Gold"])["notes"][0]


def test_a_category_may_be_called_none(client):
    files = {"data": ("t", "size,pet\n0,none\n0,cat\n"), "query": ("q", "size,pet\n0,none\n")}
    form = {"features": "size,pet", "target": '["a", "b"]', "n_neighbors": 1}
    assert client.post("/knn/predict", files=files, data=form).json()["predictions"] == ["a"]
