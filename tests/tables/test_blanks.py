"""Values that the caller declares to be blanks."""

import numpy as np
import pandas as pd
import pytest

from nearkin.readers.json_forms import table_of_json
from nearkin.tables.blanks import with_blanks
from tests.readers.files import npy, saved, upload

FRAME = pd.DataFrame({"temp": [5.5, -999.0, 7], "depth": [-999, 2, 3], "kind": ["?", "x", "-999"]})
FILES = {
    "a.csv": FRAME.to_csv(index=False),
    "a.json": FRAME.to_json(),
    "a.parquet": FRAME.to_parquet(),
    "a.npy": npy(FRAME.to_records(index=False, column_dtypes={"kind": "U4"})),
    "a.xlsx": saved(lambda file: FRAME.to_excel(file, index=False)),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("na_values", "blanks"),
    [
        ("-999", {"temp": 1, "depth": 1, "kind": 1}),
        ('[-999.0, "?"]', {"temp": 1, "depth": 1, "kind": 2}),
        ('{"Temp": -999, "kind": ["?"]}', {"temp": 1, "kind": 1}),
        ('{"depth": [2], "*": [-999]}', {"temp": 1, "depth": 2, "kind": 1}),
        ("[]", {}),
    ],
)
def test_declared_blanks_in_every_format(client, name, na_values, blanks):
    assert upload(client, name, FILES[name], na_values=na_values).json()["blanks"] == blanks


def test_a_float32_file_matches_the_number_as_it_was_typed(client):
    content = npy(np.array([[-99.9], [1]], np.float32))
    assert upload(client, "a.npy", content, na_values="-99.9").json()["blanks"] == {"x0": 1}


def test_other_columns_keep_the_usual_blanks(client):
    text = "country,size\nNA,1\nDE,NA\nFR,3\nDE,4\n"
    assert upload(client, "a.csv", text, na_values='{"country": []}').json()["blanks"] == {
        "size": 1
    }


@pytest.mark.parametrize(
    ("na_values", "said"), [('{"tmp": [1]}', '"tmp"'), ('{"temp": 1', "JSON"), ("[[1]]", "string")]
)
def test_a_wrong_declaration_is_refused(client, na_values, said):
    reply = upload(client, "a.csv", FILES["a.csv"], na_values=na_values)
    assert reply.status_code == 422
    assert said in reply.json()["detail"]


def test_a_form_whose_other_fields_are_empty_gives_curls_result(client):
    document = client.get("/openapi.json").json()
    form = document["paths"]["/knn/fit"]["post"]["requestBody"]["content"]["multipart/form-data"]
    name = form["schema"]["$ref"].rpartition("/")[2]
    fields = document["components"]["schemas"][name]["properties"]
    files = {"data": ("a.csv", "size,sex\n39.1,m\nNA,f\n40.2,NA\n41,f\n")}
    sent = {"target": "sex", "missing": "drop", "n_neighbors": 1}
    untouched = dict.fromkeys(fields.keys() - {"data"}, "")
    expected = client.post("/knn/fit", files=files, data=sent).json()["model_id"]
    assert (
        client.post("/knn/fit", files=files, data=untouched | sent).json()["model_id"] == expected
    )
    refusal = client.post("/knn/fit", files=files, data=sent | {"na_values": "[]"})
    assert 'row 1 (line 3) is "NA"' in refusal.json()["detail"]


def test_a_table_that_is_already_read_is_blanked_once():
    table = table_of_json({"a": [1.5, "n.d.", 3], "v": [[0, 1], [2, 0], [4, 5]], "b": [0, 1, 2]})
    na_values = {"a": ("N.D.",), "v": ("0",), "elsewhere": ("1",)}
    blanked = with_blanks(table, na_values)
    expected = [[1.5, np.nan, 1, 0], [np.nan, 2, np.nan, 1], [3, 4, 5, 2]]
    np.testing.assert_array_equal(blanked.numbers, expected)
    assert blanked.na_values == na_values
    assert with_blanks(blanked, na_values).digest == blanked.digest != table.digest
    assert table.complete
