"""Scores labels, predictions or a model, or cross-validates: whichever the request's fields say."""

from nearkin.errors import InvalidInput
from nearkin.services.evaluate.clusters import of_labels
from nearkin.services.evaluate.model import of_model
from nearkin.services.evaluate.out_of_fold import of_folds
from nearkin.services.evaluate.request import EvaluateRequest
from nearkin.services.evaluate.scorecard import Scorecard
from nearkin.services.evaluate.sent import of_predictions
from nearkin.store import Store
from nearkin.store.datasets import table_of

_WAYS = {
    "labels": of_labels,
    "predictions": of_predictions,
    "probabilities": of_predictions,
    "model_id": of_model,
    "cv": of_folds,
}


def evaluate(store: Store, request: EvaluateRequest) -> Scorecard:
    """Computes the scores that the request's fields call for."""
    ways = [name for name in _WAYS if getattr(request, name) is not None]
    if len({_WAYS[name] for name in ways}) != 1:
        raise InvalidInput(
            "Send one of `labels`, `predictions`, `probabilities`, `model_id` and `cv`"
            + (f", not both `{ways[0]}` and `{ways[-1]}`." if ways else ", to say what is scored.")
        )
    table = None if request.data is None else table_of(store, request.data)
    return _WAYS[ways[0]](store, table, request)
