"""Who may call, and how much they may send."""

import functools
import hmac
import ipaddress
import re

from pydantic import SecretStr
from starlette.types import Message, Receive, Scope

from nearkin.api.middleware.root_path import route_path
from nearkin.errors import Forbidden, ReadOnly, TooLarge, Unauthorized
from nearkin.messages import byte_size
from nearkin.settings import Settings

Headers = dict[bytes, bytes]

_PUBLIC = frozenset({"/", "/livez", "/readyz", "/docs", "/openapi.json"})
_DOCS_FILES = "/static-offline-docs/"
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]*))(?::\d*)?")


class Guards:
    """Checks a request's API key or origin, and the size of its body."""

    def __init__(self, settings: Settings) -> None:
        self._key, self._read_key = _encoded(settings.api_key), _encoded(settings.read_key)
        self._hosts = settings.allowed_hosts
        self._max_body, self._max_json = settings.max_body, settings.max_json

    def check(self, scope: Scope, headers: Headers) -> None:
        """Refuses a request without a key or, if none is set, one from another site.

        A request with the read key is marked `read_only` in its scope.
        """
        if self._key is None:
            self._check_site(headers)
        elif (path := route_path(scope)) not in _PUBLIC and not path.startswith(_DOCS_FILES):
            scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
            key = key.strip() if scheme.lower() == b"bearer" else b""
            if self._read_key and hmac.compare_digest(key, self._read_key):
                scope["read_only"] = True
                if scope["method"] not in ("GET", "HEAD", "POST"):  # `computing` judges a POST
                    raise ReadOnly(f"The read key cannot {scope['method']}. Use the API key.")
            elif not hmac.compare_digest(key, self._key):
                raise Unauthorized(
                    "Send this server's API key as `Authorization: Bearer KEY`. "
                    "On the /docs page, enter it under Authorize."
                )

    def limit_body(self, headers: Headers, receive: Receive) -> Receive:
        """Refuses a body that is too large: now if its length is stated, or else as it arrives."""
        media = headers.get(b"content-type", b"").partition(b";")[0]
        is_json = media.strip().lower().endswith(b"json")
        limit = self._max_json if is_json else self._max_body
        length = headers.get(b"content-length", b"")
        if length.isdigit() and b"transfer-encoding" not in headers:
            if int(length) > limit:
                raise _too_large(f"{int(length):,}", limit, is_json)
            return receive  # the HTTP parser passes on no more than that
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise _too_large(f"at least {received:,}", limit, is_json)
            return message

        return counted

    def _check_site(self, headers: Headers) -> None:
        host = headers.get(b"host", b"").lower()
        if not _is_trusted(host, self._hosts):
            raise Forbidden(
                "A server with no API key answers only to IP addresses, names without a dot and "
                "NEARKIN_ALLOWED_HOSTS. Add this Host there, or set NEARKIN_API_KEY.",
                code="foreign_host",
            )
        if origin := headers.get(b"origin"):
            foreign = origin.lower().partition(b"://")[2] != host
        else:  # a browser sends no Origin for a picture or a script; following a link is harmless
            site, mode = headers.get(b"sec-fetch-site"), headers.get(b"sec-fetch-mode")
            foreign = site in (b"cross-site", b"same-site") and mode != b"navigate"
        if foreign:
            raise Forbidden(
                "A page from another site may not use a server that has no API key. Call it from "
                "a program, or from its own /docs page."
            )


def _encoded(key: SecretStr | None) -> bytes | None:
    return key.get_secret_value().encode() if key else None


@functools.lru_cache(256)
def _is_trusted(host: bytes, allowed: tuple[str, ...]) -> bool:
    """Says whether a `Host` is safe from DNS rebinding, or was allowed by the operator."""
    if not (match := _HOST.fullmatch(host.decode("latin-1"))):
        return False
    name = match[1] or match[2]
    if "." not in name or name.endswith(".localhost") or name in allowed or "*" in allowed:
        return True
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _too_large(size: str, limit: int, is_json: bool) -> TooLarge:
    kind, way = ("JSON", "as a file") if is_json else ("a body", "in `parts`")
    return TooLarge(
        f"The body has {size} bytes, and the limit for {kind} is {limit:,} "
        f"({byte_size(limit)}). Send the table {way}, or raise "
        "NEARKIN_MAX_BODY.",
        code="body_too_large",
    )
