"""The preparation for outliers hides nothing that is odd."""

import numpy as np
import pytest

from tests.helpers import post
from tests.staff import spoilt, staff


def test_one_far_value_does_not_hide_another_in_its_column(client):
    table = spoilt(5, age=1e30)
    table["age"][6], table["age"][7] = 9999, 250
    top = post(client, "/outliers/fit", data=table)["top"]
    assert [row["row"] for row in top[:3]] == [5, 6, 7]
    assert top[2]["score"] > 3 * top[3]["score"]


def test_a_rare_flag_counts_for_more_than_a_common_one(client):
    table = staff() | {"blocked": [row == 9 for row in range(600)]}
    table["remote"] = [row % 2 == 0 for row in range(600)]
    assert post(client, "/outliers/fit", data=table)["top"][0]["row"] == 9


@pytest.mark.parametrize("cells", [{"role": "intern"}, {"debt": 1}, {"paid_on": "2042-03-01"}])
def test_a_value_that_no_training_row_had_is_odd(client, cells):
    table = staff() | {"debt": [0] * 600}
    model = post(client, "/outliers/fit", data=table)
    row = {name: values[0] for name, values in table.items()}
    found = post(client, f"/models/{model['model_id']}/predict", query=[row, row | cells])
    assert (found["predictions"], found["percentiles"][1]) == ([False, True], 100)


def test_the_params_repeat_the_scores(client):
    first = post(client, "/outliers/fit", data=spoilt(5, age=9999))
    again = post(client, "/outliers/fit", data=spoilt(5, age=9999), **first["params"])
    assert (again["scores"], again["top"]) == (first["scores"], first["top"])


def test_a_slip_shows_in_the_narrow_columns_of_a_wide_array(client):
    rows = np.random.default_rng(0).normal(size=(300, 20)) * ([1000] * 12 + [1] * 8)
    rows[9, 15] = 100
    assert post(client, "/outliers/fit", data=rows.tolist())["top"][0]["row"] == 9
