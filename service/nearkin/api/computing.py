"""Routes that compute: each decodes its body, and runs its work in a worker thread.

The work is a task of the scheduler. It runs as a job, or until its caller hangs up.
"""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar, cast

from fastapi import APIRouter
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from nearkin.api import body_docs, openapi
from nearkin.api.decoding import bodies
from nearkin.api.encoding.downloads import name_download
from nearkin.api.encoding.negotiation import negotiate, require
from nearkin.api.encoding.replies import JSON, SlicedReply, json_reply, long_json_reply
from nearkin.api.read_only import without_storing
from nearkin.errors import Fault, InvalidInput, ReadOnly
from nearkin.runtime.scheduler import Queue, Scheduler, Task
from nearkin.runtime.tasks import current_task
from nearkin.services.jobs import JobResult
from nearkin.settings import Settings
from nearkin.store import Store

Body = TypeVar("Body", bound=BaseModel)
Answer = Mapping[str, Any] | Response

_RESPOND_ASYNC = re.compile(r"(^|,)\s*respond-async\s*($|[,;])", re.IGNORECASE)
_SMALL_BODY = 2**18  # bytes, beyond which a body holds no small prediction
_BOOLEANS = {"": True, "true": True, "1": True, "false": False, "0": False}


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
        state, accept = request.app.state, _header(request, b"accept")
        route = request.scope["route"].path
        return cls(state["store"], state["settings"], request.path_params, accept, route)

    def prefers(self, *media_types: str, default: str = JSON) -> str | None:
        """Returns the media type that the caller wants most, or None if that is the default."""
        self.negotiated = True
        chosen = negotiate(self.accept, (default, *media_types))
        return None if chosen == default else chosen


class NegotiatedRoute(APIRoute):
    """Refuses, before any work, a request that accepts none of the route's documented types."""

    @cached_property
    def offers(self) -> tuple[str, ...]:
        """Lists the media types of the route's success."""
        success = self.responses.get(200, {})
        is_json = self.response_model or success.get("model")
        return (JSON,) * bool(is_json) + tuple(success.get("content", ()))

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Checks `Accept`, and answers."""
        if self.offers and scope["method"] in (self.methods or ()):
            require(_header(Request(scope), b"accept"), self.offers)
        await super().handle(scope, receive, send)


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
    is_small: Callable[[Call, Body], bool] | None = None,
    name: str = "",
    summary: str = "",
) -> Callable[[Callable[[Call, Body], Answer]], None]:
    """Makes the decorated function the work of `POST path`. Its docstring documents the route.

    `reply` and the media types in `also` describe the answer, and `table` is the field that a file
    sent as the whole body fills. A `shortcut` is tried first, on the event loop: it returns None
    unless it can answer within a millisecond. A request that `is_small` has the threads and memory
    that are kept for small predictions. A route that `stores`, and has no `store` field to turn
    that off, is closed to the read key.
    """
    offers = JSON, *also

    def add_route(work: Callable[[Call, Body], Answer]) -> None:
        async def endpoint(incoming: Request) -> Response:
            read_only = "read_only" in incoming.scope
            if read_only and stores:
                raise ReadOnly(f"The read key cannot store, as POST {path} does. Use the API key.")
            call, as_job = Call.of(incoming), _wants_job(incoming, read_only)
            require(call.accept, offers)
            body = await bodies.receive(incoming, request, table)
            if read_only:
                body = body.changed_by(without_storing)
            if as_job:
                return await _start_job(incoming, call, body, work)
            if shortcut and body.decoded and (answer := await shortcut(call, body.decoded)):
                reply = answer if isinstance(answer, Response) else json_reply(answer)
                return _with_headers(call, reply)
            return await _answer(incoming, call, body, work, is_small)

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


async def respond(
    request: Request, work: Callable[[Call], Answer], on_end: Callable[[], None] = lambda: None
) -> Response:
    """Runs `work` as a task, for a route that `computing` does not describe."""
    queue, call = request.app.state.scheduler.requests, Call.of(request)
    return await _reply(request, _submit(request, queue, partial(_render, call, work), on_end))


async def _answer(
    request: Request,
    call: Call,
    body: bodies.Body[Body],
    work: Callable[[Call, Body], Answer],
    is_small: Callable[[Call, Body], bool] | None,
) -> Response:
    """Runs a request's work. A short body passes for a small prediction until it is decoded."""
    scheduler: Scheduler = request.app.state.scheduler
    small = is_small and (is_small(call, body.decoded) if body.decoded else body.size < _SMALL_BODY)

    def run() -> Response:
        decoded, task = body.read(), cast(Task, current_task())
        if is_small and task.queue is scheduler.predictions and not is_small(call, decoded):
            task.move_to(scheduler.requests)
        return _render(call, lambda call: work(call, decoded))

    queue = scheduler.predictions if small else scheduler.requests
    return await _reply(request, _submit(request, queue, run, body.close))


async def _start_job(
    request: Request, call: Call, body: bodies.Body[Body], work: Callable[[Call, Body], Answer]
) -> Response:
    """Checks the body and queues the job. The job decodes it anew, so that it waits on disk."""

    def check() -> None:
        body.read()

    def outcome() -> JobResult:
        response = _render(call, lambda call: work(call, body.read()))
        return JobResult(bytes(response.body), response.headers)

    state = request.app.state
    try:
        if not body.decoded:
            task = state.scheduler.submit(state.scheduler.requests, check)
            await _outcome(request, task)
            task.shrink()
        job = await asyncio.to_thread(state.jobs.start, outcome, call.route, body.close)
    except BaseException:
        body.close()
        raise
    return json_reply(job, 202, {"Location": f"/jobs/{job['job_id']}"})


def _submit(
    request: Request, queue: Queue, work: Callable[[], Response], on_end: Callable[[], None]
) -> Task:
    try:
        task: Task = request.app.state.scheduler.submit(queue, work)
    except BaseException:
        on_end()
        raise
    task.future.add_done_callback(lambda _: on_end())
    return task


async def _reply(request: Request, task: Task) -> Response:
    """Waits for a task's reply. A long one keeps its own size reserved until it has been sent."""
    response: Response = await _outcome(request, task)
    if len(response.body) < SlicedReply.SLICE:
        task.shrink()
        return response
    task.shrink(len(response.body))
    return SlicedReply(response, on_sent=task.shrink)


async def _outcome(request: Request, task: Task) -> Any:
    """Waits for a task, and cancels it if the caller hangs up or the time limit passes."""

    async def cancel_on_disconnect() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        task.cancel()

    listener = asyncio.create_task(cancel_on_disconnect())
    try:
        async with asyncio.timeout(task.max_time) as limit:
            return await asyncio.wrap_future(task.future)
    except BaseException:
        task.cancel()  # the work may still be under way
        task.future.add_done_callback(lambda _: task.shrink())
        if limit.expired():
            raise task.out_of_time() from None
        raise
    finally:
        listener.cancel()


def _render(call: Call, work: Callable[[Call], Answer]) -> Response:
    """Does the work, and writes its answer as JSON unless that is a reply already."""
    answer = work(call)
    if not isinstance(answer, Response):
        if url := answer.get("result_url"):
            answer = {**answer, "result_url": call.settings.root_path + url}
        answer = long_json_reply(answer)
    return _with_headers(call, answer)


def _with_headers(call: Call, response: Response) -> Response:
    if call.negotiated:
        response.raw_headers.append((b"vary", b"Accept"))
        name_download(response, call.route)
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
