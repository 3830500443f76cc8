"""Any filter gives what a plain float64 search among the passing rows gives."""

import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import post

ROWS = 1500
COMPARE = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
CITIES = ["Davis", "Galt", "Elk Grove", None]


def records(count, seed):
    """Rows on a small grid, so that most are copies whose other columns differ."""
    rng = np.random.default_rng(seed)
    return [
        {
            "id": int(rng.integers(ROWS // 3)),
            "x": int(rng.integers(5)),
            "y": None if rng.random() < 0.03 else int(rng.integers(4)),
            "city": CITIES[rng.choice(4, p=[0.7, 0.2, 0.01, 0.09])],
            "beds": None if rng.random() < 0.1 else int(rng.integers(1, 6)),
            "price": float(rng.integers(1000)) + 0.5,
        }
        for _ in range(count)
    ]


TRAINING = records(ROWS, 0)
FIT = {"features": ["x", "y"], "ids": "id", "target": "price", "scale": "none", "missing": "drop"}


def passes(cell, condition):
    if not isinstance(condition, dict):
        return cell in (condition if isinstance(condition, list) else [condition])
    return all(
        not passes(cell, value) if name == "ne" else cell is not None and COMPARE[name](cell, value)
        for name, value in condition.items()
    )


def plain_search(query, n_neighbors, where, match, radius, exclude_self):
    """The distance and number of each neighbour."""
    found = [
        (((row["x"] - query["x"]) ** 2 + (row["y"] - query["y"]) ** 2) ** 0.5, number)
        for number, row in enumerate(TRAINING)
        if row["y"] is not None
        and all(passes(row[name], condition) for name, condition in where.items())
        and all(row[name] == query[name] for name in match)
        and not (exclude_self and row["id"] == query["id"])
    ]
    return sorted(pair for pair in found if radius is None or pair[0] <= radius)[:n_neighbors]


def check(reply, queries, fields):
    for place, query in enumerate(queries):
        lists = reply["neighbors"]
        if query["y"] is None:
            assert lists["indices"][place] is reply["predictions"][place] is None
            continue
        expected = plain_search(query, **fields)
        rows = [TRAINING[number] for _, number in expected]
        assert lists["indices"][place] == [number for _, number in expected]
        assert lists["distances"][place] == pytest.approx([distance for distance, _ in expected])
        assert lists["ids"][place] == [row["id"] for row in rows]
        assert lists["targets"][place] == (prices := [row["price"] for row in rows])
        assert lists["weights"][place] == pytest.approx([1 / len(rows) for _ in rows])
        for name in ("city", "beds"):
            assert lists["attributes"][name][place] == [row[name] for row in rows]
        assert reply["predictions"][place] == (pytest.approx(np.mean(prices)) if rows else None)


def conditions(values, bounds=None):
    equal = values | st.lists(values, max_size=3)
    tests = {"ne": equal} | (dict.fromkeys(COMPARE, bounds) if bounds is not None else {})
    return equal | st.fixed_dictionaries({}, optional=tests).filter(bool)


FILTERS = st.fixed_dictionaries(
    {
        "n_neighbors": st.sampled_from([1, 5, 60]),
        "where": st.fixed_dictionaries(
            {},
            optional={
                "city": conditions(st.sampled_from([*CITIES, "Rome"])),
                "beds": conditions(st.none() | st.integers(0, 6), st.floats(0, 6)),
                "price": st.fixed_dictionaries({"lt": st.integers(0, 1000)}),
            },
        ),
        "match": st.lists(st.sampled_from(["city", "beds", "id"]), max_size=3, unique=True),
        "radius": st.sampled_from([None, None, 0, 1, 2.5]),
        "exclude_self": st.booleans(),
    }
)


@pytest.fixture(scope="module")
def path(client):
    model = post(client, "/knn/fit", data=TRAINING, attributes=["city", "beds"], **FIT)
    return f"/models/{model['model_id']}/predict"


@given(fields=FILTERS, seed=st.integers(0, 9), count=st.sampled_from([1, 25]))
def test_a_stored_model_searches_just_the_rows_that_pass(client, path, fields, seed, count):
    queries = records(count, seed)
    check(post(client, path, query=queries, return_neighbors=True, **fields), queries, fields)


def test_rows_added_by_an_update_bring_their_attributes(client):
    model = post(client, "/knn/fit", data=TRAINING[:900], attributes=["city", "beds"], **FIT)
    model = post(client, f"/models/{model['model_id']}/update", data=TRAINING[900:])
    fields = {"n_neighbors": 9, "where": {"beds": {"gte": 3}}, "match": ["city"], "radius": 2}
    fields["exclude_self"], queries = True, TRAINING[880:920]
    path = f"/models/{model['model_id']}/predict"
    check(post(client, path, query=queries, return_neighbors=True, **fields), queries, fields)
