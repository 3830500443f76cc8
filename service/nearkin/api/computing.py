"""Routes that compute: each decodes its body, and runs its work in a worker thread.

The work is charged to a memory reservation. It runs as a job, or until its caller hangs up.
"""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from fastapi import APIRouter
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from nearkin.api import body_docs, openapi
from nearkin.api.decoding import bodies
from nearkin.api.encoding.negotiation import negotiate
from nearkin.api.encoding.replies import JSON, SlicedReply, json_reply, long_json_reply
from nearkin.api.read_only import without_storing
from nearkin.errors import Fault, InvalidInput, ReadOnly
from nearkin.runtime.memory import Reservation, charging
from nearkin.runtime.tasks import TaskContext
from nearkin.services.jobs import JobResult
from nearkin.settings import Settings
from nearkin.store import Store

Body = TypeVar("Body", bound=BaseModel)
Answer = Mapping[str, Any] | Response

_RESPOND_ASYNC = re.compile(r"(^|,)\s*respond-async\s*($|[,;])", re.IGNORECASE)
_BOOLEANS = {"": True, "true": True, "1": True, "false": False, "0": False}


@dataclass
class Call:
    """Holds what a route's work may know of its request."""

    store: Store
    settings: Settings
    path: Mapping[str, str]
    accept: str
    negotiated: bool = False  # whether the answer depends on `accept`

    @classmethod
    def of(cls, request: Request) -> "Call":
        """Takes the call from a request."""
        state, accept = request.app.state, _header(request, b"accept")
        return cls(state["store"], state["settings"], request.path_params, accept)

    def prefers(self, *media_types: str, default: str = JSON) -> str | None:
        """Returns the media type that the caller wants most, or None if that is the default."""
        self.negotiated = True
        chosen = negotiate(self.accept, (default, *media_types))
        return None if chosen == default else chosen


class ComputingRoute(APIRoute):
    """Passes the request straight to the endpoint, which decodes it.

    FastAPI would first look for parameters and dependencies, which slows small predictions.
    """

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Calls the endpoint with the bare request, and sends its reply."""
        if scope["method"] != "POST":
            raise HTTPException(405)
        response = await self.endpoint(Request(scope, receive))
        await response(scope, receive, send)


def computing(
    router: APIRouter,
    path: str,
    *,
    request: type[Body],
    reply: type[BaseModel],
    example: Mapping[str, Any],
    also: Sequence[str] = (),
    table: str = "data",
    stores: bool = False,
    shortcut: Callable[[Call, Body], Awaitable[Answer | None]] | None = None,
    name: str = "",
    summary: str = "",
) -> Callable[[Callable[[Call, Body], Answer]], None]:
    """Makes the decorated function the work of `POST path`. Its docstring documents the route.

    `reply` and the media types in `also` describe the answer, and `table` is the field that a file
    sent as the whole body fills. A `shortcut` is tried first, on the event loop: it returns None
    unless it can answer within a millisecond. A route that `stores`, and has no `store` field to
    turn that off, is closed to the read key.
    """

    def add_route(work: Callable[[Call, Body], Answer]) -> None:
        async def endpoint(incoming: Request) -> Response:
            read_only = "read_only" in incoming.scope
            if read_only and stores:
                raise ReadOnly(f"The read key cannot store, as POST {path} does. Use the API key.")
            call, as_job = Call.of(incoming), _wants_job(incoming, read_only)
            reservation = Reservation(incoming.app.state["runtime"].budget)
            try:
                with charging(reservation):
                    body = await bodies.decode(incoming, request, table)
                body = without_storing(body) if read_only else body
                if as_job or not shortcut or (answer := await shortcut(call, body)) is None:
                    run = _start_job if as_job else _run_until_disconnect
                    return await run(
                        incoming, reservation, partial(_render, call, lambda call: work(call, body))
                    )
            except BaseException:
                reservation.shrink()
                raise
            reservation.shrink()
            return _with_vary(call, answer if isinstance(answer, Response) else json_reply(answer))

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
                "requestBody": body_docs.request_body(request, example, table),
                "parameters": openapi.parameters(path),
            },
        )

    return add_route


async def respond(request: Request, work: Callable[[Call], Answer]) -> Response:
    """Runs `work` in a worker thread, on a memory reservation, for a route with no body."""
    reservation = Reservation(request.app.state.runtime.budget)
    return await _run_until_disconnect(
        request, reservation, partial(_render, Call.of(request), work)
    )


async def _run_until_disconnect(
    request: Request, reservation: Reservation, work: Callable[[], Response]
) -> Response:
    task = TaskContext()

    async def cancel_on_disconnect() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        task.cancelled = True

    future = request.app.state.runtime.requests.submit(work, reservation, task)
    listener = asyncio.create_task(cancel_on_disconnect())
    try:
        response: Response = await asyncio.wrap_future(future)
    except BaseException:
        task.cancelled = True  # the server may be stopping, with the work still under way
        future.add_done_callback(lambda _: reservation.shrink())
        raise
    finally:
        listener.cancel()
    if len(response.body) < SlicedReply.SLICE:
        reservation.shrink()
        return response
    reservation.shrink(len(response.body))
    return SlicedReply(response, on_sent=reservation.shrink)


async def _start_job(
    request: Request, reservation: Reservation, work: Callable[[], Response]
) -> Response:
    def outcome() -> JobResult:
        response = work()
        return JobResult(bytes(response.body), response.headers)

    jobs = request.app.state.jobs
    job = await asyncio.to_thread(jobs.start, reservation, outcome, request.scope["route"].path)
    return json_reply(job, 202, {"Location": f"/jobs/{job['job_id']}"})


def _render(call: Call, work: Callable[[Call], Answer]) -> Response:
    """Does the work, and writes its answer as JSON unless that is a reply already."""
    answer = work(call)
    if not isinstance(answer, Response):
        if url := answer.get("result_url"):
            answer = {**answer, "result_url": call.settings.root_path + url}
        answer = long_json_reply(answer)
    return _with_vary(call, answer)


def _with_vary(call: Call, response: Response) -> Response:
    if call.negotiated:
        response.raw_headers.append((b"vary", b"Accept"))
    return response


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
    prefer = _header(request, b"prefer")
    return bool(prefer and not read_only and _RESPOND_ASYNC.search(prefer))


def _header(request: Request, name: bytes) -> str:
    """Joins all lines of a header, since a list may be sent on one line or on several."""
    return b",".join([v for key, v in request.scope["headers"] if key == name]).decode("latin-1")
