"""The types of the numbers in a request."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field


def _refuse_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("a number is needed, not true or false")
    return value


# Forms and query strings send numbers as text, so these are lax in all but booleans.
NotBoolean = BeforeValidator(_refuse_boolean)
Count = Annotated[int, Field(ge=1, le=2**31 - 1), NotBoolean]
Seed = Annotated[int, Field(ge=0, le=2**32 - 1), NotBoolean]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), NotBoolean]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), NotBoolean]
Auto = Literal["auto"]
