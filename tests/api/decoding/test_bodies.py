"""The three encodings of a request."""

import gc
import io
import json
import mmap
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin.api.decoding import bodies, json_body
from nearkin.readers import json_numbers, upload
from tests.helpers import eventually, ok, problem

JSON = {"Content-Type": "application/json"}
CSV = "w,h,shape\n1,9,tall\n9,1,wide\n2,8,tall\n"
SPLIT = {"columns": ["w", "h", "shape"], "data": [[1, 9, "tall"], [9, 1, "wide"], [2, 8, "tall"]]}
RECORDS = [dict(zip(SPLIT["columns"], row, strict=True)) for row in SPLIT["data"]]


def form(**fields):
    return {
        name: value if isinstance(value, tuple) else (None, value) for name, value in fields.items()
    }


def test_every_encoding_gives_the_same_model(client):
    fields = {"target": "shape", "n_neighbors": 1, "features": ["h", "w"]}
    replies = [
        client.post("/knn/fit", json={"data": RECORDS, **fields}),
        client.post("/knn/fit", json={"data": SPLIT, **fields}),
        client.post("/knn/fit", json=RECORDS, params=fields),
        client.post("/knn/fit", files={"data": ("t.csv", CSV)}, data=fields),
        client.post("/knn/fit", files={"data": ("t.json", json.dumps(RECORDS))}, data=fields),
        client.post("/knn/fit", content=CSV, headers={"Content-Type": "text/csv"}, params=fields),
        client.post(
            "/knn/fit",
            files=form(
                data=json.dumps(SPLIT), target="shape", n_neighbors="1", features='["h","w"]', p=""
            ),
        ),
    ]
    assert [reply.status_code for reply in replies] == [200] * len(replies)
    assert len({reply.json()["model_id"] for reply in replies}) == 1


def test_a_whole_body_file_is_the_query_of_a_prediction(client):
    fit = client.post("/knn/fit", json={"data": SPLIT, "target": "shape", "n_neighbors": 1}).json()
    reply = client.post(
        f"/models/{fit['model_id']}/predict",
        content="h;w\n1,5;8\n",
        headers={"Content-Type": "text/csv; charset=utf-8"},
    )
    assert reply.json()["predictions"] == ["wide"]


def saved_array(values):
    np.save(file := io.BytesIO(), np.array(values))
    return file.getvalue()


@pytest.mark.parametrize(
    "target",
    [
        ("y.txt", "a\nb\nc\n"),
        ("y.txt", "class\na\nb\nc\n"),
        ("y.csv", ",class\n0,a\n1,b\n2,c\n"),
        ("y.npy", saved_array(["a", "b", "c"])),
        '["a", "b", "c"]',
    ],
)
def test_a_target_can_be_a_file(client, target):
    data = ("x.npy", saved_array([[0], [5], [9]]))
    fields = form(data=data, target=target, query="[[1], [8]]", n_neighbors="1")
    assert client.post("/knn/predict", files=fields).json()["predictions"] == ["a", "c"]


def test_an_array_of_booleans_gives_boolean_classes(client):
    fields = form(data="[[0], [9]]", target=("y.npy", saved_array([True, False])), n_neighbors="1")
    assert repr(client.post("/knn/fit", files=fields).json()["classes"]) == "[False, True]"


def test_a_repeated_field_is_a_list(client):
    fields = {"target": [3, 4], "query": "[[8]]", "n_neighbors": 1}
    reply = client.post("/knn/predict", files=form(data="[[0], [9]]"), data=fields)
    assert reply.json()["predictions"] == [4]


