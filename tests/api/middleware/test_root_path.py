"""Serving under a path prefix, behind a proxy that strips it and one that does not."""

import re

import pytest
from starlette.requests import Request
from starlette.responses import Response

from nearkin.api.work import respond
from tests.helpers import eventually, ok, problem


@pytest.fixture(params=["/ml/v1", "/knn"])
def root(request):
    return request.param


@pytest.fixture(params=["stripped", "kept"])
def client(request, serve, root):
    """Sends its requests as the proxy would, which serves nothing outside the prefix."""

    def proxy(outgoing):
        assert f"{outgoing.url.path}/".startswith(f"{root}/")
        if request.param == "stripped":
            outgoing.url = outgoing.url.copy_with(path=outgoing.url.path.removeprefix(root))

    client = serve(root_path=root, api_key="k")
    client.headers["Authorization"] = "Bearer k"
    client.event_hooks = {"request": [proxy]}
    return client


def test_a_job_is_found_at_its_location(client, root):
    job = client.post(f"{root}/knn/fit?async=true", json={"data": "iris"}).headers["location"]
    eventually(lambda: ok(client.get(job))["status"] == "succeeded")
    assert ok(client.get(f"{job}/result"))["n_samples"] == 150


def test_the_docs_and_the_probes_need_no_key_but_the_rest_does(client, root):
    del client.headers["Authorization"]
    assert client.get(f"{root}/").headers["location"] == "docs"
    links = re.findall(r'(?:src=|href=|url: )"([^"]+)', client.get(f"{root}/docs").text)
    assert [client.get(f"{root}/{link}").status_code for link in links] == [200] * 4
    assert ok(client.get(f"{root}/openapi.json"))["servers"] == [{"url": root}]
    ok(client.get(f"{root}/livez"))
    problem(client.get(f"{root}/models"), 401)


def test_routing_keeps_the_prefix(client, root):
    redirect = client.get(f"{root}/models/?page_size=1")
    assert redirect.headers["location"] == f"{root}/models?page_size=1"
    assert client.get(f"{root}/knn/fit").headers["allow"] == "POST"
    assert "meant /knn/fit" in problem(client.get(f"{root}/knn/fix"), 404)["detail"]


def test_result_urls_have_the_prefix(client, root):
    url = "/models/m/labels"

    @client.app.get("/jobs/long/as/{kind}")
    async def long_result(request: Request, kind: str):
        stream = Response(headers={"Content-Location": url})
        return await respond(request, lambda _: stream if kind == "csv" else {"result_url": url})

    assert ok(client.get(f"{root}/jobs/long/as/json"))["result_url"] == root + url
    assert client.get(f"{root}/jobs/long/as/csv").headers["content-location"] == root + url
