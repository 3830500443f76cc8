import numpy as np
import pytest

from tests.helpers import ok, post, problem, refusal

SHOPS = [
    {"shop": "007", "sales": 1, "town": "Ely"},
    {"shop": "008", "sales": None, "town": "Rye"},
    {"shop": "009", "sales": 2, "town": "Ely"},
    {"shop": "010", "sales": 9, "town": "Wem"},
]
SEGMENTS = {"data": SHOPS, "ids": "shop", "missing": "drop", "n_clusters": 2}
LINE = {"data": [[0], [1], [9]], "target": ["a", "a", "b"], "n_neighbors": 1}
AS_CSV = {"Accept": "text/csv"}


def test_a_default_that_is_spelt_out_is_the_same_fit(client):
    first = post(client, "/kmeans/fit", **SEGMENTS)
    again = post(client, "/kmeans/fit", **SEGMENTS, metric="euclidean", return_labels=False)
    assert (again["model_id"], again["cached"]) == (first["model_id"], True)
    assert first.keys() - again.keys() == {"labels", "ids"}


@pytest.mark.parametrize(
    "change",
    [
        {"random_state": 1},
        {"scale": "minmax"},
        {"missing": "mean"},
        {"ids": list("abcd"), "exclude": ["shop"]},
        {"sample_weight": [1, 1, 2, 1]},
    ],
)
def test_any_other_input_is_another_model(client, change):
    ids = {post(client, "/kmeans/fit", **SEGMENTS | sent)["model_id"] for sent in ({}, change)}
    assert len(ids) == 2


def test_coordinates_need_a_metric_even_if_a_euclidean_fit_is_stored(client):
    sent = {"data": [{"lat": 1, "lon": 2}, {"lat": 3, "lon": 4}], "n_clusters": 1}
    post(client, "/kmeans/fit", **sent, metric="euclidean")
    assert "haversine" in refusal(client, "/kmeans/fit", **sent)


def test_a_stated_distance_keeps_the_columns_unscaled(client):
    assert post(client, "/kmeans/fit", data="wine", n_clusters=3)["params"]["scale"] == "standard"
    assert post(client, "/dbscan/fit", data="wine", eps=40)["params"]["scale"] == "none"


def test_starting_centres_and_history_are_in_the_callers_units(client):
    rows, start = [[100], [110], [500], [520], [540]], [[90.0], [600.0]]
    reply = post(client, "/kmeans/fit", data=rows, init=start, scale="minmax", return_history=True)
    assert (reply["params"]["init"], reply["labels"]) == (start, [0, 0, 1, 1, 1])
    np.testing.assert_allclose(reply["history"][0], start)
    np.testing.assert_allclose(reply["centers"], [[105], [520]])


def test_a_fit_as_csv(client):
    sent = SEGMENTS | {"keep": ["town"], "return_distances": True, "return_labels": False}
    reply = client.post("/kmeans/fit", json=sent, headers=AS_CSV)
    assert reply.text.splitlines() == [
        "shop,town,label,distance",
        "007,Ely,0,0.5",
        "008,Rye,,",
        "009,Ely,0,0.5",
        "010,Wem,1,0",
    ]
    assert "Left out 1 row" in reply.headers["Nearkin-Notes"]
    assert "CSV" in post(client, "/kmeans/fit", **sent)["notes"][-1]


@pytest.mark.parametrize(("offset", "limit"), [(0, 9), (0, 2), (1, 2), (2, 0), (3, 1), (9, 1)])
def test_labels_by_the_page(client, offset, limit):
    model = post(client, "/kmeans/fit", **SEGMENTS)
    path = f"/models/{model['model_id']}/labels?offset={offset}&limit={limit}"
    page, part = ok(client.get(path)), slice(offset, offset + limit)
    assert (page["labels"], page["ids"]) == (model["labels"][part], model["ids"][part])
    assert page["total"] == 4
    assert len(client.get(path, headers=AS_CSV).text.splitlines()) == 1 + len(page["labels"])


def test_knn_has_no_labels(client):
    assert problem(client.get("/models/example-knn/labels"), 422)["code"] == "no_labels"


def test_listing_and_deleting(serve):
    client = serve()
    ids = sorted(post(client, "/knn/fit", **LINE, random_state=n)["model_id"] for n in range(3))
    post(client, "/knn/fit", **LINE, random_state=9, store=False)
    first = ok(client.get("/models?page_size=2"))
    last = ok(client.get("/models", params={"page_token": first["next_page_token"]}))
    assert [model["model_id"] for model in first["models"] + last["models"]] == ids
    assert last["next_page_token"] is None
    assert client.delete(f"/models/{ids[0]}").status_code == 204
    problem(client.get(f"/models/{ids[0]}"), 404)
    problem(client.delete(f"/models/{ids[0]}"), 404)


def test_an_alias_outranks_an_example(serve):
    client = serve()
    model_id = post(client, "/knn/fit", **LINE)["model_id"]
    ok(client.put("/aliases/example-kmeans", json={"model_id": model_id}))
    assert ok(client.get("/models/example-kmeans"))["model_id"] == model_id
    problem(client.delete("/models/example-kmeans"), 409)