def test_curls_default_type_is_told_the_header_to_add(client):
    reply = client.post("/kmeans/fit", data={"data": "iris"})
    assert reply.status_code == 415
    assert "-H 'Content-Type: application/json'" in reply.json()["detail"]


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        ('{"data": [[1, 2], [3]]}', 422, "Row 1"),
        ('{"data": [[1, [2]], [3, [4]]]}', 422, "Row 0 is nested"),
        ('{"data": [1, 2]}', 422, "[[1], [2]]"),
        ('{"data": []}', 422, "no rows"),
        ('{"data": [[]]}', 422, "no columns"),
        ('{"data": [[1], [true], [3]]}', 422, "row 1 is true"),
        ('{"data": [[1], [NaN]]}', 400, "column 17"),
        ('{"data": [[1], [1e999]]}', 400, "column 17"),
        ('{"data": [{"e": [1, 2]}, {"e": [3]}]}', 422, "row 1"),
        ('{"data": {"columns": ["a"], "data": [[1, 2]]}}', 422, "1 name"),
        ('{"data": "iris", "n_clusters": true}', 422, "`n_clusters`"),
        ('{"data": "iris", "n_cluster": 3}', 422, "perhaps you meant `n_clusters`"),
        ('{"data": "iris", "K": 3}', 422, "perhaps you meant `n_clusters`"),
        ('{"data": "iris", "seed": 3}', 422, "perhaps you meant `random_state`"),
        ('{"data": "iris", "max_time": 3}', 422, "Unknown field; the fields are"),
        ('{"data": "iris", "delimiter": ";"}', 422, "for files"),
        ('{"data": [{"a": ' + "[" * 600 + "]" * 600 + "}]}", 422, "nested too deeply"),
        ("[" * 5000 + "]" * 5000, 400, "depth"),
        ("3", 400, "JSON object"),
        ("", 400, "not valid JSON"),
        (json.dumps({"data": [{f"k{n}": 1} for n in range(500)]}), 422, "same names"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_body_names_the_place(client, body, status, said):
    reply = client.post("/kmeans/fit", content=body, headers=JSON)
    assert reply.status_code == status
    assert said in reply.json()["detail"]


def test_a_field_sent_twice_is_refused(client):
    reply = client.post("/kmeans/fit?n_clusters=2", json={"data": "iris", "n_clusters": 3})
    assert "both" in reply.json()["detail"]
    reply = client.post("/datasets", files=[("data", ("a.csv", CSV)), ("data", ("b.csv", CSV))])
    assert "twice" in reply.json()["detail"]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("simdjson", [True, False])
def test_a_large_matrix_is_read_exactly(client, monkeypatch, indent, simdjson):
    if not simdjson:
        monkeypatch.setattr(json_numbers, "Parser", None)
    matrix = np.random.default_rng(0).normal(size=(12_000, 3))
    matrix[7000, 1] = np.nan
    body = json.dumps({"data": matrix.tolist()}, indent=indent).replace("NaN", "null")
    array = client.post("/datasets", files={"data": ("a.npy", saved_array(matrix))})
    assert client.post("/datasets", content=body, headers=JSON).json() == array.json()
    assert array.json()["blanks"] == {"x1": 1}


NUMBER = st.integers(-9, 9) | st.sampled_from([0.5, 2**60 + 1])
ODDITY = st.recursive(NUMBER | st.sampled_from([None, True, "1", "]"]), st.lists, max_leaves=4)


@settings(max_examples=150)
@given(
    width=st.integers(1, 3),
    oddities=st.lists(
        st.tuples(st.integers(0, 4), ODDITY | st.lists(ODDITY, max_size=4)), max_size=2
    ),
    split=st.booleans(),
    chunk=st.sampled_from([1, 15, 1000]),
)
def test_the_fast_path_agrees_with_the_plain_one(client, width, oddities, split, chunk):
    rows = [[row] * width for row in range(5)]
    for row, oddity in oddities:
        rows[row] = oddity
    body = {"data": {"columns": list("abc"[:width]), "data": rows} if split else rows}
    plain = client.post("/datasets", json=body)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bodies, "_INLINE_BYTES", 0)
        patch.setattr(json_body, "_SMALLEST_MATRIX", 0)
        patch.setattr(json_body, "_CHUNK", chunk)
        assert client.post("/datasets", json=body).json() == plain.json()
    assert plain.status_code in (200, 422)


def test_the_docs_offer_a_file_upload(client):
    document = client.get("/openapi.json").json()
    body = document["paths"]["/knn/predict"]["post"]["requestBody"]
    fields = document["components"]["schemas"]["KnnPredictForm"]["properties"]
    assert fields["data"]["format"] == fields["query"]["format"] == "binary"
    assert {"delimiter", "sheet", "target"} <= fields.keys()
    assert "text/csv" in body["content"]


@pytest.mark.parametrize("store", ["false", "true"])
@pytest.mark.parametrize("name", [None, "a.npy", "ab.npy", "abc.npy", "abcd.npy"])
def test_a_long_array_is_mapped_only_while_a_request_that_keeps_nothing_runs(
    client, monkeypatch, request, name, store
):
    gc.disable()  # an idle server may not collect a cycle for hours
    request.addfinalizer(gc.enable)
    rows = np.random.default_rng(0).normal(size=(40_000, 8)).astype(np.float32)
    np.save(file := io.BytesIO(), rows)
    mappings, new_mapping = [], mmap.mmap

    def noted(*args, **options):
        mappings.append(weakref.ref(mapping := new_mapping(*args, **options)))
        return mapping

    monkeypatch.setattr(upload, "_CHUNK", 2**16)
    monkeypatch.setattr(upload, "mmap", SimpleNamespace(mmap=noted, ACCESS_COPY=mmap.ACCESS_COPY))
    bare = {"content": file.getvalue(), "headers": {"Content-Type": "application/x-npy"}}
    sent = {"files": {"data": (name, file.getvalue())}} if name else bare
    reply = ok(client.post("/kmeans/fit", params={"n_clusters": 1, "store": store}, **sent))
    assert np.allclose(reply["centers"], rows.mean(axis=0, dtype=float), rtol=1e-9, atol=0)
    problem(client.post("/kmeans/fit", params={"n_clusters": -1, "store": store}, **sent), 422)
    assert len(mappings) == (2 if store == "false" else 0)
    eventually(lambda: all(mapping() is None for mapping in mappings))


@pytest.mark.parametrize(("limit", "decodings"), [(2**20, 1), (2**15, 2)])
def test_a_short_body_that_changes_queue_is_decoded_once(client, monkeypatch, limit, decodings):
    decoded, validate = [], bodies.validate
    monkeypatch.setattr(bodies, "validate", lambda *args: decoded.append(1) or validate(*args))
    monkeypatch.setattr(bodies, "ALLOWANCE", limit)
    rows = np.arange(6000)
    body = {"data": rows[:, None].tolist(), "target": (rows // 3000).tolist(), "n_neighbors": 1}
    reply = ok(client.post("/knn/predict", json=body | {"query": [[10], [5000]]}))
    assert (reply["predictions"], len(decoded)) == ([0, 1], decodings)
