"""Fits and predictions, on the Dask cluster if they concern a dataset made of parts, else here."""

from typing import Any

from nearkin.algorithms import knn
from nearkin.base.contract import Algorithm
from nearkin.errors import TooLarge
from nearkin.models.results import Result
from nearkin.models.stored import StoredModel
from nearkin.services import datasets, models
from nearkin.services import fit as local
from nearkin.services.engine import fits, predictions
from nearkin.services.engine.fits import source_of
from nearkin.services.engine.paged import LABELS, Paged
from nearkin.services.knn_predict import KnnPredictRequest, checked, reading, with_fit
from nearkin.services.predict import Wishes
from nearkin.store import Store
from nearkin.tables.table import Table


def fit(store: Store, algorithm: Algorithm[Any, Any], request: local.FitRequest) -> Result | Paged:
    if (source := fits.training_source(store, request)) is None:
        return local.fit(store, algorithm, request)
    if algorithm.name in fits.DISTRIBUTED:
        return fits.fit(store, algorithm, request, source)
    try:
        return local.fit(store, algorithm, request)
    except TooLarge as error:
        raise TooLarge(
            f"{error.detail} {algorithm.name} runs on one machine; only "
            f"{' and '.join(fits.DISTRIBUTED)} are fitted on the cluster.",
            code=error.code,
        ) from None


def predict(
    store: Store, stored: StoredModel, query: Table | str, wishes: Wishes
) -> Result | Paged:
    if source := source_of(store, query, {"ids": wishes.ids}):
        return predictions.of_parts(store, stored, source, wishes)
    return predictions.of_table(store, stored, datasets.resolve(store, query), wishes)


def knn_predict(store: Store, request: KnnPredictRequest) -> Result | Paged:
    query = request.query
    if source_of(store, query, {}) is None:  # so that a wrong id is refused before any fit
        query = datasets.resolve(store, query)
    if request.data is None:
        stored = checked(models.load_model(store, request.model_id or ""))
        return predict(store, stored, query, request.wishes())
    kind = knn.ALGORITHM
    with reading("data"):
        if source := fits.training_source(store, request):
            stored, cached = fits.obtain(store, kind, request, source, store_if_room=True)
        else:
            table = datasets.resolve(store, request.data)
            stored, cached, _ = local.obtain(store, kind, request, table, store_if_room=True)
    with reading("query"):
        result = predict(store, stored, query, request.wishes())
    return result._replace(reply=with_fit(result.reply, stored, cached))


def labels(store: Store, stored: StoredModel) -> Paged | None:
    """Those of a clustering that was fitted on the cluster."""
    if stored.kind.predict and stored.labels is None:
        return Paged.open(store, stored.model_id or "", LABELS)
    return None
