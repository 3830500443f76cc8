"""The choice of a reply's media type, and the `Vary` header that admits to it."""

import time

import pytest

from nearkin.api.encoding.negotiation import negotiate

JSON, CSV = "application/json", "text/csv"


@pytest.mark.parametrize(
    ("accept", "choice"),
    [
        ("", JSON),
        ("text/html, */*", JSON),
        ("image/gif", None),
        ("Text/CSV; charset=utf-8", CSV),
        ("application/json, text/csv", JSON),
        ("text/csv, application/json", CSV),
        ("application/json;q=0.5, text/csv", CSV),
        ("*/*, text/csv", CSV),
        ("text/*", CSV),
        ("text/csv;q=0.5, */*", JSON),
        ("text/csv;q=0.5, application/*;q=0.6", JSON),
        ("application/json;q=0.1, */*", CSV),
        ("application/*;q=0, */*;q=0.1", CSV),
        ("text/*, text/csv;q=0.2, */*;q=0.3", JSON),
        ("text/csv;q=0", None),
        ("text/csv;q=much", None),
        ("text/csv;q=nan", None),
    ],
)
def test_the_accept_header(accept, choice):
    assert negotiate(accept, (JSON, CSV)) == choice


@pytest.mark.parametrize("accept", ["image/png;q=0, */*", "application/json, image/svg+xml;q=0.1"])
def test_a_plot_is_chosen_among_pictures(client, accept):
    reply = client.get("/models/example-kmeans/plot", headers={"Accept": accept})
    assert (reply.headers["content-type"], reply.headers["vary"]) == ("image/svg+xml", "Accept")


@pytest.mark.parametrize("accept", ["*/*", CSV])
def test_only_negotiated_replies_vary(client, accept):
    headers = {"Accept": accept}
    fit = client.post("/kmeans/fit", json={"data": "iris", "n_clusters": 3}, headers=headers)
    model = f"/models/{client.get('/models/example-kmeans').json()['model_id']}"
    query = {"query": [[5, 3, 1, 0]]}
    replies = [client.post(f"{model}/predict", json=query, headers=headers) for _ in range(2)]
    replies += [fit, client.get(f"{model}/labels", headers=headers)]
    replies.append(client.post("/knn/tune", json={"data": "iris", "target": "species"}))
    assert [reply.headers["vary"] for reply in replies] == ["Accept"] * 5
    assert "vary" not in client.get("/models").headers


@pytest.mark.parametrize(
    ("path", "body", "accept", "offered"),
    [
        ("/kmeans/fit", {"data": "iris"}, "application/xml", "application/json or text/csv"),
        ("/knn/fit", {"data": "iris", "target": "species"}, CSV, "gives application/json,"),
        ("/kmeans/tune", {"data": "iris"}, CSV, "image/png"),
        ("/evaluate", {"labels": [0, 1], "target": [0, 1]}, CSV, "no result for each row"),
        ("/datasets", {"data": [[1, 2]]}, "text/html", JSON),
        ("/models", None, CSV, JSON),
        ("/models/example-kmeans/plot", None, JSON, "image/png or image/svg+xml"),
        ("/models/example-kmeans/labels", None, "image/png", CSV),
    ],
)
def test_a_type_that_cannot_be_given_is_refused(client, path, body, accept, offered):
    reply = client.request("POST" if body else "GET", path, json=body, headers={"Accept": accept})
    assert (reply.status_code, reply.json()["code"]) == (406, "not_acceptable")
    assert offered in reply.json()["detail"]


def test_a_job_is_followed_with_the_headers_that_started_it(client):
    headers = {"Accept": CSV}
    job = client.post("/kmeans/fit?async=true", json={"data": "iris"}, headers=headers)
    url = job.headers["location"]
    while client.get(url, headers=headers).json()["status"] in ("queued", "running"):
        time.sleep(0.01)
    result = client.get(f"{url}/result", headers=headers)
    assert result.headers["content-disposition"] == 'attachment; filename="kmeans-fit.csv"'
    assert client.get(f"{url}/result", headers={"Accept": JSON}).status_code == 406


def test_a_file_is_named_after_its_route(client):
    model = "/models/example-kmeans"
    replies = client.get(f"{model}/labels", headers={"Accept": CSV}), client.get(f"{model}/plot")
    names = [reply.headers["content-disposition"] for reply in replies]
    assert names == ['attachment; filename="labels.csv"', 'inline; filename="plot.png"']
    assert "content-disposition" not in client.get(f"{model}/labels").headers


@pytest.mark.parametrize("accept", [JSON, "application/xml"])
@pytest.mark.parametrize("path", ["/models", "/models/example-kmeans/labels", "/kmeans/fit"])
def test_a_head_has_the_status_of_its_get(client, path, accept):
    get, head = (client.request(how, path, headers={"Accept": accept}) for how in ("GET", "HEAD"))
    assert head.status_code == get.status_code
