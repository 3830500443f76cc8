"""k-NN in one call: fits `data`, or takes a stored model, and predicts `query`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from pydantic import Field, model_validator

from nearkin.algorithms import knn
from nearkin.base.filter_fields import FilterFields
from nearkin.base.neighbours import NeighbourParams, Quantiles
from nearkin.errors import InvalidInput
from nearkin.execution.dispatch import backend_for
from nearkin.models.description import describe
from nearkin.models.stored import StoredModel
from nearkin.preprocessing.fields import AttributeFields, TableField
from nearkin.preprocessing.training import roles_of
from nearkin.services.fit import obtain
from nearkin.services.predict import PredictOptions, predict
from nearkin.services.replies import RowReply
from nearkin.services.requests import FitRequest, TargetFields, WeightFields, row_fields
from nearkin.store import Store
from nearkin.tables.table import Table

_WITH_MODEL_ID = knn.ALGORITHM.prediction_fields | {"model_id", "query", "ids", "missing", "keep"}
_ABOUT_CELLS = ("invalid_row", "missing_values", "not_a_number", "not_a_date")
_NO_TARGET = "No `target` was sent, so there are neighbours but no predictions."
_SCALED_RADIUS = (
    "`radius` is compared with `neighbors.distances`, which are between scaled columns. For "
    "distances in the columns' own units, send `scale`: none."
)
_RowFields: Any = row_fields(knn.ALGORITHM.prediction_outputs)


class KnnPredictRequest(
    _RowFields,  # type: ignore[misc]
    FilterFields,
    AttributeFields,
    TargetFields,
    WeightFields,
    NeighbourParams,
    FitRequest,
):
    """The fields of a k-NN fit, or a `model_id`, and those of a prediction."""

    data: TableField | None = Field(  # type: ignore[assignment]
        None, description="The training rows, unless `model_id` is sent."
    )
    model_id: str | None = Field(None, description="A stored k-NN model, or an alias of one.")
    query: TableField = Field(description="The new rows.")
    quantiles: Quantiles = None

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


def fit_and_predict(store: Store, request: KnnPredictRequest) -> RowReply:
    """Predicts `query` from `data`. Fields that a fit takes too, such as `ids`, are the fit's."""
    assert request.data is not None
    query = backend_for(store, request.query, {})  # so that a wrong id is refused before any fit
    with _about("data"):
        data = backend_for(store, request.data, roles_of(request))
        fit = _keeping_filtered_columns(request, data.header())
        stored, cached = obtain(store, knn.ALGORITHM, fit, data, store_if_room=True)
    sent, _, keep = PredictOptions.of(request)
    flags = tuple(pair for pair in sent if pair[0] not in NeighbourParams.model_fields)
    with _about("query"):
        reply = predict(stored, query, PredictOptions(flags, None, keep))
    fitted, hints = describe(stored), [] if stored.model.target else [_NO_TARGET]
    if request.radius is not None and (stored.preparation.scaling or stored.preparation.splines):
        hints.append(_SCALED_RADIUS)
    reply.fields.update(
        {name: fitted[name] for name in ("params", "features", "ignored", "columns")},
        cached=cached,
        notes=(*stored.notes, *reply.fields["notes"], *hints),
    )
    return reply


def _keeping_filtered_columns(request: KnnPredictRequest, header: Table) -> KnnPredictRequest:
    """Adds to `attributes` the columns that the filter names, but for the target and the ids."""
    kept = header.expand(request.attributes or (), "attributes")
    always: set[str | None] = set()  # under the names that a filter knows them by
    for name, sent in (("target", request.target), ("id", request.ids)):
        if isinstance(sent, str):
            always.add(header.find(sent))
        elif sent is not None and not header.find(name):
            always.add(name)
    named: set[str] = set()
    for field in ("where", "match"):
        others = [name for name in getattr(request, field) or () if name not in always]
        named.update(header.expand(others, field))
    if not (more := sorted(named - always - set(kept))):
        return request
    return request.model_copy(update={"attributes": [*kept, *more]})


def require_knn(stored: StoredModel) -> StoredModel:
    """Gives the model back, or refuses one of another algorithm."""
    if stored.algorithm is not knn.ALGORITHM:
        raise InvalidInput(
            f"That is a {stored.algorithm_name} model. Use /models/{stored.model_id}/predict."
        )
    return stored


@contextmanager
def _about(field: str) -> Iterator[None]:
    """Says which of the request's two tables has the row that an error names."""
    try:
        yield
    except InvalidInput as error:
        if error.code not in _ABOUT_CELLS:
            raise
        detail = f"`{field}`: {error.detail}"
        raise InvalidInput(detail, code=error.code, faults=error.faults) from None
