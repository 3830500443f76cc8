"""A blank amount makes no row an outlier."""

import pytest

from tests.helpers import post
from tests.staff import spoilt


@pytest.mark.parametrize("blanks", [{"pay": None}, {"pay": None, "seniority": None}])
def test_a_blank_is_filled_from_the_rest_of_its_row(client, blanks):
    row = {"role": "manager", "age": 55, "seniority": 30, "paid_on": "2024-03-15"} | blanks
    model = post(client, "/outliers/fit", data=spoilt(9, **row))
    found = post(client, f"/models/{model['model_id']}/predict", query=[row])
    assert found["scores"][0] == pytest.approx(model["scores"][9])
    assert found["predictions"] == [False]
    assert "with what the rest of the row predicts" in found["notes"][0]
    assert (
        post(client, "/outliers/fit", data=spoilt(9, **row), missing="median")["top"][0]["row"] == 9
    )
