"""What the tests of the routes say again and again."""

import time

from prometheus_client.parser import text_string_to_metric_families

# A request to /minibatch-kmeans/fit that never ends.
ENDLESS = {"data": "iris", "n_clusters": 3, "batch_size": 16, "tol": 0}
ENDLESS |= {"max_iter": 2**31 - 1, "max_no_improvement": 2**31 - 1}


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def post(client, path, **fields):
    return ok(client.post(path, json=fields))


def problem(response, status):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert len(response.content) < 8000
    assert response.json()["status"] == status
    return response.json()


def refusal(client, path, status=422, **fields):
    """The `detail` of a request that must fail."""
    return problem(client.post(path, json=fields), status)["detail"]


def eventually(condition, seconds=60):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.01)
    return value


def outcome(client, job):
    """The reply that a job ends with."""
    eventually(lambda: ok(client.get(job))["status"] not in ("queued", "running"))
    return client.get(f"{job}/result")


def scrape(client):
    """Each sample's value, by its name less the prefix and then its labels' values."""
    return {
        " ".join([sample.name.removeprefix("nearkin_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
    }
