"""Values compare as people mean them, and a comparison that cannot be made is refused."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import ok, post, problem

SALES = """ref,x,city,zip,price,sold,seen,pool,key,size,a.b
aB,0,Davis,00501,"$1,200.50",31/01/2024,2024-01-31 00:00,TRUE,9007199254740993,3,p
Ab,1, davis ,501,80,01/02/2024,2024-01-31 23:59:59,false,9007199254740992,unknown,q
7,2,KÖLN,95616,,29/02/2024,2024-02-01 08:30,,5,5.0,p
007,3,NA,95616,-4,,2023-12-31 12:00,true,,12,q
"""
KEPT = "city,zip,price,sold,seen,pool,key,size,a.b"


@pytest.fixture(scope="module")
def path(client):
    fields = {"features": "x", "ids": "ref", "attributes": KEPT, "n_neighbors": "4"}
    fields["column_types"] = '{"size": "number"}'
    model = ok(client.post("/knn/fit", data=fields, files={"data": ("sales.csv", SALES)}))
    return f"/models/{model['model_id']}/predict"


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ({"city": "DAVIS"}, [0, 1]),
        ({" City": ["ko\N{COMBINING DIAERESIS}ln ", None]}, [2, 3]),
        ({"city": ""}, [3]),
        ({"city": {"ne": "Davis"}}, [2, 3]),
        ({"city": {"ne": ["Davis", None]}}, [2]),
        ({"city": []}, []),
        ({"zip": 501}, [0, 1]),
        ({"zip": "95616.0"}, [2, 3]),
        ({"price": 1200.5}, [0]),
        ({"price": {"lt": "$1,000"}}, [1, 3]),
        ({"price": {"gte": -4, "lte": 80, "ne": 80}}, [3]),
        ({"price": None}, [2]),
        ({"sold": "2024-02-01"}, [1]),
        ({"sold": "01/02/2024"}, [1]),
        ({"sold": ["Feb 29, 2024", "2024-02", 20240131]}, [0, 1, 2]),
        ({"sold": {"gt": "January 2024"}}, [1, 2]),
        ({"sold": {"lt": "1 Feb 2024"}}, [0]),
        ({"seen": "2024-01-31"}, [0, 1]),
        ({"seen": {"lte": "31.01.2024"}}, [0, 1, 3]),
        ({"seen": {"gt": "2024-01-31T00:00:00Z"}}, [1, 2]),
        ({"seen": "2024-02-01T09:30+01:00"}, [2]),
        ({"seen": {"gte": 1706776200}}, [2]),
        ({"seen": 2024}, [0, 1, 2]),
        ({"seen": {"ne": ["2024", "2024-01-31"]}}, [3]),
        ({"pool": True}, [0, 3]),
        ({"pool": ["False", None]}, [1, 2]),
        ({"pool": 1}, [0, 3]),
        ({"key": 9007199254740993}, [0]),
        ({"key": {"lt": "9007199254740993"}}, [1, 2]),
        ({"size": {"gt": 3}}, [2, 3]),
        ({"size": ["Unknown", 5]}, [1, 2]),
        ({"ref": ["aB", 7]}, [0, 2]),
        ({"ref": "007"}, [3]),
        ({"a.b": "q", "city": "Davis"}, [1]),
    ],
)
def test_the_rows_that_pass(client, path, where, rows):
    reply = post(client, path, query=[{"x": 0}], where=where)
    assert reply["neighbors"]["indices"] == [rows]
    assert len(reply["notes"]) == (not rows)


@pytest.mark.parametrize(
    ("name", "cells", "rows"),
    [
        ("city", ["DAVIS", None, "Rome"], [[0, 1], [3], []]),
        ("zip", ["0501", "95616", "1"], [[0, 1], [2, 3], []]),
        ("sold", ["2024-02-01", "31 Jan 2024", "soon", None], [[1], [0], [], [3]]),
        ("pool", [1, 0, None], [[0, 3], [1], [2]]),
        ("key", [9007199254740992, 5], [[1], [2]]),
    ],
)
def test_a_query_matches_in_any_spelling(client, path, name, cells, rows):
    reply = post(client, path, query=[{"x": 0, name: cell} for cell in cells], match=name)
    assert reply["neighbors"]["indices"] == rows


def test_an_id_is_exact_but_for_its_json_type(client, path):
    reply = post(client, path, query=[[0]] * 4, ids=["aB", 7, None, "ab"], exclude_self=True)
    assert reply["neighbors"]["indices"] == [[1, 2, 3], [0, 1, 3], [0, 1, 2, 3], [0, 1, 2, 3]]


def test_attributes_come_back_as_they_were_read(client, path):
    found = post(client, path, query=[[0]])["neighbors"]["attributes"]
    assert list(found) == KEPT.split(",")
    assert found["city"] == [["Davis", "davis", "KÖLN", None]]
    assert found["zip"] == [["00501", "501", "95616", "95616"]]
    assert found["price"] == [[1200.5, 80, None, -4]]
    assert found["pool"] == [[True, False, None, True]]


def test_a_value_that_no_row_has_gets_a_note(client, path):
    where = {"city": ["Davis", "Dvais"], "price": {"ne": 81}}
    assert post(client, path, query=[[0]], where=where)["notes"] == [
        'No training row has "Dvais" in "city".',
        'No training row has 81 in "price".',
    ]


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"where": {"town": 1}}, "unknown_column", '`where` names "town", but the model has kept'),
        ({"where": {"x": 1}}, "unknown_column", "`attributes`"),
        ({"match": ["town"]}, "unknown_column", '`match` names "town", but the model has kept'),
        ({"match": ["city"]}, "unknown_column", '"city", but the columns sent are "x"'),
        ({"where": {"city": {"like": "D"}}}, "invalid_input", 'has the operator "like"'),
        ({"where": {"city": {}}}, "invalid_input", "needs a value"),
        ({"where": {"city": [["Davis"]]}}, "invalid_input", "cannot be compared"),
        ({"where": {"price": {"gt": [1, 2]}}}, "invalid_input", "cannot be compared"),
        ({"where": {"price": {"gt": None}}}, "invalid_input", "cannot be compared with null"),
        ({"where": {"price": "cheap"}}, "invalid_input", "holds numbers"),
        ({"where": {"price": {"lt": "cheap"}}}, "invalid_input", "holds numbers"),
        ({"where": {"city": {"gt": 3}}}, "invalid_input", "holds text"),
        ({"where": {"pool": "yes"}}, "invalid_input", "holds true and false"),
        ({"where": {"sold": {"gt": "2024-13-01"}}}, "invalid_input", "holds dates"),
        ({"where": {"sold": True}}, "invalid_input", "holds dates"),
        ({"where": {"seen": "01/02/2024"}}, "ambiguous_date", "first or second"),
        ({"where": "city"}, "invalid_input", "Send a JSON object"),
        ({"radius": -1}, "invalid_input", "`radius`"),
        ({"exclude_self": True}, "invalid_input", "needs each query's id"),
    ],
)
def test_what_cannot_be_compared_is_refused(client, path, fields, code, words):
    found = problem(client.post(path, json={"query": [{"x": 0}], **fields}), 422)
    assert (found["code"], words in found["detail"]) == (code, True), found


ODD = [
    "31/12/9999 23:59:59 -05:00",
    "Dec 9999",
    "1 Jan 0100",
    "1e999",
    "9" * 200,
    "nan",
    "\N{SUPERSCRIPT TWO}",
    " ",
]
CELLS = st.sampled_from(
    [*ODD, None, True, 1e308, -1e308, 5e-324, 2**63, -(2**63), 20241301, 2024.0]
)


@settings(max_examples=120)
@given(
    st.sampled_from(["ref", "city", "price", "sold", "pool", "key"]),
    st.sampled_from(["ne", "gt", "lte"]),
    CELLS,
)
def test_odd_values_are_answered_or_refused(client, path, name, operator, cell):
    for fields in ({"where": {name: {operator: cell}}}, {"match": [name]}):
        reply = client.post(path, json={"query": [{"x": 0, name: cell}], **fields})
        assert reply.status_code in (200, 422), reply.text
