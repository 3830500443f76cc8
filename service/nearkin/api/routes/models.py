"""Stored models."""

from typing import Annotated

from fastapi import APIRouter, Path, Query
from starlette.requests import Request
from starlette.responses import Response

from nearkin.api import openapi, schemas
from nearkin.api.computing import Answer, Call, computing, respond
from nearkin.api.decoding.validation import NO_OTHER_FIELDS
from nearkin.api.encoding.paged_replies import page_reply
from nearkin.api.encoding.replies import json_reply
from nearkin.api.encoding.row_replies import CSV, row_reply
from nearkin.api.openapi import ModelId
from nearkin.models import stored as records
from nearkin.services import datasets, engine, models
from nearkin.services.engine.paged import Paged
from nearkin.services.update import UpdateRequest, update

router = APIRouter(tags=["Models"])

Offset = Annotated[int, Query(ge=0, le=2**53)]
Limit = Annotated[int | None, Query(ge=0, le=2**53, description="By default, all.")]
ResultId = Annotated[str, Path(description="The end of a reply's `result_url`.")]


@router.get(
    "/models",
    summary="List the stored models",
    response_model=schemas.ModelList,
    dependencies=NO_OTHER_FIELDS,
)
def list_models(
    request: Request,
    page_size: Annotated[int, Query(ge=1, le=1000)] = 100,
    page_token: str | None = None,
) -> Response:
    page = request.app.state.store.models.page(page_size, page_token)
    return json_reply({"models": page.summaries, "next_page_token": page.next_token})


@router.get("/models/{model_id}", summary="Describe a model", response_model=schemas.AnyFitReply)
async def get_model(request: Request, model_id: ModelId) -> Response:
    """The reply of its fit, without the lists that have one value a row."""
    return await respond(
        request, lambda call: records.describe(models.load_model(call.store, model_id))
    )


@router.delete("/models/{model_id}", summary="Delete a model", status_code=204)
def delete_model(request: Request, model_id: ModelId) -> None:
    """A model that an alias points to is refused."""
    store = request.app.state.store
    store.models.delete(models.resolve(store, model_id))


@router.get(
    "/models/{model_id}/labels",
    summary="Read the labels of a clustering's training rows",
    responses=openapi.replies(schemas.LabelsReply, [CSV]),
    dependencies=NO_OTHER_FIELDS,
)
async def get_labels(
    request: Request, model_id: ModelId, offset: Offset = 0, limit: Limit = None
) -> Response:
    def work(call: Call) -> Answer:
        stored = models.load_model(call.store, model_id)
        if paged := engine.labels(call.store, stored):
            return page_reply(call, paged, offset, limit)
        return row_reply(call, models.labels_page(stored, offset, limit))

    return await respond(request, work)


@router.get(
    "/models/{model_id}/results/{result_id}",
    summary="Read the predictions for a large dataset made of parts",
    responses=openapi.replies(schemas.ResultReply, [CSV]),
    dependencies=NO_OTHER_FIELDS,
)
async def get_result(
    request: Request,
    model_id: ModelId,
    result_id: ResultId,
    offset: Offset = 0,
    limit: Limit = None,
) -> Response:
    def work(call: Call) -> Answer:
        paged = Paged.open(call.store, models.resolve(call.store, model_id), result_id)
        return page_reply(call, paged, offset, limit)

    return await respond(request, work)


@router.delete(
    "/models/{model_id}/results/{result_id}", summary="Delete stored predictions", status_code=204
)
def delete_result(request: Request, model_id: ModelId, result_id: ResultId) -> None:
    """They also go when their model is deleted."""
    store = request.app.state.store
    store.results.delete_result(models.resolve(store, model_id), result_id)


@computing(
    router,
    "/models/{model_id}/update",
    request=UpdateRequest,
    reply=schemas.AnyFitReply,
    example={"data": [[5.0, 3.4, 1.5, 0.2]], "target": ["setosa"]},
    also=[CSV],
)
def update_model(call: Call, body: UpdateRequest) -> Answer:
    """Add rows to a k-NN, mini-batch k-means or BIRCH model.

    The result is a new model with the same preparation and cluster numbers. `labels` are those of
    this batch.
    """
    if call.prefers(CSV):
        body = body.model_copy(update={"return_labels": True})
    old = models.load_model(call.store, call.path["model_id"])
    return row_reply(call, update(call.store, old, datasets.resolve(call.store, body.data), body))
