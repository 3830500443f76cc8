"""Reads the markers on an algorithm's fields, and translates the values that carry them."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, get_args

import numpy as np
from pydantic import BaseModel

from nearkin.base.contract import FieldRole, P, Params, Report, ShownBy
from nearkin.preprocessing.preparation import Preparation
from nearkin.preprocessing.row_map import RowMap


def states_distance(params: Params) -> bool:
    values = (getattr(params, name) for name in holding(type(params), FieldRole.DISTANCE))
    return any(isinstance(value, int | float) for value in values)


def points_of(params: Params) -> dict[str, Any]:
    """The fields in which points were sent, such as starting centres."""
    sent = {name: getattr(params, name) for name in holding(type(params), FieldRole.POINTS)}
    return {name: value for name, value in sent.items() if isinstance(value, list | tuple)}


def scaled(params: P, preparation: Preparation) -> P:
    """With the caller's points in prepared units."""
    points = {
        name: preparation.scale_points(value, name).tolist()
        for name, value in points_of(params).items()
    }
    return params.model_copy(update=points) if points else params


def requested(report: type[Report], request: BaseModel | None) -> list[str]:
    """The fields of the report that this request has switched on."""
    return [name for name, flag in flags(report).items() if getattr(request, flag, False)]


def restated(
    report: type[Report], details: Mapping[str, Any], preparation: Preparation, kept: RowMap
) -> Iterator[tuple[str, Any]]:
    """Each detail in the caller's units and rows."""
    for name, value in details.items():
        if value is None:
            yield name, None
        elif name in holding(report, FieldRole.POINTS):
            yield name, preparation.unscale_points(np.asarray(value))
        elif name in holding(report, FieldRole.ROW_VALUES):
            yield name, kept.scatter(value)
        elif name in holding(report, FieldRole.ROW_NUMBERS):
            yield name, _renumbered(value, kept)
        else:
            yield name, value


@functools.cache
def holding(schema: type[BaseModel], marker: FieldRole) -> tuple[str, ...]:
    return tuple(name for name, found in _markers(schema) if found is marker)


@functools.cache
def flags(report: type[Report]) -> dict[str, str]:
    """The flag that shows each optional field."""
    return {name: found.flag for name, found in _markers(report) if isinstance(found, ShownBy)}


def _markers(schema: type[BaseModel]) -> Iterator[tuple[str, object]]:
    for name, field in schema.model_fields.items():
        pending = [field.annotation, *field.metadata]
        while pending:  # a marker may sit on one member of a union
            yield name, (found := pending.pop())
            pending += get_args(found)


def _renumbered(rows: Any, kept: RowMap) -> Any:
    if not isinstance(rows, list | tuple):
        return kept.renumber(rows)
    return [_renumbered(part, kept) for part in rows]
