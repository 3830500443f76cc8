"""The choice of a reply's media type, and the `Vary` header that admits to it."""

import pytest

from nearkin.api.encoding.negotiation import negotiate

JSON, CSV = "application/json", "text/csv"


@pytest.mark.parametrize(
    ("accept", "choice"),
    [
        ("", JSON),
        ("text/html, */*", JSON),
        ("image/gif", JSON),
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
        ("text/csv;q=0", JSON),
        ("text/csv;q=much", JSON),
        ("text/csv;q=nan", JSON),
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
    assert "vary" not in client.get(model, headers=headers).headers
