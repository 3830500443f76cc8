"""Offers to upgrade a connection, and callers that stall."""

import itertools
import json
import socket
import subprocess
import threading
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPResponse

import pytest
from starlette.responses import StreamingResponse

from tests.helpers import eventually, ok, post

H2C = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
STALL = 0.4


def connect(client):
    return socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30)


def head(path, length, headers=()):
    fields = {"Host": "localhost", "Content-Type": "application/json", "Content-Length": length}
    lines = [f"{name}: {value}" for name, value in (fields | dict(headers)).items()]
    return "\r\n".join([f"POST {path} HTTP/1.1", *lines, "", ""]).encode()


def reply_on(connection):
    with HTTPResponse(connection) as reply:
        reply.begin()
        return json.loads(reply.read())


@pytest.mark.parametrize("rows", [2, 100_000])
@pytest.mark.parametrize("chunked", [False, True])
def test_an_offer_to_upgrade_keeps_the_body_and_the_connection(client, rows, chunked):
    body = json.dumps({"data": [[row] for row in range(rows)]}).encode()
    headers = H2C | {"Content-Type": "application/json"}
    with closing(HTTPConnection("127.0.0.1", client.base_url.port)) as connection:
        for _ in range(2):
            connection.request("POST", "/datasets", iter([body]) if chunked else body, headers)
            reply = connection.getresponse()
            assert (json.load(reply)["n_samples"], reply.will_close) == (rows, False)


def test_an_offer_to_upgrade_may_arrive_in_any_two_pieces(client):
    body = b'{"data": [[1], [2]]}'
    request = head("/datasets", len(body), H2C) + body
    with connect(client) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for cut in range(1, len(request)):
            connection.sendall(request[:cut])
            time.sleep(0.001)
            connection.sendall(request[cut:])
            assert reply_on(connection)["n_samples"] == 2


def test_pipelined_offers_are_all_answered(client):
    request = b"GET /livez HTTP/1.1\r\nHost: localhost\r\nUpgrade: h2c\r\nConnection: Upgrade"
    with connect(client) as connection, connection.makefile("rb") as replies:
        connection.sendall((request + b"\r\n\r\n") * 1500 + request + b", close\r\n\r\n")
        assert replies.read().count(b"alive") == 1501


def test_curl_with_http2(client):
    url = f"{client.base_url}/datasets"
    command = ["curl", "-s", "--noproxy", "*", "--http2", "--json", "[[1], [2]]", url]
    assert json.loads(subprocess.check_output(command))["n_samples"] == 2


@pytest.mark.parametrize("sent", [0, 10, 2_000_000])
def test_a_stalled_upload_gets_a_408(serve, sent):
    with connect(serve(stall_timeout=STALL)) as connection:
        connection.sendall(head("/datasets", sent + 1) + b" " * sent)
        assert reply_on(connection)["code"] == "request_timeout"
        assert connection.recv(1) == b""


@pytest.mark.parametrize("sent", [b"", b"POST /datasets HT"])
def test_a_stalled_head_is_dropped(serve, sent):
    with connect(serve(stall_timeout=STALL)) as connection:
        connection.sendall(sent)
        assert connection.recv(1) == b""


def test_slow_uploads_long_work_and_idle_connections_are_no_stalls(serve):
    client, body = serve(stall_timeout=STALL), b'{"data": [[1], [2]]}'
    client.app.get("/long")(lambda: time.sleep(2 * STALL))
    with connect(client) as connection:
        connection.sendall(head("/datasets", len(body)))
        for byte in body:
            time.sleep(STALL / 10)
            connection.sendall(bytes([byte]))
        assert reply_on(connection)["n_samples"] == 2
        time.sleep(2 * STALL)
        connection.sendall(b"GET /long HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert reply_on(connection) is None


@pytest.fixture
def long_reply(serve):
    """A client, and a prediction whose reply of 20 MB does not fit in the sockets' buffers."""
    client = serve(stall_timeout=STALL)
    data = [[row / 7] for row in range(100)]
    model_id = post(client, "/knn/fit", data=data, n_neighbors=100)["model_id"]
    return client, {"model_id": model_id, "query": data * 100}


def test_a_reply_that_is_not_read_gives_its_memory_back(long_reply):
    client, fields = long_reply
    body, budget = json.dumps(fields).encode(), client.app.state.scheduler.budget
    with connect(client) as connection:
        connection.sendall(head("/knn/predict", len(body)) + body)
        assert connection.recv(12) == b"HTTP/1.1 200"
        assert budget.held
        eventually(lambda: not budget.held, 10)
    ok(client.get("/livez"))


def test_a_reply_that_is_read_slowly_arrives_whole(long_reply):
    client, fields = long_reply
    body = b""
    with client.stream("POST", "/knn/predict", json=fields) as reply:
        for chunk in reply.iter_bytes(2**20):
            body += chunk
            time.sleep(STALL / 8)
    assert len(json.loads(body)["neighbors"]["indices"]) == 10_000


def test_a_stream_that_is_not_read_is_ended(serve):
    client, ended = serve(stall_timeout=STALL), threading.Event()

    class Endless(StreamingResponse):
        async def __call__(self, *arguments):
            await super().__call__(*arguments)
            ended.set()

    client.app.get("/endless")(lambda: Endless(itertools.repeat(b"0" * 2**20)))
    with connect(client) as connection:
        connection.sendall(b"GET /endless HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert ended.wait(10)
