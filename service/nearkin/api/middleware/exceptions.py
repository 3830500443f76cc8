"""The problem for each exception that ends a request: Nearkin's own, and the router's."""

import difflib

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Scope

from nearkin.api.encoding.problems import problem_reply
from nearkin.api.middleware.root_path import route_path
from nearkin.errors import Fault, InvalidInput, MethodNotAllowed, NearkinError, NotFound


def error_reply(scope: Scope, error: Exception) -> Response | None:
    """Builds the problem for an error that a request can cause, and returns None for a bug."""
    match error:
        case NearkinError():
            return problem_reply(error)
        case RequestValidationError():
            return problem_reply(_invalid_parameters(error))
        case HTTPException(status_code=405):
            return _wrong_method(scope)
        case HTTPException():
            hint = _suggestion(route_path(scope), [route.path for route in scope["app"].routes])
            docs = f"{scope['root_path']}/docs lists them all."
            return problem_reply(NotFound(f"There is no route {scope['path']}{hint}. {docs}"))
    return None


def _wrong_method(scope: Scope) -> Response:
    """Lists the methods of every route on the path; the router reports only the first route's."""
    routes = [route for route in scope["app"].routes if route.path_regex.match(route_path(scope))]
    methods = {method for route in routes for method in getattr(route, "methods", ["GET"])}
    allow = ", ".join(sorted(methods))
    detail = f"{scope['path']} takes {allow}, not {scope['method']}."
    reply = problem_reply(MethodNotAllowed(detail))
    reply.headers["Allow"] = allow
    return reply


def _suggestion(path: str, paths: list[str]) -> str:
    of_a_model = f"/models/{{model_id}}/{path.rpartition('/')[2]}"  # as for /kmeans/predict
    close = [of_a_model] if of_a_model in paths else difflib.get_close_matches(path[:100], paths, 1)
    return f"; perhaps you meant {close[0]}" if close else ""


def _invalid_parameters(error: RequestValidationError) -> InvalidInput:
    faults = [Fault(tuple(entry["loc"][1:]), entry["msg"]) for entry in error.errors()]
    detail = " ".join(f"`{'.'.join(map(str, fault.loc))}`: {fault.msg}." for fault in faults)
    return InvalidInput(detail, faults=faults)
