"""Problems in place of FastAPI's own errors: an unknown route, method or parameter value."""

import difflib

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from nearkin.api.encoding.problems import problem_reply
from nearkin.errors import Fault, InvalidInput, MethodNotAllowed, NotFound


def install(app: FastAPI) -> None:
    """Makes the application answer its router's errors with problems."""
    app.exception_handler(HTTPException)(_no_route)
    app.exception_handler(RequestValidationError)(_invalid_parameters)


async def _no_route(request: Request, error: HTTPException) -> Response:
    path, routes = request.scope["path"], list(iter_route_contexts(request.app.routes))
    if error.status_code != 405:
        hint = _suggestion(path, [route.path or "" for route in routes])
        return problem_reply(NotFound(f"There is no route {path}{hint}. /docs lists them all."))
    # The router itself reports only the methods of the first route on this path.
    matching = [route for route in routes if route.path_regex.match(path)]
    allow = ", ".join(sorted({name for route in matching for name in route.methods or ["GET"]}))
    reply = problem_reply(MethodNotAllowed(f"{path} takes {allow}, not {request.method}."))
    reply.headers["Allow"] = allow
    return reply


def _suggestion(path: str, paths: list[str]) -> str:
    of_a_model = f"/models/{{model_id}}/{path.rpartition('/')[2]}"  # as for /kmeans/predict
    close = [of_a_model] if of_a_model in paths else difflib.get_close_matches(path[:100], paths, 1)
    return f"; perhaps you meant {close[0]}" if close else ""


async def _invalid_parameters(_: Request, error: RequestValidationError) -> Response:
    faults = [Fault(tuple(entry["loc"][1:]), entry["msg"]) for entry in error.errors()]
    detail = " ".join(f"`{'.'.join(map(str, fault.loc))}`: {fault.msg}." for fault in faults)
    return problem_reply(InvalidInput(detail, faults=faults))
