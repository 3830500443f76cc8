"""Every failure as an RFC 9457 problem reply, of under 8 kB."""

from http import HTTPStatus
from typing import Any

import orjson
from pydantic import BaseModel, Field
from starlette.responses import Response

from nearkin.api.media_types import PROBLEM
from nearkin.errors import NearkinError

_MAX_BYTES = 7500
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


class Place(BaseModel):
    """One wrong field or cell."""

    loc: list[str | int] = Field(description="The field, or the row and column of a cell.")
    msg: str


class Problem(BaseModel):
    """The reply to a failure, in the form of RFC 9457."""

    type: str
    title: str
    status: int
    code: str = Field(description="Stable, for programs.")
    detail: str = Field(description="The cause and the way out.")
    errors: list[Place] = Field(description="The first wrong fields or cells.")


def problem_reply(error: NearkinError) -> Response:
    """Builds the reply to a failure, with as many of its wrong fields or cells as fit."""
    errors: list[dict[str, Any]] = []
    problem = {
        "type": "about:blank",
        "title": HTTPStatus(error.status).phrase,
        "status": error.status,
        "code": error.code,
        "detail": _clipped(error.detail, 3000),
        "errors": errors,
    }
    room = _MAX_BYTES - len(orjson.dumps(problem))
    for fault in error.faults:
        loc = [_clipped(part, 100) if isinstance(part, str) else int(part) for part in fault.loc]
        entry = {"loc": loc, "msg": _clipped(fault.msg, 400)}
        room -= len(orjson.dumps(entry)) + 1
        if room < 0:
            break
        errors.append(entry)
    return Response(orjson.dumps(problem), error.status, _HEADERS.get(error.status), PROBLEM)


def _clipped(text: str, limit: int) -> str:
    """Shortens text to `limit` bytes of JSON. The middle goes, since the advice comes last."""
    text = text.encode(errors="replace").decode()  # a caller's text may hold lone surrogates
    kept = min(len(text), limit)
    while len(orjson.dumps(text)) > limit:
        kept = kept * 2 // 5
        text = f"{text[:kept]} ... {text[-kept:]}"
    return text
