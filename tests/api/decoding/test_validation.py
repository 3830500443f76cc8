"""Fields that a route does not take."""

from tests.helpers import ok, problem


def test_every_route_with_a_query_string_refuses_an_unknown_field(client):
    routes = [
        (method, path.format(model_id="example-kmeans", result_id="labels"))
        for path, operations in ok(client.get("/openapi.json"))["paths"].items()
        for method, operation in operations.items()
        if any(each["in"] == "query" for each in operation.get("parameters", []))
    ]
    assert {("get", "/models"), ("get", "/datasets"), ("post", "/kmeans/fit")} <= set(routes)
    for method, url in routes:
        errors = problem(client.request(method, url, params={"size": 1}), 422)["errors"]
        locations = [error["loc"] for error in errors]
        assert locations == [["size"]] if method == "get" else ["size"] in locations, url
