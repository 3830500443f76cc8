"""What models say about new rows."""

from fastapi import APIRouter

from nearkin.api import schemas
from nearkin.api.computing import Answer, Call, computing
from nearkin.api.encoding.paged_replies import rows_reply
from nearkin.api.encoding.row_replies import CSV, row_reply
from nearkin.services import datasets, engine
from nearkin.services.instant import predict_at_once
from nearkin.services.knn_predict import KnnPredictRequest, checked
from nearkin.services.models import load_model, peek_model
from nearkin.services.predict import (
    PredictRequest,
    QueryRequest,
    transform,
)

router = APIRouter(tags=["Predict"])

_FLOWER = {"sepal_length": 5.1, "sepal_width": 3.5, "petal_length": 1.4, "petal_width": 0.2}


async def _knn_at_once(call: Call, body: KnnPredictRequest) -> Answer | None:
    if not (body.model_id and (stored := peek_model(call.store, body.model_id))):
        return None
    result = await predict_at_once(checked(stored), body.query, body.wishes())
    return row_reply(call, result) if result else None


async def _model_at_once(call: Call, body: PredictRequest) -> Answer | None:
    if not (stored := peek_model(call.store, call.path["model_id"])):
        return None
    result = await predict_at_once(stored, body.query, body.wishes())
    return row_reply(call, result) if result else None


@computing(
    router,
    "/knn/predict",
    request=KnnPredictRequest,
    reply=schemas.KnnPredictReply,
    example={"data": "iris", "target": "species", "query": [_FLOWER], "return_probabilities": True},
    also=[CSV],
    table="query",
    shortcut=_knn_at_once,
)
def predict_by_neighbors(call: Call, body: KnnPredictRequest) -> Answer:
    """Predict classes or amounts from the nearest neighbours.

    Send `data` and `target`, which also fits and stores the model, or a `model_id`.
    """
    return rows_reply(call, engine.knn_predict(call.store, body))


@computing(
    router,
    "/models/{model_id}/predict",
    request=PredictRequest,
    reply=schemas.PredictReply,
    example={"query": [_FLOWER]},
    also=[CSV],
    table="query",
    shortcut=_model_at_once,
)
def predict_by_model(call: Call, body: PredictRequest) -> Answer:
    """Predict new rows with any stored model.

    The rows are prepared as the training rows were. Named columns are matched by name.
    """
    stored = load_model(call.store, call.path["model_id"])
    return rows_reply(call, engine.predict(call.store, stored, body.query, body.wishes()))


@computing(
    router,
    "/models/{model_id}/transform",
    request=QueryRequest,
    reply=schemas.TransformReply,
    example={"query": [_FLOWER]},
    table="query",
)
def transform_by_model(call: Call, body: QueryRequest) -> Answer:
    """Measure the distance from new rows to each cluster's centre."""
    stored = load_model(call.store, call.path["model_id"])
    return transform(stored, datasets.resolve(call.store, body.query), body)
