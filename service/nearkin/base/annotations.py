"""Annotations on the fields of `Params` and `Report`, which tell the flows how to treat a value."""

import functools
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple, get_args

from pydantic import BaseModel


class FieldRole(Enum):
    """Marks a field whose meaning depends on how the caller's table was prepared."""

    DISTANCE = auto()  # a number here keeps `scale: auto` from scaling
    POINTS = auto()  # the last axis is the features: scaled on the way in, unscaled on the way out
    ROW_NUMBERS = auto()  # renumbered past the dropped rows
    BY_CLUSTER = auto()  # has an entry for each cluster; of points, on the last axis but one
    ODDEST = auto()  # an `Oddest`, which is worded from the table while that is at hand


class ShownBy(NamedTuple):
    """Marks a `Report` field that is in the reply only when the named flag is true."""

    flag: str


@functools.cache
def fields_with(schema: type[BaseModel], role: FieldRole) -> tuple[str, ...]:
    """Gives the names of the schema's fields that have this role."""
    return tuple(name for name, found in _annotations(schema) if found is role)


@functools.cache
def flags_of(report: type[BaseModel]) -> dict[str, str]:
    """Gives the flag that shows each optional field of a report."""
    return {name: found.flag for name, found in _annotations(report) if isinstance(found, ShownBy)}


def _annotations(schema: type[BaseModel]) -> Iterator[tuple[str, object]]:
    for name, field in schema.model_fields.items():
        pending = [field.annotation, *field.metadata]
        while pending:  # an annotation may sit on one member of a union
            yield name, (found := pending.pop())
            pending += get_args(found)
