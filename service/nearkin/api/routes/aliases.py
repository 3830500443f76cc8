"""Names for models."""

from typing import Annotated

from fastapi import APIRouter, Path, Request
from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import Response

from nearkin.api.computing import Answer, Call, NegotiatedRoute, respond
from nearkin.api.decoding import bodies
from nearkin.api.encoding.replies import JSON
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
    body = await bodies.receive(request, AliasRequest)

    def work(call: Call) -> Answer:
        model_id = call.store.aliases.put(name, models.resolve(call.store, body.read().model_id))
        return {"name": name.lower(), "model_id": model_id}

    return await respond(request, work, body.close)


@router.get("/aliases/{name}", summary="Look up a name")
def get_alias(request: Request, name: Name) -> Alias:
    """Gives the id of the model that the name stands for."""
    return Alias(name=name.lower(), model_id=request.app.state.store.aliases.get(name))


@router.delete("/aliases/{name}", summary="Delete a name, and keep its model", status_code=204)
def delete_alias(request: Request, name: Name) -> None:
    """Frees the name. The model stays in the store."""
    request.app.state.store.aliases.delete(name)
