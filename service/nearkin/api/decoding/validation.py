"""Checks a request's fields, and words what is wrong with them."""

import difflib
from collections.abc import Collection
from typing import Any, TypeVar

from fastapi import Depends, Request
from pydantic import BaseModel, ValidationError

from nearkin.errors import Fault, InvalidInput
from nearkin.preprocessing.fields import TABLE_ERROR
from nearkin.readers.options import FileOptions

Schema = TypeVar("Schema", bound=BaseModel)

_MAX_ERRORS = 50
_OTHER_NAMES = {
    "n_clusters": ("k", "centers", "ncomponents", "segments"),
    "n_neighbors": ("k", "topk", "limit"),
    "data": ("x", "file", "table", "rows"),
    "query": ("x", "data", "file", "rows"),
    "target": ("y", "label", "class"),
    "features": ("columns",),
    "eps": ("epsilon", "radius"),
    "min_samples": ("minpts",),
    "metric": ("distance",),
    "random_state": ("seed",),
    "sample_weight": ("weight", "weights"),
    "min_size": ("sizemin",),
    "max_size": ("sizemax", "capacity"),
}


def validate(schema: type[Schema], fields: dict[str, Any]) -> Schema:
    """Builds `schema` from the fields, or raises an error that names each wrong field once."""
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        raise _invalid(error, schema) from None


def _invalid(error: ValidationError, schema: type[BaseModel]) -> InvalidInput:
    found = error.errors(include_url=False, include_input=False)[:_MAX_ERRORS]
    messages: dict[tuple[str | int, ...], dict[str, None]] = {}
    for entry in found:
        messages.setdefault(_location(entry), {})[_message(entry, schema)] = None
    faults = [Fault(loc, _either(list(texts))) for loc, texts in messages.items()]
    detail = " ".join(
        f"`{'.'.join(str(step)[:60] for step in loc)}`: {text}." if loc else _sentence(text)
        for loc, text in faults[:5]
    )
    code = found[0]["ctx"]["code"] if found[0]["type"] == TABLE_ERROR else ""
    return InvalidInput(detail, code=code, faults=faults)


async def _refuse_unknown(request: Request) -> None:
    known = [
        name
        for field in request.scope["route"].dependant.query_params
        for name in getattr(field.field_info.annotation, "model_fields", [field.alias])
    ]
    if unknown := [name[:60] for name in request.query_params if name not in known]:
        text = f"Unknown field; the fields are {', '.join(known)}"
        raise InvalidInput(f"`{unknown[0]}`: {text}.", faults=[Fault((unknown[0],), text)])


# For a GET with a query string, in which FastAPI itself would pass over a misspelt field.
NO_OTHER_FIELDS = [Depends(_refuse_unknown)]


def _location(entry: Any) -> tuple[str | int, ...]:
    """Returns an error's location, without the names that Pydantic gives to a union's members."""
    first, rest = entry["loc"][:1], entry["loc"][1:]
    members = ("int", "float", "str", "bool")
    return *first, *(
        s for s in rest if isinstance(s, int) or (s.isidentifier() and s not in members)
    )


def _message(entry: Any, schema: type[BaseModel]) -> str:
    if entry["type"] != "extra_forbidden" or len(entry["loc"]) > 1:
        return str(entry["msg"]).removeprefix("Value error, ").removesuffix(".")
    name = str(entry["loc"][0])[:60]
    if name in FileOptions.model_fields:
        return "This field is for files, and no file was sent"
    if meant := _meant(name, schema.model_fields):
        return f"Unknown field; perhaps you meant `{'` or `'.join(meant)}`"
    return f"Unknown field; the fields are {', '.join(schema.model_fields)}"


def _meant(name: str, fields: Collection[str]) -> list[str]:
    """Finds the fields for which other libraries have this name, or else one spelt like it."""
    plain = name.lower().replace("_", "").replace("-", "")
    known = [field for field in fields if plain in _OTHER_NAMES.get(field, ())]
    return known or difflib.get_close_matches(name.lower(), fields, n=1, cutoff=0.8)


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def _either(messages: list[str]) -> str:
    return ", or ".join([messages[0], *(m.removeprefix("Input should be ") for m in messages[1:])])
