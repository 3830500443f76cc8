"""Reshapes the OpenAPI document's schemas so that the clients generated from it work."""

from typing import Any

from nearkin.api.media_types import CSV, JSON, MULTIPART
from nearkin.preprocessing.fields import COLUMN_SCHEMA, TABLE_SCHEMA

Schema = dict[str, Any]

_SHARED = {"Table": TABLE_SCHEMA, "Column": COLUMN_SCHEMA}


def adapt(document: dict[str, Any]) -> None:
    """Moves the schema of each body to the components, under its title, and simplifies all."""
    schemas = document["components"]["schemas"]
    for operations in document["paths"].values():
        for operation in operations.values():
            content = operation.get("requestBody", {}).get("content", {})
            for body in (content[media] for media in (JSON, MULTIPART) if media in content):
                name = body["schema"]["title"]
                schemas[name], body["schema"] = body["schema"], _reference(name)
            if MULTIPART in content:
                # typescript-fetch imports a form's model, but writes it only if something other
                # than a form refers to it. That a file is not a form changes no meaning.
                content[CSV]["schema"]["not"] = content[MULTIPART]["schema"]
    for name, schema in schemas.items():
        schemas[name] = _simplified(schema)
    for name, schema in _SHARED.items():
        schemas[name] = {"anyOf": _simplified(schema["anyOf"])}


def _simplified(node: Any) -> Any:
    """Refers to the shared schemas by name, and leaves the cells of lists and records untyped.

    A generated client would want every cell of mixed type wrapped in a class of its own.
    """
    if isinstance(node, list):
        return [_simplified(item) for item in node]
    if not isinstance(node, dict):
        return node
    for name, schema in _SHARED.items():
        if (members := node.get("anyOf", []))[: len(schema["anyOf"])] == schema["anyOf"]:
            others = members[len(schema["anyOf"]) :]  # null, if the field is optional
            shape = {"anyOf": [_reference(name), *others]} if others else _reference(name)
            return shape | {key: node[key] for key in node.keys() & {"description"}}
    node = {key: _simplified(value) for key, value in node.items()}
    for key in ("items", "additionalProperties"):
        types = _types(node[key]) if isinstance(node.get(key), dict) else []
        if len(set(types) - {"null"}) > 1:
            node[key] = {"description": f"One of: {', '.join(types)}."}
    return node


def _types(schema: Schema) -> list[str]:
    if "anyOf" in schema:
        return [name for member in schema["anyOf"] for name in _types(member)]
    names = schema.get("type", [])
    return [names] if isinstance(names, str) else list(names)


def _reference(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}
