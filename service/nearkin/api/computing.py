"""The classes of routes, and the decorator that makes a function the work of a `POST`."""

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from fastapi import APIRouter
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from nearkin.api import openapi
from nearkin.api.call import Answer, Call, header
from nearkin.api.decoding import bodies
from nearkin.api.decoding.validation import Schema
from nearkin.api.encoding.negotiation import require
from nearkin.api.encoding.replies import json_reply
from nearkin.api.media_types import JSON
from nearkin.api.openapi.bodies import request_body
from nearkin.api.read_only import without_storing
from nearkin.api.work import Work, respond_to_body, start_job, with_headers
from nearkin.errors import Fault, InvalidInput, ReadOnly

_RESPOND_ASYNC = re.compile(r"(^|,)\s*respond-async\s*($|[,;])", re.IGNORECASE)
_BOOLEANS = {"": True, "true": True, "1": True, "false": False, "0": False}


class NegotiatedRoute(APIRoute):
    """Refuses, before any work, a request that accepts none of the route's documented types."""

    @cached_property
    def offers(self) -> tuple[str, ...]:
        """Lists the media types of the route's success."""
        success = self.responses.get(200, {})
        is_json = self.response_model or success.get("model")
        return (JSON,) * bool(is_json) + tuple(success.get("content", ()))

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Checks `Accept`, and answers. A HEAD is answered as its GET would be."""
        if ("GET" if scope["method"] == "HEAD" else scope["method"]) not in (self.methods or ()):
            raise HTTPException(405)
        if self.offers:
            require(header(scope, b"accept"), self.offers)
        await self.answer(scope, receive, send)

    async def answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Has FastAPI read the parameters, call the endpoint and send its reply."""
        await super().handle(scope, receive, send)


class ComputingRoute(NegotiatedRoute):
    """Passes the request straight to the endpoint, which decodes it.

    FastAPI would first look for parameters and dependencies, which slows small predictions.
    """

    async def answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Calls the endpoint with the bare request, and sends its reply."""
        response = await self.endpoint(Request(scope, receive))
        await response(scope, receive, send)


def computing(
    router: APIRouter,
    path: str,
    *,
    request: type[Schema],
    reply: type[BaseModel],
    example: Mapping[str, Any],
    also: Sequence[str] = (),
    table: str = "data",
    stores: bool = False,
    shortcut: Callable[[Call, Schema], Awaitable[Answer | None]] | None = None,
    is_small: Callable[[Call, Schema], bool] | None = None,
    name: str = "",
    summary: str = "",
) -> Callable[[Work[Schema]], None]:
    """Makes the decorated function the work of `POST path`. Its docstring documents the route.

    `reply` and the media types in `also` describe the answer, and `table` is the field that a file
    sent as the whole body fills. A `shortcut` is tried first, on the event loop: it returns None
    unless it can answer within a millisecond. A request that `is_small` has the threads and memory
    that are kept for small predictions. A route that `stores`, and has no `store` field to turn
    that off, is closed to the read key.
    """

    def add_route(work: Work[Schema]) -> None:
        async def endpoint(incoming: Request) -> Response:
            read_only = "read_only" in incoming.scope
            if read_only and stores:
                raise ReadOnly(f"The read key cannot store, as POST {path} does. Use the API key.")
            call, as_job = Call.of(incoming), _wants_job(incoming, read_only)
            body = await bodies.receive(incoming, request, table)
            if read_only:
                body = body.changed_by(without_storing)
            if as_job:
                return await start_job(incoming, call, body, work)
            if shortcut and body.decoded and (answer := await shortcut(call, body.decoded)):
                reply = answer if isinstance(answer, Response) else json_reply(answer)
                return with_headers(call, reply)
            return await respond_to_body(incoming, call, body, work, is_small)

        first_line, _, description = (inspect.getdoc(work) or "").partition("\n\n")
        router.add_api_route(
            path,
            endpoint,
            route_class_override=ComputingRoute,
            methods=["POST"],
            name=name or work.__name__,
            summary=summary or first_line.removesuffix("."),
            description=description,
            responses=openapi.replies(reply, also) | openapi.JOB_STARTED,
            openapi_extra={
                "requestBody": request_body(request, example, table),
                "parameters": openapi.parameters(path),
            },
        )

    return add_route


def _wants_job(request: Request, read_only: bool) -> bool:
    """Says whether to start a job. The read key gets none, since a job is kept in the store."""
    if request.scope["query_string"] and (sent := request.query_params.get("async")) is not None:
        if (wanted := _BOOLEANS.get(sent.lower())) is None:
            fault = Fault(("async",), "must be true or false")
            raise InvalidInput(f"`async` {fault.msg}.", faults=[fault])
        if wanted and read_only:
            raise ReadOnly(
                "The read key cannot store a job. Leave `async` out, or use the API key."
            )
        return wanted
    prefer = header(request.scope, b"prefer")
    return bool(prefer and not read_only and _RESPOND_ASYNC.search(prefer))
