"""What the tests of the routes say again and again."""

import time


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
