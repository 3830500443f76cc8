"""What all tunings share: their fields, and the choice as a fit takes it."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import Field, create_model

from nearkin.base.contract import Params
from nearkin.base.fields import Count
from nearkin.preprocessing.preparation import Prepared
from nearkin.services.requests import TrainingRequest

Candidates = Annotated[list[Count], Field(min_length=1, max_length=1000)]

_COLUMNS = {"data", "target", "ids", "sample_weight", "groups"}
_OF_TUNING = {"candidates", "cv", "scoring", "positive_class", "sample_size"}  # no fit takes these


class Tuned(NamedTuple):
    """The reply to a tuning, and what its picture needs beside it."""

    reply: dict[str, Any]
    measure: str  # what the curve shows, to name an axis


def fields_of(params: type[Params], *left_out: str) -> Any:
    """Makes a base class with the algorithm's other parameters."""
    fields: dict[str, Any] = {
        name: (field.annotation, field)
        for name, field in params.model_fields.items()
        if name not in left_out and not name.startswith("return_")
    }
    return create_model("TuneRequest", __base__=TrainingRequest, **fields)


def best_of(request: TrainingRequest, prepared: Prepared, **chosen: object) -> dict[str, Any]:
    """Gives the choice and all parameters that were sent, so that a fit repeats what was scored."""
    sent = request.model_fields_set - _COLUMNS - _OF_TUNING - chosen.keys()
    same = {name: value for name, value in request if name in sent}
    best = {**chosen, **same, "scale": prepared.preparation.scale}
    return {"best": best, **prepared.preparation.describe()}


def edge_notes(best: int, counts: Sequence[int], most: int) -> list[str]:
    """Gives a note if a larger count than was tried might be better still."""
    at_edge = len(counts) > 1 and best == counts[-1] < most
    return ["The best is the largest of the `candidates`, so try larger ones."] if at_edge else []
