"""Scores."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from nearkin.api.call import Answer, Call
from nearkin.api.computing import computing
from nearkin.api.encoding.picture_reply import picture_reply
from nearkin.api.encoding.row_replies import row_reply
from nearkin.api.media_types import CSV
from nearkin.api.openapi.schemas import ColumnFields
from nearkin.base.contract import Class
from nearkin.plots.canvas import PNG, SVG
from nearkin.services.evaluate import evaluate
from nearkin.services.evaluate.picture import picture_of
from nearkin.services.evaluate.request import EvaluateRequest

router = APIRouter(tags=["Evaluate and tune"])


class ClassScores(BaseModel):
    """The scores of one class against all the others."""

    name: Class = Field(alias="class")
    support: int = Field(description="The rows that truly are of this class.")
    precision: float
    recall: float
    f1: float
    roc_auc: float | None = None
    average_precision: float | None = None


class EvaluateReply(ColumnFields):
    """The scores, and what they were computed from."""

    scores: dict[str, float | None] = Field(
        description="One that is undefined is null, with a note."
    )
    baseline: dict[str, Class | None] | None = Field(
        None,
        description="The scores of always giving its `prediction`: the commonest, or the mean.",
    )
    classes: list[Class] | None = None
    positive_class: Class | None = Field(None, description="That of `average_precision`.")
    per_class: list[ClassScores] | None = None
    confusion: list[list[int]] | None = Field(
        None, description="A row for each true class, and a column for each predicted one."
    )
    silhouette_samples: list[float | None] | None = Field(
        None, description="Null for noise, and for a row that was dropped or not sampled."
    )
    predictions: list[Class | None] | None = Field(None, description="Out of fold.")
    probabilities: list[list[float] | None] | None = Field(None, description="Out of fold.")
    folds: list[int | None] | None = Field(None, description="Null for a row never held out.")
    ids: list[Class | None] | None = None
    notes: list[str]


@computing(
    router,
    "/evaluate",
    request=EvaluateRequest,
    reply=EvaluateReply,
    example={"data": "iris", "model_id": "example-kmeans", "target": "species"},
    also=[CSV, PNG, SVG],
    name="evaluate",
)
def evaluate_route(call: Call, body: EvaluateRequest) -> Answer:
    """Score labels, predictions or a model, or cross-validate.

    | Send | Scores |
    |---|---|
    | `data`, `labels` | silhouette, Davies-Bouldin, Calinski-Harabasz, inertia, share of noise |
    | `labels`, `target` | ARI, AMI, homogeneity, completeness, V-measure |
    | `predictions`, `target` | accuracies, precision, recall and F1; or MAE, RMSE and R² |
    | `probabilities`, `target` | those of classes, and ROC AUC, average precision and log loss |
    | `model_id`, `data`, and `target` if there is one | the above, for the model's predictions |
    | an outlier `model_id`, `data`, `target` | ROC AUC, average precision, precision and recall |
    | `data`, `target`, `cv` | those of k-NN's predictions for rows that it has not seen |

    By `Accept`, the out-of-fold predictions come as CSV, and any predictions as a picture.
    """
    wanted = call.prefers(CSV, PNG, SVG)
    if wanted == CSV and body.cv is not None:  # which is nothing without them
        body = body.model_copy(update={"return_predictions": True})
    card = evaluate(call.store, body)
    if wanted in (PNG, SVG):
        return picture_reply(picture_of(card, body.target), wanted)
    return row_reply(call, card.reply(body.keep))
