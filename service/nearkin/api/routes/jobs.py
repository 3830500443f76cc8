"""Work that was started with `?async=true`."""

from typing import Annotated

from fastapi import APIRouter, Path, Query
from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from nearkin.api import openapi
from nearkin.api.call import Call
from nearkin.api.decoding.validation import NO_OTHER_FIELDS
from nearkin.api.encoding.negotiation import require
from nearkin.api.encoding.replies import json_reply
from nearkin.api.encoding.row_replies import CsvStream
from nearkin.api.media_types import CSV, GEOJSON, HTML, JSON
from nearkin.api.openapi.schemas import Job, JobList
from nearkin.api.routes.paging import Paging, list_reply
from nearkin.api.work import respond
from nearkin.execution.paged import PagedResults
from nearkin.plots.canvas import PNG, SVG

router = APIRouter(tags=["Jobs"])

JobId = Annotated[str, Path(description="From the reply to any `POST` with `async` set to true.")]


class JobsQuery(Paging):
    """Which jobs to list."""

    active: bool = Field(False, description="Only those that are queued or running.")


@router.get("/jobs", summary="List the jobs", response_model=JobList, dependencies=NO_OTHER_FIELDS)
def list_jobs(request: Request, asked: Annotated[JobsQuery, Query()]) -> Response:
    """Lists the jobs of all replicas in order of id, with none of their callers' data."""
    page = request.app.state.jobs.page(asked.page_size, asked.page_token, active=asked.active)
    return list_reply("jobs", page)


@router.get("/jobs/{job_id}", summary="Follow a job", response_model=Job)
def get_job(request: Request, job_id: JobId) -> Response:
    """Gives the job's status and progress, and its error if it has failed."""
    return json_reply(request.app.state.jobs.describe(job_id))


@router.get(
    "/jobs/{job_id}/result",
    summary="Fetch a job's result",
    responses=openapi.replies(None, [CSV, PNG, SVG, HTML, GEOJSON]),
)
async def get_job_result(request: Request, job_id: JobId) -> Response:
    """Gives what the plain call would have answered, or its error; 409 until the job has ended."""

    def work(call: Call) -> Response:
        body, headers = request.app.state.jobs.result(job_id)
        require(call.accept, (headers.get("content-type", JSON).partition(";")[0],), "This job")
        if url := headers.get("content-location"):
            rows = PagedResults.at(call.store, url)
            stream = CsvStream(rows, 0, rows.total, ())
            stream.headers.update(headers)
            return stream
        return Response(body, headers=headers)

    return await respond(request, work)


@router.delete("/jobs/{job_id}", summary="Cancel or forget a job", status_code=204)
def delete_job(request: Request, job_id: JobId) -> None:
    """Cancels a job that is under way, and deletes one that has ended, with its result."""
    request.app.state.jobs.delete(job_id)
