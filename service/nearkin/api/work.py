"""Runs a request's work as a task of the scheduler: as a job, or until its caller hangs up."""

import asyncio
from collections.abc import Callable
from typing import Any, cast

from starlette.requests import Request
from starlette.responses import Response

from nearkin.api.call import Answer, Call
from nearkin.api.decoding.bodies import Body
from nearkin.api.decoding.validation import Schema
from nearkin.api.encoding.downloads import name_download
from nearkin.api.encoding.replies import SlicedReply, json_reply, long_json_reply
from nearkin.runtime.scheduler import Scheduler, Task
from nearkin.runtime.tasks import current_task
from nearkin.services.jobs import JobResult

Work = Callable[[Call, Schema], Answer]


async def respond(request: Request, work: Callable[[Call], Answer]) -> Response:
    """Runs the work of a request that has no body, and gives its reply."""
    call, scheduler = Call.of(request), request.app.state.scheduler
    task = scheduler.submit(scheduler.requests, lambda: _render(call, work(call)))
    return await _reply(request, task)


async def respond_to_body(
    request: Request,
    call: Call,
    body: Body[Schema],
    work: Work[Schema],
    is_small: Callable[[Call, Schema], bool] | None = None,
) -> Response:
    """Decodes a body, runs the work on it, and gives its reply.

    A short body passes for a small prediction until it is decoded, and `is_small` can tell.
    """
    scheduler: Scheduler = request.app.state.scheduler
    small = is_small and (is_small(call, body.decoded) if body.decoded else body.is_short)

    def run() -> Response:
        decoded, task = body.read(), cast(Task, current_task())
        if is_small and task.queue is scheduler.predictions and not is_small(call, decoded):
            task.move_to(scheduler.requests)
        return _render(call, work(call, decoded))

    try:
        task = scheduler.submit(scheduler.predictions if small else scheduler.requests, run)
    except BaseException:
        body.close()
        raise
    task.future.add_done_callback(lambda _: body.close())
    return await _reply(request, task)


async def start_job(
    request: Request, call: Call, body: Body[Schema], work: Work[Schema]
) -> Response:
    """Checks the body and queues the job. The job decodes it anew, so that it waits on disk."""

    def check() -> None:
        body.read()

    def outcome() -> JobResult:
        response = _render(call, work(call, body.read()))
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


def with_headers(call: Call, response: Response) -> Response:
    """Adds the headers of a reply whose type depends on `Accept`."""
    if call.negotiated:
        response.raw_headers.append((b"vary", b"Accept"))
        name_download(response, call.route)
    return response


def _render(call: Call, answer: Answer) -> Response:
    """Writes an answer as JSON, unless it is a reply already."""
    if not isinstance(answer, Response):
        if url := answer.get("result_url"):
            answer = {**answer, "result_url": call.settings.root_path + url}
        answer = long_json_reply(answer)
    return with_headers(call, answer)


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
