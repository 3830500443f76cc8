"""Each column's type, and which columns count."""

import json

import numpy as np
import pytest

from nearkin.preprocessing.column_types import Survey, infer_types
from nearkin.readers.json_forms import table_of_json
from tests.helpers import post, refusal
from tests.preprocessing.helpers import fit, noted, split

RANDOM = np.random.default_rng(0)
AMOUNTS = RANDOM.normal(size=40).round(3)
KEYS = RANDOM.choice(np.arange(10_000, 99_999), 40, replace=False)
FEW = np.resize(KEYS[:4], 40)
SHOP = split(
    order_id=KEYS,
    spend=AMOUNTS,
    town=["Ely", "Rye"] * 20,
    member=[True, False] * 20,
    since=[f"2024-01-{1 + row % 28:02}" for row in range(40)],
    remark=[f"left at door {row}" for row in range(40)],
    tier=["a", "b"] * 20,
)


def type_of(name, values):
    table = table_of_json(
        json.loads(json.dumps(split(**{name: values}, a=AMOUNTS, b=AMOUNTS), default=int))
    )
    return infer_types(Survey(table), {})[name]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        *[(name, KEYS, "id") for name in ("Customer Number", "account_no", "SK_ID_CURR")],
        ("phone", KEYS + 5_550_000, "id"),
        ("Order Number", FEW, "category"),
        ("mobile", KEYS, "number"),
        ("FLAG_WORK_PHONE", [0, 1] * 20, "number"),
        *[(name, FEW, "category") for name in ("zip", "census_block", "storeId", "postal code")],
        ("customer_id", [*KEYS[:39], KEYS[0]], "id"),
        ("where", ["02134", "10001"] * 20, "category"),
        ("Sr", range(1, 41), "id"),
        *[(name, KEYS, "number") for name in ("income", "lines_of_code", "phone_bill", "paid")],
        *[(name, FEW, "number") for name in ("education-num", "number_of_calls", "total_id")],
        ("DAYS_ID_PUBLISH", -KEYS, "number"),
        ("id", AMOUNTS, "number"),
        ("day", range(1, 41), "number"),
        ("age", range(20, 60), "number"),
        ("pickupLat", AMOUNTS, "latitude"),
        ("lng", AMOUNTS, "longitude"),
        ("long", KEYS, "number"),
        ("long", AMOUNTS, "longitude"),
        ("how_long", AMOUNTS, "number"),
        ("fuel", ["Octane 91", "Octane 95", "Octane 98", "Octane 95"] * 10, "category"),
        ("order_date", [20240131, 20231201] * 20, "date"),
        ("sold", ["20141013T000000", "20150225T093000"] * 20, "date"),
        ("Order Date", [45322, 45100.5] * 20, "date"),
        ("timestamp", KEYS + 964_900_000, "date"),
        ("date", [2000.25, 2015.5] * 20, "number"),
        ("sales_to_date", [45322, 45100.5] * 20, "number"),
        ("lap", [f"02:{row:02}:38" for row in range(40)], "text"),
        ("seen", ["31 Jan 2024", "1 Feb 2024"] * 20, "date"),
        ("ticket", [f"PC {key}" if key % 4 == 0 else str(key) for key in KEYS], "text"),
        ("children", ["0", "1", "2", "3+"] * 10, "category"),
        ("height", ["unknown"] * 10 + list(map(str, KEYS[10:])), "number"),
        ("mass", [f"{key} kg" for key in KEYS], "number"),
        ("name", [f"Ann {key}" for key in KEYS], "text"),
    ],
)
def test_the_type_follows_from_name_and_values(name, values, expected):
    assert type_of(name, values) == expected


def test_a_name_that_ends_in_long_is_a_longitude_beside_a_latitude(client):
    reply = fit(client, split(start_long=AMOUNTS, start_lat=AMOUNTS), metric="haversine")
    types = {name: column["type"] for name, column in reply["columns"].items()}
    assert types == {"start_lat": "latitude", "start_long": "longitude"}


def test_a_target_makes_categories_and_dates_count(client):
    reply = fit(client, SHOP, target="tier")
    types = {name: column["type"] for name, column in reply["columns"].items()}
    assert types == {"spend": "number", "town": "category", "member": "category", "since": "date"}
    assert list(reply["ignored"]) == ["order_id", "remark", "tier"]
    assert sum(column["share"] for column in reply["columns"].values()) == pytest.approx(1, 1e-3)


