"""Scores a stored model on the rows that were sent."""

import numpy as np

from nearkin.arrays import Floats
from nearkin.base.clustering import ClusteringAlgorithm
from nearkin.base.contract import Target
from nearkin.base.neighbours import DISTANCES, PROBABILITIES, VOTES, NeighbourModel
from nearkin.base.outliers import OutlierAlgorithm
from nearkin.errors import InvalidInput
from nearkin.execution.training_rows import ready_for
from nearkin.messages import counted
from nearkin.models.stored import StoredModel
from nearkin.preprocessing.missing import require_rows
from nearkin.preprocessing.preparation import Prepared
from nearkin.runtime.memory import reserve
from nearkin.services.evaluate.clusters import of_clustering
from nearkin.services.evaluate.columns import on_common_classes, task_of
from nearkin.services.evaluate.outliers import of_outliers
from nearkin.services.evaluate.predictions import add_predictions, can_score_probabilities
from nearkin.services.evaluate.request import CLUSTERS, VOTE, EvaluateRequest, allow, require
from nearkin.services.evaluate.scorecard import Scorecard
from nearkin.services.models import named_model
from nearkin.services.predict import prepare_query
from nearkin.store import Store
from nearkin.tables.table import Table

_FEWEST_SEEN = 0.05  # of the rows; fewer hardly move a score


def of_model(store: Store, table: Table | None, request: EvaluateRequest) -> Scorecard:
    """Scores a model's predictions, with its own preparation and metric."""
    table = require(table, "model_id", "`data` too")
    assert request.model_id is not None
    stored = named_model(store, request.model_id)
    clustering = isinstance(stored.algorithm, ClusteringAlgorithm)
    what = f"a {stored.algorithm_name} model, which has its own preparation and metric"
    outliers = isinstance(stored.algorithm, OutlierAlgorithm)
    own = CLUSTERS if clustering else {"positive_class", *(() if outliers else VOTE)}
    allow(request, what, {"model_id", *own})
    target, trained_on = request.target, stored.preparation.roles.get("target")
    if target is None and trained_on:
        target = stored.preparation.features.counterpart(table, trained_on)
    missing = request.missing if "missing" in request.model_fields_set else None
    query = prepare_query(stored, table, {"target": target, "ids": request.ids}, missing)
    require_rows(len(query.rows))
    with query.restating():
        if outliers:
            return of_outliers(stored, query, request)
        if not clustering:
            return _of_knn(store, stored, query, request)
        return of_clustering(query, stored.predict_labels(query.rows), stored.metric, request)


def _of_knn(
    store: Store, stored: StoredModel, query: Prepared, request: EvaluateRequest
) -> Scorecard:
    model: NeighbourModel = stored.model
    if model.target is None:
        raise InvalidInput("This model has no target, so it predicts nothing that can be scored.")
    if request.task not in ("auto", task := task_of(model.target)):
        raise InvalidInput(f"`task` is {request.task}, but the model was fitted for {task}.")
    if (truth := query.target(task)) is None:
        raise InvalidInput("Scoring a k-NN model needs the true values. Send `target`.")
    if request.n_neighbors == "auto":
        raise InvalidInput("`n_neighbors` can be auto at a fit, but here it must be a number.")
    card = Scorecard.of(query)
    options = {**stored.params, **request.model_dump(include=VOTE, exclude_unset=True)}
    if wanted := can_score_probabilities(card, len(query.rows), model.target):
        reserve(8 * len(query.rows) * len(model.target.classes or ()), "The probabilities")
    options[PROBABILITIES.flag] = wanted
    ready = ready_for(store, stored, query.rows, options)
    outputs = stored.algorithm.predict_outputs(ready.model, query.rows, options)
    card.notes += _seen_notes(outputs[DISTANCES.name][:, 0])
    predicted = Target(outputs[VOTES], model.target.classes)
    scorer = on_common_classes(predicted, truth, outputs.get(PROBABILITIES.name))
    add_predictions(card, scorer, request.positive_class, model.class_weights is None)
    return card


def _seen_notes(nearest: Floats) -> list[str]:
    """Gives a note if the model seems to have been fitted on rows that it is scored on."""
    if (seen := np.count_nonzero(nearest == 0)) < _FEWEST_SEEN * len(nearest):
        return []
    return [
        f"Found {seen:,} of the {counted(len(nearest), 'row')} among the model's training rows. "
        "If it was fitted on them, each votes for itself and the scores are too high. "
        "Score other rows, or cross-validate with `cv`."
    ]
