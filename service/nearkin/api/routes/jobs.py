"""Work that was started with `?async=true`."""

from typing import Annotated

from fastapi import APIRouter, Path
from starlette.requests import Request
from starlette.responses import Response

from nearkin.api import openapi
from nearkin.api.computing import Call, respond
from nearkin.api.encoding.paged_replies import CsvStream
from nearkin.api.encoding.replies import json_reply
from nearkin.api.schemas import Job
from nearkin.services.engine.paged import Paged

router = APIRouter(tags=["Jobs"])

JobId = Annotated[str, Path(description="From the reply to any `POST` with `async` set to true.")]


@router.get("/jobs/{job_id}", summary="Follow a job", response_model=Job)
def get_job(request: Request, job_id: JobId) -> Response:
    return json_reply(request.app.state.jobs.describe(job_id))


@router.get(
    "/jobs/{job_id}/result",
    summary="Fetch a job's result",
    responses=openapi.replies(None, ["text/csv", "image/png", "image/svg+xml"]),
)
async def get_job_result(request: Request, job_id: JobId) -> Response:
    """What the plain call would have answered, or its error. A 409 until the job has ended."""

    def work(call: Call) -> Response:
        body, headers = request.app.state.jobs.result(job_id)
        if url := headers.get("content-location"):
            stream = CsvStream(Paged.at(call.store, url))
            stream.headers.update(headers)
            return stream
        return Response(body, headers=headers)

    return await respond(request, work)


@router.delete("/jobs/{job_id}", summary="Cancel or forget a job", status_code=204)
def delete_job(request: Request, job_id: JobId) -> None:
    """A job that is under way is cancelled. One that has ended is deleted, with its result."""
    request.app.state.jobs.delete(job_id)
