"""Attributes: columns that a neighbour model keeps as they are, to show and to filter by."""

from dataclasses import dataclass
from typing import Literal

from nearkin.errors import InvalidInput
from nearkin.messages import quote
from nearkin.preprocessing.column_types import Survey, infer_types
from nearkin.preprocessing.dates import day_orders, is_day_order_needed
from nearkin.preprocessing.fields import PreparationFields
from nearkin.tables.table import Table


@dataclass(frozen=True)
class Attribute:
    """Says how a column's cells compare. It is settled at the fit, so all partitions agree."""

    type: Literal["number", "boolean", "date", "category", "id"]
    day_first: bool | None = None  # None if neither the request nor a training date has shown it


def learn_attributes(table: Table, fields: PreparationFields) -> dict[str, Attribute]:
    """Gives the type of each column that the request's `attributes` names, if it has the field."""
    if not (names := table.expand(fields.choices().get("attributes", ()), "attributes")):
        return {}
    survey = Survey(table)
    types, attributes = infer_types(survey, fields.column_types or {}), {}
    for name in names:
        if types[name] == "date":
            order = day_order(name, survey.filled(name).spellings(), fields.day_first)
            attributes[name] = Attribute("date", order)
        elif name in table.slots or (types[name] == "number" and name not in survey.empty):
            attributes[name] = Attribute("number")
        else:
            is_boolean = table.texts[name].kind == "boolean"
            attributes[name] = Attribute("boolean" if is_boolean else "category")
    return attributes


def day_order(name: str, texts: list[str], stated: bool | None) -> bool | None:
    """Gives `day_first` for a column's dates: as stated, as they show, or None if it is moot."""
    if stated is not None or not (needing := list(filter(is_day_order_needed, texts))):
        return stated
    if len(orders := day_orders(needing)) > 1:
        raise InvalidInput(
            f"In {quote(needing[0])}, a date of column {quote(name)}, the day could be first or "
            "second. Write it as in 2024-01-31, or fit with `day_first`: true or false.",
            code="ambiguous_date",
        )
    return orders.pop()
