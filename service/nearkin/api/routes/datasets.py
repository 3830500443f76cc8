"""Tables that are uploaded once and then used by id."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from nearkin.api.call import Call
from nearkin.api.computing import NegotiatedRoute, computing
from nearkin.api.decoding.validation import NO_OTHER_FIELDS
from nearkin.api.encoding.replies import json_reply
from nearkin.api.routes.paging import Paging, list_reply
from nearkin.services import datasets
from nearkin.services.datasets import DatasetRequest, Description

router = APIRouter(tags=["Datasets"], route_class=NegotiatedRoute)

DatasetId = Annotated[str, Path(description="An id, or a built-in name.", examples=["iris"])]


class DamagedDataset(BaseModel):
    """A stored dataset whose file cannot be read."""

    dataset_id: str
    damaged: Literal[True]


class DatasetList(BaseModel):
    """A page of the stored datasets."""

    datasets: list[Description | DamagedDataset]
    next_page_token: str | None


@computing(
    router,
    "/datasets",
    request=DatasetRequest,
    reply=Description,
    stores=True,
    example={"data": [{"width": 1.5, "height": 9}, {"width": 8, "height": 2.5}]},
)
def create_dataset(call: Call, body: DatasetRequest) -> dict[str, Any]:
    """Keep a table for later requests.

    The id is a hash of the content, so the same table gets the same id in any encoding.
    """
    return datasets.create(call.store, body)


@router.get(
    "/datasets",
    summary="List the stored datasets",
    response_model=DatasetList,
    dependencies=NO_OTHER_FIELDS,
)
def list_datasets(request: Request, asked: Annotated[Paging, Query()]) -> Response:
    """Lists the datasets in order of id, a page at a time."""
    page = request.app.state.store.datasets.page(asked.page_size, asked.page_token)
    return list_reply("datasets", page)


@router.get("/datasets/{dataset_id}", summary="Describe a dataset", response_model=Description)
def describe_dataset(request: Request, dataset_id: DatasetId) -> Response:
    """Gives its size, and the kind and the blanks of each column."""
    return json_reply(datasets.describe(request.app.state.store, dataset_id))


@router.delete("/datasets/{dataset_id}", summary="Delete a dataset", status_code=204)
def delete_dataset(request: Request, dataset_id: str) -> None:
    """Models that were fitted on it go on working. A part of another dataset is refused."""
    datasets.delete(request.app.state.store, dataset_id)
