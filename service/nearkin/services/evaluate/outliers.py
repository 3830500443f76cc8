"""Scores an outlier model against rows that are known to be outliers or not."""

import numpy as np

from nearkin.base.contract import Target
from nearkin.base.outliers import OutlierModel
from nearkin.errors import InvalidInput
from nearkin.messages import listing, quote
from nearkin.models.stored import StoredModel
from nearkin.preprocessing.preparation import Prepared
from nearkin.scores.probability import rankings
from nearkin.services.evaluate.predictions import positive_of
from nearkin.services.evaluate.request import EvaluateRequest
from nearkin.services.evaluate.scorecard import Scorecard


def of_outliers(stored: StoredModel, query: Prepared, request: EvaluateRequest) -> Scorecard:
    """Scores how well the model ranks the outliers, and how well its threshold flags them."""
    if (truth := query.target("classification")) is None:
        raise InvalidInput("Scoring outliers needs a column that tells them apart. Send `target`.")
    if isinstance(request.target, str):
        name = query.table.require(request.target, "target")
        if name in stored.preparation.features.match(query.table):
            raise InvalidInput(
                f"{quote(name)} is one of the model's features, so its scores already know the "
                f"answer. Fit again with {quote(name)} as `target`."
            )
    assert truth.classes
    positive = _positive(truth, request)
    model: OutlierModel = stored.model
    scores, is_outlier = model.rescore(query.rows), truth.values == positive
    ranked = rankings(scores[:, None], np.where(is_outlier, 0, 1))
    flagged = scores > model.threshold(stored.params["contamination"])
    hits = np.count_nonzero(flagged & is_outlier)
    card = Scorecard.of(query)
    card.scores |= {name: float(values[0]) for name, values in ranked.items()}
    card.scores["precision"] = hits / (int(flagged.sum()) or 1)
    card.scores["recall"] = hits / np.count_nonzero(is_outlier)
    card.fields |= {"classes": truth.classes, "positive_class": truth.classes[positive]}
    return card


def _positive(truth: Target, request: EvaluateRequest) -> int:
    """Finds the class of the outliers: that which is named, or else the rarer of two."""
    classes = truth.classes or ()
    if len(classes) < 2:
        raise InvalidInput(f"`target` is {quote(classes[0])} in every row, so nothing is ranked.")
    if (named := positive_of(classes, request.positive_class)) is None:
        raise InvalidInput(
            f"`target` has the classes {listing(classes)}. Name the outliers' in `positive_class`."
        )
    return named if request.positive_class is not None else int(truth.values.mean() <= 0.5)