def test_the_same_fit_mends_a_damaged_model(serve, tmp_path):
    model_id = post(serve(), "/knn/fit", **LINE)["model_id"]
    next(tmp_path.glob(f"store/models/{model_id}*")).write_bytes(b"rubbish")
    client = serve()
    problem(client.get(f"/models/{model_id}"), 409)
    assert not post(client, "/knn/fit", **LINE)["cached"]
    assert post(serve(), "/knn/predict", model_id=model_id, query=[[8]])["predictions"] == ["b"]


def test_a_full_store_stops_only_what_must_be_kept(serve):
    client = serve(max_store=100)
    refusal(client, "/knn/fit", 507, **LINE)
    assert post(client, "/knn/fit", **LINE, store=False)["model_id"] is None
    reply = post(client, "/knn/predict", **LINE, query=[[8]])
    assert (reply["model_id"], reply["predictions"]) == (None, ["b"])
    assert "store is full" in reply["notes"][0]


def test_a_knn_update_equals_one_fit_of_all_the_rows(client):
    more = [{"shop": "011", "sales": 5, "town": "Ayr"}, {"shop": "012", "sales": 7, "town": "Ely"}]
    sent = {"ids": "shop", "target": "town", "missing": "drop", "n_neighbors": 2}
    old = post(client, "/knn/fit", data=SHOPS, **sent)
    new = post(client, f"/models/{old['model_id']}/update", data=more)
    whole = post(client, "/knn/fit", data=SHOPS + more, **sent)
    assert (new["n_samples"], new["classes"]) == (5, ["Ayr", "Ely", "Wem"])
    asked = {"query": [[0], [5], [8]], "return_neighbors": True, "return_probabilities": True}
    found, expected = (
        post(client, "/knn/predict", model_id=model["model_id"], **asked) | {"model_id": None}
        for model in (new, whole)
    )
    assert found == expected


def test_rows_without_ids_join_rows_with_them(client):
    old = post(client, "/knn/fit", data=[[0]], n_neighbors=1)
    new = post(client, f"/models/{old['model_id']}/update", data=[[5]], ids=["five"])
    found = post(client, "/knn/predict", model_id=new["model_id"], query=[[4]], n_neighbors=2)
    assert found["neighbors"]["ids"] == [["five", None]]


@pytest.mark.parametrize(
    ("model", "fields", "cause"),
    [
        ("dbscan", {}, "only these can: knn"),
        ("knn", {}, "need `target`"),
        ("knn", {"target": [1]}, "same type"),
        ("knn", {"target": ["x"], "return_distances": True}, "takes no `return_distances`"),
        ("minibatch-kmeans", {"target": ["x"]}, "takes no `target`"),
        ("minibatch-kmeans", {"data": [[None, 1, 2, 3]], "missing": "drop"}, "none is left"),
    ],
)
def test_updates_that_are_refused(client, model, fields, cause):
    sent = {"data": [[1, 2, 3, 4]]} | fields
    assert cause in refusal(client, f"/models/example-{model}/update", **sent)


def send_csv(client, path, text, **fields):
    return client.post(path, data=fields, files={"data": ("rows.csv", text)})


@pytest.mark.parametrize(("name", "other"), [("2", "3b"), ("10", "01"), ("250.10", "V01")])
def test_a_file_that_lacks_the_classes_with_letters_still_has_the_models(client, name, other):
    fields = {"target": "y", "task": "classification", "n_neighbors": 1}
    model_id = ok(send_csv(client, "/knn/fit", f"v,y\n1,{name}\n9,{other}\n", **fields))["model_id"]
    scored = ok(send_csv(client, "/evaluate", f"v,y\n2,{name}\n", model_id=model_id))
    assert (scored["scores"]["accuracy"], scored["classes"]) == (1, sorted([name, other]))
    grown = ok(send_csv(client, f"/models/{model_id}/update", f"v,y\n2,{name}\n20,1\n"))
    assert grown["classes"] == sorted([name, other, "1"])
    found = post(client, f"/models/{grown['model_id']}/predict", query=[[2], [9], [20]])
    assert found["predictions"] == [name, other, "1"]
    pairs = f"p,y\n{name},{name}\n{name},{other}\n"
    scored = send_csv(client, "/evaluate", pairs, predictions="p", target="y", task=fields["task"])
    assert ok(scored)["scores"]["accuracy"] == 0.5


def test_a_kept_column_does_not_pass_for_the_result(client):
    body = {"data": [{"label": "cat", "v": 1}], "keep": ["label"]}
    assert (
        client.post("/kmeans/fit", json=body, headers=AS_CSV).text == "input_label,label\ncat,0\n"
    )


@pytest.mark.parametrize(
    "path", ["/models", "/datasets", "/models/example-kmeans/labels", "/models/example-kmeans/plot"]
)
def test_an_unknown_field_in_a_query_string_is_refused(client, path):
    assert problem(client.get(path, params={"size": 1}), 422)["errors"][0]["loc"] == ["size"]


def test_a_blank_is_named_by_its_column_and_counted_once(client):
    rows = [{"v": 1, "town": "Ely"}, {"v": 2, "town": None}, {"v": 3, "town": "Rye"}]
    assert '"town" in row 1' in refusal(
        client, "/knn/fit", data=rows, target="town", missing="error"
    )
    scored = refusal(
        client, "/evaluate", data=rows, predictions=["a"] * 3, target="town", missing="error"
    )
    assert '"town" in row 1' in scored
    filled = post(client, "/kmeans/fit", data=rows, features=["v", "town"], missing="mean")
    assert filled["notes"][0].startswith("Filled in 1 blank value ")
