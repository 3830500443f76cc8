"""Every failure as an RFC 9457 problem reply, of under 8 kB."""

import difflib
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from nearkin.errors import Cancelled, Fault, InvalidInput, NearkinError

PROBLEM = "application/problem+json"
_MAX_BYTES = 7500
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


class Place(BaseModel):
    loc: list[str | int] = Field(description="The field, or the row and column of a cell.")
    msg: str


class Problem(BaseModel):
    type: str
    title: str
    status: int
    code: str = Field(description="Stable, for programs.")
    detail: str = Field(description="The cause and the way out.")
    errors: list[Place] = Field(description="The first wrong fields or cells.")


def problem_reply(error: NearkinError) -> Response:
    return _reply(error.status, error.code, error.detail, error.faults, _HEADERS.get(error.status))


def install(app: FastAPI) -> None:
    for kind in (NearkinError, HTTPException, RequestValidationError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _handle)


async def _handle(request: Request, error: Exception) -> Response:
    match error:
        case NearkinError():
            return problem_reply(error)
        case HTTPException():
            return _routing_reply(request, error)
        case RequestValidationError():
            return problem_reply(_invalid_parameters(error.errors()))
        case ClientDisconnect():
            return problem_reply(Cancelled("The caller hung up."))
    return problem_reply(NearkinError("Nearkin failed through a fault of its own; see its log."))


def _routing_reply(request: Request, error: HTTPException) -> Response:
    status, path, headers = error.status_code, request.scope["path"], error.headers
    detail = str(error.detail)
    if status == 404:
        detail = f"There is no route {path}{_suggestion(request)}. /docs lists them all."
    elif status == 405:
        headers = {"Allow": _methods(request)}
        detail = f"{path} takes {headers['Allow']}, not {request.method}."
    return _reply(status, HTTPStatus(status).name.lower(), detail, (), headers)


def _suggestion(request: Request) -> str:
    path, paths = request.scope["path"], [route.path for route in request.app.routes]
    of_a_model = f"/models/{{model_id}}/{path.rpartition('/')[2]}"  # as for /kmeans/predict
    close = [of_a_model] if of_a_model in paths else difflib.get_close_matches(path[:100], paths, 1)
    return f"; perhaps you meant {close[0]}" if close else ""


def _methods(request: Request) -> str:
    """Those of every route on this path; the router itself reports only the first route's."""
    routes = [
        route for route in request.app.routes if route.path_regex.match(request.scope["path"])
    ]
    methods = {method for route in routes for method in getattr(route, "methods", ["GET"])}
    return ", ".join(sorted(methods))


def _invalid_parameters(errors: Iterable[Mapping[str, Any]]) -> InvalidInput:
    faults = [Fault(tuple(error["loc"][1:]), error["msg"]) for error in errors]
    detail = " ".join(f"`{'.'.join(map(str, fault.loc))}`: {fault.msg}." for fault in faults)
    return InvalidInput(detail, faults=faults)


def _reply(
    status: int, code: str, detail: str, faults: Iterable[Fault], headers: Mapping[str, str] | None
) -> Response:
    errors: list[dict[str, Any]] = []
    problem = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": code,
        "detail": _clipped(detail, 3000),
        "errors": errors,
    }
    room = _MAX_BYTES - len(orjson.dumps(problem))
    for fault in faults:
        loc = [_clipped(part, 100) if isinstance(part, str) else int(part) for part in fault.loc]
        entry = {"loc": loc, "msg": _clipped(fault.msg, 400)}
        room -= len(orjson.dumps(entry)) + 1
        if room < 0:
            break
        errors.append(entry)
    return Response(orjson.dumps(problem), status, headers, PROBLEM)


def _clipped(text: str, limit: int) -> str:
    """At most about `limit` bytes as JSON. The middle goes, since the way out comes last."""
    text = text.encode(errors="replace").decode()  # a caller's text may hold lone surrogates
    kept = min(len(text), limit)
    while len(orjson.dumps(text)) > limit:
        kept = kept * 2 // 5
        text = f"{text[:kept]} ... {text[-kept:]}"
    return text
