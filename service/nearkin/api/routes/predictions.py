"""What models say about new rows."""

from typing import Any

from fastapi import APIRouter

from nearkin.api.call import Answer, Call
from nearkin.api.computing import computing
from nearkin.api.encoding.row_replies import json_of, row_reply
from nearkin.api.media_types import CSV
from nearkin.api.openapi import schemas
from nearkin.execution.dispatch import backend_for
from nearkin.models.stored import StoredModel
from nearkin.services import inline
from nearkin.services.knn_predict import KnnPredictRequest, fit_and_predict, require_knn
from nearkin.services.models import named_model, peek_model
from nearkin.services.predict import PredictOptions, predict, transform
from nearkin.services.requests import PredictRequest, QueryRequest
from nearkin.store.datasets import table_of

router = APIRouter(tags=["Predict"])

_FLOWER = {"sepal_length": 5.1, "sepal_width": 3.5, "petal_length": 1.4, "petal_width": 0.2}


async def _inline(call: Call, body: Any) -> Answer | None:
    """Answers on the event loop, if the model is in memory and the query is small."""
    name = call.path.get("model_id") or body.model_id
    if not (name and (stored := peek_model(call.store, name))):
        return None
    stored = stored if call.path else require_knn(stored)
    asked, roles = PredictOptions.of(body), {"ids": body.ids}
    reply = await inline.predict_inline(call.store, stored, body.query, roles, asked)
    return reply and row_reply(call, reply)


def _is_small(call: Call, body: Any) -> bool:
    """Says whether a request asks a stored model about a few rows."""
    return bool(call.path or body.model_id) and inline.is_small(body.query)


def _predict(call: Call, stored: StoredModel, body: Any) -> Answer:
    asked, backend = PredictOptions.of(body), backend_for(call.store, body.query, {"ids": body.ids})
    reply = inline.timing(stored, body.query, asked, lambda: predict(stored, backend, asked))
    return row_reply(call, reply)


@computing(
    router,
    "/knn/predict",
    request=KnnPredictRequest,
    reply=schemas.KnnPredictReply,
    example={"data": "iris", "target": "species", "query": [_FLOWER], "return_probabilities": True},
    also=[CSV],
    table="query",
    shortcut=_inline,
    is_small=_is_small,
)
def predict_by_neighbors(call: Call, body: KnnPredictRequest) -> Answer:
    """Predict classes or amounts from the nearest neighbours.

    Send `data` and `target`, which also fits and stores the model, or a `model_id`.
    """
    if body.model_id is None:
        return row_reply(call, fit_and_predict(call.store, body))
    return _predict(call, require_knn(named_model(call.store, body.model_id)), body)


@computing(
    router,
    "/models/{model_id}/predict",
    request=PredictRequest,
    reply=schemas.PredictReply,
    example={"query": [_FLOWER]},
    also=[CSV],
    table="query",
    shortcut=_inline,
    is_small=_is_small,
)
def predict_by_model(call: Call, body: PredictRequest) -> Answer:
    """Predict new rows with any stored model.

    The rows are prepared as the training rows were. Named columns are matched by name.
    """
    return _predict(call, named_model(call.store, call.path["model_id"]), body)


@computing(
    router,
    "/models/{model_id}/transform",
    request=QueryRequest,
    reply=schemas.TransformReply,
    example={"query": [_FLOWER]},
    table="query",
    is_small=_is_small,
)
def transform_by_model(call: Call, body: QueryRequest) -> Answer:
    """Measure the distance from new rows to each cluster's centre."""
    stored = named_model(call.store, call.path["model_id"])
    return json_of(transform(stored, table_of(call.store, body.query), body))
