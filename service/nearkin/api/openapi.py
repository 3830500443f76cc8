"""What the OpenAPI document says beyond that which FastAPI finds by itself."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import FastAPI, Path
from pydantic import BaseModel

from nearkin.api.encoding.problems import PROBLEM, Problem
from nearkin.api.schemas import Job

DESCRIPTION = """\
Exact nearest-neighbour prediction and clustering.

Send a table as JSON, as a file or by a dataset's id; `iris`, `wine` and `digits` are built in.
A fit is stored under its `model_id`. Wherever one is taken, `example-kmeans`, `example-knn` and so
on stand for the model of that algorithm's example here.
"""
_MODEL = "A model's id or an alias. `example-kmeans` is the model of the k-means example."
_PROBES = ("/livez", "/readyz")
_AS_JOB = {
    "name": "async",
    "in": "query",
    "description": "Answer 202 at once, with a job to follow. So does `Prefer: respond-async`.",
    "schema": {"type": "boolean", "default": False},
}

ModelId = Annotated[
    str, Path(description=_MODEL, openapi_examples={"example": {"value": "example-kmeans"}})
]


def replies(reply: type[BaseModel] | None, also: Sequence[str]) -> dict[int | str, dict[str, Any]]:
    """A success, as `reply` in JSON or as one of the other media types."""
    content = {media: {"schema": {"type": "string", "format": "binary"}} for media in also}
    return {200: {"description": "The result.", "model": reply, "content": content}}


def computed_replies(
    reply: type[BaseModel], also: Sequence[str]
) -> dict[int | str, dict[str, Any]]:
    return replies(reply, also) | {202: {"description": "The job that was started.", "model": Job}}


def inputs(path: str) -> dict[str, Any]:
    """The parameters of a computing route, which reads them without FastAPI."""
    parameters: list[dict[str, Any]] = [_AS_JOB]
    if "{model_id}" in path:
        example = "example-knn" if path.endswith("/update") else "example-kmeans"
        model = {"name": "model_id", "in": "path", "required": True, "description": _MODEL}
        parameters.insert(0, model | {"schema": {"type": "string"}, "example": example})
    return {"parameters": parameters}


def install(app: FastAPI) -> None:
    """The document is made when it is first asked for, and then kept."""
    generate = app.openapi

    def document() -> dict[str, Any]:
        return app.openapi_schema or _completed(generate())

    app.openapi = document  # type: ignore[method-assign]


def _completed(document: dict[str, Any]) -> dict[str, Any]:
    """Adds the key, the metrics, and problems in the place of FastAPI's own errors."""
    components = document["components"]
    problem = Problem.model_json_schema(ref_template="#/components/schemas/{model}")
    components["schemas"] |= problem.pop("$defs") | {"Problem": problem}
    for name in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(name, None)
    components["securitySchemes"] = {
        "key": {"type": "http", "scheme": "bearer", "description": "NEARKIN_API_KEY, if it is set."}
    }
    document["paths"]["/metrics"] = {
        "get": {
            "tags": ["Service"],
            "summary": "Read the Prometheus metrics",
            "operationId": "metrics",
            "responses": {"200": {"description": "The metrics.", "content": {"text/plain": {}}}},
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
    return document
