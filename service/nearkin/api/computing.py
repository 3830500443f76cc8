"""What every route that computes has in common.

The body is decoded, and the work runs in a worker thread on a memory reservation, either as
a job or for as long as the caller stays on the line.
"""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from fastapi import APIRouter
from pydantic import BaseModel
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from nearkin.api import body_docs, openapi
from nearkin.api.decoding import bodies
from nearkin.api.encoding.replies import SlicedReply, json_reply, long_json_reply, preferred
from nearkin.errors import Fault, InvalidInput
from nearkin.runtime.memory import Reservation, charging
from nearkin.runtime.tasks import TaskContext
from nearkin.services.jobs import JobResult
from nearkin.settings import Settings
from nearkin.store import Store

Body = TypeVar("Body", bound=BaseModel)
Answer = Mapping[str, Any] | Response

_RESPOND_ASYNC = re.compile(r"(^|,)\s*respond-async\s*($|[,;])", re.IGNORECASE)
_TRUTHS = {"": True, "true": True, "1": True, "false": False, "0": False}


@dataclass
class Call:
    """What a route's work may know of its request."""

    store: Store
    settings: Settings
    path: Mapping[str, str]
    accept: str

    @classmethod
    def of(cls, request: Request) -> "Call":
        state, accept = request.app.state, _header(request, b"accept")
        return cls(state.store, state.settings, request.path_params, accept)

    def prefers(self, *media_types: str) -> str | None:
        """The one of these that the caller wants most, or None for JSON."""
        return preferred(self.accept, media_types)


def computing(
    router: APIRouter,
    path: str,
    *,
    request: type[Body],
    reply: type[BaseModel],
    example: Mapping[str, Any],
    also: Sequence[str] = (),
    table: str = "data",
    shortcut: Callable[[Call, Body], Awaitable[Answer | None]] | None = None,
    name: str = "",
    summary: str = "",
) -> Callable[[Callable[[Call, Body], Answer]], None]:
    """Makes the decorated function the work of `POST path`. Its docstring documents the route.

    `reply` and the media types in `also` describe the answer, and `table` is the field that a file
    sent as the whole body fills. A `shortcut` is tried first, on the event loop: it returns None
    unless it can answer within a millisecond.
    """

    def add_route(work: Callable[[Call, Body], Answer]) -> None:
        async def answer(incoming: Request) -> Response:
            call, as_job = Call.of(incoming), _wants_job(incoming)
            reservation = Reservation(incoming.app.state.runtime.budget)
            try:
                with charging(reservation):
                    body = await bodies.decode(incoming, request, table)
                if as_job:
                    return await _start_job(incoming, reservation, partial(work, call, body))
                if not shortcut or (found := await shortcut(call, body)) is None:
                    return await _while_caller_waits(
                        incoming, reservation, partial(work, call, body)
                    )
            except BaseException:
                reservation.shrink()
                raise
            reservation.shrink()
            return found if isinstance(found, Response) else json_reply(found)

        async def serve(scope: Scope, receive: Receive, send: Send) -> None:
            try:
                response = await answer(Request(scope, receive))
            except ClientDisconnect:
                return
            await response(scope, receive, send)

        first_line, _, description = (inspect.getdoc(work) or "").partition("\n\n")
        router.add_api_route(
            path,
            answer,
            methods=["POST"],
            name=name or work.__name__,
            summary=summary or first_line.removesuffix("."),
            description=description,
            responses=openapi.computed_replies(reply, also),
            openapi_extra=body_docs.openapi_extra(request, example, table) | openapi.inputs(path),
        )
        # There are no dependencies to solve, and looking for them costs a small prediction dearly.
        router.routes[-1].app = serve  # type: ignore[attr-defined]

    return add_route


async def respond(request: Request, work: Callable[[Call], Answer]) -> Response:
    """Runs the work of a `GET` as that of a computing route is run."""
    reservation = Reservation(request.app.state.runtime.budget)
    return await _while_caller_waits(request, reservation, partial(work, Call.of(request)))


async def _while_caller_waits(
    request: Request, reservation: Reservation, work: Callable[[], Answer]
) -> Response:
    task = TaskContext()

    async def cancel_on_hang_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        task.cancelled = True

    future = request.app.state.runtime.requests.submit(lambda: _rendered(work()), reservation, task)
    listener = asyncio.create_task(cancel_on_hang_up())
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
    request: Request, reservation: Reservation, work: Callable[[], Answer]
) -> Response:
    def outcome() -> JobResult:
        response = _rendered(work())
        return JobResult(bytes(response.body), response.headers)

    jobs = request.app.state.jobs
    job = await asyncio.to_thread(jobs.start, reservation, outcome)
    return json_reply(job, 202, {"Location": f"/jobs/{job['job_id']}"})


def _rendered(answer: Answer) -> Response:
    return answer if isinstance(answer, Response) else long_json_reply(answer)


def _wants_job(request: Request) -> bool:
    if request.scope["query_string"] and (sent := request.query_params.get("async")) is not None:
        if (truth := _TRUTHS.get(sent.lower())) is None:
            fault = Fault(("async",), "must be true or false")
            raise InvalidInput(f"`async` {fault.msg}.", faults=[fault])
        return truth
    prefer = _header(request, b"prefer")
    return bool(prefer and _RESPOND_ASYNC.search(prefer))


def _header(request: Request, name: bytes) -> str:
    """All its lines as one, since a list may be sent either way."""
    return b",".join([v for key, v in request.scope["headers"] if key == name]).decode("latin-1")
