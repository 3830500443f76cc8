"""The document is complete, its examples succeed, and the service keeps to it."""

import re
import threading
from contextlib import suppress
from pathlib import Path

import hypothesis
import pytest
import schemathesis
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.core.control import SkipTest
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from nearkin.algorithms.registry import ALGORITHMS
from tests.conftest import live_server
from tests.helpers import eventually, ok, post, problem

CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Its own server, since these tests delete things, with little memory to keep work small."""
    with live_server(store=tmp_path_factory.mktemp("store"), max_memory="256MiB") as client:
        yield client


@pytest.fixture(scope="module")
def document(client):
    return ok(client.get("/openapi.json"))


def operations(document):
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), path, operation


def example_of(described):
    """What the docs page fills in for a parameter or a body."""
    if "examples" in described:
        return next(iter(described["examples"].values()))["value"]
    return described.get("example") or described["schema"].get("examples", [None])[0]


def test_every_route_is_in_the_manual_and_has_a_summary(document):
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text()
    for _, path, operation in operations(document):
        name = path.split("/")[1]
        is_fit = path.endswith("/fit") and name in ALGORITHMS
        assert (f"`{name}`" if is_fit else f"{path}`") in manual
        assert operation["summary"].istitle() is False, "FastAPI made it up from a function's name"


def test_every_example_succeeds(client, document):
    job = client.post("/knn/fit?async=true", json={"data": "iris"}).json()["job_id"]
    eventually(lambda: client.get(f"/jobs/{job}/result").status_code == 200)
    made = {"job_id": job, "dataset_id": post(client, "/datasets", data=[[1]])["dataset_id"]}
    schema = schemathesis.openapi.from_dict(document)
    order = ["PUT", "POST", "GET", "DELETE"]
    for method, path, operation in sorted(
        operations(document), key=lambda found: (order.index(found[0]), found[1])
    ):
        if "{result_id}" in path:  # only a cluster makes one
            continue
        inputs = [found for found in operation.get("parameters", []) if found["in"] == "path"]
        values = {found["name"]: example_of(found) or made[found["name"]] for found in inputs}
        body = operation.get("requestBody") and operation["requestBody"]["content"]
        sent = body and example_of(body["application/json"])
        reply = client.request(method, path.format(**values), json=sent)
        assert reply.is_success, (method, path, reply.text)
        schema[path][method].validate_response(reply)


def test_the_docs_page_needs_no_other_host(client):
    page = client.get("/", follow_redirects=True)
    assert page.url.path == "/docs"
    links = re.findall(r'(?:src|href)="([^"]+)"', page.text)
    assert len(links) == 3
    for link in links:
        assert re.match(r"[\w-]+/", link)
        assert client.get(link).status_code == 200


def test_the_document_has_the_version_of_the_changelog(document):
    changelog = (Path(__file__).parents[2] / "docs/changelog.md").read_text()
    assert document["info"]["version"] == re.findall(r"^## (\S+)", changelog, re.MULTILINE)[0]


def test_readiness_waits_for_the_kernels(serve, monkeypatch):
    warm = threading.Event()
    monkeypatch.setattr("nearkin.api.app.warm_up", warm.wait)
    client = serve()
    ok(client.get("/livez"))
    assert problem(client.get("/readyz"), 503)["code"] == "not_ready"
    warm.set()
    eventually(lambda: client.get("/readyz").status_code == 200)


@pytest.mark.parametrize("mode", GenerationMode)
def test_generated_requests_get_documented_replies(client, document, mode):
    schema = schemathesis.openapi.from_dict(document)
    for method, path, _ in operations(document):

        @hypothesis.given(schema[path][method].as_strategy(mode))
        @hypothesis.settings(max_examples=5, suppress_health_check=list(hypothesis.HealthCheck))
        def conforms(case):
            case.call_and_validate(base_url=str(client.base_url), checks=CHECKS)

        with suppress(SkipTest, Unsatisfiable):  # some routes have no input that can be wrong
            conforms()


def test_a_form_lists_a_fields_choices(client):
    form = ok(client.get("/openapi.json"))["components"]["schemas"]["KmeansForm"]
    about = form["properties"]["metric"]["description"]
    assert about.endswith("Choices: `euclidean`, `cosine`, `haversine`. Default: `euclidean`.")
