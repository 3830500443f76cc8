"""The reasons for which rows are odd."""

import re

import numpy as np
import pytest

from tests.helpers import post
from tests.staff import spoilt

CLERK = {"age": 30, "seniority": 10, "pay": 35_000, "role": "clerk", "paid_on": "2024-03-15"}


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ({"age": 250}, r"age 250 against about 3\d in similar rows"),
        ({"pay": 3_500_000}, r"pay 3500000 against about 3\d{4} in similar rows"),
        ({"role": "clrek"}, r'role "clrek" against mostly "clerk" in similar rows'),
        ({"role": None}, r'role blank against mostly "clerk" in similar rows'),
        (
            {"paid_on": "2042-03-15"},
            r"paid_on 2042-03-15 against about 2024-03-\d\d in similar rows",
        ),
        ({"age": 21, "seniority": 40}, r"(?=.*age 21 against)(?=.*seniority 40 against).*"),
        ({"age": 250, "pay": 400_000}, r"pay 400000 against about \d+ in similar rows; age 250 .*"),
    ],
)
def test_a_slip_comes_first_and_is_named_as_it_was_sent(client, cells, reason):
    first = post(client, "/outliers/fit", data=spoilt(9, **CLERK | cells))["top"][0]
    assert first["row"] == 9
    assert re.fullmatch(rf"{reason}\.", first["reason"]), first["reason"]


@pytest.mark.parametrize("fields", [{"method": "lof"}, {"scale": "minmax"}, {"missing": "drop"}])
def test_the_words_do_not_depend_on_the_preparation(client, fields):
    table = spoilt(9, **CLERK | {"age": 250})
    table["pay"][0] = None
    first = post(client, "/outliers/fit", data=table, **fields)["top"][0]
    assert (first["row"], first["reason"][:23]) == (9, "age 250 against about 3")


def test_a_place_is_so_many_kilometres_from_the_others(client):
    places = np.random.default_rng(0).normal([50, 8], 0.001, size=(200, 2))
    places[9] = 51, 8
    table = {"lat": places[:, 0].tolist(), "lon": places[:, 1].tolist()}
    first = post(client, "/outliers/fit", data=table, metric="haversine")["top"][0]
    assert first["reason"].startswith("lat 51, lon 8 is on average 110 km from the nearest 20 rows")


def test_an_embedding_is_named_as_a_whole(client):
    vectors = np.random.default_rng(0).normal(1, 0.3, size=(200, 24))
    vectors[9] *= -1
    first = post(client, "/outliers/fit", data={"text": vectors.tolist()}, metric="cosine")["top"][
        0
    ]
    assert first["row"] == 9
    assert first["reason"].startswith(
        "text is on average 1.8 from the nearest 20 rows, against 0.0"
    )


def test_the_oddest_rows_are_named_by_an_id_column_that_no_field_names(client):
    sales = {"sale_id": [f"S{row}" for row in range(30)], "price": [*range(100, 129), 9000]}
    assert post(client, "/outliers/fit", data=sales, top=1)["top"][0]["id"] == "S29"
