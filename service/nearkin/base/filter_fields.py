"""The fields with which a prediction says which training rows may be neighbours."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, WithJsonSchema

from nearkin.base.fields import NonNegative
from nearkin.messages import quote

RANGES = ("gt", "gte", "lt", "lte")
_OPERATORS = "gt, gte, lt, lte and ne"


def _checked(where: Any) -> Any:
    """Refuses a `where` of the wrong shape. Whether its values suit the columns comes later."""
    if not isinstance(where, dict):
        raise ValueError('Send a JSON object, such as {"city": "Davis", "beds": {"gte": 3}}')
    for name, condition in where.items():
        if condition == {}:
            raise ValueError(f"{quote(name)} needs a value, or some of {_OPERATORS}")
        tests = condition if isinstance(condition, dict) else {"ne": condition}
        for operator, sent in tests.items():
            if operator != "ne" and operator not in RANGES:
                raise ValueError(
                    f"{quote(name)} has the operator {quote(operator)}, but the operators are "
                    f"{_OPERATORS}. For equality send the value itself, or a list of values"
                )
            values = sent if isinstance(sent, list) and operator == "ne" else [sent]
            if not {list, dict}.isdisjoint(map(type, values)):
                raise ValueError(f"{quote(name)} cannot be compared with {quote(sent)}")
    return where


_WHERE_SCHEMA = {"type": "object", "additionalProperties": True}
Where = Annotated[dict[str, Any], BeforeValidator(_checked), WithJsonSchema(_WHERE_SCHEMA)]
Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda sent: [sent] if isinstance(sent, str) else sent)
]


class FilterFields(BaseModel):
    """Holds the conditions that a training row must all pass to be a neighbour."""

    where: Where | None = Field(
        None,
        description="k-NN: what a neighbour's attributes, target or id must be: a value, one of a "
        f'list, or as {_OPERATORS} say. For example {{"city": "Davis", "beds": {{"gte": 3}}}}.',
    )
    match: Names | None = Field(
        None, description="k-NN: the columns in which a neighbour must equal its query."
    )
    radius: NonNegative | None = Field(
        None, description="k-NN: the farthest that a neighbour may be, as in `neighbors.distances`."
    )
    exclude_self: bool = Field(
        False, description="k-NN: skip the training rows that have the query's id."
    )
