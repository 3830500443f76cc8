"""Fields that a route does not take."""

import pytest

from tests.helpers import problem


@pytest.mark.parametrize(
    "path", ["/models", "/datasets", "/models/example-kmeans/labels", "/models/example-kmeans/plot"]
)
def test_an_unknown_field_in_a_query_string_is_refused(client, path):
    assert problem(client.get(path, params={"size": 1}), 422)["errors"][0]["loc"] == ["size"]
