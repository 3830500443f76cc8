"""How OpenAPI describes a route's body in its three encodings."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from nearkin.api.decoding.forms import fields_of
from nearkin.api.media_types import JSON, MULTIPART
from nearkin.readers import FILE_TYPES
from nearkin.readers.options import FileOptions

_FILE = {"type": "string", "format": "binary", "contentMediaType": "application/octet-stream"}


def request_body(
    schema: type[BaseModel], example: Mapping[str, Any], table_field: str
) -> dict[str, Any]:
    """Describes a body as JSON, as a form, and as a file that fills `table_field`."""
    document = schema.model_json_schema()
    document = _inlined(document, document.pop("$defs", {}))
    content = {
        JSON: {"schema": _without_defaults(document), "example": example},
        MULTIPART: {"schema": _form_schema(schema, document)},
        **{media: {"schema": _FILE} for media in FILE_TYPES},
    }
    description = (
        "JSON; or a form, in which a table may be a file; or a file alone, which is "
        f"`{table_field}`, with the other fields in the query string."
    )
    return {"required": True, "description": description, "content": content}


def _form_schema(schema: type[BaseModel], document: dict[str, Any]) -> dict[str, Any]:
    """Describes the form. Its fields default to blank, or /docs would send made-up values."""
    tables = fields_of(schema).tables
    fields = document["properties"] | FileOptions.model_json_schema()["properties"]
    properties = {}
    for name in sorted(fields, key=lambda name: name not in tables):
        shape = _FILE if name in tables else {"type": "string", "default": ""}
        properties[name] = {**shape, "description": _describe(fields[name])}
    title, required = schema.__name__.removesuffix("Request") + "Form", document.get("required", [])
    return {"title": title, "type": "object", "properties": properties, "required": required}


def _without_defaults(document: dict[str, Any]) -> dict[str, Any]:
    """Moves each field's default into its description.

    Generated clients would send the defaults, and a field that is sent overrides a stored model's.
    """
    properties = {
        name: {key: value for key, value in field.items() if key != "default"}
        | {"description": _describe(field)}
        for name, field in document["properties"].items()
    }
    return document | {"properties": properties}


def _describe(field: dict[str, Any]) -> str:
    """Returns a field's description, followed by its choices and its default."""
    sentences = [field.get("description", "")]
    members = field.get("anyOf", [field])
    if choices := [choice for member in members for choice in member.get("enum", ())]:
        sentences.append(f"Choices: `{'`, `'.join(choices)}`.")
    if (default := field.get("default")) is not None:
        sentences.append(f"Default: `{str(default).lower()}`.")
    return " ".join(sentences).strip()


def _inlined(node: Any, definitions: dict[str, Any]) -> Any:
    """Resolves Pydantic's references, which point to its own root and not the document's."""
    if isinstance(node, list):
        return [_inlined(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    target = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else {}
    return {k: _inlined(v, definitions) for k, v in (target | node).items() if k != "$ref"}
