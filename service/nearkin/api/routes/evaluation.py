"""Scores."""

from fastapi import APIRouter
from pydantic import Field

from nearkin.api.computing import Answer, Call, computing
from nearkin.api.schemas import ColumnFields
from nearkin.base.contract import Class
from nearkin.services.evaluate import EvaluateRequest, evaluate

router = APIRouter(tags=["Evaluate and tune"])


class EvaluateReply(ColumnFields):
    """The scores, and what they were computed from."""

    scores: dict[str, float | None] = Field(
        description="One that is undefined is null, with a note."
    )
    classes: list[Class] | None = None
    confusion: list[list[int]] | None = Field(
        None, description="A row for each true class, and a column for each predicted one."
    )
    silhouette_samples: list[float | None] | None = Field(
        None, description="Null for noise, and for a row that was dropped or not sampled."
    )
    folds: list[int | None] | None = Field(None, description="Null for a row never held out.")
    ids: list[Class | None] | None = None
    notes: list[str]


@computing(
    router,
    "/evaluate",
    request=EvaluateRequest,
    reply=EvaluateReply,
    example={"data": "iris", "model_id": "example-kmeans", "target": "species"},
    name="evaluate",
)
def evaluate_route(call: Call, body: EvaluateRequest) -> Answer:
    """Score labels, predictions or a model, or cross-validate.

    | Send | Scores |
    |---|---|
    | `data`, `labels` | silhouette, Davies-Bouldin, Calinski-Harabasz, inertia, share of noise |
    | `labels`, `target` | ARI, AMI, homogeneity, completeness, V-measure |
    | `predictions`, `target` | accuracy, macro precision, recall and F1; or MAE, RMSE and R² |
    | `model_id`, `data`, and `target` if there is one | the above, for the model's predictions |
    | `data`, `target`, `cv` | those of k-NN's predictions for rows that it has not seen |
    """
    return evaluate(call.store, body)