@pytest.mark.parametrize(
    ("fields", "columns"),
    [
        ({}, ["spend"]),
        ({"include": ["Town"]}, ["spend", "town"]),
        ({"include": "*"}, ["spend", "town", "member", "since", "tier"]),
        ({"exclude": ["spend", "since"]}, ["town", "member", "tier"]),
        ({"column_types": {"order_id": "number"}}, ["order_id", "spend"]),
        (
            {"include": "*", "column_types": {"town": "text", "since": "id"}},
            ["spend", "member", "tier"],
        ),
        ({"features": ["town"], "include": ["spend"]}, ["town", "spend"]),
        ({"include": "town", "feature_weights": {"spend": 0}}, ["town"]),
    ],
)
def test_what_a_clustering_counts_and_its_params_count_the_same(client, fields, columns):
    reply = post(client, "/kmeans/fit", data=SHOP, n_clusters=2, **fields)
    assert list(reply["columns"]) == columns
    again = post(client, "/kmeans/fit", data=SHOP, **reply["params"])
    assert (again["centers"], again["columns"]) == (reply["centers"], reply["columns"])


def test_a_clustering_names_what_it_left_out(client):
    assert '"town", "member", "since", "tier"' in noted(post(client, "/kmeans/fit", data=SHOP))


def test_a_vector_counts_alone_unless_more_is_included(client):
    data = split(tokens=KEYS, embedding=RANDOM.normal(size=(40, 9)), label=["a", "b"] * 20)
    reply = fit(client, data, target="label", metric="cosine")
    assert reply["columns"] == {"embedding": {"type": "vector", "weight": 1, "share": 1}}
    both = fit(client, data, include=["tokens"])["columns"]
    assert [column["share"] for column in both.values()] == [0.5, 0.5]


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/evaluate", {"target": "tier", "cv": 4}),
        ("/evaluate", {"labels": "tier"}),
        ("/knn/tune", {"target": "tier"}),
        ("/kmeans/tune", {}),
        ("/dbscan/tune", {}),
        ("/knn/predict", {"target": "tier", "query": SHOP}),
    ],
)
def test_every_reply_that_prepares_a_table_says_what_counted(client, path, fields):
    reply = post(client, path, data=SHOP, include=["town"], **fields)
    assert {"spend", "town"} <= reply["columns"].keys()
    assert "town=Ely" in reply["features"]
    assert "order_id" in reply["ignored"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"column_types": {"spend": "vector"}}, "lists of numbers"),
        ({"column_types": {"town": "number"}}, 'row 0 is "Ely"'),
        ({"column_types": {"town": "date"}, "include": "*"}, "must hold dates"),
        ({"column_types": {"nowhere": "id"}}, '"nowhere"'),
        ({"feature_weights": {"town": 2}}, "`include` adds"),
        ({"feature_weights": {"spend": -1}}, "feature_weights"),
        ({"include": ["order_id"], "ids": "order_id"}, "cannot be in `include`"),
    ],
)
def test_fields_that_cannot_be_meant_are_refused(client, fields, cause):
    assert cause in refusal(client, "/kmeans/fit", data=SHOP, **fields)


def test_the_first_column_of_a_file_with_no_header_can_be_a_row_counter(client):
    text = "".join(f"{row + 1},{a},{-a},{row // 20}\n" for row, a in enumerate(AMOUNTS))
    reply = client.post("/knn/fit", files={"data": ("t.csv", text)}, data={"target": "x3"}).json()
    assert reply["features"] == ["x1", "x2"]


@pytest.mark.parametrize(
    ("first", "counts"),
    [
        (1_000_025 + np.arange(80) * 1013, False),
        (100_000 + np.arange(80) * 2500, True),
        (RANDOM.permutation(1_000_025 + np.arange(80) * 1013), True),
    ],
    ids=["sample numbers", "sorted prices", "populations"],
)
def test_long_rising_numbers_that_open_a_file_with_no_header_are_ids(client, first, counts):
    text = "".join(f"{value},{row % 7},{row % 3}\n" for row, value in enumerate(first))
    reply = client.post("/knn/fit", files={"data": ("t.data", text)}).json()
    assert ("x0" in reply["features"]) == counts


def test_a_category_with_one_value_is_not_asked_of_queries(client):
    data = split(spend=AMOUNTS, status=["checked"] * 40, tier=["a", "b"] * 20)
    assert "every row" in fit(client, data, target="tier")["ignored"]["status"]
    assert "status" in fit(client, data, target="tier", include="status")["columns"]


def test_a_vector_that_is_called_text_and_then_named_counts_as_numbers(client):
    data = split(v=RANDOM.normal(size=(5, 2)))
    reply = fit(client, data, features=["v"], column_types={"v": "text"})
    assert reply["features"] == ["v[0]", "v[1]"]


def test_an_empty_target_is_named(client):
    data = split(spend=AMOUNTS, tier=[None] * 40)
    assert '"tier", which has no values' in fit(client, data, target="tier")["detail"]


def test_a_note_names_what_does_not_count_beside_an_included_category(client):
    table = {"age": [1, 2, 8, 9] * 3, "plan": list("aabb") * 3, "town": list("cdcd") * 3}
    reply = post(client, "/kmeans/fit", data=table, n_clusters=2, include=["plan"])
    assert '"town" does not count by default. `include` adds columns.' in reply["notes"]
