"""The choice of k or eps, as numbers or as a picture."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from nearkin.api.call import Answer, Call
from nearkin.api.computing import computing
from nearkin.api.encoding.picture_reply import picture_reply
from nearkin.api.openapi.schemas import ColumnFields
from nearkin.plots import curves
from nearkin.plots.canvas import PNG, SVG
from nearkin.scores.scorer import ScoreName
from nearkin.services.tune import dbscan, kmeans, knn
from nearkin.services.tune.common import Tuned

router = APIRouter(tags=["Evaluate and tune"])


class TuneReply(ColumnFields):
    """What every tuning answers."""

    best: dict[str, Any] = Field(description="Parameters to send to the fit, beside the data.")
    notes: list[str]


class KnnPoint(BaseModel):
    """The scores of one count of neighbours."""

    n_neighbors: int
    score: float | None = Field(description="By `scoring`, over all the rows held out.")
    train_score: float | None = Field(description="The same, for a model of all rows on its own.")


class KnnTuneReply(TuneReply):
    """The best `n_neighbors`, and the scores of all candidates."""

    scoring: ScoreName
    baseline: float | None = Field(description="The score of always giving the same answer.")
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
    request=knn.KnnTuneRequest,
    reply=KnnTuneReply,
    example={"data": "iris", "target": "species"},
    also=[PNG, SVG],
)
def tune_knn(call: Call, body: knn.KnnTuneRequest) -> Answer:
    """Choose the number of neighbours by cross-validation."""
    return _answer(call, knn.tune_knn(call.store, body), curves.draw_knn)


@computing(
    router,
    "/kmeans/tune",
    request=kmeans.KmeansTuneRequest,
    reply=KmeansTuneReply,
    example={"data": "iris", "scale": "minmax"},
    also=[PNG, SVG],
)
def tune_kmeans(call: Call, body: kmeans.KmeansTuneRequest) -> Answer:
    """Choose the number of clusters by silhouette, and find the elbow."""
    return _answer(call, kmeans.tune_kmeans(call.store, body), curves.draw_kmeans)


@computing(
    router,
    "/dbscan/tune",
    request=dbscan.DbscanTuneRequest,
    reply=DbscanTuneReply,
    example={"data": "iris", "min_samples": 5},
    also=[PNG, SVG],
)
def tune_dbscan(call: Call, body: dbscan.DbscanTuneRequest) -> Answer:
    """Choose eps, and get the k-distance curve."""
    return _answer(call, dbscan.tune_dbscan(call.store, body), curves.draw_dbscan)


def _answer(call: Call, tuned: Tuned, draw: Callable[..., None]) -> Answer:
    if media_type := call.prefers(PNG, SVG):
        return picture_reply(lambda figure: draw(figure, *tuned), media_type)
    return tuned.reply
