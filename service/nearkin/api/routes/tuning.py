"""The choice of k or eps, as numbers or as a picture."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from nearkin.api.computing import Answer, Call, computing
from nearkin.api.routes.plots import picture_reply
from nearkin.api.schemas import ColumnFields
from nearkin.plots import curves
from nearkin.plots.canvas import PNG, SVG
from nearkin.services import tune

router = APIRouter(tags=["Evaluate and tune"])


class TuneReply(ColumnFields):
    """What every tuning answers."""

    best: dict[str, Any] = Field(description="Parameters to send to the fit, beside the data.")
    notes: list[str]


class KnnPoint(BaseModel):
    """The scores of one count of neighbours."""

    n_neighbors: int
    score: float | None = Field(description="Accuracy or R², over all the rows that were held out.")
    train_score: float | None = Field(description="The same, for a model of all rows on its own.")


class KnnTuneReply(TuneReply):
    """The best `n_neighbors`, and the scores of all candidates."""

    curve: list[KnnPoint]


class KmeansPoint(BaseModel):
    """The scores of one count of clusters."""

    n_clusters: int
    inertia: float
    silhouette: float | None


class KmeansTuneReply(TuneReply):
    """The best `n_clusters`, and the scores of all candidates."""

    elbow: int | None = Field(description="The count after which the inertia's fall slows most.")
    curve: list[KmeansPoint]


class DbscanPoint(BaseModel):
    """A point of the k-distance curve."""

    rank: int = Field(description="So many rows are core rows when `eps` is `distance`.")
    distance: float


class DbscanTuneReply(TuneReply):
    """The best `eps`, and the k-distance curve."""

    n_clusters: int = Field(description="With the `best` parameters.")
    noise_fraction: float
    curve: list[DbscanPoint]


@computing(
    router,
    "/knn/tune",
    request=tune.KnnTuneRequest,
    reply=KnnTuneReply,
    example={"data": "iris", "target": "species"},
    also=[PNG, SVG],
)
def tune_knn(call: Call, body: tune.KnnTuneRequest) -> Answer:
    """Choose the number of neighbours by cross-validation."""
    return _answer(call, tune.tune_knn(call.store, body), curves.draw_knn)


@computing(
    router,
    "/kmeans/tune",
    request=tune.KmeansTuneRequest,
    reply=KmeansTuneReply,
    example={"data": "iris", "scale": "minmax"},
    also=[PNG, SVG],
)
def tune_kmeans(call: Call, body: tune.KmeansTuneRequest) -> Answer:
    """Choose the number of clusters by silhouette, and find the elbow."""
    return _answer(call, tune.tune_kmeans(call.store, body), curves.draw_kmeans)


@computing(
    router,
    "/dbscan/tune",
    request=tune.DbscanTuneRequest,
    reply=DbscanTuneReply,
    example={"data": "iris", "min_samples": 5},
    also=[PNG, SVG],
)
def tune_dbscan(call: Call, body: tune.DbscanTuneRequest) -> Answer:
    """Choose eps, and get the k-distance curve."""
    return _answer(call, tune.tune_dbscan(call.store, body), curves.draw_dbscan)


def _answer(call: Call, tuned: tune.Tuned, draw: Callable[..., None]) -> Answer:
    if media_type := call.prefers(PNG, SVG):
        return picture_reply(lambda figure: draw(figure, *tuned), media_type)
    return tuned.reply
