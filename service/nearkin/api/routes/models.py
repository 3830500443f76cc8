"""Stored models."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel, Field, create_model
from starlette.requests import Request
from starlette.responses import Response

from nearkin.algorithms.registry import own_outputs
from nearkin.api import openapi
from nearkin.api.call import Answer, Call
from nearkin.api.computing import NegotiatedRoute, computing
from nearkin.api.decoding.validation import NO_OTHER_FIELDS
from nearkin.api.encoding.geojson_reply import map_reply, wants_map, without_map
from nearkin.api.encoding.row_replies import page_reply, require_json, row_reply, with_labels
from nearkin.api.media_types import CSV, GEOJSON
from nearkin.api.openapi import ModelId, schemas
from nearkin.api.routes.paging import Paging, list_reply
from nearkin.api.work import respond
from nearkin.execution.paged import PagedResults
from nearkin.models.description import describe
from nearkin.services.maps import is_mappable
from nearkin.services.models import labels_of, named_model, resolve
from nearkin.services.requests import MapFields, flag_fields
from nearkin.services.update import UpdateRequest, update

router = APIRouter(tags=["Models"], route_class=NegotiatedRoute)

ResultId = Annotated[str, Path(description="The end of a reply's `result_url`.")]


class RowRange(BaseModel):
    """Which of a result's rows to read."""

    offset: int = Field(0, ge=0, le=2**53)
    limit: int | None = Field(None, ge=0, le=2**53, description="By default, all.")


_FLAGS = flag_fields(output for output in own_outputs() if output.in_fit)
LabelsQuery: Any = create_model("LabelsQuery", __base__=RowRange, **_FLAGS)


@router.get(
    "/models",
    summary="List the stored models",
    response_model=schemas.ModelList,
    dependencies=NO_OTHER_FIELDS,
)
def list_models(request: Request, asked: Annotated[Paging, Query()]) -> Response:
    """Lists the models in order of id, a page at a time."""
    page = request.app.state.store.models.page(asked.page_size, asked.page_token)
    return list_reply("models", page)


@router.get(
    "/models/{model_id}",
    summary="Describe or map a model",
    responses=openapi.replies(schemas.AnyFitReply, [GEOJSON]),
    dependencies=NO_OTHER_FIELDS,
)
async def get_model(
    request: Request, model_id: ModelId, asked: Annotated[MapFields, Query()]
) -> Response:
    """Gives the reply of its fit, without the lists that have one value a row.

    With `Accept: application/geo+json`, a haversine clustering gives its outlines and centres.
    """

    def work(call: Call) -> Answer:
        store, stored = call.store, named_model(call.store, model_id)
        if not wants_map(call, is_mappable(stored)):
            return without_map(describe(stored), asked.return_points)
        rows = labels_of(store, stored, ()) if asked.return_points else None
        return map_reply(store, stored, describe(stored), rows)

    return await respond(request, work)


@router.delete("/models/{model_id}", summary="Delete a model", status_code=204)
def delete_model(request: Request, model_id: ModelId) -> None:
    """Deletes the model and its stored results. One that an alias points to is refused."""
    store = request.app.state.store
    store.models.delete(resolve(store, model_id))


@router.get(
    "/models/{model_id}/labels",
    summary="Read the labels or the outlier scores of the training rows",
    responses=openapi.replies(schemas.LabelsReply, [CSV]),
    dependencies=NO_OTHER_FIELDS,
)
async def get_labels(
    request: Request, model_id: ModelId, asked: Annotated[LabelsQuery, Query()]
) -> Response:
    """Gives each training row's label or score, its id, and the results that a flag asks for."""

    def work(call: Call) -> Answer:
        stored = named_model(call.store, model_id)
        rows = labels_of(call.store, stored, [flag for flag in _FLAGS if getattr(asked, flag)])
        return page_reply(call, stored.model_id or "", rows, asked.offset, asked.limit)

    return await respond(request, work)


@router.get(
    "/models/{model_id}/results/{result_id}",
    summary="Read the predictions for a large dataset made of parts",
    responses=openapi.replies(schemas.ResultReply, [CSV]),
    dependencies=NO_OTHER_FIELDS,
)
async def get_result(
    request: Request, model_id: ModelId, result_id: ResultId, asked: Annotated[RowRange, Query()]
) -> Response:
    """Gives rows of a result that was too long for the reply to its request."""

    def work(call: Call) -> Answer:
        rows = PagedResults.open(call.store, resolve(call.store, model_id), result_id)
        return page_reply(call, rows.model_id, rows, asked.offset, asked.limit)

    return await respond(request, work)


@router.delete(
    "/models/{model_id}/results/{result_id}", summary="Delete stored predictions", status_code=204
)
def delete_result(request: Request, model_id: ModelId, result_id: ResultId) -> None:
    """Deletes one result. All of them go when their model is deleted."""
    store = request.app.state.store
    store.results.delete_result(resolve(store, model_id), result_id)


@computing(
    router,
    "/models/{model_id}/update",
    request=UpdateRequest,
    reply=schemas.AnyFitReply,
    example={"data": [[5.0, 3.4, 1.5, 0.2]], "target": ["setosa"]},
    also=[CSV],
)
def update_model(call: Call, body: UpdateRequest) -> Answer:
    """Change the rows of a k-NN model, or continue mini-batch k-means or BIRCH.

    The result is a new model with the same preparation and cluster numbers, and the old one stays.
    `labels` are those of this batch. Only k-NN can `remove` and `replace` rows.
    """
    name = call.path["model_id"]
    if call.prefers(CSV) and not named_model(call.store, name).algorithm.fit_outputs:
        require_json(call)  # now, since a refusal must not follow the move of an alias
    return row_reply(call, update(call.store, name, with_labels(call, body)))
