"""Names for models."""

from typing import Annotated

from fastapi import APIRouter, Path, Request
from pydantic import BaseModel, ConfigDict, Field

router = APIRouter(tags=["aliases"])

Name = Annotated[
    str,
    Path(
        description="Letters, digits, dots, dashes and underscores. Case is ignored.",
        openapi_examples={"production": {"value": "production"}},
    ),
]


class AliasRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model_id: str = Field(description="From the reply of a fit; or another alias, to copy it.")


class Alias(BaseModel):
    name: str
    model_id: str


@router.put("/aliases/{name}", summary="Name a model")
def put_alias(request: Request, name: Name, body: AliasRequest) -> Alias:
    """The name then stands wherever a model id does. Naming another model switches at once."""
    model_id = request.app.state.store.aliases.put(name, body.model_id)
    return Alias(name=name.lower(), model_id=model_id)


@router.get("/aliases/{name}", summary="Look up a name")
def get_alias(request: Request, name: Name) -> Alias:
    return Alias(name=name.lower(), model_id=request.app.state.store.aliases.get(name))


@router.delete("/aliases/{name}", summary="Delete a name, and keep its model", status_code=204)
def delete_alias(request: Request, name: Name) -> None:
    request.app.state.store.aliases.delete(name)
