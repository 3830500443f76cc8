"""k-NN in one call: fits `data`, or takes a stored model, and predicts `query`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from pydantic import Field, model_validator

from nearkin.algorithms import knn
from nearkin.errors import InvalidInput
from nearkin.models import stored as records
from nearkin.models.results import Keep
from nearkin.models.stored import StoredModel
from nearkin.preprocessing.fields import TableField
from nearkin.services import fit
from nearkin.services.predict import Wishes

_CHOICES = ("ids", "missing", "n_neighbors", "weights")
_WITH_MODEL_ID = frozenset({"model_id", "query", *Wishes._fields})
_ABOUT_CELLS = ("invalid_row", "missing_values", "not_a_number")
_NO_TARGET = "No `target` was sent, so there are neighbours but no predictions."


class KnnPredictRequest(fit.TargetFields, fit.WeightFields, knn.Params, fit.FitRequest):
    data: TableField | None = Field(  # type: ignore[assignment]
        None, description="The training rows, unless `model_id` is sent."
    )
    model_id: str | None = Field(None, description="A stored k-NN model, or an alias of one.")
    query: TableField = Field(description="The new rows.")
    return_probabilities: bool = Field(False, description="Each class's share of the vote.")
    return_neighbors: bool = Field(False, description="The nearest training rows.")
    keep: Keep = None

    @model_validator(mode="after")
    def _has_one_model(self) -> Self:
        if (self.data is None) == (self.model_id is None):
            raise ValueError("Send either `data` and `target`, or the `model_id` of a stored model")
        if self.model_id is not None:
            fixed = self.model_fields_set - _WITH_MODEL_ID
            if sent := sorted(name for name in fixed if getattr(self, name) is not None):
                raise ValueError(
                    f"`{sent[0]}` was settled by the fit. With `model_id`, leave it out"
                )
            if self.n_neighbors == "auto":
                raise ValueError("With `model_id`, `n_neighbors` is a number or is left out")
        return self

    def wishes(self) -> Wishes:
        """With `data`, the fields that a fit takes too are the fit's, and so the model's."""
        sent = self.model_fields_set if self.model_id else ()
        choices = [getattr(self, name) if name in sent else None for name in _CHOICES]
        return Wishes._make([*choices, self.return_probabilities, self.return_neighbors, self.keep])


def with_fit(reply: dict[str, Any], stored: StoredModel, cached: bool) -> dict[str, Any]:
    """The reply of a prediction, when the same request made the model."""
    fitted = records.describe(stored)
    reply = reply | {name: fitted[name] for name in ("params", "features", "ignored")}
    hints = [_NO_TARGET] if stored.model.target is None else []
    return reply | {"cached": cached, "notes": (*stored.notes, *reply["notes"], *hints)}


@contextmanager
def reading(field: str) -> Iterator[None]:
    """Says which of the request's two tables has the row that an error names."""
    try:
        yield
    except InvalidInput as error:
        if error.code not in _ABOUT_CELLS:
            raise
        detail = f"`{field}`: {error.detail}"
        raise InvalidInput(detail, code=error.code, faults=error.faults) from None


def checked(stored: StoredModel) -> StoredModel:
    if stored.kind is not knn.ALGORITHM:
        raise InvalidInput(
            f"That is a {stored.algorithm} model. Use /models/{stored.model_id}/predict."
        )
    return stored
