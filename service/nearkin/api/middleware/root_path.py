"""Serving under a path prefix, whether or not the proxy strips it from requests."""

import re
from collections.abc import Iterable

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_ORIGIN = re.compile(r"^https?://[^/]*")


class RootPathMiddleware:
    """Puts the prefix on each request's path, as ASGI has it, and on the URLs in reply headers."""

    def __init__(self, app: ASGIApp, root_path: str, route_paths: Iterable[str]) -> None:
        self._app, self._root = app, root_path
        segments = {path.split("/")[1] for path in route_paths}
        # Under /knn, the path /knn/fit has lost its prefix, and /knn/knn/fit has not.
        ambiguous = root_path.split("/")[1] in segments
        rest = f"/({'|'.join(map(re.escape, segments))})" if ambiguous else ""
        self._prefixed = re.compile(f"{re.escape(root_path)}{rest}(/|$)")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serves one request under the prefix."""
        if scope["type"] == "http":
            scope["root_path"] = self._root
            if not self._prefixed.match(scope["path"]):
                scope["path"] = self._root + scope["path"]

        async def send_with_prefix(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name in ("location", "content-location"):
                    if url := headers.get(name):
                        headers[name] = self._public(url)
            await send(message)

        await self._app(scope, receive, send_with_prefix)

    def _public(self, url: str) -> str:
        """Prefixes a path. The router's redirects have the prefix, but not the proxy's origin."""
        return self._root + url if url.startswith("/") else _ORIGIN.sub("", url)


def route_path(scope: Scope) -> str:
    """Returns a request's path without the prefix."""
    path: str = scope["path"]
    return path.removeprefix(scope["root_path"]) or "/"
