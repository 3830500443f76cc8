"""From a table to the matrix that an algorithm sees."""

import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearkin.preprocessing.fields import FitSettings, PreparationFields
from nearkin.preprocessing.learning import prepare
from nearkin.tables.table import Table
from tests.preprocessing.helpers import fit, gappy, predict, split


def test_a_fold_is_prepared_from_its_training_rows_alone():
    matrix, train, test = gappy(30), np.arange(20), np.arange(20, 30)
    fields = PreparationFields(scale="standard", missing="median")
    seen, unseen = prepare(Table.of_array(matrix.copy()), FitSettings(fields), {}).fold(train, test)
    pipeline = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    np.testing.assert_allclose(seen, pipeline.fit_transform(matrix[train]), atol=1e-12)
    np.testing.assert_allclose(unseen, pipeline.transform(matrix[test]), atol=1e-12)


def test_plain_numbers_are_not_copied_and_never_changed():
    matrix = np.arange(12.0).reshape(6, 2)
    table = Table.of_array(matrix, ["a", "b"])
    prepared = prepare(table, FitSettings(PreparationFields()), {})
    assert prepared.rows is matrix
    assert prepared.preparation.apply(table, {}).rows is matrix
    scaled = prepare(table, FitSettings(PreparationFields(scale="minmax")), {})
    assert [scaled.preparation.apply(table, {}).rows.max() for _ in range(2)] == [1, 1]
    assert matrix.max() == 11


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
    assert reply["features"] == ["zone_id=1", "zone_id=2", "paid", "ok"]
    assert list(reply["ignored"]) == ["CustomerID", "index", "town", "void", "y", "z"]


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


def test_a_bad_row_is_named_as_the_caller_counts(client):
    form = {"metric": "cosine", "missing": "drop", "n_neighbors": 1}
    reply = client.post("/knn/fit", files={"data": ("t", "a,b\n1,\n1,2\n0,0\n")}, data=form)
    assert reply.json()["detail"].startswith("Row 2 (line 4) is all zeros")


def test_a_category_may_be_called_none(client):
    files = {"data": ("t", "size,pet\n0,none\n0,cat\n"), "query": ("q", "size,pet\n0,none\n")}
    form = {"features": "size,pet", "target": '["a", "b"]', "n_neighbors": 1}
    assert client.post("/knn/predict", files=files, data=form).json()["predictions"] == ["a"]
