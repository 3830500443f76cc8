"""What every request passes through: its id, the guards, a log line and the metrics.

This is one plain ASGI layer, since each further layer would slow the smallest predictions.
"""

import itertools
import re
import secrets
import sys
import time
from datetime import UTC, datetime
from http import HTTPMethod

import orjson
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nearkin.api.encoding.problems import problem_reply
from nearkin.api.middleware.guards import Guards
from nearkin.api.middleware.metrics import Metrics
from nearkin.errors import NearkinError
from nearkin.settings import Settings

_REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")
_METHODS = frozenset(HTTPMethod)


class RequestMiddleware:
    """Guards, logs and counts each request, and answers any exception with a problem."""

    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics) -> None:
        self._app = app
        self._guards = Guards(settings)
        self._metrics = metrics
        self._id_prefix, self._numbers = secrets.token_hex(6).encode(), itertools.count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        start, status = time.perf_counter(), 0
        headers = dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if not (request_id and _REQUEST_ID.fullmatch(request_id)):
            request_id = b"%b-%x" % (self._id_prefix, next(self._numbers))

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", request_id)]
            await send(message)

        try:
            self._guards.check(scope["path"], headers)
            await self._app(scope, self._guards.limit_body(headers, receive), send_with_id)
        except ClientDisconnect:
            pass  # logged as 499, as nginx does
        except Exception as error:
            if not status:
                await problem_reply(error)(scope, receive, send_with_id)
            if not isinstance(error, NearkinError):
                raise
        finally:
            # Only the route's template is recorded: a path or a query may hold the caller's data.
            route = getattr(scope.get("route"), "path", "none")
            method = scope["method"] if scope["method"] in _METHODS else "OTHER"
            self._record(request_id, method, route, status or 499, time.perf_counter() - start)

    def _record(self, id: bytes, method: str, route: str, status: int, seconds: float) -> None:
        self._metrics.observe(method, route, status, seconds)
        line = {
            "time": datetime.now(UTC),
            "request_id": id.decode(),
            "method": method,
            "route": route,
            "status": status,
            "ms": round(seconds * 1000, 2),
        }
        try:  # not through `logging`, which would cost more than all the rest of this layer
            sys.stderr.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE).decode())
        except OSError:
            return  # a log on a full disk must not stop the service
