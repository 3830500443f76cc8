"""Names for models."""

from typing import Annotated

from fastapi import APIRouter, Path, Request
from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import Response

from nearkin.api.call import Answer, Call
from nearkin.api.computing import NegotiatedRoute
from nearkin.api.decoding import bodies
from nearkin.api.media_types import JSON
from nearkin.api.work import respond_to_body
from nearkin.services import models

router = APIRouter(tags=["Aliases"], route_class=NegotiatedRoute)

Name = Annotated[
    str,
    Path(
        description="Letters, digits, dots, dashes and underscores. Case is ignored.",
        openapi_examples={"production": {"value": "production"}},
    ),
]


class AliasRequest(BaseModel):
    """The model that a name is to stand for."""

    model_config = ConfigDict(extra="forbid")

    model_id: str = Field(description="From the reply of a fit; or another alias, to copy it.")


class Alias(BaseModel):
    """A name, and the model that it stands for."""

    name: str
    model_id: str


_BODY = {"schema": AliasRequest.model_json_schema(), "example": {"model_id": "example-kmeans"}}


@router.put(
    "/aliases/{name}",
    summary="Name a model",
    response_model=Alias,
    openapi_extra={"requestBody": {"required": True, "content": {JSON: _BODY}}},
)
async def put_alias(request: Request, name: Name) -> Response:
    """The name then stands wherever a model id does. Naming another model switches at once."""

    def work(call: Call, body: AliasRequest) -> Answer:
        model_id = call.store.aliases.put(name, models.resolve(call.store, body.model_id))
        return {"name": name.lower(), "model_id": model_id}

    body = await bodies.receive(request, AliasRequest)
    return await respond_to_body(request, Call.of(request), body, work)


@router.get("/aliases/{name}", summary="Look up a name")
def get_alias(request: Request, name: Name) -> Alias:
    """Gives the id of the model that the name stands for."""
    return Alias(name=name.lower(), model_id=request.app.state.store.aliases.get(name))


@router.delete("/aliases/{name}", summary="Delete a name, and keep its model", status_code=204)
def delete_alias(request: Request, name: Name) -> None:
    """Frees the name. The model stays in the store."""
    request.app.state.store.aliases.delete(name)
