"""Tunes k-NN's `n_neighbors`, by cross-validation."""

from dataclasses import replace
from typing import Any

from pydantic import Field

from nearkin.algorithms import knn
from nearkin.base.contract import Target
from nearkin.base.neighbours import NeighbourParams
from nearkin.errors import InvalidInput
from nearkin.preprocessing.fields import ColumnField
from nearkin.preprocessing.training import params_of, prepare_table
from nearkin.runtime.memory import scratch
from nearkin.runtime.tasks import stage
from nearkin.scores.probability import RANKINGS
from nearkin.scores.scorer import LOSSES, OF_AMOUNTS, OF_PROBABILITIES, ScoreName, Scorer
from nearkin.selection.cross_validation import CrossValidation
from nearkin.selection.folds import SCHEMES, Scheme
from nearkin.selection.neighbour_count import CANDIDATES, best_count, usual_scoring
from nearkin.services.baseline import baseline_notes
from nearkin.services.evaluate.predictions import positive_of
from nearkin.services.requests import GroupFields, PositiveFields, WeightFields
from nearkin.services.tune.common import Candidates, Tuned, best_of, edge_notes, fields_of
from nearkin.store import Store
from nearkin.store.datasets import table_of

_CANDIDATES = (*CANDIDATES, 25, 30, 40, 50, 75, 100)
_MEASURES = {"r2": "R²", "roc_auc": "ROC AUC", "f1": "F1", "mae": "MAE", "rmse": "RMSE"}
_KnnFields: Any = fields_of(NeighbourParams, "n_neighbors")


class KnnTuneRequest(PositiveFields, GroupFields, WeightFields, _KnnFields):  # type: ignore[misc]
    """The fields of a k-NN fit, with candidates in place of `n_neighbors`."""

    target: ColumnField = Field(description="What to predict.")
    candidates: Candidates | None = Field(
        None, description="For `n_neighbors`; 1 to 20, 25, 30, 40, 50, 75 and 100."
    )
    cv: Scheme = Field(10, description=SCHEMES)
    scoring: ScoreName | None = Field(
        None,
        description="The score to choose by: `r2` for amounts, and for classes `accuracy`, "
        "or `balanced_accuracy` with `class_weight`.",
    )


def tune_knn(store: Store, request: KnnTuneRequest) -> Tuned:
    """Cross-validates k-NN with each candidate for `n_neighbors`."""
    params = params_of(request, NeighbourParams)
    prepared = prepare_table(table_of(store, request.data), request, params)
    scheme = request.cv if "cv" in request.model_fields_set else None
    validation = CrossValidation(prepared, knn.ALGORITHM, params, scheme, join_copies=True)
    scoring = request.scoring or usual_scoring(validation.target, params)
    _check(scoring, validation.target, request)
    positive = positive_of(validation.target.classes, request.positive_class)
    usual = (count for count in _CANDIDATES if count <= validation.fewest_rows)
    counts, wanted = sorted(set(request.candidates or usual)), scoring in OF_PROBABILITIES

    def scored(scorers: list[Scorer]) -> dict[int, float | None]:
        each = (replace(scorer, positive=positive).score(scoring) for scorer in scorers)
        return dict(zip(counts, each, strict=True))

    with stage(0, 0.4), scratch():
        seen = scored(validation.on_training_rows(counts, wanted))
    with stage(0.4, 1):
        scores = scored(held_out := validation.run(counts, wanted))
    best = best_count(scores, scoring, validation.copies is not None)
    chosen, notes = replace(held_out[counts.index(best)], positive=positive), validation.notes()
    measure = _MEASURES.get(scoring, scoring.replace("_", " ").capitalize())
    if scores[best] is None:
        notes.append(f"{measure} is undefined, as the target is constant.")
    reply = {
        **best_of(request, prepared, n_neighbors=best, **_without_groups(request)),
        "scoring": scoring,
        "baseline": chosen.baseline[scoring],
        "curve": [{"n_neighbors": k, "score": scores[k], "train_score": seen[k]} for k in counts],
        "notes": [
            *notes,
            *baseline_notes(chosen, scoring, can_balance=not params.class_weight),
            *edge_notes(best, counts, validation.fewest_rows),
        ],
    }
    return Tuned(reply, f"{measure} (lower is better)" if scoring in LOSSES else measure)


def _check(scoring: ScoreName, target: Target, request: KnnTuneRequest) -> None:
    if (scoring in OF_AMOUNTS) != (target.classes is None):
        wanted, found = ("amounts", "classes") if target.classes else ("classes", "amounts")
        raise InvalidInput(
            f"`scoring` is {scoring}, which is for {wanted}, but `target` holds {found}. "
            "Send another, or `task`."
        )
    if request.positive_class is not None and scoring not in RANKINGS:
        raise InvalidInput(f"`positive_class` has no effect on {scoring}. Leave it out.")


def _without_groups(request: KnnTuneRequest) -> dict[str, list[str]]:
    """Keeps a fit, which takes no `groups`, from taking their column for a feature."""
    if not isinstance(request.groups, str) or request.features:
        return {}
    return {"exclude": list(dict.fromkeys([*(request.exclude or ()), request.groups]))}
