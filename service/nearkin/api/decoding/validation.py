"""Pydantic's findings, as one error that names each wrong field once."""

import difflib
from typing import Any

from fastapi import Depends, Request
from pydantic import BaseModel, ValidationError

from nearkin.errors import Fault, InvalidInput
from nearkin.preprocessing.fields import TABLE_ERROR
from nearkin.readers.options import FileOptions

_MOST = 50


def invalid(error: ValidationError, schema: type[BaseModel]) -> InvalidInput:
    found = error.errors(include_url=False, include_input=False)[:_MOST]
    messages: dict[tuple[str | int, ...], dict[str, None]] = {}
    for entry in found:
        messages.setdefault(_place(entry), {})[_message(entry, schema)] = None
    faults = [Fault(place, _either(list(texts))) for place, texts in messages.items()]
    detail = " ".join(
        f"`{'.'.join(str(step)[:60] for step in place)}`: {text}." if place else _sentence(text)
        for place, text in faults[:5]
    )
    code = found[0]["ctx"]["code"] if found[0]["type"] == TABLE_ERROR else ""
    return InvalidInput(detail, code=code, faults=faults)


async def _refuse_unknown(request: Request) -> None:
    known = [field.alias for field in request.scope["route"].dependant.query_params]
    if unknown := [name[:60] for name in request.query_params if name not in known]:
        text = f"Unknown field; the fields are {', '.join(known)}"
        raise InvalidInput(f"`{unknown[0]}`: {text}.", faults=[Fault((unknown[0],), text)])


# For a GET with a query string, in which FastAPI itself would pass over a misspelt field.
NO_OTHER_FIELDS = [Depends(_refuse_unknown)]


def _place(entry: Any) -> tuple[str | int, ...]:
    """Without the names that Pydantic gives to the members of a union."""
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
    if close := difflib.get_close_matches(name, schema.model_fields, n=1):
        return f"Unknown field; perhaps you meant `{close[0]}`"
    return f"Unknown field; the fields are {', '.join(schema.model_fields)}"


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def _either(messages: list[str]) -> str:
    return ", or ".join([messages[0], *(m.removeprefix("Input should be ") for m in messages[1:])])
