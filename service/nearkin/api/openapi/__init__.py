"""The parts of the OpenAPI document that FastAPI cannot infer from the routes."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import FastAPI, Path
from pydantic import BaseModel

from nearkin.api.encoding.problems import Problem
from nearkin.api.media_types import PROBLEM
from nearkin.api.openapi import client_schemas
from nearkin.api.openapi.schemas import Job

DESCRIPTION = """\
Exact nearest-neighbour prediction and clustering.

**To begin**, open `POST /auto/fit` under Fit, and press Execute. It finds the clusters of the
built-in `iris` table. If the server has a key, first enter it under Authorize.

**To upload a file**, choose `multipart/form-data` in the menu beside Request body, and pick the
file under `data`. It may be CSV, Excel, Parquet or JSON, and the other boxes may stay empty.

**To get a CSV or a report**, choose `text/csv` or `text/html` under Responses, Media type, before
you press Execute. Then press Download file.

**To get a picture**, copy the reply's `model_id` into `GET /models/{model_id}/plot`. Wherever a
model is taken, `example-kmeans`, `example-knn` and so on stand for that algorithm's example here.
"""
_MODEL = "A model's id or an alias. `example-kmeans` is the model of the k-means example."
_PROBES = ("/livez", "/readyz")
_AS_JOB = {
    "name": "async",
    "in": "query",
    "description": "Answer 202 at once, with a job to follow. So does `Prefer: respond-async`.",
    "schema": {"type": "boolean", "default": False},
}
_FIELDS = {
    "name": "fields",
    "in": "query",
    "description": 'When the body is a file alone: the other fields, such as `{"ids": "name"}`.',
    "style": "form",
    "explode": True,  # each field is a parameter of its own
    "schema": {"type": "object", "additionalProperties": True},
    "example": {},
}
JOB_STARTED = {202: {"description": "The job that was started.", "model": Job}}

ModelId = Annotated[
    str, Path(description=_MODEL, openapi_examples={"example": {"value": "example-kmeans"}})
]


def replies(reply: type[BaseModel] | None, also: Sequence[str]) -> dict[int | str, dict[str, Any]]:
    """Describes a route's success: `reply` as JSON, or one of the media types in `also`."""
    content = {media: {"schema": {"type": "string", "format": "binary"}} for media in also}
    return {200: {"description": "The result.", "model": reply, "content": content}}


def parameters(path: str) -> list[dict[str, Any]]:
    """Describes the parameters of a computing route, which reads them without FastAPI."""
    example = "example-knn" if path.endswith("/update") else "example-kmeans"
    model = {"name": "model_id", "in": "path", "required": True, "description": _MODEL}
    described = model | {"schema": {"type": "string"}, "example": example}
    return [described, _FIELDS, _AS_JOB] if "{model_id}" in path else [_FIELDS, _AS_JOB]


def install(app: FastAPI) -> None:
    """Makes the application complete its document, once, when it is first asked for."""
    generate = app.openapi

    def document() -> dict[str, Any]:
        return app.openapi_schema or _completed(generate())

    app.openapi = document  # type: ignore[method-assign]


def _completed(document: dict[str, Any]) -> dict[str, Any]:
    """Adds the API key, and puts problems in the place of FastAPI's own errors."""
    components = document["components"]
    problem = Problem.model_json_schema(ref_template="#/components/schemas/{model}")
    components["schemas"] |= problem.pop("$defs") | {"Problem": problem}
    for name in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(name, None)
    components["securitySchemes"] = {
        "key": {
            "type": "http",
            "scheme": "bearer",
            "description": "NEARKIN_API_KEY if it is set, or NEARKIN_READ_KEY.",
        }
    }
    content = {PROBLEM: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["security"] = [] if path in _PROBES else [{"key": []}, {}]
            operation["responses"].pop("422", None)
            operation["responses"] |= {
                "4XX": {"description": "The request cannot be answered.", "content": content},
                "5XX": {"description": "The service cannot answer now.", "content": content},
            }
    client_schemas.adapt(document)
    return document
