"""What every request passes through: its id, the guards, a log line and the metrics.

This is one plain ASGI layer, since each further layer would slow the smallest predictions.
"""

import asyncio
import itertools
import re
import secrets
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPMethod

import orjson
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nearkin.api.encoding.problems import problem_reply
from nearkin.api.middleware.exceptions import error_reply
from nearkin.api.middleware.guards import Guards
from nearkin.api.middleware.metrics import Metrics
from nearkin.errors import NearkinError
from nearkin.settings import Settings

_REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")
_METHODS = frozenset(HTTPMethod)
_LINES_PER_WRITE = 16  # under 4 kB, which a pipe does not mix with another worker's write
_BUG = NearkinError("Nearkin failed through a fault of its own; see its log.")


class RequestMiddleware:
    """Guards, logs and counts each request, and answers any exception with a problem."""

    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics) -> None:
        self._app = app
        self._guards = Guards(settings)
        self._metrics = metrics
        self._id_prefix, self._numbers = secrets.token_hex(6).encode(), itertools.count(1)
        self._log_lines: list[bytes] = []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handles one request, and turns any failure into a problem reply."""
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
            self._guards.check(scope, headers)
            await self._app(scope, self._guards.limit_body(headers, receive), send_with_id)
        except ClientDisconnect:
            pass  # logged as 499, as nginx does
        except Exception as error:
            reply = error_reply(scope, error)
            if not status:
                await (reply or problem_reply(_BUG))(scope, receive, send_with_id)
            if not reply:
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
        if not self._log_lines:
            asyncio.get_running_loop().call_soon(self._write_log)
        self._log_lines.append(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
        if len(self._log_lines) == _LINES_PER_WRITE:
            self._write_log()

    def _write_log(self) -> None:
        """Writes the lines of one turn of the event loop at once. `logging` would be too slow."""
        lines, self._log_lines = self._log_lines, []
        with suppress(OSError):  # a log on a full disk must not stop the service
            sys.stderr.write(b"".join(lines).decode())
