"""What a route's work may know of its request, and what it hands back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Scope

from nearkin.api.encoding.negotiation import negotiate
from nearkin.api.media_types import JSON
from nearkin.settings import Settings
from nearkin.store import Store

Answer = Mapping[str, Any] | Response  # the fields of a JSON reply, or any reply whole


@dataclass
class Call:
    """Holds what a route's work may know of its request."""

    store: Store
    settings: Settings
    path: Mapping[str, str]
    accept: str
    route: str
    negotiated: bool = False  # whether the answer depends on `accept`

    @classmethod
    def of(cls, request: Request) -> "Call":
        """Takes the call from a request."""
        state, accept = request.app.state, header(request.scope, b"accept")
        route = request.scope["route"].path
        return cls(state["store"], state["settings"], request.path_params, accept, route)

    def prefers(self, *media_types: str, default: str = JSON) -> str | None:
        """Returns the media type that the caller wants most, or None if that is the default."""
        self.negotiated = True
        chosen = negotiate(self.accept, (default, *media_types))
        return None if chosen == default else chosen


def header(scope: Scope, name: bytes) -> str:
    """Joins all lines of a header, since a list may be sent on one line or on several."""
    return b",".join([v for key, v in scope["headers"] if key == name]).decode("latin-1")
