"""The guards, the request's id, its log line and the metrics."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.helpers import eventually, ok, problem

KEY = {"authorization": "Bearer s3cret"}


def test_only_the_probes_and_the_docs_need_no_key(serve):
    client = serve(api_key="s3cret")
    document = ok(client.get("/openapi.json"))
    for path, operations in document["paths"].items():
        for method in operations:
            reply = client.request(method, path)
            assert (reply.status_code == 401) == (path not in ("/livez", "/readyz")), path
    assert client.get("/", follow_redirects=True).status_code == 200
    assert client.get("/static-offline-docs/swagger-ui.css").status_code == 200
    assert client.get("/static-offline-docs/%2e%2e/models").status_code == 404
    assert client.get("/models", headers=KEY | {"host": "any.example"}).status_code == 200


@pytest.mark.parametrize("sent", [b"Bearer s3cre", b"Basic s3cret", b"s3cret", b"Bearer \xff"])
def test_a_wrong_key(serve, sent):
    reply = serve(api_key="s3cret").get("/models", headers={"authorization": sent})
    assert "s3cre" not in problem(reply, 401)["detail"]
    assert reply.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://other.example"},
        {"origin": "null"},
        {"host": "localhost:8000", "origin": "http://localhost:3000"},
        {"host": "rebound.example:8000", "origin": "http://rebound.example:8000"},
        {"host": "127.0.0.1.rebound.example"},
        {"host": "localhost.rebound.example."},
        {"host": "rebound."},
        {"sec-fetch-site": "cross-site", "sec-fetch-mode": "no-cors"},
    ],
)
def test_another_site_cannot_use_a_keyless_server(client, headers):
    problem(client.get("/models", headers=headers), 403)


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "localhost:8000", "origin": "http://localhost:8000"},
        {"host": "[::1]:8000"},
        {"host": "10.1.2.3"},
        {"host": "nearkin-1:8000"},
        {"host": "app.localhost"},
        {"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate"},
    ],
)
def test_programs_and_its_own_page_can(client, headers):
    ok(client.get("/livez", headers=headers))


def test_allowed_hosts(serve):
    client = serve(allowed_hosts="ml.example")
    ok(client.get("/livez", headers={"host": "ML.example", "origin": "https://ml.example"}))
    problem(client.get("/livez", headers={"host": "xml.example"}), 403)


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(
    ("media", "start", "limit"),
    [("application/json", b'{"data": [[1]]}', 100_000), ("text/csv", b"a\n1\n", 400_000)],
)
def test_the_body_limit_is_exact(serve, chunked, media, start, limit):
    client = serve(max_body=400_000)

    def upload(size):
        body = start.ljust(size, b"\n")
        content = iter([body[:50_000], body[50_000:]]) if chunked else body
        return client.post("/datasets", content=content, headers={"content-type": media})

    detail = problem(upload(limit + 1), 413)["detail"]
    assert f"{limit + 1:,}" in detail
    assert f"{limit:,}" in detail
    ok(upload(limit))


def test_a_log_line_has_the_id_and_nothing_of_the_callers(serve, capsys):
    client = serve(api_key="s3cret")
    own = client.get("/models/private%0Aname?token=private", headers=KEY | {"x-request-id": "a-1"})
    given = client.get("/private", headers={"x-request-id": 'private"}'})
    eventually(lambda: "401" in client.get("/metrics", headers=KEY).text)
    log = capsys.readouterr().err
    lines = {line["request_id"]: line for line in map(json.loads, log.splitlines())}
    assert own.headers["x-request-id"] == "a-1"
    assert (lines["a-1"]["route"], lines["a-1"]["status"]) == ("/models/{model_id}", 422)
    assert lines[given.headers["x-request-id"]]["status"] == 401
    assert "private" not in log
    assert "s3cret" not in log


def test_a_fault_of_our_own_is_a_problem_with_an_id(serve):
    client = serve()
    client.app.state.store = None
    reply = client.get("/models")
    assert problem(reply, 500)["code"] == "internal_error"
    assert reply.headers["x-request-id"]


def test_metrics_are_labelled_by_the_routes_template(serve):
    client = serve()
    for name in ("a", "b"):
        client.get(f"/aliases/{name}")
        client.get(f"/{name}")
    client.request("PROPFIND", "/livez")
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    assert {
        tuple(sample.labels[name] for name in ("method", "route", "status")): sample.value
        for sample in samples
        if sample.name == "nearkin_requests_total"
    } == {
        ("GET", "/aliases/{name}", "404"): 2,
        ("GET", "none", "404"): 2,
        ("OTHER", "/livez", "405"): 1,
    }
