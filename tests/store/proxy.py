"""An HTTP proxy on loopback, which puts the faults of a network between a store and its bucket."""

import http.client
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit


class Request(NamedTuple):
    method: str
    path: str
    time: float


class Proxy(ThreadingHTTPServer):
    """Passes each request to `fault(request, forward)`, which returns `forward()` or a status."""

    request_queue_size = 128

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = urlsplit(upstream).netloc
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.fault = lambda request, forward: forward()

    def once(self, method, part, fault):
        """Applies `fault(forward)` to the next such request, and returns an event that says so."""
        first, met, other = threading.Lock(), threading.Event(), self.fault

        def select(request, forward):
            if request.method == method and part in request.path and first.acquire(blocking=False):
                met.set()
                return fault(forward)
            return other(request, forward)

        self.fault = select
        return met

    def times(self, method, part):
        """Lists when such requests arrived."""
        return [r.time for r in self.requests if r.method == method and part in r.path]


@contextmanager
def proxy_to(upstream):
    with Proxy(upstream) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        yield proxy
        proxy.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))

        def forward():
            with closing(http.client.HTTPConnection(self.server.upstream)) as upstream:
                upstream.request(self.command, self.path, body, dict(self.headers))
                reply = upstream.getresponse()
                return reply.status, reply.getheaders(), reply.read()

        self.server.requests.append(request := Request(self.command, self.path, time.monotonic()))
        reply = self.server.fault(request, forward)
        status, headers, content = (reply, [], b"") if isinstance(reply, int) else reply
        with suppress(ConnectionError):  # the client may have given up
            self.send_response_only(status)
            for name, value in headers:
                if name.lower() not in ("connection", "transfer-encoding"):
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer
