"""Uvicorn's HTTP/1.1 connection, changed to decline upgrades and to drop callers that stall."""

import asyncio
from functools import partial
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from nearkin.api.encoding.problems import problem_reply
from nearkin.errors import RequestTimeout
from nearkin.settings import Settings

_CHECKS = 4  # looks at a connection within one stall timeout


def http_protocol(settings: Settings) -> Any:
    """Returns the value for Uvicorn's `http` option, which is typed as a class but only called."""
    return partial(HttpProtocol, stall_timeout=settings.stall_timeout)


class HttpProtocol(HttpToolsProtocol):
    """Serves one connection. One timer watches it, so that a request pays nothing for a timeout."""

    def __init__(self, *args: Any, stall_timeout: float, **options: Any) -> None:
        super().__init__(*args, **options)
        self._stall_timeout = stall_timeout
        self._progressed = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Starts to watch the connection for stalls."""
        super().connection_made(transport)
        self._watcher = self.loop.create_task(self._watch())

    def connection_lost(self, exc: Exception | None) -> None:
        """Stops watching the connection."""
        self._watcher.cancel()
        super().connection_lost(exc)

    def resume_writing(self) -> None:
        """Counts the caller's reading as progress."""
        self._progressed = True
        super().resume_writing()

    def data_received(self, data: bytes) -> None:
        """Parses what has arrived. A request that offers an upgrade is served without it.

        The parser skips the body of such a request, so its head is parsed again, less the offer.
        """
        self._progressed = True
        self._unset_keepalive_if_required()
        while data:
            try:
                self.parser.feed_data(data)
                return
            except HttpParserUpgrade as upgrade:
                if not self._should_upgrade():  # CONNECT, which the application will refuse
                    return
                data = self._head_without_upgrade() + data[upgrade.args[0] :]
                self.parser = HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
            except HttpParserError:
                self.send_400_response("Invalid HTTP request received.")
                return

    def _should_upgrade(self) -> bool:
        """Tells Uvicorn not to start a request that `data_received` will parse again."""
        return any(name == b"upgrade" for name, _ in self.headers)

    def _head_without_upgrade(self) -> bytes:
        version = self.parser.get_http_version().encode()
        lines = [b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, version)]
        lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([*lines, b"", b""])

    async def _watch(self) -> None:
        """Ends the connection once the caller has kept it waiting, with no progress, too long.

        The application then sees a disconnect, and so gives back the request's memory.
        """
        stalled = unsent = 0
        while stalled < _CHECKS:
            await asyncio.sleep(self._stall_timeout / _CHECKS)
            before, unsent = unsent, self.transport.get_write_buffer_size()
            waiting = unsent == before if unsent else self._awaits_request()
            stalled = stalled + 1 if waiting and not self._progressed else 0
            self._progressed = False
        if not unsent and self.cycle and not self.cycle.response_started:
            await self._reply_timeout(self.cycle)
        if unsent:
            self.transport.abort()  # `close` would wait for the caller to read
        else:
            self.transport.close()

    def _awaits_request(self) -> bool:
        """Says whether the caller owes the rest of a head, or of a body that is being read."""
        if (cycle := self.cycle) is None:
            return True
        if cycle.response_complete:
            return cycle.scope is not self.scope
        held_up = self.flow.read_paused or cycle.waiting_for_100_continue or self.pipeline
        return cycle.more_body and not held_up

    async def _reply_timeout(self, cycle: RequestResponseCycle) -> None:
        error = RequestTimeout(
            f"Nothing more of the body came for {self._stall_timeout:g} seconds. Is Content-Length "
            "too large? NEARKIN_STALL_TIMEOUT sets the limit."
        )
        cycle.keep_alive = False
        await problem_reply(error)(cycle.scope, cycle.receive, cycle.send)  # type: ignore[arg-type]
        cycle.disconnected = True  # so that a late reply of the application is dropped
