"""JSON bodies whose table is not one."""

import pytest

from tests.helpers import problem


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ('"data": [[1, 2], [3]]', "row 1"),
        ('"data": [[1, 2], [3, [4]]]', "row 1"),
        ('"data": [[1, 2], [3, true], [5, 6]]', "row 1"),
        ('"data": [[1, 2], [3, NaN]]', "22"),
        ('"data": [[1, 2], [3, 1e999]]', "22"),
        ('"data": [[1], [2]], "n_clusters": true', "n_clusters"),
    ],
)
def test_what_is_no_matrix_is_named(client, fields, place):
    headers = {"Content-Type": "application/json"}
    reply = client.post("/kmeans/fit", content=f"{{{fields}}}", headers=headers)
    status = 400 if place.isdigit() else 422
    detail = problem(reply, status)["detail"].lower()
    assert place in detail or (status == 400 and str(int(place) + 1) in detail)
